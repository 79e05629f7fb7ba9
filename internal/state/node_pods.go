package state

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// KubeAPIServer is the one core pod that cannot be turned off.
const KubeAPIServer = "kube-apiserver"

// CorePods are the static pods of a control plane.
var CorePods = []string{KubeAPIServer, "kube-controller-manager", "kube-scheduler"}

// NodePod is one static pod on one node, as each source shows it.
type NodePod struct {
	Node            *Node
	Namespace, Name string
	// Wanted is nil unless Talos lists it now, and Mirror unless Kubernetes does.
	Wanted *StaticPod
	Mirror *MirrorPod
	// Orphaned is a mirror that Talos does not want, and NotRendered a core pod
	// that Talos should list and does not.
	Orphaned, NotRendered bool
}

// StaticPodsOf joins what should run on a node with what is registered. Where
// Talos cannot say what should run, the kind of cluster does, so that the
// answer never depends on what this exporter happened to see earlier.
func (c *Cluster) StaticPodsOf(n *Node) []*NodePod {
	var pods []*NodePod
	entry := func(namespace, name string) (*NodePod, bool) {
		for _, pod := range pods {
			if pod.Namespace == namespace && pod.Name == name {
				return pod, false
			}
		}
		pods = append(pods, &NodePod{Node: n, Namespace: namespace, Name: name})
		return pods[len(pods)-1], true
	}

	listed := n.APIDUp && n.Talos.StaticPods.Fresh()
	switch {
	case listed:
		for i := range n.Talos.StaticPods.Data {
			wanted := &n.Talos.StaticPods.Data[i]
			pod, _ := entry(wanted.Namespace, wanted.Name)
			pod.Wanted = wanted
		}
		// The other two can be turned off. All three go while etcd is down.
		if n.ControlPlane() && n.EtcdHealthy() {
			pod, added := entry(metav1.NamespaceSystem, KubeAPIServer)
			pod.NotRendered = added
		}
	case c.ExpectsCorePods(n):
		for _, name := range CorePods {
			entry(metav1.NamespaceSystem, name)
		}
	}
	for _, expected := range c.Config.Expect.StaticPods {
		if expected.Nodes == config.AllNodes || (expected.Nodes == config.Workers) != n.ControlPlane() {
			entry(expected.Namespace, expected.Name)
		}
	}
	for _, mirror := range n.mirrors {
		pod, added := entry(mirror.Namespace, mirror.StaticPod)
		pod.Mirror = mirror
		pod.Orphaned = added && listed && !fromManifestFolder(mirror.Pod) && (!pod.Core() || n.EtcdHealthy())
	}
	return slices.DeleteFunc(pods, func(pod *NodePod) bool {
		return c.Config.Ignore.StaticPods.MatchObject(pod.Namespace, pod.Name)
	})
}

// fromManifestFolder reports a mirror of a file on the node, which Talos's list
// of static pods never holds.
func fromManifestFolder(mirror *corev1.Pod) bool {
	return mirror.Annotations["kubernetes.io/config.source"] == "file"
}

// ExpectsCorePods reports whether the node's control plane runs as static pods.
func (c *Cluster) ExpectsCorePods(n *Node) bool {
	return n.ControlPlane() && (n.RunsTalos() || c.IsKubeadm())
}

// Core reports whether it is one of CorePods.
func (p *NodePod) Core() bool {
	return p.Namespace == metav1.NamespaceSystem && slices.Contains(CorePods, p.Name)
}

// MirrorName is its name in Kubernetes.
func (p *NodePod) MirrorName() string { return p.Name + "-" + strings.ToLower(p.Node.Name) }

// Target aims a fix at it.
func (p *NodePod) Target() finding.Target { return p.Node.TargetObject(p.Namespace, p.MirrorName()) }

// MainContainer is zero if neither source has the pod.
func (p *NodePod) MainContainer() corev1.Container {
	switch {
	case p.Wanted != nil && len(p.Wanted.Pod.Spec.Containers) > 0:
		return p.Wanted.Pod.Spec.Containers[0]
	case p.Mirror != nil && len(p.Mirror.Pod.Spec.Containers) > 0:
		return p.Mirror.Pod.Spec.Containers[0]
	}
	return corev1.Container{}
}

// NeverStarted heeds the mirror, since Talos does not list a sandbox that has stopped.
func (p *NodePod) NeverStarted() bool {
	ended := p.Mirror != nil && (p.Mirror.Health.Phase == corev1.PodSucceeded || p.Mirror.Health.Phase == corev1.PodFailed)
	return p.Wanted != nil && p.Wanted.NeverStarted() && (!ended || p.Wanted.RestartsAlways())
}

// NeverStarted reports that neither the kubelet nor the runtime knows of it.
func (p StaticPod) NeverStarted() bool { return p.Status == nil && p.Containers == NoSandbox }

// RestartsAlways is false for a pod that may run to its end.
func (p StaticPod) RestartsAlways() bool {
	return cmp.Or(p.Pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
}
