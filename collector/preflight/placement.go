package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func podsByNode(c *state.Cluster) map[string][]*state.Pod {
	pods := map[string][]*state.Pod{}
	for _, pod := range c.Kube.Pods.Data {
		pods[pod.Node] = append(pods[pod.Node], pod)
	}
	return pods
}

// fitsElsewhere goes by selectors and taints alone, so a pod that it turns down surely has no place.
func fitsElsewhere(c *state.Cluster, pod *state.Pod) bool {
	affinity := nodeaffinity.NewRequiredNodeAffinity(pod.Placement.NodeSelector, pod.Placement.Affinity)
	return slices.ContainsFunc(c.Kube.Nodes.Data, func(n *state.KubeNode) bool {
		if n.Name == pod.Node || n.Ready != corev1.ConditionTrue {
			return false
		}
		taints := n.Taints
		if n.Cordoned {
			taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
		}
		_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Placement.Tolerations, func(taint *corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule
		}, true)
		selected, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
		return selected && !repelled
	})
}
