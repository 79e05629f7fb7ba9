package collector

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Result is what one collector made of the cluster.
type Result struct {
	Collector string
	// Skipped is set when none of its sources is configured, and Blind when one
	// of its inputs cannot be read.
	Skipped, Blind bool
	Samples        []Sample
	Findings       []finding.Finding
	Unchecked      []finding.Unchecked
	// WantLogs names the nodes whose kubelet log could give a cause.
	WantLogs []string
	// Checks are the verdicts of the health collector.
	Checks []CheckResult
}

// Sample is one value of a metric.
type Sample struct {
	Desc   *metric.Desc
	Labels []string
	Value  float64
}

func (r *Result) set(desc *metric.Desc, value float64, labels ...string) {
	if len(r.Samples) == cap(r.Samples) {
		// append grows a long slice by a quarter, which leaves four times as much garbage.
		r.Samples = slices.Grow(r.Samples, len(r.Samples)+1)
	}
	r.Samples = append(r.Samples, Sample{Desc: desc, Labels: labels, Value: value})
}

func (r *Result) setBool(desc *metric.Desc, value bool, labels ...string) {
	if value {
		r.set(desc, 1, labels...)
	} else {
		r.set(desc, 0, labels...)
	}
}

func (r *Result) setTime(desc *metric.Desc, at time.Time, labels ...string) {
	if !at.IsZero() {
		r.set(desc, float64(at.Unix()), labels...)
	}
}

// labels shortens the many literals of finding.Labels.
type labels = finding.Labels

// report adds a finding with the catalogue's fix for target, and returns it for
// the caller to add to. Unless said otherwise it is a warning of unknown cause.
func (r *Result) report(l labels, target finding.Target, since time.Time, evidence ...string) *finding.Finding {
	l.Cause = cmp.Or(l.Cause, finding.Unknown)
	l.Severity = cmp.Or(l.Severity, finding.Warning)
	r.Findings = append(r.Findings, finding.Finding{
		Labels: l, Count: 1, Since: since, Evidence: evidence, Fix: finding.Fix(l.Problem, l.Cause, target),
	})
	return &r.Findings[len(r.Findings)-1]
}

// noStart is the since of a finding whose source does not say when it began.
var noStart time.Time

func criticalIf(urgent bool) finding.Severity {
	if urgent {
		return finding.Critical
	}
	return finding.Warning
}

// wantLog asks for the kubelet's log of a node, and returns what has been read.
func (r *Result) wantLog(n *node) state.KubeletLog {
	if !n.apidUp {
		return state.KubeletLog{}
	}
	if len(r.WantLogs) == 0 || r.WantLogs[len(r.WantLogs)-1] != n.name {
		r.WantLogs = append(r.WantLogs, n.name)
	}
	if n.talos.KubeletLog.Err() != nil {
		return state.KubeletLog{}
	}
	return n.talos.KubeletLog.Data
}

func (r *Result) note(entry finding.Unchecked) {
	entry.Collector = r.Collector
	// A node's entries are added together, so a repeat is among the last few.
	if !slices.Contains(r.Unchecked[max(len(r.Unchecked)-16, 0):], entry) {
		r.Unchecked = append(r.Unchecked, entry)
	}
}

// uncheck records something that should have been checked and was not.
func (r *Result) uncheck(node, reason string) {
	r.note(finding.Unchecked{Node: node, Reason: reason})
}

// skip records something that does not apply here.
func (r *Result) skip(node, reason string) {
	r.note(finding.Unchecked{Node: node, Reason: reason, Skipped: true})
}

func (r *Result) blind(reason string) {
	r.Blind = true
	r.uncheck("", reason)
}

const (
	noKubernetes = "no Kubernetes credential is configured"
	noTalos      = "no talosconfig is configured"
)

func (r *Result) skipAll(reason string) {
	r.Skipped = true
	r.skip("", reason)
}

// needKube reports whether the collector, which has no other source, can look.
func (r *Result) needKube(c *Cluster, inputs ...state.Input) bool {
	if c.Kube == nil {
		r.skipAll(noKubernetes)
		return false
	}
	return r.seeKube(c, inputs...)
}

// seeKube reports whether the inputs are fresh. One that is configured and is
// not fresh makes the collector blind.
func (r *Result) seeKube(c *Cluster, inputs ...state.Input) bool {
	if c.Kube == nil {
		return false
	}
	for _, input := range inputs {
		if err := c.Kube.Freshness(input).Err(); err != nil {
			r.blind(fmt.Sprintf("Kubernetes (%s): %v", input, err))
			return false
		}
	}
	return true
}

// needTalos is needKube for Talos.
func (r *Result) needTalos(c *Cluster) bool {
	if c.Talos == nil {
		r.skipAll(noTalos)
		return false
	}
	return r.seeTalos(c)
}

// seeTalos is seeKube for Talos.
func (r *Result) seeTalos(c *Cluster) bool {
	if c.Talos != nil && c.Talos.Err() != nil {
		r.blind("Talos: " + c.Talos.Err().Error())
	}
	return c.talosFresh()
}

// reachable returns the Talos nodes that answer, and records the others.
func (r *Result) reachable(nodes []*node) []*node {
	var up []*node
	for _, n := range nodes {
		if n.talos != nil && r.answers(n) {
			up = append(up, n)
		}
	}
	return up
}

func (r *Result) answers(n *node) bool {
	if !n.apidUp {
		r.Blind = r.Blind || errors.Is(n.talos.Err, state.ErrDenied)
		r.uncheck(n.name, n.whyUnreachable())
	}
	return n.apidUp
}

// readable reports whether a read from a node worked, and records why not.
func (r *Result) readable(n *node, what string, err error) bool {
	switch {
	case err == nil:
		return true
	case errors.Is(err, state.ErrUnavailable):
		r.skip(n.name, fmt.Sprintf("%s: %v", what, err))
	default:
		r.Blind = r.Blind || errors.Is(err, state.ErrDenied)
		r.uncheck(n.name, fmt.Sprintf("%s: %v", what, err))
	}
	return false
}
