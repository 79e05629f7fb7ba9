package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	daemonSets  = client.NewResource[appsv1.DaemonSet](appsv1.GroupName, "daemonsets")
	deployments = client.NewResource[appsv1.Deployment](appsv1.GroupName, "deployments")
)

// addonsByApp maps the k8s-app label of pods to their add-on.
var addonsByApp = map[string]state.Addon{
	"flannel":     state.Flannel,
	"cilium":      state.Cilium,
	"calico-node": state.Calico,
	"canal":       state.Calico,
	"kube-proxy":  state.KubeProxy,
	"kube-dns":    state.CoreDNS,
}

func addonOf(podLabels map[string]string) state.Addon {
	if addon, known := addonsByApp[podLabels["k8s-app"]]; known {
		return addon
	}
	// flannel's own manifest and chart use another label than Talos does.
	if podLabels["app"] == "flannel" {
		return state.Flannel
	}
	return ""
}

func readAddonPods(in *input) {
	apps := "(" + strings.Join(slices.Sorted(maps.Keys(addonsByApp)), ",") + ")"
	table := newTable(in, client.Query{Resource: sandbox.Pods, Labels: "k8s-app in " + apps}, slimAddonPod)
	in.watch(client.Query{Resource: sandbox.Pods, Labels: "app=flannel,k8s-app notin " + apps}, store.Into(table, slimAddonPod))
	in.fill = func(k *state.Kubernetes) { k.AddonPods.Data = table.Rows() }
}

func slimAddonPod(pod *corev1.Pod) *state.AddonPod {
	addon := addonOf(pod.Labels)
	if addon == "" {
		return nil
	}
	return &state.AddonPod{
		Addon:     addon,
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Node:      pod.Spec.NodeName,
		Deleting:  pod.DeletionTimestamp != nil,
		Health:    state.HealthOf(&pod.Status),
	}
}

func readWorkloads(in *input) {
	table := newTable(in, client.Query{Resource: daemonSets}, slimDaemonSet)
	in.watch(client.Query{Resource: deployments, Namespace: metav1.NamespaceSystem}, store.Into(table, slimDeployment))
	in.fill = func(k *state.Kubernetes) { k.Workloads.Data = table.Rows() }
}

func slimDaemonSet(set *appsv1.DaemonSet) *state.Workload {
	return workloadOf("DaemonSet", &set.ObjectMeta, set.Spec.Selector, &set.Spec.Template, set.Status.DesiredNumberScheduled)
}

func slimDeployment(deployment *appsv1.Deployment) *state.Workload {
	spec := &deployment.Spec
	if addonOf(spec.Template.Labels) != state.CoreDNS {
		return nil
	}
	replicas := int32(1)
	if spec.Replicas != nil {
		replicas = *spec.Replicas
	}
	return workloadOf("Deployment", &deployment.ObjectMeta, spec.Selector, &spec.Template, replicas)
}

func workloadOf(kind string, meta *metav1.ObjectMeta, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, desired int32) *state.Workload {
	addon := addonOf(template.Labels)
	if labels := template.Labels; cmp.Or(labels["app.kubernetes.io/name"], labels["app"]) == "metallb" && cmp.Or(labels["app.kubernetes.io/component"], labels["component"]) == "speaker" {
		addon = state.MetalLB
	}
	if addon == "" {
		return nil
	}
	spec := &template.Spec
	return &state.Workload{
		Addon:     addon,
		Kind:      kind,
		Namespace: meta.Namespace,
		Name:      meta.Name,
		Selector:  metav1.FormatLabelSelector(selector),
		Desired:   int(desired),
		Placement: placementOf(spec),

		ServiceAccount: cmp.Or(spec.ServiceAccountName, "default"),
		PodLabels:      template.Labels,
		Packaged:       isPackaged(meta),
		HeedsExclusion: addon == state.MetalLB && slices.ContainsFunc(spec.Containers, heedsExclusion),
	}
}

func placementOf(spec *corev1.PodSpec) *corev1.PodSpec {
	placement := &corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, HostNetwork: spec.HostNetwork}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		placement.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	return placement
}

// heedsExclusion is true of MetalLB's speaker from 0.14, unless it is told otherwise.
func heedsExclusion(container corev1.Container) bool {
	_, tag, _ := strings.Cut(container.Image, "speaker:")
	return state.MinorOf(tag) >= 14 && !slices.ContainsFunc(container.Args, func(arg string) bool {
		return strings.HasSuffix(strings.TrimSuffix(arg, "=true"), "-ignore-exclude-lb")
	})
}

func isPackaged(meta *metav1.ObjectMeta) bool {
	for _, marks := range []map[string]string{meta.Labels, meta.Annotations} {
		for key := range marks {
			if namesOwner(key) {
				return true
			}
		}
	}
	return meta.Labels["app.kubernetes.io/managed-by"] == "Helm"
}
