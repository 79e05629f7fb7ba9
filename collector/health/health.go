// Package health makes the checks of talosctl health, each on its own. It raises
// no findings: whatever fails one has a finding from the check of that subject.
package health

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Checks lists the one check.
var Checks = []*check.Check{healthCheck}

var healthCheck = &check.Check{
	Collector: "health",
	Wants:     []state.Input{state.Services, state.Machines, state.EtcdMembers, state.StaticPods, state.Manifests, state.Nodes, state.MirrorPods, state.Kubeadm, state.Workloads, state.AddonPods},
	Gauges:    []*metric.Desc{checkPassing, nodeCheckFailing},
	Judge:     judgeHealth,
}

var (
	checkPassing     = metric.Gauge("check_passing", "For each check of talosctl health, 1 when the cluster passes. Absent when it is skipped or cannot be decided.", "check")
	nodeCheckFailing = metric.Gauge("node_check_failing", "1, only while the node fails that check.", "check", "node")
)

// upstreamCheck is one check of talosctl health.
type upstreamCheck struct {
	name, upstream string
	talos          bool
	kube           []state.Input
	run            func(*state.Cluster, *tally)
}

// Names lists the values of the check label, in talosctl's order.
func Names() []string {
	var names []string
	for _, h := range upstreamChecks {
		names = append(names, h.name)
	}
	return names
}

// tally gathers the verdicts of one check.
type tally struct {
	nodes map[string]check.Verdict
	// worst is empty until there is a verdict.
	worst check.Verdict
	// skipReason says why there may be none.
	skipReason string
}

var bestFirst = []check.Verdict{check.Skipped, check.Passing, check.Undecided, check.Failing}

func worse(a, b check.Verdict) check.Verdict {
	if slices.Index(bestFirst, b) > slices.Index(bestFirst, a) {
		return b
	}
	return a
}

// cluster records a verdict that belongs to no node.
func (t *tally) cluster(verdict check.Verdict) { t.worst = worse(t.worst, verdict) }

func (t *tally) node(n *state.Node, verdict check.Verdict) {
	if n != nil && !n.Ignored {
		t.nodes[n.Name] = worse(t.nodes[n.Name], verdict)
		t.cluster(verdict)
	}
}

func passIf(ok bool) check.Verdict {
	if ok {
		return check.Passing
	}
	return check.Failing
}

func judgeHealth(c *state.Cluster, r *check.Result) {
	for _, h := range upstreamChecks {
		t := &tally{skipReason: "it applies to no node"}
		switch {
		case c.Config.Ignore.Checks.Match(h.name):
			t.skipReason = "the configuration file ignores it"
		case h.talos && c.Talos == nil:
			t.skipReason = ""
			r.Skip("", "the checks of Talos: "+check.NoTalos)
		case len(h.kube) > 0 && c.Kube == nil:
			t.skipReason = ""
			r.Skip("", "the checks of Kubernetes: "+check.NoKubernetes)
		case (h.talos && !c.Talos.Fresh()) || !c.Fresh(h.kube...):
			t.cluster(check.Undecided)
		default:
			t.nodes = make(map[string]check.Verdict, len(c.Nodes))
			h.run(c, t)
			publishNodeVerdicts(c, r, h, t)
		}
		t.cluster(check.Skipped)
		switch {
		case t.worst == check.Passing || t.worst == check.Failing:
			r.SetBool(checkPassing, t.worst == check.Passing, h.name)
		case t.worst == check.Skipped && t.skipReason != "":
			r.Skip("", h.name+": "+t.skipReason)
		}
		r.Health = append(r.Health, check.Health{Name: h.name, Upstream: h.upstream, Verdict: t.worst, Nodes: t.nodes})
	}
}

func publishNodeVerdicts(c *state.Cluster, r *check.Result, h upstreamCheck, t *tally) {
	if t.worst != check.Failing && t.worst != check.Undecided {
		return
	}
	explained := false
	for _, n := range c.Nodes {
		switch t.nodes[n.Name] {
		case check.Failing:
			r.Set(nodeCheckFailing, 1, h.name, n.Name)
		case check.Undecided:
			explained = true
			if h.talos && n.Talos != nil && !n.APIDUp {
				r.Uncheck(n.Name, n.WhyUnreachable())
			} else {
				r.Uncheck(n.Name, h.name+": what it needs could not be read from the node")
			}
		default:
		}
	}
	if t.worst == check.Undecided && !explained {
		r.Uncheck("", h.name+": what it needs could not be read from any node")
	}
}
