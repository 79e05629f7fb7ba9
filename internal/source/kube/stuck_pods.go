package kube

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// statusLag is how much later than a failure the status may say that its pod got stuck.
const statusLag = 5 * time.Second

var stuckPodsQuery = query{resource: podsResource, fields: "status.podIP=,spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}

// pastSandbox are the waiting reasons that only a pod with a sandbox can have.
var pastSandbox = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable",
	"SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError",
}

type stuckPods struct {
	selected *table[stuckPod]
	// confirmed are pods that lost their sandbox but kept its IP, which hides
	// them from the selector.
	confirmed map[objectKey]*confirmedPod
	// lookUps are by UID.
	lookUps map[string]*lookUp
	// revision rises when confirmed or lookUps change.
	revision uint64
	view     memo[[]*state.StuckPod]

	firstLookUpsDone, firstChecksDone bool
}

type stuckPod struct {
	key objectKey
	// uid is the one in the kubelet's events: for a mirror, that of its static pod.
	uid, node                     string
	since                         time.Time
	hostNetwork, mayWaitForVolume bool
}

func (s *Source) watchStuckPods() []*feed {
	t := &s.stuck
	t.confirmed, t.lookUps = map[objectKey]*confirmedPod{}, map[string]*lookUp{}
	t.selected = watchTable(s, state.StuckPods, stuckPodsQuery, slimStuckPod)
	t.selected.replacing = func(old, updated *stuckPod) {
		if old == nil {
			return
		}
		if updated == nil || updated.uid != old.uid {
			delete(s.sandboxes.pods, old.uid)
			delete(t.confirmed, old.key)
		}
		if updated == nil || updated.uid != old.uid || !updated.since.Equal(old.since) {
			delete(t.lookUps, old.uid)
		}
	}
	s.spawn(s.keepLookingUp)
	s.spawn(s.keepConfirming)
	return feeds(t.selected)
}

// slimStuckPod returns nil unless the pod should have a sandbox, and shows none.
func slimStuckPod(pod *corev1.Pod) *stuckPod {
	status := &pod.Status
	finished := status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
	if finished || pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" || showsSandbox(status) {
		return nil
	}
	slim := &stuckPod{
		key:              keyOf(pod),
		uid:              string(pod.UID),
		node:             pod.Spec.NodeName,
		since:            stuckSince(status),
		hostNetwork:      pod.Spec.HostNetwork,
		mayWaitForVolume: slices.ContainsFunc(pod.Spec.Volumes, mayKeepWaiting),
	}
	if hash, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		slim.uid = cmp.Or(pod.Annotations["kubernetes.io/config.hash"], hash)
	}
	return slim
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

// isPodReference vets an event's subject, which can be any text, before it
// goes into the path of a request.
func isPodReference(pod *corev1.ObjectReference) bool {
	const longestUID = 64
	plain := func(name string) bool {
		return name != "" && name[0] != '.' && len(name) <= validation.DNS1123SubdomainMaxLength && !strings.ContainsAny(name, "/%")
	}
	return pod.UID != "" && len(pod.UID) <= longestUID && plain(pod.Namespace) && plain(pod.Name)
}

func (t *stuckPods) find(key objectKey, uid string) *stuckPod {
	if pod := t.selected.rows[key]; pod != nil && pod.uid == uid {
		return pod
	}
	if pod := t.confirmed[key]; pod != nil && pod.uid == uid {
		return pod.stuckPod
	}
	return nil
}

// failureOf returns the failure that explains a pod, if any.
func (s *Source) failureOf(pod *stuckPod) *podFailure {
	f := s.sandboxes.pods[pod.uid]
	if f == nil || f.at.Add(statusLag).Before(pod.since) {
		return nil
	}
	// A kubelet posts no status between a sandbox that comes up at last and the
	// end of the first image pull.
	if l := s.stuck.lookUps[pod.uid]; l != nil && l.wait == state.WaitsForImage && l.at.After(f.at) {
		return nil
	}
	return f
}

func (s *Source) stuckPodsData() []*state.StuckPod {
	t := &s.stuck
	if t.selected == nil {
		return nil
	}
	return t.view.get(t.revision+t.selected.revision+s.sandboxes.events.revision, func() []*state.StuckPod {
		pods := t.selected.sorted()
		if len(t.confirmed) > 0 {
			pods = slices.Clone(pods)
		}
		for key, pod := range t.confirmed {
			if at, selected := slices.BinarySearchFunc(pods, key, func(p *stuckPod, key objectKey) int { return p.key.compare(key) }); !selected {
				pods = slices.Insert(pods, at, pod.stuckPod)
			}
		}

		records, view := make([]state.StuckPod, len(pods)), make([]*state.StuckPod, 0, len(pods))
		for i, pod := range pods {
			records[i] = state.StuckPod{Namespace: pod.key.namespace, Name: pod.key.name, Node: pod.node, Since: pod.since, MayWaitForVolume: pod.mayWaitForVolume}
			if f := s.failureOf(pod); f != nil {
				records[i].Failure = f.kind.failure()
			} else if pod.hostNetwork {
				continue
			} else if l := t.lookUps[pod.uid]; l != nil {
				records[i].Wait = l.wait
			}
			view = append(view, &records[i])
		}
		return view
	})
}
