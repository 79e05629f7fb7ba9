package collector

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var addonCollector = Collector{
	Name:    "addon",
	Summary: "kube-proxy and CoreDNS",
	Kube:    []state.Input{state.Nodes, state.Workloads, state.AddonPods, state.StuckPods},
	Metrics: []*metric.Desc{addonPodsDesired, addonPodsReady, addonPodsFailing},
	collect: collectAddons,
}

func collectAddons(c *Cluster, r *Result) {
	if !r.needKube(c, state.Nodes, state.Workloads, state.AddonPods, state.StuckPods) {
		return
	}
	for _, addon := range []state.Addon{state.KubeProxy, state.CoreDNS} {
		pods, installed := c.addonState(addon)
		if !installed {
			continue
		}
		severity := criticalIf(addon == state.CoreDNS && pods.ready == 0)
		failing := 0
		for _, pod := range pods.unready {
			if c.explainedElsewhere(pod) {
				continue
			}
			failing++
			why := stateOf(pod.Health)
			r.report(labels{Problem: finding.AddonNotReady, Severity: severity, Cause: why.cause, Node: pod.Node, Subject: string(addon)},
				workloadTarget(c.node(pod.Node), pods.workload), why.since, pod.Namespace+"/"+pod.Name+": "+why.evidence)
		}
		if absent := pods.desired - pods.ready - len(pods.unready); absent > 0 {
			failing += absent
			r.report(labels{Problem: finding.AddonNotReady, Severity: severity, Cause: finding.PodAbsent, Subject: string(addon)},
				workloadTarget(nil, pods.workload), noStart, fmt.Sprintf("%d of its %d pods do not exist", absent, pods.desired)).Count = absent
		}
		r.set(addonPodsDesired, float64(pods.desired), string(addon))
		r.set(addonPodsReady, float64(pods.ready), string(addon))
		r.set(addonPodsFailing, float64(failing), string(addon))
	}
}

// explainedElsewhere reports that the pod is down because its node is, or for
// want of a sandbox. Those have findings of their own.
func (c *Cluster) explainedElsewhere(pod *state.AddonPod) bool {
	if pod.Node == "" {
		return false
	}
	if n := c.node(pod.Node); n == nil || !n.ready() || c.settling(n) {
		return true
	}
	if pod.Addon != state.CoreDNS {
		return false
	}
	for _, stuck := range c.Kube.StuckPods.Data {
		if stuck.Name == pod.Name && stuck.Namespace == pod.Namespace {
			return stuck.Failure != nil || stuck.Wait == state.WaitsForSandbox || stuck.Wait == state.NotLookedUp
		}
	}
	return false
}

// addonState counts an add-on's pods.
type addonState struct {
	workload       *state.Workload
	desired, ready int
	unready        []*state.AddonPod
}

// addonState returns false for an add-on that is absent or scaled to nothing.
func (c *Cluster) addonState(addon state.Addon) (addonState, bool) {
	var pods addonState
	for _, workload := range c.workloadsOf(addon) {
		pods.workload = cmp.Or(pods.workload, workload)
		pods.desired += workload.Desired
	}
	for _, pod := range c.livePodsOf(addon) {
		if pod.Health.Ready {
			pods.ready++
		} else {
			pods.unready = append(pods.unready, pod)
		}
	}
	return pods, pods.desired > 0
}

func (c *Cluster) workloadsOf(addon state.Addon) []*state.Workload {
	var workloads []*state.Workload
	for _, workload := range c.Kube.Workloads.Data {
		if workload.Addon == addon {
			workloads = append(workloads, workload)
		}
	}
	return workloads
}

// livePodsOf leaves out the pods that are over, such as those that a node's
// shutdown leaves behind, and those that only share a label with the add-on.
func (c *Cluster) livePodsOf(addon state.Addon) []*state.AddonPod {
	var (
		pods       []*state.AddonPod
		namespaces []string
	)
	for _, workload := range c.workloadsOf(addon) {
		namespaces = append(namespaces, workload.Namespace)
	}
	for _, pod := range c.Kube.AddonPods.Data {
		if pod.Addon == addon && slices.Contains(namespaces, pod.Namespace) &&
			!pod.Deleting && pod.Health.Phase != corev1.PodFailed && pod.Health.Phase != corev1.PodSucceeded {
			pods = append(pods, pod)
		}
	}
	return pods
}

func workloadTarget(n *node, workload *state.Workload) finding.Target {
	target := n.targetObject(workload.Namespace, workload.Name)
	target.Kind, target.Selector = workload.Kind, workload.Selector
	return target
}
