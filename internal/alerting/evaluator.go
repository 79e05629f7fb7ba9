// Package alerting decides which findings deserve an alert now. It knows what
// Prometheus cannot: which faults come and go, what is muted and for how long,
// and what could not be judged. The wait and the memory of what fires stay in
// the rules, since the exporter is restarted by the very events that it reports.
package alerting

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Evaluator turns a sequence of reports into alerts. It is not safe for concurrent use.
type Evaluator struct {
	definitions []*Definition
	byProblem   map[finding.Problem][]*Definition

	started time.Time
	views   map[*Definition]*view
	mutes   *mutes
	tracks  []*track
	byKey   map[trackKey]*track
}

type trackKey struct {
	alert  *Definition
	values string
}

// New makes an Evaluator for the reports of these checks.
func New(checks []*check.Check) *Evaluator {
	e := &Evaluator{
		definitions: Define(checks), byProblem: map[finding.Problem][]*Definition{},
		views: map[*Definition]*view{}, mutes: newMutes(), byKey: map[trackKey]*track{},
	}
	for _, d := range e.definitions {
		e.views[d] = &view{}
		for _, problem := range d.Problems {
			e.byProblem[problem.ID] = append(e.byProblem[problem.ID], d)
		}
	}
	return e
}

// Evaluate takes the next report, made of that cluster at that time on the
// exporter's clock. A fault that falls between two calls goes unnoticed.
func (e *Evaluator) Evaluate(now time.Time, c *state.Cluster, report *check.Report) *Status {
	if e.started.IsZero() {
		e.started = now
	}
	results := map[*check.Check]*check.Result{}
	for _, result := range report.Results {
		results[result.Check] = result
	}
	for d, v := range e.views {
		v.update(now, d, c, results, now.Sub(e.started))
	}

	e.gather(c, report)
	for _, t := range e.tracks {
		t.look(now, c, e.views[t.Definition].sees(t.node))
	}
	e.mutes.update(now, c, e.tracks)
	for _, t := range e.tracks {
		t.weigh(now, c, e.mutes)
	}
	withholdExplained(e.tracks)
	for _, t := range e.tracks {
		t.advance(now)
	}

	e.tracks = slices.DeleteFunc(e.tracks, func(t *track) bool {
		if t.over(now) {
			delete(e.byKey, keyOf(t.Definition, t.values))
		}
		return t.over(now)
	})
	status := e.status(now, report)
	status.clusterID = clusterID(c)
	return status
}

// gather gives each finding to the instances that it counts for.
func (e *Evaluator) gather(c *state.Cluster, report *check.Report) {
	for _, t := range e.tracks {
		t.findings = nil
	}
	// The results have the covered findings too, whose alerts must go on if they fire.
	for _, result := range report.Results {
		for i := range result.Findings {
			f := &result.Findings[i]
			for _, d := range e.byProblem[f.Problem] {
				if f.Severity != finding.Info && f.Silenced == nil && (d.When == nil || d.When(c, f)) {
					e.add(c, d, f)
				}
			}
		}
	}
	for _, f := range blindness(c, report) {
		e.add(c, collectorBlind, f)
	}
	for _, t := range e.tracks {
		if len(t.findings) > 0 {
			t.text = t.describe(c, t.findings)
		}
	}
}

func (e *Evaluator) add(c *state.Cluster, d *Definition, f *finding.Finding) {
	values := make([]string, len(d.Labels))
	for i, label := range d.Labels {
		values[i] = redact.Name(label.Value(c, f))
	}
	key := keyOf(d, values)
	t := e.byKey[key]
	if t == nil {
		t = &track{Definition: d, values: values, cleared: true}
		t.node, _ = t.value(check.ByNode.Name)
		e.byKey[key], e.tracks = t, append(e.tracks, t)
	}
	t.findings = append(t.findings, f)
}

func keyOf(d *Definition, values []string) trackKey { return trackKey{d, strings.Join(values, "\x00")} }

func (e *Evaluator) status(now time.Time, report *check.Report) *Status {
	s := &Status{Time: now, started: e.started, nodes: report.Nodes}
	present := map[trackKey]bool{}
	for _, t := range e.tracks {
		place := trackKey{t.Definition, t.node}
		present[place] = present[place] || t.present
		if t.kept || t.held {
			s.Instances = append(s.Instances, Instance{
				Alert: t.Definition, Values: t.values, Due: t.due, Firing: t.firing, Held: !t.kept,
				Since: t.dueSince, LastSeen: t.lastPresent, Findings: t.counted, Text: t.text,
			})
		}
	}
	for key, since := range e.mutes.inForce {
		s.Mutes = append(s.Mutes, Mute{key.reason, key.node, since})
	}
	for _, d := range e.definitions {
		s.sights = append(s.sights, e.views[d].sight(now, d, func(node string) (known, there bool) {
			there, known = present[trackKey{d, node}]
			return known, there
		}))
	}
	return s
}
