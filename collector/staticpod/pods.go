package staticpod

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// settledPods returns the static pods of the nodes that are not starting or stopping.
func settledPods(c *state.Cluster, r *check.Result) []*state.NodePod {
	var all []*state.NodePod
	talosFresh := c.Fresh(state.StaticPods)
	for _, n := range c.Nodes {
		if talosFresh && n.Talos != nil && r.Answers(n) {
			r.Readable(n, "static pods", n.Talos.StaticPods.Err())
		}
		if pods := c.StaticPodsOf(n); len(pods) > 0 && r.Settled(c, n) {
			all = append(all, pods...)
		}
	}
	return all
}

// mirroredPods leaves out those too of which Kubernetes cannot be expected to know.
func mirroredPods(c *state.Cluster, r *check.Result) []*state.NodePod {
	return slices.DeleteFunc(settledPods(c, r), func(pod *state.NodePod) bool {
		switch n := pod.Node; {
		case pod.NotRendered:
		case n.Kube == nil:
			r.Skip(n.Name, "mirror pods: it has no Kubernetes Node")
		case n.Silent():
			r.Uncheck(n.Name, state.SilentKubelet)
		case pod.Mirror == nil && c.Saved && pod.Namespace != metav1.NamespaceSystem:
			r.Skip(n.Name, "mirror pods outside kube-system: they were not saved")
		case pod.Mirror == nil && n.CNINotInitialized() && pod.Wanted != nil && !pod.Wanted.Pod.Spec.HostNetwork:
			r.Uncheck(n.Name, "the kubelet registers no mirror off the host's network until the CNI is ready")
		default:
			return false
		}
		return true
	})
}

func series(pod *state.NodePod) []string { return []string{pod.Node.Name, pod.Namespace, pod.Name} }

func about(pod *state.NodePod, why finding.Cause) finding.Labels {
	return finding.Labels{Cause: why, Node: pod.Node.Name, Subject: pod.Name}
}
