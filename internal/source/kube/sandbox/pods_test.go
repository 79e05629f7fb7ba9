package sandbox

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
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
		if got := isStuck(pod); got != test.stuck || got && !stuckSince(&pod.Status).Equal(since) {
			t.Errorf("%s: got %t, since %s", name, got, stuckSince(&pod.Status))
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
		"a pull after a failure":         {[]seen{{"Pulling", 15 * time.Second}, {sandboxFailed, 0}}, state.WaitsForImage},
		"an image that was there":        {[]seen{{sandboxFailed, 0}, {"Pulled", 0}}, state.WaitsForImage},
		"a failure after a pull":         {[]seen{{"Pulling", 0}, {sandboxFailed, time.Minute}}, state.NothingShown},
		"no cgroup":                      {[]seen{{"FailedCreatePodContainer", 0}}, state.WaitsForOther},
	} {
		tracker, pod := newTracker(), newStuckPod("web", "n", since)
		tracker.PodSink().Put(pod)
		for _, event := range test.events {
			tracker.EventSink().Put(newEvent(pod, event.reason, since.Add(event.after)))
		}
		if got := tracker.StuckPods()[0]; got.Wait != test.want || (got.Failure != nil) != (name == "a failure after a pull") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func newTracker() *Tracker {
	return New(route.New(nil, route.Timing{}, nil), &store.Table[state.KubeNode]{})
}

func newEvent(pod *corev1.Pod, reason string, at time.Time) *corev1.Event {
	return &corev1.Event{
		InvolvedObject: corev1.ObjectReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Reason:         reason, FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at),
	}
}

func TestPodsThatReplaceEachOther(t *testing.T) {
	// A life is a pod that failed from one number of seconds ago to another, and what became of it.
	type life struct {
		node        string
		first, last time.Duration
		end         string
	}
	for name, test := range map[string]struct {
		lives []life
		// want has the age in seconds of each pod that is listed.
		want string
	}{
		"the new pod is as old as the fault": {[]life{{"a", 65, 10, "deleted"}, {"a", 5, 5, ""}}, "1:65 "},
		"between two pods":                   {[]life{{"a", 80, 70, "deleted"}, {"a", 20, 10, "deleted"}}, "1:80(gone) "},
		"pods that run out of time":          {[]life{{"a", 80, 70, deadlineExceeded}, {"a", 20, 10, deadlineExceeded}}, "1:80(gone) "},
		"a third pod":                        {[]life{{"a", 125, 70, "deleted"}, {"a", 65, 10, "deleted"}, {"a", 5, 5, ""}}, "1:125(gone) 2:125 "},
		"on another node":                    {[]life{{"a", 65, 10, "deleted"}, {"b", 5, 5, ""}}, "1:65 "},
		"side by side, and deleted":          {[]life{{"a", 60, 10, "deleted"}, {"a", 40, 5, "deleted"}}, ""},
		"the first got its sandbox":          {[]life{{"a", 65, 60, "IP"}, {"a", 5, 5, ""}}, "1:5 "},
		"the first was pulling":              {[]life{{"a", 65, 60, "Pulling"}, {"a", 5, 5, ""}}, "1:5 "},
		"long ago":                           {[]life{{"a", 300, 250, "deleted"}, {"a", 240, 200, "deleted"}}, ""},
		"failures that deletion caused":      {[]life{{"a", 70, 70, "cut short"}, {"a", 10, 10, "cut short"}}, ""},
	} {
		tracker, now := newTracker(), time.Now()
		for i, l := range test.lives {
			pod := newStuckPod(fmt.Sprint(i), l.node, now.Add(-l.first*time.Second))
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: fmt.Sprint("sync-", 29972611+i), Controller: new(true)}}
			emit := func(reason string, ago time.Duration) {
				tracker.EventSink().Put(newEvent(pod, reason, now.Add(-ago*time.Second)))
			}
			deleted := pod.DeepCopy()
			deleted.DeletionTimestamp = new(metav1.Now())
			if tracker.PodSink().Put(pod); l.end == "cut short" {
				tracker.PodSink().Put(deleted)
			}
			emit(sandboxFailed, l.first)
			emit(sandboxFailed, l.last)
			emit(l.end, l.last)
			switch l.end {
			case "IP", deadlineExceeded:
				tracker.PodSink().Remove(pod)
			case "deleted", "Pulling":
				tracker.PodSink().Put(deleted)
			}
		}
		got := ""
		for _, pod := range tracker.StuckPods() {
			got += fmt.Sprintf("%s:%.0f%s ", pod.Name, now.Sub(pod.Since).Seconds(), map[bool]string{true: "(gone)"}[pod.Gone])
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOwnerOf(t *testing.T) {
	for controller, want := range map[state.Owner]state.Owner{
		{Kind: "DaemonSet", Name: "agent"}:      {Kind: "DaemonSet", Name: "agent"},
		{Kind: "ReplicaSet", Name: "web-6d5f7"}: {Kind: "Deployment", Name: "web"},
		{Kind: "ReplicaSet", Name: "bare"}:      {Kind: "ReplicaSet", Name: "bare"},
		{Kind: "Job", Name: "sync-29972611"}:    {Kind: "CronJob", Name: "sync"},
		{Kind: "Job", Name: "migrate-7"}:        {Kind: "Job", Name: "migrate-7"},
		{Kind: "Node", Name: "n"}:               {},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": "6d5f7"},
			OwnerReferences: []metav1.OwnerReference{{Kind: controller.Kind, Name: controller.Name, Controller: new(true)}},
		}}
		if got := ownerOf(pod); got != want {
			t.Errorf("%v: got %v", controller, got)
		}
	}
}
