package alerting

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// roots indexes the alerts that can stand for others.
type roots struct {
	// byAlert has each also under no node.
	byAlert   map[place][]*track
	byProblem map[place][]root
	// settled is false for a track whose explanations are being followed.
	settled map[*track]bool
}

type place struct{ name, node string }

type root struct {
	*track
	finding *finding.Finding
}

// withholdExplained keeps an alert from starting if others stand for all of its findings.
func withholdExplained(tracks []*track) {
	r := roots{map[place][]*track{}, map[place][]root{}, map[*track]bool{}}
	for _, t := range tracks {
		// One that is only muted will be due when its mute ends.
		if muted := t.present && t.Enough == nil && !t.Moving; !muted && !t.due && !t.firing {
			continue
		}
		for _, node := range slices.Compact([]string{"", t.node}) {
			r.byAlert[place{t.Name, node}] = append(r.byAlert[place{t.Name, node}], t)
		}
		for _, f := range t.findings {
			at := place{string(f.Problem), f.Node}
			r.byProblem[at] = append(r.byProblem[at], root{t, f})
		}
	}
	for _, t := range tracks {
		r.settle(t)
	}
}

// settle returns false for a track that is waiting for this answer, so that
// alerts that explain each other in a circle are not all withheld.
func (r roots) settle(t *track) bool {
	if done, begun := r.settled[t]; begun {
		return done
	}
	r.settled[t] = false
	t.due = t.due && slices.ContainsFunc(t.counted, func(f *finding.Finding) bool { return !r.declared(t, f) && !r.linked(t, f) })
	r.settled[t] = true
	return true
}

// declared follows the alert's own explanations.
func (r roots) declared(t *track, f *finding.Finding) bool {
	return slices.ContainsFunc(t.ExplainedBy, func(e check.Explanation) bool {
		others := r.byAlert[place{e.Alert, ""}]
		if len(others) > 0 && others[0].HasLabel(check.ByNode.Name) && !e.AnyNode {
			if others = r.byAlert[place{e.Alert, f.Node}]; f.Node == "" {
				return false
			}
		}
		return slices.ContainsFunc(others, func(other *track) bool {
			return other.agrees(t, e) && (!e.IfBlamed || other.blames(f)) && r.settle(other)
		})
	})
}

// agrees compares all labels but the node.
func (t *track) agrees(other *track, e check.Explanation) bool {
	for i, label := range t.Labels {
		if label.Name == e.Label && !slices.Contains(e.Values, t.values[i]) {
			return false
		}
		if value, shared := other.value(label.Name); shared && label.Name != check.ByNode.Name && value != t.values[i] {
			return false
		}
	}
	return true
}

// blames reports whether one of its findings is a consequence of f.
func (t *track) blames(f *finding.Finding) bool {
	return slices.ContainsFunc(slices.Concat(t.findings, t.counted), func(own *finding.Finding) bool {
		return own.Root != nil && own.Root.Problem == f.Problem && own.Root.Node == f.Node
	})
}

// linked follows the finding's links to its causes. The alert of a cause must
// reach as many people, delay no page, and be neither muted nor explained by this very alert.
func (r roots) linked(t *track, f *finding.Finding) bool {
	causes := slices.Clone(f.Cover)
	for cause := f.Root; cause != nil; cause = cause.Root {
		causes = append(causes, cause.Labels)
	}
	return slices.ContainsFunc(causes, func(pattern finding.Labels) bool {
		return slices.ContainsFunc(r.byProblem[place{string(pattern.Problem), pattern.Node}], func(other root) bool {
			return pattern.Match(other.finding.Labels) && other.Severity.AtLeast(t.Severity) && (t.Severity != finding.Critical || other.For <= t.For) &&
				other.MutedBy&t.Mutes == 0 && !slices.ContainsFunc(other.ExplainedBy, func(e check.Explanation) bool { return e.Alert == t.Name }) && r.settle(other.track)
		})
	})
}
