package kube

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var budgets = client.NewResource[policyv1.PodDisruptionBudget](policyv1.GroupName, "poddisruptionbudgets")

func readBudgets(in *input) {
	table := newTable(in, client.Query{Resource: budgets}, func(budget *state.Budget) *state.Budget {
		generation := budget.Generation
		withSlimMeta(budget).Generation = generation
		return budget
	})
	in.fill = func(k *state.Kubernetes) { k.Budgets.Data = table.Rows() }
}

func readPods(in *input) {
	selector := fields.OneTermNotEqualSelector("spec.nodeName", "")
	if in.options.PodsOf != "" {
		selector = fields.OneTermEqualSelector("spec.nodeName", in.options.PodsOf)
	}
	table := newTable(in, client.Query{Resource: sandbox.Pods, Fields: selector.String()}, slimPod)
	in.fill = func(k *state.Kubernetes) { k.Pods.Data = table.Rows() }
}

func slimPod(pod *corev1.Pod) *state.Pod {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	phase := pod.Status.Phase
	if mirror || pod.DeletionTimestamp != nil || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return nil
	}
	ready := state.PodCondition(&pod.Status, corev1.PodReady)
	slim := &state.Pod{
		Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Address: pod.Status.PodIP, Labels: shareLabels(pod.Labels),
		Pending: phase == corev1.PodPending, Ready: ready != nil && ready.Status == corev1.ConditionTrue, Placement: placementOf(&pod.Spec),
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		slim.Controller = owner.Kind
	}
	return slim
}
