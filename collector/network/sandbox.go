package network

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var sandboxCheck = &check.Check{
	Collector: "cni",
	Needs:     []state.Input{state.Nodes},
	Wants:     []state.Input{state.StuckPods, state.SandboxEvents},
	Uses:      []state.Input{state.Workloads, state.AddonPods},
	Gauges:    []*metric.Desc{sandboxFailingPods, sandboxFailures, cniNotInitialized},
	Problems:  []*check.Problem{SandboxFailing},
	Judge:     judgeSandboxes,

	Alerts: []check.Alert{{
		// It waits least, and so stands for the alerts of single nodes.
		Name:        "TalosSandboxesFailingOnMostNodes",
		Severity:    finding.Critical,
		Summary:     "Most nodes cannot start pods.",
		Description: "New pods get no sandbox on most of the nodes.",
		Next:        "kubectl get daemonsets -A",
		When:        check.IsCritical,
		Enough:      onMostNodes,
		For:         90 * time.Second,
		Linger:      time.Minute,
		MutedBy:     check.NodeMutes | check.Joining,
		Guide: check.Guide{
			Meaning: "More than half of the nodes, or of those that take workloads, have pods stuck without a sandbox, or no CNI configuration. Look for what they share: the CNI's DaemonSet, its RBAC and configuration, or kube-proxy.",
			Diagnosis: []finding.Step{
				{Say: "See whether the CNI and kube-proxy have their pods.", Run: "kubectl get daemonsets -A"},
			},
			Names: sandboxNames,
			Fix:   "Roll back the latest change to the CNI. Pause rollouts, drains and reboots meanwhile: a running pod keeps its network, and its replacement gets none. That goes for Prometheus and Alertmanager too.",
			Proof: finding.Step{Say: "No pod stays in ContainerCreating.", Run: "kubectl get pods -A -o wide --field-selector status.phase=Pending"},
		},
	}, {
		Name:        "TalosSandboxFailureMoving",
		Summary:     "Pods cannot get a sandbox on one node after another.",
		Next:        "kubectl get pods -A -o wide --field-selector spec.nodeName={node}",
		When:        hasStuckPods,
		Moving:      true,
		For:         time.Minute,
		MutedBy:     check.NodeMutes | check.Joining,
		ExplainedBy: []check.Explanation{{Alert: "TalosSandboxesFailingOnMostNodes"}},
		Guide: check.Guide{
			Meaning: "Pods keep failing to get a sandbox, each time on another node, and on none for long. Look for what they share: one workload, an address pool, or agents that restart in turn.",
			Names:   sandboxNames,
		},
	}, {
		Name:        "TalosSandboxFailing",
		Summary:     "Pods on a node cannot get a sandbox.",
		Description: "New pods{node? on } get no sandbox, and never start.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl get pods -A -o wide --field-selector spec.nodeName={node}",
		When:        hasStuckPods,
		For:         105 * time.Second,
		Linger:      time.Minute,
		MutedBy:     check.NodeMutes | check.Joining,
		ExplainedBy: []check.Explanation{{Alert: "TalosSandboxesFailingOnMostNodes"}, {Alert: "TalosSandboxFailureMoving"}},
		Guide: check.Guide{
			Meaning: "Pods on this node have had no sandbox for over two minutes. They show as ContainerCreating or Init. If the node's CNI agent is down, the alert names its DaemonSet as the culprit and stands in for TalosCNIAgentDown.",
			Names:   sandboxNames,
			Fix:     "Cordon the node if the fix will take a while, so that new pods go elsewhere. Stuck pods start by themselves once the cause is gone.",
			Proof:   finding.Step{Say: "No pod on the node stays in ContainerCreating.", Run: "kubectl get pods -A -o wide --field-selector status.phase=Pending,spec.nodeName={node}"},
		},
	}, {
		// A new node is like this until it has pulled its CNI agent.
		Name:        "TalosCNINotInitialized",
		Summary:     "A node has no CNI configuration.",
		Description: "The runtime on {node} has no CNI configuration, so the node is NotReady.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl get pods -A -o wide --field-selector spec.nodeName={node}",
		When:        func(_ *state.Cluster, f *finding.Finding) bool { return f.Cause == cause.CNINotInitialized },
		For:         5 * time.Minute,
		MutedBy:     check.NodeMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosSandboxesFailingOnMostNodes"}, {Alert: "TalosSandboxFailing"}},
		Guide: check.Guide{
			Meaning: "The node's runtime has no CNI configuration, although the node has had time to pull its CNI agent. The finding is `sandbox_failing`, with the cause `cni_not_initialized`.",
			Impact:  "The node is NotReady, and can run only pods on the host network.",
			Cause:   cause.CNINotInitialized,
			Fix:     "Install a CNI, or let its DaemonSet tolerate this node's taints. The runtime picks up the configuration without a restart.",
			Proof:   finding.Step{Say: "The node is Ready.", Run: "kubectl get node {node}"},
		},
	}},
}

