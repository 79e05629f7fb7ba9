package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// SlimStaticPod keeps what admission looks at, images, NoElection, and the
// annotations by which Talos tells one version of a static pod from the next.
func SlimStaticPod(pod *corev1.Pod) *corev1.Pod {
	slim := admission.Slim(pod)
	for i := range pod.Spec.Containers {
		container, kept := &pod.Spec.Containers[i], &slim.Spec.Containers[i]
		kept.Image = redact.Name(container.Image)
		if slices.Contains(container.Command, state.NoElection) || slices.Contains(container.Args, state.NoElection) {
			kept.Args = []string{state.NoElection}
		}
	}
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, "talos.dev/") {
			metav1.SetMetaDataAnnotation(&slim.ObjectMeta, key, redact.Name(value))
		}
	}
	return slim
}

func readMirrorPods(in *input) {
	// Admission names a service account on every pod but a mirror.
	in.watch(client.Query{Resource: sandbox.Pods, Fields: "spec.serviceAccountName="}, store.Into(&in.mirrorPods, slimMirrorPod))
	in.fill = func(k *state.Kubernetes) { k.MirrorPods.Data = in.mirrorPods.Rows() }
}

func slimMirrorPod(pod *corev1.Pod) *state.MirrorPod {
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; !mirror {
		return nil
	}
	return &state.MirrorPod{
		Namespace: pod.Namespace,
		Node:      pod.Spec.NodeName,
		StaticPod: strings.TrimSuffix(pod.Name, "-"+strings.ToLower(pod.Spec.NodeName)),
		UID:       string(pod.UID),
		Deleting:  pod.DeletionTimestamp != nil,
		Pod:       SlimStaticPod(pod),
		Health:    state.HealthOf(&pod.Status),
	}
}
