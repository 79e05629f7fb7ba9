package alerting

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// HoldLimit is how long an alert goes on firing while its fault is out of sight.
const HoldLimit = time.Hour

// track follows one instance of an alert through time.
type track struct {
	*Definition
	// values are those of the alert's Labels, and node that of check.ByNode.
	values []string
	node   string

	// findings are this judgement's. counted are the last that were not muted,
	// and text describes the last that there were.
	findings, counted []*finding.Finding
	text              Text
	// shared is set while counted points into a report.
	shared bool

	// present: the fault is seen. held: it fired, and is out of sight.
	// due: it may start. kept: it may go on, if it fires.
	present, held, due, kept, firing    bool
	presentSince, lastPresent, dueSince time.Time
	// cleared is set from when it is seen to be gone until it is due again.
	cleared bool

	flapping flapping
	movement movement
}

// look settles whether the fault is there, before any mute.
func (t *track) look(now time.Time, c *state.Cluster, visible bool) {
	was := t.present
	t.present = t.addsUp(c, t.findings)
	lost := !t.present && !visible && now.Sub(t.lastPresent) < HoldLimit
	t.held = lost && t.firing
	if t.present {
		t.lastPresent = now
	} else if visible {
		t.cleared = true
	} else if lost && was && t.Persists != nil && t.Persists(c) {
		t.present = true
	}
	if t.present && !was {
		t.presentSince = now
	}
}

func (t *track) addsUp(c *state.Cluster, findings []*finding.Finding) bool {
	return len(findings) > 0 && (t.Enough == nil || t.Enough(c, findings))
}

// weigh settles whether it is due, unless something else explains it.
func (t *track) weigh(now time.Time, c *state.Cluster, m *mutes) {
	unmuted := slices.DeleteFunc(slices.Clone(t.findings), func(f *finding.Finding) bool {
		return m.covers(t.mutedBy(f), f.Node, t.MuteLimit)
	})
	there := t.addsUp(c, unmuted)
	if there {
		t.counted = unmuted
	} else if t.shared {
		t.counted = detach(t.counted)
	}
	t.shared = there
	if t.present && len(t.findings) == 0 {
		there = !m.covers(t.MutedBy, t.node, t.MuteLimit)
	}
	if t.Moving {
		nodes := map[string]bool{}
		for _, f := range unmuted {
			nodes[f.Node] = true
		}
		there = t.movement.moved(now, nodes)
	}
	// A fault that a mute or blindness interrupts again and again flaps too, and so gets its alert.
	t.flapping.observe(now, there, (t.cleared || t.Moving) && m.excuses(t.MutedBy, t.node))
	t.cleared = t.cleared && !there

	t.due = (there && !t.Moving) || t.flapping.expected(now, t.For)
	t.kept = t.due || t.flapping.possible(now) || (!t.Moving && (t.present || now.Sub(t.lastPresent) < t.Linger))
}

// detach copies findings and their roots. A pointer keeps all of its check's findings
// alive, so nodes that recover one by one would each keep a different report.
func detach(findings []*finding.Finding) []*finding.Finding {
	copies := map[*finding.Finding]*finding.Finding{}
	var copyOf func(*finding.Finding) *finding.Finding
	copyOf = func(f *finding.Finding) *finding.Finding {
		if f != nil && copies[f] == nil {
			own := *f
			own.Root = copyOf(f.Root)
			copies[f] = &own
		}
		return copies[f]
	}
	detached := make([]*finding.Finding, len(findings))
	for i, f := range findings {
		detached[i] = copyOf(f)
	}
	return detached
}

// advance runs the wait, as Prometheus does for itself.
func (t *track) advance(now time.Time) {
	if !t.due {
		t.dueSince = time.Time{}
	} else if t.dueSince.IsZero() {
		t.dueSince = now
	}
	t.firing = (t.firing && (t.kept || t.held)) || (t.due && now.Sub(t.dueSince) >= t.For)
}

// over reports that nothing about it need be remembered.
func (t *track) over(now time.Time) bool {
	return !t.present && !t.kept && !t.held && now.Sub(t.lastPresent) > flapGap
}

// value returns that of a label, or false if the alert has no such label.
func (t *track) value(label string) (string, bool) {
	if i := slices.IndexFunc(t.Labels, func(l check.Label) bool { return l.Name == label }); i >= 0 {
		return t.values[i], true
	}
	return "", false
}
