package kube

import (
	"cmp"
	"path"
	"slices"
	"strconv"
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
	slim := &state.MirrorPod{
		Namespace: pod.Namespace,
		Node:      pod.Spec.NodeName,
		StaticPod: strings.TrimSuffix(pod.Name, "-"+strings.ToLower(pod.Spec.NodeName)),
		UID:       string(pod.UID),
		Deleting:  pod.DeletionTimestamp != nil,
		Pod:       SlimStaticPod(pod),
		Health:    state.HealthOf(&pod.Status),
	}
	if slim.Namespace == metav1.NamespaceSystem && slim.StaticPod == state.EtcdService && len(pod.Spec.Containers) > 0 {
		slim.EtcdQuotaBytes = etcdQuota(&pod.Spec.Containers[0])
	}
	return slim
}

// etcdQuota returns 0 if there is none, or if a file or a script may set it.
func etcdQuota(container *corev1.Container) int64 {
	const defaultQuota = 2 << 30
	if len(container.EnvFrom) > 0 || len(container.Command) > 0 && path.Base(container.Command[0]) != "etcd" {
		return 0
	}
	settings := map[string]string{"quota-backend-bytes": "0"}
	for _, env := range container.Env {
		if name, ours := strings.CutPrefix(env.Name, "ETCD_"); ours {
			settings[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = env.Value
		}
	}
	args := slices.Concat(container.Command, container.Args)
	for i, arg := range args {
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		settings[name] = value
	}
	quota, err := strconv.ParseInt(settings["quota-backend-bytes"], 0, 64)
	if _, fromFile := settings["config-file"]; fromFile || err != nil {
		return 0
	}
	return max(cmp.Or(quota, defaultQuota), 0)
}
