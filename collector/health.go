package collector

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The health collector raises no findings: whatever fails a check has one from
// the collector of that subject.
var healthCollector = Collector{
	Name:    "health",
	Summary: "The checks of talosctl health, each judged on its own",
	Kube:    []state.Input{state.Nodes, state.MirrorPods, state.Kubeadm, state.Workloads, state.AddonPods},
	Talos:   []state.Input{state.Services, state.Machines, state.EtcdMembers, state.StaticPods, state.Manifests},
	Metrics: []*metric.Desc{checkPassing, nodeCheckFailing},
	collect: collectHealth,
}

// healthCheck is one check of talosctl health.
type healthCheck struct {
	name, upstream string
	talos          bool
	kube           []state.Input
	run            func(*Cluster, *tally)
}

// CheckNames lists the values of the check label, in talosctl's order.
func CheckNames() []string {
	var names []string
	for _, check := range healthChecks {
		names = append(names, check.name)
	}
	return names
}

// tally gathers the verdicts of one check.
type tally struct {
	nodes map[string]Verdict
	// worst is empty until there is a verdict.
	worst Verdict
	// skipReason says why there may be none.
	skipReason string
}

var verdictWeight = map[Verdict]int{Skipped: 1, Passing: 2, Undecided: 3, Failing: 4}

func worse(a, b Verdict) Verdict {
	if verdictWeight[b] > verdictWeight[a] {
		return b
	}
	return a
}

// cluster records a verdict that belongs to no node.
func (t *tally) cluster(verdict Verdict) { t.worst = worse(t.worst, verdict) }

func (t *tally) node(n *node, verdict Verdict) {
	if n != nil && !n.ignored {
		t.nodes[n.name] = worse(t.nodes[n.name], verdict)
		t.cluster(verdict)
	}
}

func passIf(ok bool) Verdict {
	if ok {
		return Passing
	}
	return Failing
}

func collectHealth(c *Cluster, r *Result) {
	for _, check := range healthChecks {
		t := &tally{nodes: map[string]Verdict{}, skipReason: "it applies to no node"}
		switch {
		case c.Config.Ignore.Checks.Match(check.name):
			t.skipReason = "the configuration file ignores it"
		case check.talos && c.Talos == nil:
			t.skipReason = ""
			r.skip("", "the checks of Talos: "+noTalos)
		case len(check.kube) > 0 && c.Kube == nil:
			t.skipReason = ""
			r.skip("", "the checks of Kubernetes: "+noKubernetes)
		case (check.talos && !r.seeTalos(c)) || (len(check.kube) > 0 && !r.seeKube(c, check.kube...)):
			t.cluster(Undecided)
		default:
			check.run(c, t)
			publishNodeVerdicts(c, r, check, t)
		}
		t.cluster(Skipped)
		switch {
		case t.worst == Passing || t.worst == Failing:
			r.setBool(checkPassing, t.worst == Passing, check.name)
		case t.worst == Skipped && t.skipReason != "":
			r.skip("", check.name+": "+t.skipReason)
		}
		r.Checks = append(r.Checks, CheckResult{Name: check.name, Upstream: check.upstream, Verdict: t.worst, Nodes: t.nodes})
	}
}

func publishNodeVerdicts(c *Cluster, r *Result, check healthCheck, t *tally) {
	if t.worst != Failing && t.worst != Undecided {
		return
	}
	explained := false
	for _, n := range c.nodes {
		switch t.nodes[n.name] {
		case Failing:
			r.set(nodeCheckFailing, 1, check.name, n.name)
		case Undecided:
			explained = true
			if check.talos && n.talos != nil && !n.apidUp {
				r.uncheck(n.name, n.whyUnreachable())
			} else {
				r.uncheck(n.name, check.name+": what it needs could not be read from the node")
			}
		default:
		}
	}
	if t.worst == Undecided && !explained {
		r.uncheck("", check.name+": what it needs could not be read from any node")
	}
}
