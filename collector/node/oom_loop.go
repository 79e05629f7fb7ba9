package node

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var oomLoopCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Uses:      []state.Input{state.StaticPods, state.MirrorPods, state.Workloads, state.AddonPods},
	Problems:  []*check.Problem{PodOOMLoop},
	Judge:     judgeOOMLoops,

	Alerts: []check.Alert{{
		// Each kill restarts the wait. It is shorter than the gap up to which the pod's own alert flaps.
		Name:        "TalosSystemPodOOMLoop",
		Description: "{system_pod} on {node} keeps restarting, and its last run was killed for lack of memory.",
		Labels:      []check.Label{check.ByNode, check.BySubject("system_pod")},
		Next:        "kubectl -n {namespace} describe pod {name}",
		For:         4 * time.Minute,
		MutedBy:     check.AnyMute,
		Guide: check.Guide{
			Meaning: "A control-plane pod, CNI agent, kube-proxy or CoreDNS has restarted twice within an hour on a node that was up, the second time as `OOMKilled`.",
			Names:   "NAMESPACE and NAME are those of the pod.",
			Proof:   finding.Step{Say: "Its count of restarts has stopped rising. The alert ends when the pod is replaced, or an hour after the last kill.", Run: "kubectl -n {namespace} get pod {name}"},
		},
	}},
}

var PodOOMLoop = &check.Problem{
	ID:     "system_pod_oom_loop",
	Title:  "A system pod keeps running out of memory",
	Impact: "It is ready between the kills, and its work stops at each one.",
	Steps:  []finding.Step{{Say: "See its limits, and how its last run ended.", Run: "kubectl -n {namespace} describe pod {name}"}},
	Family: cause.ContainerMessage, Only: []finding.Cause{cause.OOMKilled},
	Explains: []check.Link{{
		Effects: []finding.Problem{"lease_flapping"}, Causes: []finding.Cause{cause.OOMKilled}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Subject == root.Target.Namespace+"/"+root.Subject
		},
	}},
}

func judgeOOMLoops(c *state.Cluster, r *check.Result) {
	for _, n := range c.ControlPlanes {
		for _, pod := range c.StaticPodsOf(n) {
			if health := running.HealthOf(pod); health != nil && isOOMLoop(c, n, health) {
				reportOOMLoop(r, pod.Name, n.TargetObject(pod.Namespace, pod.MirrorName()), health)
			}
		}
	}
	if !c.Fresh(state.Workloads, state.AddonPods) {
		return
	}
	for _, addon := range []state.Addon{state.Flannel, state.Cilium, state.Calico, state.KubeProxy, state.CoreDNS} {
		// A node can have several pods of CoreDNS, and has one finding for them.
		reported := map[*state.Node]bool{}
		for _, pod := range c.LivePodsOf(addon) {
			if n := c.Node(pod.Node); n != nil && !reported[n] && isOOMLoop(c, n, &pod.Health) {
				reported[n] = true
				reportOOMLoop(r, string(addon), n.TargetObject(pod.Namespace, pod.Name), &pod.Health)
			}
		}
	}
}

// isOOMLoop reports two unplanned restarts close together, the second an OOM kill. A
// status shows only the last run, but one that began well after its pod and its node
// did was a restart too.
func isOOMLoop(c *state.Cluster, n *state.Node, health *state.PodHealth) bool {
	const startUp, within = 5 * time.Minute, time.Hour
	run := health.LastExit
	return run.Reason == "OOMKilled" && health.Restarts > 1 && n.Ready() &&
		run.Began.Sub(health.Started) > startUp && run.Began.Sub(n.Kube.ReadySince) > startUp &&
		run.At.Sub(run.Began) < within && c.Now.Sub(run.At) < within
}

func reportOOMLoop(r *check.Result, component string, target finding.Target, health *state.PodHealth) {
	run := health.LastExit
	f := r.Report(PodOOMLoop, finding.Labels{Cause: cause.OOMKilled, Node: target.Node, Subject: component}, target, check.NoStart,
		fmt.Sprintf("%d restarts; container %s last ran for %s, and ended as OOMKilled", health.Restarts, health.Container, run.At.Sub(run.Began).Round(time.Second)))
	for _, down := range []finding.Problem{"static_pod_not_running", "cni_agent_down", "addon_not_ready"} {
		f.CoveredBy(finding.Labels{Problem: down, Node: target.Node, Subject: component})
	}
}
