package collector

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var cniCollector = Collector{
	Name:    "cni",
	Summary: "Pods that cannot get a sandbox, and the CNI agent of each node",
	Kube:    []state.Input{state.Nodes, state.StuckPods, state.SandboxEvents, state.Workloads, state.AddonPods},
	Metrics: []*metric.Desc{sandboxFailingPods, sandboxFailures, cniNotInitialized, cniAgentReady},
	collect: collectCNI,
}

// minStuckAge is how long a pod may take to get its sandbox.
const minStuckAge = 30 * time.Second

func collectCNI(c *Cluster, r *Result) {
	if !r.needKube(c, state.Nodes) {
		return
	}
	var downAgents map[string]*downAgent
	if r.seeKube(c, state.Workloads, state.AddonPods) {
		downAgents = judgeAgents(c, r)
	}
	stuck := map[string][]*state.StuckPod{}
	if r.seeKube(c, state.StuckPods, state.SandboxEvents) {
		for _, pod := range c.Kube.StuckPods.Data {
			if !pod.Since.IsZero() && c.Now.Sub(pod.Since) >= minStuckAge {
				stuck[pod.Node] = append(stuck[pod.Node], pod)
			}
		}
		for _, failures := range c.Kube.SandboxEvents.Data {
			if !c.Config.Ignore.Nodes.Match(failures.Node) {
				r.set(sandboxFailures, float64(failures.Count), failures.Node, failures.Plugin, string(failures.Cause))
			}
		}
	}

	first, failingNodes, kubeNodes := len(r.Findings), 0, 0
	for _, n := range c.nodes {
		if n.kube == nil {
			continue
		}
		kubeNodes++
		if n.silent() {
			r.uncheck(n.name, silentKubelet)
		} else if judgeSandboxes(r, n, stuck[n.name], downAgents[n.name]) {
			failingNodes++
		}
	}
	if failingNodes > 1 && failingNodes*2 > kubeNodes {
		for i := first; i < len(r.Findings); i++ {
			r.Findings[i].Severity = finding.Critical
		}
	}
}

// cniNotInitialized reads the runtime's own verdict, which the kubelet passes on.
func (n *node) cniNotInitialized() bool {
	return n.kubeFresh && n.kube.Ready == corev1.ConditionFalse && strings.Contains(n.kube.ReadyMessage, "NetworkReady=false")
}

type sandboxFault struct {
	cause  finding.Cause
	plugin string
}

type stuckGroup struct {
	message string
	pods    []*state.StuckPod
}

// judgeSandboxes reports the node's stuck pods, and whether it has any fault.
func judgeSandboxes(r *Result, n *node, pods []*state.StuckPod, agent *downAgent) bool {
	groups := map[sandboxFault]*stuckGroup{}
	add := func(fault sandboxFault, message string, pods ...*state.StuckPod) {
		if groups[fault] == nil {
			groups[fault] = &stuckGroup{message: message}
		}
		groups[fault].pods = append(groups[fault].pods, pods...)
	}

	if n.cniNotInitialized() {
		r.set(cniNotInitialized, 1, n.name)
		add(sandboxFault{cause: finding.CNINotInitialized}, n.kube.ReadyMessage, pods...)
		pods = nil
	}
	var unexplained []*state.StuckPod
	for _, pod := range pods {
		if failure := pod.Failure; failure != nil {
			add(sandboxFault{failure.Cause, failure.Plugin}, failure.Message, pod)
		} else if pod.Wait == state.NotLookedUp || pod.Wait == state.NothingShown || pod.Wait == state.WaitsForSandbox {
			unexplained = append(unexplained, pod)
		}
	}
	nodeIsFailing := agent != nil || len(groups) > 0
	for _, pod := range unexplained {
		if logged, found := r.wantLog(n).SandboxFailures[state.PodKey{Namespace: pod.Namespace, Name: pod.Name}]; found && !logged.At.Before(pod.Since) {
			add(sandboxFault{logged.Cause, logged.Plugin}, "kubelet: "+logged.Message, pod)
		} else if waitsForSandbox(pod, nodeIsFailing) {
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

// waitsForSandbox decides for a pod with no recorded failure. Its status looks
// the same while it waits for a volume or for a first image pull, so those must
// be ruled out.
func waitsForSandbox(pod *state.StuckPod, nodeIsFailing bool) bool {
	return pod.Wait == state.WaitsForSandbox || (!pod.MayWaitForVolume && (pod.Wait == state.NothingShown || nodeIsFailing))
}

// runtimeCauses are faults that a working CNI agent would not mend.
var runtimeCauses = []finding.Cause{
	finding.SandboxImagePull, finding.RuntimeHandlerMissing, finding.RuntimeCreateFailed,
	finding.RuntimeUnresponsive, finding.ResolvConfMissing, finding.NoSpace,
}

func reportSandboxes(r *Result, n *node, fault sandboxFault, group *stuckGroup, agent *downAgent) {
	const namedPods = 5
	target, since, evidence := n.target(), n.kube.ReadySince, []string{group.message}
	if len(group.pods) > 0 {
		r.set(sandboxFailingPods, float64(len(group.pods)), n.name, fault.plugin, string(fault.cause))
		target.Namespace, target.Name = group.pods[0].Namespace, group.pods[0].Name
		since = slices.MinFunc(group.pods, func(a, b *state.StuckPod) int { return a.Since.Compare(b.Since) }).Since
		var names []string
		for _, pod := range group.pods[:min(len(group.pods), namedPods)] {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		evidence = append(evidence, "stuck: "+listSome(names, len(group.pods), namedPods))
	}
	f := r.report(labels{Problem: finding.SandboxFailing, Cause: fault.cause, Node: n.name, Plugin: fault.plugin}, target, since, evidence...)
	f.Count = max(len(group.pods), 1)
	if agent != nil && !slices.Contains(runtimeCauses, fault.cause) && agent.standsBehind(fault.plugin) {
		f.Culprit = finding.ObjectRef(agent.workload.Kind, agent.workload.Namespace, agent.workload.Name)
		f.Evidence = append(f.Evidence, fmt.Sprintf("the %s agent on this node is down: %s", agent.workload.Addon, agent.run.evidence))
		f.Fix = agent.fix + "\n" + f.Fix
	}
}