const sandboxNames = "NAMESPACE and NAME are those of a stuck pod."

func hasStuckPods(_ *state.Cluster, f *finding.Finding) bool {
	return f.Cause != cause.CNINotInitialized || f.Target.Name != ""
}

var (
	sandboxFailingPods = metric.Gauge("cni_sandbox_failing_pods", "Pods that have had no sandbox for 30 seconds or more, only while there are any.", "node", "plugin", "cause")
	sandboxFailures    = metric.Counter("cni_sandbox_failures_total", "Failed attempts to create a sandbox since the exporter started, from events.", "node", "plugin", "cause")
	cniNotInitialized  = metric.Gauge("cni_not_initialized", "1, only while the node's runtime has no CNI configuration.", "node")
)

var SandboxFailing = &check.Problem{
	ID:     "sandbox_failing",
	Title:  "Pods cannot get a sandbox",
	Impact: "New and restarted pods on that node never start, and the scheduler may keep sending more.",
	Steps: []finding.Step{
		{Say: "See what one of the pods last reported.", Run: "kubectl -n {namespace} describe pod {name}"},
		{Say: "Events go silent after a while, but the kubelet on {node} logs every attempt.", Run: "talosctl -n {address} logs kubelet | grep -i sandbox | tail -n 5"},
		{Say: "Events go silent after a while, but the kubelet on {node} logs every attempt.", Run: "ssh {address} sudo journalctl -u kubelet --no-pager | grep -i sandbox | tail -n 5"},
	},
	Family: cause.SandboxMessage,
	Explains: []check.Link{{
		// With no CNI, no node is Ready to take a pod.
		Effects: []finding.Problem{"addon_not_ready", "webhook_failing", "apiservice_unavailable"}, Anywhere: true,
		Causes: []finding.Cause{running.Unschedulable.Cause, cause.BackendDown},
		If: func(c *state.Cluster, root, _ *finding.Finding) bool {
			return root.Cause == cause.CNINotInitialized && c.Fresh(state.Nodes) && !slices.ContainsFunc(c.Nodes, (*state.Node).Ready)
		},
	}},
}

// minStuckAge is how long a pod may take to get its sandbox.
const minStuckAge = 30 * time.Second

func overdue(c *state.Cluster, pod *state.StuckPod) bool {
	return !pod.Since.IsZero() && c.Now.Sub(pod.Since) >= minStuckAge
}

