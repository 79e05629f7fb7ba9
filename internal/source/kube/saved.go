package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Saved makes of objects from a file what a Source makes of those that it watches.
type Saved struct {
	nodes     store.Table[state.KubeNode]
	mirrors   store.Table[state.MirrorPod]
	addonPods store.Table[state.AddonPod]
	workloads store.Table[state.Workload]
	sandboxes *sandbox.Tracker
	withoutIP map[types.NamespacedName]bool
	kubeadm   *state.KubeadmConfig
	// inferred has a workload for each add-on that has pods.
	inferred map[state.Addon]*state.Workload

	node, mirror, addonPod, daemonSet, deployment, event store.Sink
}

// NewSaved returns one that has no objects.
func NewSaved() *Saved {
	s := &Saved{withoutIP: map[types.NamespacedName]bool{}, inferred: map[state.Addon]*state.Workload{}}
	s.sandboxes = sandbox.New(route.New(nil, route.Timing{}, nil), &s.nodes)
	s.node, s.mirror, s.addonPod = store.Into(&s.nodes, slimNode), store.Into(&s.mirrors, slimMirrorPod), store.Into(&s.addonPods, slimAddonPod)
	s.daemonSet, s.deployment, s.event = store.Into(&s.workloads, slimDaemonSet), store.Into(&s.workloads, slimDeployment), s.sandboxes.EventSink()
	return s
}

// Add takes a Node, Pod, Event, DaemonSet or Deployment, in any order and any number of times.
func (s *Saved) Add(object client.Object) {
	switch object := object.(type) {
	case *corev1.Node:
		s.node.Put(object)
	case *corev1.Event:
		if object.InvolvedObject.Kind == "Pod" {
			s.event.Put(object)
		}
	case *appsv1.DaemonSet:
		s.daemonSet.Put(object)
	case *appsv1.Deployment:
		s.deployment.Put(object)
	case *corev1.Pod:
		s.mirror.Put(object)
		s.addonPod.Put(object)
		s.sandboxes.PodSink().Put(object)
		if object.Status.PodIP == "" {
			s.withoutIP[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = true
		}
		s.inferWorkload(object)
		if isKubeadms(object) {
			s.kubeadm = &state.KubeadmConfig{}
		}
	}
}

// isKubeadms stands in for kubeadm's ConfigMap. Talos gives its own pods a k8s-app label.
func isKubeadms(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror && pod.Labels["tier"] == "control-plane" && slices.Contains(state.CorePods, pod.Labels["component"]) && pod.Labels["k8s-app"] == ""
}

// inferWorkload makes one that wants no pod but those that it has.
func (s *Saved) inferWorkload(pod *corev1.Pod) {
	addon, owner := addonOf(pod.Labels), metav1.GetControllerOfNoCopy(pod)
	if addon == "" || owner == nil || s.inferred[addon] != nil {
		return
	}
	kind, meta := owner.Kind, &metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name, Labels: pod.Labels, Annotations: pod.Annotations}
	if kind == "ReplicaSet" {
		kind, meta.Name = "Deployment", strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	label := "k8s-app"
	if addonsByApp[pod.Labels[label]] == "" {
		label = "app"
	}
	template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}
	s.inferred[addon] = workloadOf(kind, meta, &metav1.LabelSelector{MatchLabels: map[string]string{label: pod.Labels[label]}}, template, 0)
}

// State returns the data, and leaves its freshness to the caller. Without
// DaemonSets and Deployments, it goes by their pods.
func (s *Saved) State(hasWorkloads bool) *state.Kubernetes {
	k := &state.Kubernetes{}
	k.Nodes.Data, k.MirrorPods.Data, k.AddonPods.Data, k.Workloads.Data = s.nodes.Rows(), s.mirrors.Rows(), s.addonPods.Rows(), s.workloads.Rows()
	k.StuckPods.Data, k.SandboxEvents.Data, k.Kubeadm.Data = s.sandboxes.StuckPods(), s.sandboxes.Counts(), s.kubeadm
	for _, pod := range k.StuckPods.Data {
		// One that has kept its IP is stuck only if a failure says so.
		if !s.withoutIP[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] {
			pod.Wait = state.WaitsForOther
		}
	}
	if !hasWorkloads {
		k.Workloads.Data = slices.SortedFunc(maps.Values(s.inferred), func(a, b *state.Workload) int { return cmp.Compare(a.Name, b.Name) })
		for _, workload := range k.Workloads.Data {
			workload.Desired = len((&state.Cluster{Kube: k}).LivePodsOf(workload.Addon))
		}
	}
	return k
}
