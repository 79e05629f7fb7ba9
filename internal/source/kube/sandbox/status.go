package sandbox

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// pastSandbox are the waiting reasons that only a pod with a sandbox can have.
var pastSandbox = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable",
	"SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError",
}

// kubeletUID is the one in the kubelet's events: for a mirror, that of its static pod.
func kubeletUID(pod *corev1.Pod) types.UID {
	if hash, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return types.UID(cmp.Or(pod.Annotations["kubernetes.io/config.hash"], hash))
	}
	return pod.UID
}

// isStuck reports that the pod should have a sandbox, and shows none.
func isStuck(pod *corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !finished && pod.DeletionTimestamp == nil && pod.Spec.NodeName != "" && !showsSandbox(&pod.Status)
}

// endedStuck reports that the pod was deleted, or failed, before it had a sandbox.
func endedStuck(pod *corev1.Pod) bool {
	return (pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed) && pod.Status.PodIP == "" && !showsSandbox(&pod.Status)
}

// cronSuffix is the scheduled time that a CronJob adds to the name of each Job.
var cronSuffix = regexp.MustCompile(`-\d{8,}$`)

// ownerOf names the workload that a person would edit, from the pod alone.
func ownerOf(pod *corev1.Pod) state.Owner {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind == "Node" {
		return state.Owner{}
	}
	if name, cut := strings.CutSuffix(controller.Name, "-"+pod.Labels["pod-template-hash"]); cut && controller.Kind == "ReplicaSet" {
		return state.Owner{Kind: "Deployment", Name: redact.Name(name)}
	}
	if controller.Kind == "Job" && cronSuffix.MatchString(controller.Name) {
		return state.Owner{Kind: "CronJob", Name: redact.Name(cronSuffix.ReplaceAllString(controller.Name, ""))}
	}
	return state.Owner{Kind: redact.Name(controller.Kind), Name: redact.Name(controller.Name)}
}

func showsSandbox(status *corev1.PodStatus) bool {
	// Kubelets before 1.29 do not set this condition.
	sandbox := state.PodCondition(status, corev1.PodReadyToStartContainers)
	if sandbox != nil && sandbox.Status == corev1.ConditionTrue {
		return true
	}
	return slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), func(container corev1.ContainerStatus) bool {
		waiting := container.State.Waiting
		if waiting != nil && slices.Contains(pastSandbox, waiting.Reason) {
			return true
		}
		return sandbox == nil && (container.State.Running != nil || waiting != nil && waiting.Reason == "CrashLoopBackOff")
	})
}

func stuckSince(status *corev1.PodStatus) time.Time {
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.ContainersReady, corev1.PodReady} {
		if condition := state.PodCondition(status, kind); condition != nil && condition.Status == corev1.ConditionFalse && !condition.LastTransitionTime.IsZero() {
			return condition.LastTransitionTime.Time
		}
	}
	if status.StartTime != nil {
		return status.StartTime.Time
	}
	return time.Time{}
}

func mayKeepWaiting(volume corev1.Volume) bool {
	required := func(optional *bool) bool { return optional == nil || !*optional }
	switch {
	case volume.EmptyDir != nil, volume.DownwardAPI != nil, volume.VolumeSource == corev1.VolumeSource{}:
		return false
	case volume.HostPath != nil:
		kind := volume.HostPath.Type
		return kind != nil && *kind != corev1.HostPathUnset && !strings.HasSuffix(string(*kind), "OrCreate")
	case volume.Secret != nil:
		return required(volume.Secret.Optional)
	case volume.ConfigMap != nil:
		return required(volume.ConfigMap.Optional)
	case volume.Projected != nil:
		return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
			serviceAccounts := source.ServiceAccountToken != nil || source.DownwardAPI != nil ||
				source.ConfigMap != nil && (source.ConfigMap.Name == "kube-root-ca.crt" || source.ConfigMap.Name == "openshift-service-ca.crt")
			return !serviceAccounts
		})
	}
	return true
}
