package check

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Result is what one check made of the cluster.
type Result struct {
	Check *Check
	// Skipped is set when a source that it needs is not configured, and Blind
	// when one of its inputs cannot be read, or it panicked.
	Skipped, Blind bool
	// Panic is the stack of a check that panicked.
	Panic     string
	Duration  time.Duration
	Samples   []Sample
	Findings  []finding.Finding
	Unchecked []finding.Unchecked
	// Logs are those that could give a cause.
	Logs state.LogRequests
	// PodLogs are those that only Kubernetes can give.
	PodLogs []state.LogRequest
	// Health holds the verdicts of talosctl health.
	Health []Health
}

// Sample is one value of a metric.
type Sample struct {
	Desc   *metric.Desc
	Labels []string
	Value  float64
}

// Set gives a gauge a value.
func (r *Result) Set(desc *metric.Desc, value float64, labels ...string) {
	if len(r.Samples) == cap(r.Samples) {
		// append grows a long slice by a quarter, which leaves four times as much garbage.
		r.Samples = slices.Grow(r.Samples, len(r.Samples)+1)
	}
	r.Samples = append(r.Samples, Sample{Desc: desc, Labels: labels, Value: value})
}

// SetBool sets a gauge to 1 or 0.
func (r *Result) SetBool(desc *metric.Desc, value bool, labels ...string) {
	r.Set(desc, metric.OneIf(value), labels...)
}

// SetTime sets a gauge to a time, if that is known.
func (r *Result) SetTime(desc *metric.Desc, at time.Time, labels ...string) {
	if !at.IsZero() {
		r.Set(desc, float64(at.Unix()), labels...)
	}
}

// NoStart is the since of a finding whose source does not say when it began.
var NoStart time.Time

// Report adds a finding with the problem's fix for target, and returns it for
// the caller to add to. Unless said otherwise it is a warning of unknown cause.
func (r *Result) Report(problem *Problem, l finding.Labels, target finding.Target, since time.Time, evidence ...string) *finding.Finding {
	l.Problem, l.Cause, l.Severity = problem.ID, cmp.Or(l.Cause, finding.Unknown), cmp.Or(l.Severity, finding.Warning)
	if problem.lacks(l.Cause) {
		l.Cause = finding.Other
	}
	r.Findings = append(r.Findings, finding.Finding{Labels: l, Count: 1, Since: since, Evidence: evidence, Fix: problem.Fix(l.Cause, target), Target: target})
	return &r.Findings[len(r.Findings)-1]
}

// Log asks for a log of a node, and returns what the query has kept of it. That
// is unread at first, so a check reports what it sees without waiting.
func (r *Result) Log(n *state.Node, log state.Log, query *state.LogQuery) state.View[[]cause.Line] {
	if !n.APIDUp {
		return state.View[[]cause.Line]{}
	}
	if r.Logs == nil {
		r.Logs = state.LogRequests{}
	}
	request := state.LogRequest{Log: log, Query: query}
	r.Logs.Add(n.Name, request)
	return n.Talos.Logs[request]
}

// PodLog is Log for a container's, which is asked of Kubernetes where Talos has no way to it.
func (r *Result) PodLog(c *state.Cluster, n *state.Node, log state.Log, query *state.LogQuery) state.View[[]cause.Line] {
	if c.Talos != nil && n.RunsTalos() && !n.APIDDown || !n.KubeFresh || n.Silent() || log.Namespace != metav1.NamespaceSystem {
		return r.Log(n, log, query)
	}
	request := state.LogRequest{Log: log, Query: query}
	r.PodLogs = append(r.PodLogs, request)
	view := c.Kube.PodLogs[request]
	if errors.Is(view.Err(), state.ErrDenied) {
		r.Skip("", "why a pod fails: reading pods/log in kube-system is not permitted")
	}
	return view
}

func (r *Result) note(entry finding.Unchecked) {
	entry.Collector = r.Check.Collector
	// A node's entries are added together, so a repeat is among the last few.
	if !slices.Contains(r.Unchecked[max(len(r.Unchecked)-16, 0):], entry) {
		r.Unchecked = append(r.Unchecked, entry)
	}
}

// Uncheck records something that should have been checked and was not.
func (r *Result) Uncheck(node, reason string) {
	r.note(finding.Unchecked{Node: node, Reason: reason})
}

// Skip records something that does not apply here.
func (r *Result) Skip(node, reason string) {
	r.note(finding.Unchecked{Node: node, Reason: reason, Skipped: true})
}

// CannotSee records that the check is blind to the whole cluster.
func (r *Result) CannotSee(reason string) {
	r.Blind = true
	r.Uncheck("", reason)
}

// Reachable returns the Talos nodes that answer, and records the others.
func (r *Result) Reachable(nodes []*state.Node) []*state.Node {
	up := make([]*state.Node, 0, len(nodes))
	for _, n := range nodes {
		if n.Talos != nil && r.Answers(n) {
			up = append(up, n)
		}
	}
	return up
}

// Answers reports whether a Talos node answers, and records why not.
func (r *Result) Answers(n *state.Node) bool {
	if !n.APIDUp {
		r.Blind = r.Blind || errors.Is(n.Talos.Err, state.ErrDenied)
		r.Uncheck(n.Name, n.WhyUnreachable())
	}
	return n.APIDUp
}

// Readable reports whether a read from a node worked, and records why not.
func (r *Result) Readable(n *state.Node, what string, err error) bool {
	switch {
	case err == nil:
		return true
	case errors.Is(err, state.ErrUnavailable):
		r.Skip(n.Name, fmt.Sprintf("%s: %v", what, err))
	default:
		r.Blind = r.Blind || errors.Is(err, state.ErrDenied)
		r.Uncheck(n.Name, fmt.Sprintf("%s: %v", what, err))
	}
	return false
}

// Each yields the Talos nodes on which a view is fresh, with its data, and records the others.
func Each[T any](r *Result, nodes []*state.Node, what string, view func(*state.TalosNode) *state.View[T]) iter.Seq2[*state.Node, *T] {
	return func(yield func(*state.Node, *T) bool) {
		for _, n := range nodes {
			if n.Talos != nil && r.Answers(n) && r.Readable(n, what, view(n.Talos).Err()) && !yield(n, &view(n.Talos).Data) {
				return
			}
		}
	}
}

// Settled reports whether a node has finished starting or stopping, and records why not.
func (r *Result) Settled(c *state.Cluster, n *state.Node) bool {
	settling := c.Settling(n)
	if settling {
		r.Uncheck(n.Name, "the machine is "+n.Talos.Machine.Data.Stage)
	}
	return !settling
}
