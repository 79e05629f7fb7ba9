// Package report presents findings: as text, as JSON and as a status page.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Result is what a look at a cluster, or at its logs, came to.
type Result struct {
	// Cluster is empty if its name is not known.
	Cluster string `json:"cluster"`
	// Findings are as Catalogue.Merge leaves them.
	Findings  []finding.Finding   `json:"findings"`
	Unchecked []finding.Unchecked `json:"unchecked"`
}

// JSON writes the result with every field present, and no array null.
func (r Result) JSON(w io.Writer) error { return writeJSON(w, r.withoutNull()) }

func (r Result) withoutNull() Result {
	if r.Findings == nil {
		r.Findings = []finding.Finding{}
	}
	if r.Unchecked == nil {
		r.Unchecked = []finding.Unchecked{}
	}
	return r
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Fails reports whether any finding that is not silenced is of this severity or worse.
func (r Result) Fails(severity finding.Severity) bool {
	for _, f := range r.Findings {
		if f.Silenced == nil && f.Severity.AtLeast(severity) {
			return true
		}
	}
	return false
}

// Incomplete reports whether anything that should have been checked was not,
// other than on a node whose being down is silenced.
func (r Result) Incomplete() bool {
	accepted := map[string]bool{}
	for _, f := range r.Findings {
		if f.Silenced != nil && (f.Problem == node.APIDDown.ID || f.Problem == node.NodeNotReady.ID) {
			accepted[f.Node] = true
		}
	}
	for _, u := range r.Unchecked {
		if !u.Skipped && !accepted[u.Node] {
			return true
		}
	}
	return false
}

// summary is the result in a line. It counts entries, as the text and the page
// show them, so one cause on many nodes counts once, with its consequences.
func summary(entries, silenced []*entry, incomplete bool) string {
	if len(silenced) > 0 {
		return fmt.Sprintf("%s %d silenced.", summary(entries, nil, incomplete), len(silenced))
	}
	if len(entries) == 0 {
		if incomplete {
			return "Health is unknown: no findings, but not everything could be checked."
		}
		return "No findings."
	}
	counts := map[finding.Severity]int{}
	for _, e := range entries {
		counts[e.Severity]++
	}
	var parts []string
	for _, severity := range finding.Severities {
		switch n := counts[severity]; {
		case n == 0:
		case severity == finding.Warning:
			parts = append(parts, plural(n, string(severity)))
		default:
			parts = append(parts, fmt.Sprintf("%d %s", n, severity))
		}
	}
	line := fmt.Sprintf("%s: %s.", plural(len(entries), "finding"), strings.Join(parts, ", "))
	if incomplete {
		line += " Not everything could be checked."
	}
	return line
}

// Progress is the summary with the first thing that stands in the way.
func (r Result) Progress() string {
	entries, silenced := incidents(r.Findings)
	line := summary(entries, silenced, r.Incomplete())
	if len(entries) > 0 {
		if line += " Worst: " + entries[0].Title(); entries[0].Where() != "" {
			line += " (" + entries[0].Where() + ")"
		}
		return line
	}
	if missed, _ := groupGaps(r.Unchecked); len(missed) > 0 {
		return fmt.Sprintf("%s %s: %s", line, missed[0].What(), missed[0].Reason)
	}
	return line
}

// A tone is the colour of a result or of one of its parts.
type tone string

const (
	healthy tone = "healthy"
	unknown tone = "unknown"
)

// overallTone is never healthy while anything is unchecked.
func overallTone(entries []*entry, incomplete bool) tone {
	switch {
	case len(entries) > 0 && entries[0].Severity.AtLeast(finding.Warning):
		return tone(entries[0].Severity)
	case incomplete:
		return unknown
	case len(entries) > 0:
		return tone(finding.Info)
	}
	return healthy
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// maxNames is how many nodes are named in one place.
const maxNames = 12

func nameList(names []string) string {
	if len(names) <= maxNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
}

func age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
