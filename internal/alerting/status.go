package alerting

import (
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Status is what is to be made of one report. It is shared, and must not be changed.
type Status struct {
	// Time is on the exporter's clock, as are all the times within.
	Time      time.Time
	Instances []Instance
	Mutes     []Mute

	started   time.Time
	clusterID string
	nodes     []string
	sights    []sight
}

// Instance is one alert whose fault is there, or was a moment ago.
type Instance struct {
	Alert *Definition
	// Values are those of the alert's Labels.
	Values []string
	// Due means that it may start: it is neither muted nor explained by another.
	Due bool
	// Firing applies the wait, for a receiver with no Prometheus. Nothing but
	// the end of the fault, or HoldLimit without sight of it, ends that.
	Firing bool
	// Held means that it fires only because its fault is out of sight.
	Held bool
	// Since is when it became due, or zero.
	Since time.Time
	// LastSeen is when its fault last was.
	LastSeen time.Time
	// Findings are the last that counted for it, as the checks gave them.
	Findings []*finding.Finding
	Text
}

// Labels are those that Prometheus gives the alert, before any of the user's own.
func (i Instance) Labels() map[string]string {
	labels := i.Alert.FixedLabels()
	labels["alertname"] = i.Alert.Name
	for n, label := range i.Alert.Labels {
		if i.Values[n] != "" {
			labels[label.Name] = i.Values[n]
		}
	}
	return labels
}

// Description reads as the annotation of the rule does.
func (i Instance) Description() string {
	lines := []string{i.Alert.Describe(func(n int, _, lead string) string {
		if i.Values[n] == "" {
			return ""
		}
		return lead + i.Values[n]
	})}
	if i.Detail != "" {
		lines = append(lines, i.Detail)
	}
	if i.Why != "" {
		lines = append(lines, "Cause: "+i.Why+".")
	}
	return strings.Join(append(lines, "Next: "+i.Next), "\n")
}
