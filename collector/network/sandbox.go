package network

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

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
		{"See what one of the pods last reported.", "kubectl -n {namespace} describe pod {name}"},
		{"Events go silent after a while, but the kubelet on {node} logs every attempt.", "talosctl -n {address} logs kubelet | grep -i sandbox | tail -n 5"},
		{"Events go silent after a while, but the kubelet on {node} logs every attempt.", "ssh {address} sudo journalctl -u kubelet --no-pager | grep -i sandbox | tail -n 5"},
	},
	Family: cause.SandboxMessage,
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
				downAgents[a.node.Name] = &a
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

	failingNodes, kubeNodes := 0, 0
	for _, n := range c.Nodes {
		if n.Kube == nil {
			continue
		}
		kubeNodes++
		if n.Silent() {
			r.Uncheck(n.Name, state.SilentKubelet)
		} else if judgeNode(r, n, stuck[n.Name], downAgents[n.Name]) {
			failingNodes++
		}
	}
	if failingNodes > 1 && failingNodes*2 > kubeNodes {
		for i := range r.Findings {
			r.Findings[i].Severity = finding.Critical
		}
	}
}

type sandboxFault struct {
	cause  finding.Cause
	plugin string
}

type stuckGroup struct {
	message string
	pods    []*state.StuckPod
}

// judgeNode reports the node's stuck pods, and whether it has any fault.
func judgeNode(r *check.Result, n *state.Node, pods []*state.StuckPod, agent *agent) bool {
	groups := map[sandboxFault]*stuckGroup{}
	add := func(fault sandboxFault, message string, pods ...*state.StuckPod) {
		if groups[fault] == nil {
			groups[fault] = &stuckGroup{message: message}
		}
		groups[fault].pods = append(groups[fault].pods, pods...)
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

	for _, fault := range slices.SortedFunc(maps.Keys(groups), func(a, b sandboxFault) int {
		return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.plugin, b.plugin))
	}) {
		reportSandboxes(r, n, fault, groups[fault], agent)
	}
	return len(groups) > 0
}

// runtimeCauses are faults that a working CNI agent would not fix.
var runtimeCauses = []finding.Cause{
	cause.SandboxImagePull, cause.RuntimeHandlerMissing, cause.RuntimeCreateFailed,
	cause.RuntimeUnresponsive, cause.ResolvConfMissing, cause.NoSpace,
}

func reportSandboxes(r *check.Result, n *state.Node, fault sandboxFault, group *stuckGroup, agent *agent) {
	const namedPods = 5
	target, since, evidence := n.Target(), n.Kube.ReadySince, []string{group.message}
	if len(group.pods) > 0 {
		r.Set(sandboxFailingPods, float64(len(group.pods)), n.Name, fault.plugin, string(fault.cause))
		target.Namespace, target.Name = group.pods[0].Namespace, group.pods[0].Name
		since = slices.MinFunc(group.pods, func(a, b *state.StuckPod) int { return a.Since.Compare(b.Since) }).Since
		var names []string
		for _, pod := range group.pods[:min(len(group.pods), namedPods)] {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		evidence = append(evidence, "stuck: "+check.ListSome(names, len(group.pods), namedPods))
	}
	f := r.Report(SandboxFailing, finding.Labels{Cause: fault.cause, Node: n.Name, Plugin: fault.plugin}, target, since, evidence...)
	f.Count = max(len(group.pods), 1)
	if agent != nil && !slices.Contains(runtimeCauses, fault.cause) && agent.standsBehind(fault.plugin) {
		f.Culprit = finding.ObjectRef(agent.workload.Kind, agent.workload.Namespace, agent.workload.Name)
		f.Evidence = append(f.Evidence, fmt.Sprintf("the %s agent on this node is down: %s", agent.workload.Addon, agent.Evidence))
		f.Fix = CNIAgentDown.Fix(agent.Cause, workloadTarget(n, agent.workload)) + "\n" + f.Fix
	}
}

// loggedSandboxFailures needs only a short tail, since each stuck pod logs every few
// seconds. That keeps a CNI outage on every node cheap.
var loggedSandboxFailures = &state.LogQuery{Match: cause.SandboxFailed.Match, Keep: state.KeepLatest(128), Lines: 100, Window: 5 * time.Minute}
