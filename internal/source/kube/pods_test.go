package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func waiting(reason string) corev1.ContainerStatus {
	return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: reason + "\ntext"}}}
}

func newStuckPod(name, node string, since time.Time) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
		Spec:       corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(since)},
		}},
	}
}

func TestWhichPodsAreStuck(t *testing.T) {
	since := time.Unix(100, 0)
	showing := func(container corev1.ContainerStatus, oldKubelet bool) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			if pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}; oldKubelet {
				pod.Status.Conditions[0].Type = corev1.PodReady
			}
		}
	}
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		stuck  bool
	}{
		"creating":                   {showing(waiting("ContainerCreating"), false), true},
		"creating, old kubelet":      {showing(waiting("ContainerCreating"), true), true},
		"left Running by a reboot":   {func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning }, true},
		"only a start time":          {func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{StartTime: &metav1.Time{Time: since}} }, true},
		"image back-off":             {showing(waiting("ImagePullBackOff"), false), false},
		"crash-looping, old kubelet": {showing(waiting("CrashLoopBackOff"), true), false},
		"running, old kubelet":       {showing(corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}, true), false},
		"has a sandbox":              {func(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionTrue }, false},
		"deleting":                   {func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }, false},
		"finished":                   {func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }, false},
	} {
		pod := newStuckPod("web", "n", since)
		test.change(pod)
		if got := slimStuckPod(pod); (got != nil) != test.stuck || got != nil && !got.since.Equal(since) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestMayKeepWaiting(t *testing.T) {
	projecting := func(configMap string) corev1.VolumeSource {
		return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}},
		}}}
	}
	for source, want := range map[corev1.VolumeSource]bool{
		projecting("kube-root-ca.crt"):                                                      false,
		projecting("settings"):                                                              true,
		{EmptyDir: &corev1.EmptyDirVolumeSource{}}:                                          false,
		{HostPath: &corev1.HostPathVolumeSource{Type: new(corev1.HostPathUnset)}}:           false,
		{HostPath: &corev1.HostPathVolumeSource{Type: new(corev1.HostPathFileOrCreate)}}:    false,
		{HostPath: &corev1.HostPathVolumeSource{Type: new(corev1.HostPathSocket)}}:          true,
		{Secret: &corev1.SecretVolumeSource{}}:                                              true,
		{Secret: &corev1.SecretVolumeSource{Optional: new(true)}}:                           false,
		{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db"}}: true,
	} {
		if got := mayKeepWaiting(corev1.Volume{VolumeSource: source}); got != want {
			t.Errorf("%s: got %t", source.String(), got)
		}
	}
}

func TestLatestTellingEventDecides(t *testing.T) {
	since := time.Unix(1000, 0)
	type seen struct {
		reason string
		after  time.Duration
	}
	for name, test := range map[string]struct {
		events []seen
		want   state.Wait
	}{
		"before it got stuck":            {[]seen{{"FailedMount", -time.Minute}}, state.NothingShown},
		"a mount that then worked":       {[]seen{{"SandboxChanged", time.Minute}, {"FailedMount", 0}}, state.WaitsForSandbox},
		"a mount that keeps failing":     {[]seen{{"NetworkNotReady", 0}, {"FailedMount", time.Minute}, {"DNSConfigForming", time.Hour}}, state.WaitsForVolume},
		"a pull in the same second":      {[]seen{{"Pulling", 0}, {"SandboxChanged", 0}}, state.WaitsForImage},
		"the same, listed the other way": {[]seen{{"SandboxChanged", 0}, {"Pulling", 0}}, state.WaitsForImage},
		"no cgroup":                      {[]seen{{"FailedCreatePodContainer", 0}}, state.WaitsForOther},
	} {
		got := lookUp{wait: state.NothingShown}
		for _, event := range test.events {
			got.consider(&corev1.Event{Reason: event.reason, LastTimestamp: metav1.NewTime(since.Add(event.after))}, since)
		}
		if got.wait != test.want {
			t.Errorf("%s: got %d, want %d", name, got.wait, test.want)
		}
	}
}
