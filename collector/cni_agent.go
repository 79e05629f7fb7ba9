package collector

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var cniAddons = []state.Addon{state.Flannel, state.Cilium, state.Calico}

// downAgent is a CNI agent that does not work on some node.
type downAgent struct {
	workload *state.Workload
	run      runState
	fix      string
}

// standsBehind reports whether the plugin's failure can be the agent's: it is the
// agent's own, one that passes on another's error, or not named.
func (a *downAgent) standsBehind(plugin string) bool {
	return plugin == "" || strings.HasPrefix(plugin, string(a.workload.Addon)) || strings.HasPrefix(plugin, "multus")
}

// judgeAgents reports the agents of Ready nodes, and returns by node those that
// are down, including on nodes that wait for their CNI.
func judgeAgents(c *Cluster, r *Result) map[string]*downAgent {
	down := map[string]*downAgent{}
	for _, addon := range cniAddons {
		workloads := c.workloadsOf(addon)
		if len(workloads) == 0 {
			continue
		}
		pods := map[string]*state.AddonPod{}
		for _, pod := range c.livePodsOf(addon) {
			if pods[pod.Node] == nil || pod.Health.Ready {
				pods[pod.Node] = pod
			}
		}
		for _, n := range c.nodes {
			if !n.ready() && !n.cniNotInitialized() {
				continue
			}
			workload, run := agentOn(n, workloads, pods[n.name])
			if workload == nil {
				continue
			}
			if n.ready() {
				r.setBool(cniAgentReady, run.running, n.name, string(addon))
			}
			if run.running {
				continue
			}
			target := workloadTarget(n, workload)
			down[n.name] = &downAgent{workload, run, finding.Fix(finding.CNIAgentDown, run.cause, target)}
			if n.ready() {
				r.report(labels{Problem: finding.CNIAgentDown, Cause: run.cause, Node: n.name, Subject: string(addon)}, target, run.since, run.evidence)
			}
		}
	}
	return down
}

// agentOn returns the DaemonSet that serves a node, if any, and its pod's state.
func agentOn(n *node, workloads []*state.Workload, pod *state.AddonPod) (*state.Workload, runState) {
	if pod != nil && pod.Health.Ready {
		return workloads[0], runState{running: true}
	}
	i := slices.IndexFunc(workloads, func(workload *state.Workload) bool { return belongsOn(workload.Placement, n.kube) })
	switch {
	case pod != nil:
		run := stateOf(pod.Health)
		run.evidence = pod.Namespace + "/" + pod.Name + ": " + run.evidence
		return workloads[max(i, 0)], run
	case i >= 0:
		return workloads[i], runState{cause: finding.PodAbsent, evidence: "DaemonSet " + workloads[i].Name + " has no pod on the node"}
	}
	return nil, runState{}
}

// belongsOn reports whether the DaemonSet controller would put a pod on the node.
func belongsOn(placement *corev1.PodSpec, n *state.KubeNode) bool {
	if placement == nil {
		return true
	}
	selected, err := nodeaffinity.NewRequiredNodeAffinity(placement.NodeSelector, placement.Affinity).
		Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
	if err != nil || !selected {
		return false
	}
	return !slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool {
		// The controller adds tolerations for the node's own conditions.
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || (strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService) {
			return false
		}
		return !slices.ContainsFunc(placement.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.ToleratesTaint(klog.Background(), &taint, true)
		})
	})
}