func judgeSandboxes(c *state.Cluster, r *check.Result) {
	downAgents := map[string]*agent{}
	if c.Fresh(state.Workloads, state.AddonPods) {
		for _, a := range agentsOf(c) {
			if !a.OK {
				downAgents[a.node.Name] = new(a)
			}
		}
	}
	stuck := map[string][]*state.StuckPod{}
	if c.Fresh(state.StuckPods, state.SandboxEvents) {
		for _, pod := range c.Kube.StuckPods.Data {
			if overdue(c, pod) {
				stuck[pod.Node] = append(stuck[pod.Node], pod)
			}
		}
		for _, failures := range c.Kube.SandboxEvents.Data {
			if !c.Config.Ignore.Nodes.Match(failures.Node) {
				r.Set(sandboxFailures, float64(failures.Count), failures.Node, failures.Plugin, string(failures.Cause))
			}
		}
	}

	var groups []*stuckGroup
	for _, n := range c.Nodes {
		switch {
		case n.Kube == nil || n.Kube.Virtual:
		case n.Silent():
			r.Uncheck(n.Name, state.SilentKubelet)
		default:
			groups = append(groups, groupsOn(r, n, stuck[n.Name])...)
		}
	}
	own := ownFaults(groups)
	reportWorkloads(r, groups, own)

	var ofNodes []*finding.Finding
	r.Findings = slices.Grow(r.Findings, len(groups)) // The pointers must stay valid.
	for _, group := range groups {
		if len(group.pods) == 0 && group.cause != cause.CNINotInitialized {
			continue
		}
		f := reportSandboxes(r, group, downAgents[group.node.Name])
		if len(group.pods) == 0 || slices.ContainsFunc(group.pods, func(pod *state.StuckPod) bool { return !own(group.sandboxFault, pod) }) {
			ofNodes = append(ofNodes, f)
		}
	}
	if onMostNodes(c, ofNodes) {
		for _, f := range ofNodes {
			f.Severity = finding.Critical
		}
	}
}

// onMostNodes reports that the findings are on over half of all nodes, or of those
// that take workloads. One node's fault is its own, unless the CNI is down elsewhere too.
func onMostNodes(c *state.Cluster, findings []*finding.Finding) bool {
	failing := map[string]bool{}
	for _, f := range findings {
		failing[f.Node] = true
	}
	most := func(counts func(*state.KubeNode) bool) bool {
		var some, all int
		for _, n := range c.Nodes {
			if n.Kube != nil && !n.Kube.Virtual && counts(n.Kube) {
				if all++; failing[n.Name] {
					some++
				}
			}
		}
		return some*2 > all && (some > 1 || (c.Fresh(state.Workloads, state.AddonPods) &&
			slices.ContainsFunc(agentsOf(c), func(a agent) bool { return !a.OK && !failing[a.node.Name] })))
	}
	return most(func(*state.KubeNode) bool { return true }) || most(takesWorkloads)
}

// takesWorkloads overlooks the taints that come with a node's condition, which
// Kubernetes and CNIs put under "node.".
func takesWorkloads(n *state.KubeNode) bool {
	return !slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.")
	})
}

type sandboxFault struct {
	cause  finding.Cause
	plugin string
}

// A stuckGroup is the pods that one fault keeps stuck on a node.
type stuckGroup struct {
	sandboxFault
	node    *state.Node
	message string
	pods    []*state.StuckPod
}

// groupsOn sorts a node's stuck pods by their fault, and sets its gauges.
func groupsOn(r *check.Result, n *state.Node, pods []*state.StuckPod) (groups []*stuckGroup) {
	add := func(fault sandboxFault, message string, pods ...*state.StuckPod) {
		i := slices.IndexFunc(groups, func(group *stuckGroup) bool { return group.sandboxFault == fault })
		if i < 0 {
			i, groups = len(groups), append(groups, &stuckGroup{sandboxFault: fault, node: n, message: message})
		}
		groups[i].pods = append(groups[i].pods, pods...)
	}

	if n.CNINotInitialized() {
		r.Set(cniNotInitialized, 1, n.Name)
		add(sandboxFault{cause: cause.CNINotInitialized}, n.Kube.ReadyMessage, pods...)
		pods = nil
	}
	var unexplained []*state.StuckPod
	for _, pod := range pods {
		if failure := pod.Failure; failure != nil {
			add(sandboxFault{failure.Cause, failure.Plugin}, failure.Message, pod)
		} else if pod.Wait == state.NothingShown || pod.Wait == state.WaitsForSandbox {
			unexplained = append(unexplained, pod)
		}
	}
	for _, pod := range unexplained {
		if logged := state.Latest(r.Log(n, state.KubeletLog, loggedSandboxFailures).Current(), pod.Namespace+"/"+pod.Name); logged != nil && !logged.Time.Before(pod.Since) {
			add(sandboxFault{logged.Cause, cause.Plugin(logged.Message)}, "kubelet: "+logged.Message, pod)
		} else if pod.Wait == state.WaitsForSandbox || !pod.MayWaitForVolume {
			// Its status looks the same while it waits for a volume, so that must be ruled out.
			add(sandboxFault{cause: finding.Unknown}, "no event says why", pod)
		}
	}
	for _, group := range groups {
		if len(group.pods) > 0 {
			r.Set(sandboxFailingPods, float64(len(group.present())), n.Name, group.plugin, string(group.cause))
		}
	}
	return groups
}

