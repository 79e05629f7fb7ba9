package state

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func waiting(name, reason string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: reason + "\ntext"}}}
}

func running(name string, ready bool) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, Ready: ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
}

func restarted(container corev1.ContainerStatus, code int32, at int64) corev1.ContainerStatus {
	container.RestartCount = 2
	container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Unix(at, 0)}
	return container
}

func TestHealthOf(t *testing.T) {
	crashing := restarted(waiting("install", "CrashLoopBackOff"), 137, 90)
	crashing.LastTerminationState.Terminated.Reason = "OOMKilled"
	crashing.LastTerminationState.Terminated.StartedAt = metav1.Unix(80, 0)
	crashing.LastTerminationState.Terminated.Message = "token=planted\nout of memory"
	got := HealthOf(&corev1.PodStatus{
		Phase:                 corev1.PodPending,
		StartTime:             new(metav1.Unix(10, 0)),
		Conditions:            []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Unix(100, 0)}},
		InitContainerStatuses: []corev1.ContainerStatus{restarted(running("sidecar", true), 1, 95), crashing},
		ContainerStatuses:     []corev1.ContainerStatus{waiting("agent", "PodInitializing")},
	})
	if message := got.LastExit.Message; strings.Contains(message, "planted") || !strings.HasSuffix(message, "\nout of memory") {
		t.Errorf("got message %q", message)
	}
	want := PodHealth{
		Phase: corev1.PodPending, Since: time.Unix(100, 0), Started: time.Unix(10, 0), Waiting: "CrashLoopBackOff", Message: "CrashLoopBackOff text",
		Restarts: 4, LastExitCode: 137, Container: "install", LastExit: Exit{137, "OOMKilled", got.LastExit.Message, time.Unix(80, 0), time.Unix(90, 0)},
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhichContainerIsBlamed(t *testing.T) {
	completed := corev1.ContainerStatus{Name: "init", Ready: true, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}
	for want, containers := range map[string][]corev1.ContainerStatus{
		"":         {completed, running("fine", true)},
		"no image": {restarted(running("fine", true), 1, 9), waiting("no image", "ImagePullBackOff")},
		"unready":  {restarted(running("fine", true), 1, 9), running("unready", false)},
		"latest":   {restarted(running("first", true), 1, 5), restarted(running("latest", true), 1, 9), restarted(running("second", true), 1, 7)},
	} {
		if got := HealthOf(&corev1.PodStatus{ContainerStatuses: containers}).Container; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
