package notify

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	// gatherWait is the longest that a message waits for the same alert on other nodes.
	gatherWait = 30 * time.Second
	// updateInterval is the least time between messages about an incident that spreads.
	updateInterval = 5 * time.Minute
	// refreshInterval is how often Alertmanager must hear that an alert still fires.
	refreshInterval = time.Minute
)

// A ledger is what one receiver has been told.
type ledger struct {
	// mirror is set for Alertmanager, which groups, inhibits and repeats by
	// itself, and so hears of every change at once.
	mirror    bool
	incidents map[string]*incident
}

// An incident is the instances of one alert, as the example route groups them.
type incident struct {
	// cluster and labels stay as they began, so that the end matches the start.
	cluster string
	labels  map[string]string
	alerts  map[string]*alert
	sent    time.Time
}

// An alert is one instance, as it was last seen.
type alert struct {
	alerting.Instance
	labels       model.LabelSet
	began, ended time.Time
	// told is set once it has been in a message. fresh is set until its latest start has.
	told, fresh bool
}

func (a *alert) firing() bool { return a.ended.IsZero() }

// lapsed reports that it ended only because its fault was out of sight for too long.
func (a *alert) lapsed() bool { return a.Held && a.ended.Sub(a.LastSeen) >= alerting.HoldLimit }

// update returns the messages that are now called for.
func (l *ledger) update(m moment) (messages []*message) {
	firing, pending := map[*alert]bool{}, map[string]bool{}
	for _, instance := range m.alerts.Instances {
		if !instance.Firing {
			pending[instance.Alert.Name] = pending[instance.Alert.Name] || instance.Due
		} else if a := l.note(m, instance); a != nil {
			firing[a] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.incidents)) {
		in := l.incidents[name]
		for key, a := range in.alerts {
			if !firing[a] && a.firing() {
				// Its findings would keep their whole report alive until the incident ends.
				a.ended, a.Findings = m.now, nil
			}
			if !a.told && (!a.firing() || !m.active) {
				delete(in.alerts, key)
			}
		}
		if due, repeat := l.due(m, in, pending[name]); due {
			messages = append(messages, in.tell(m, repeat))
		}
		if len(in.alerts) == 0 {
			delete(l.incidents, name)
		}
	}
	slices.SortStableFunc(messages, func(a, b *message) int { return a.definition().Severity.Compare(b.definition().Severity) })
	return messages
}

// note returns nil for an instance that is not to be told of.
func (l *ledger) note(m moment, instance alerting.Instance) *alert {
	name, key := instance.Alert.Name, strings.Join(instance.Values, "\x00")
	in := l.incidents[name]
	if in == nil {
		in = &incident{cluster: m.report.Cluster, labels: m.config.Labels, alerts: map[string]*alert{}}
		l.incidents[name] = in
	}
	a := in.alerts[key]
	if a == nil || !a.firing() {
		// One that is no longer due has been muted, or explained by another, since it fired.
		if !m.active || !instance.Alert.Severity.AtLeast(m.config.MinSeverity) || !instance.Due && !l.mirror {
			return nil
		}
		a = &alert{labels: in.labelsWith(instance.Labels()), began: m.now, told: a != nil, fresh: true}
		in.alerts[key] = a
	}
	a.Instance = instance
	return a
}

func (in *incident) labelsWith(own map[string]string) model.LabelSet {
	labels := model.LabelSet{alerts.ClusterLabel: model.LabelValue(in.cluster)}
	// As with Prometheus's external labels, an alert's own win.
	for _, set := range []map[string]string{in.labels, own} {
		for name, value := range set {
			labels[model.LabelName(name)] = model.LabelValue(value)
		}
	}
	maps.DeleteFunc(labels, func(_ model.LabelName, value model.LabelValue) bool { return value == "" })
	return labels
}

// due reports whether a message is called for, and whether it would say nothing new.
func (l *ledger) due(m moment, in *incident, pending bool) (due, repeat bool) {
	var firing, ended, fresh, waited, critical bool
	for _, a := range in.alerts {
		firing, ended = firing || a.firing(), ended || !a.firing()
		if a.firing() && a.fresh && m.active {
			fresh, waited = true, waited || m.passed(gatherWait, a.began)
		}
		critical = critical || a.Alert.Severity == finding.Critical && a.firing() && a.Due
	}
	switch {
	case !firing:
		return ended, false
	case l.mirror:
		return fresh || ended || m.passed(refreshInterval, in.sent), !fresh && !ended
	case fresh:
		return (waited || !pending) && m.passed(updateInterval, in.sent), false
	}
	return critical && m.active && m.passed(time.Duration(m.config.RepeatInterval), in.sent), !ended
}

// tell makes a message of the incident, and forgets what has ended.
func (in *incident) tell(m moment, repeat bool) *message {
	out := &message{cluster: in.cluster, access: m.report.Access, repeat: repeat, unchecked: m.report.Unchecked}
	if m.active {
		out.unscrapedSince = m.unscrapedSince
	}
	for _, key := range slices.Sorted(maps.Keys(in.alerts)) {
		a := in.alerts[key]
		out.alerts = append(out.alerts, *a)
		if a.told, a.fresh = true, false; !a.firing() {
			delete(in.alerts, key)
		}
	}
	in.sent = m.now
	return out
}