// present leaves out the pods that are gone, unless one must stand for the next.
func (g *stuckGroup) present() []*state.StuckPod {
	if pods := slices.DeleteFunc(slices.Clone(g.pods), func(pod *state.StuckPod) bool { return pod.Gone }); len(pods) > 0 {
		return pods
	}
	return g.pods[max(len(g.pods)-1, 0):]
}

// namedAtMost is how many pods or nodes a line of evidence lists.
const namedAtMost = 5

// report makes a finding of the group, with a fix that is aimed at its node.
func (g *stuckGroup) report(r *check.Result, about finding.Labels) *finding.Finding {
	target, since, evidence, pods := g.node.Target(), g.node.Kube.ReadySince, []string{g.message}, g.present()
	if len(pods) > 0 {
		target.Namespace, target.Name = pods[0].Namespace, pods[0].Name
		since = slices.MinFunc(g.pods, func(a, b *state.StuckPod) int { return a.Since.Compare(b.Since) }).Since
		var names []string
		for _, pod := range pods[:min(len(pods), namedAtMost)] {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		evidence = append(evidence, "stuck: "+check.ListSome(names, len(pods), namedAtMost))
	}
	if slices.ContainsFunc(g.pods, func(pod *state.StuckPod) bool { return pod.Gone }) {
		evidence = append(evidence, "pods keep being replaced before they get a sandbox")
	}
	about.Cause, about.Plugin = g.cause, g.plugin
	f := r.Report(SandboxFailing, about, target, since, evidence...)
	f.Count = max(len(pods), 1)
	return f
}

// runtimeCauses are faults that a working CNI agent would not fix.
var runtimeCauses = []finding.Cause{
	cause.SandboxImagePull, cause.RuntimeHandlerMissing, cause.RuntimeCreateFailed,
	cause.RuntimeUnresponsive, cause.ResolvConfMissing, cause.NoSpace,
}

func reportSandboxes(r *check.Result, group *stuckGroup, agent *agent) *finding.Finding {
	f := group.report(r, finding.Labels{Node: group.node.Name})
	if agent != nil && !slices.Contains(runtimeCauses, group.cause) && agent.standsBehind(group.plugin) {
		f.Culprit = finding.ObjectRef(agent.workload.Kind, agent.workload.Namespace, agent.workload.Name)
		f.Evidence = append(f.Evidence, fmt.Sprintf("the %s agent on this node is down: %s", agent.workload.Addon, agent.Evidence))
		f.Fix = CNIAgentDown.Fix(agent.Cause, workloadTarget(group.node, agent.workload)) + "\n" + f.Fix
	}
	return f
}

// loggedSandboxFailures needs only a short tail, since each stuck pod logs every few
// seconds. That keeps a CNI outage on every node cheap.
var loggedSandboxFailures = &state.LogQuery{Match: cause.SandboxFailed.Match, Keep: state.KeepLatest(128), Lines: 100, Window: 5 * time.Minute}
