package state

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// PodHealth is what a pod's status says about its containers.
type PodHealth struct {
	Phase corev1.PodPhase
	Ready bool
	// Since is when Ready last changed, and Started when the kubelet took the pod up.
	Since, Started time.Time
	// Waiting is the most telling reason why a container or init container
	// waits, such as "CrashLoopBackOff", and Message its text.
	Waiting, Message string
	Restarts         int
	// LastExitCode is of the last run of a container that is not ready now,
	// or 0.
	LastExitCode int
	// Container is the one that is failing, or else the one that last failed.
	// LastExit is how its last run ended, even if it is ready again.
	Container string
	LastExit  Exit
}

// Exit is how a container's run ended.
type Exit struct {
	Code int
	// Reason is a word such as "OOMKilled" or "Error".
	Reason string
	// Message is redacted, and keeps its line breaks: it may be the end of a log.
	Message string
	// Began and At are the run's start and end.
	Began, At time.Time
}

// DownByExit reports that the failure of a container's last run is why the pod
// is not ready. A kubelet that restarts takes every pod for unready at first, with
// whatever exit it once had.
func (h PodHealth) DownByExit() bool {
	const statusLag = 30 * time.Second
	at := h.LastExit.At
	return h.LastExitCode != 0 && (at.IsZero() || !at.Before(h.Started) && h.Since.Sub(at) < statusLag)
}

// HealthOf sums up a pod's status.
func HealthOf(status *corev1.PodStatus) PodHealth {
	health := PodHealth{Phase: status.Phase}
	if ready := PodCondition(status, corev1.PodReady); ready != nil {
		health.Ready = ready.Status == corev1.ConditionTrue
		health.Since = ready.LastTransitionTime.Time
	}
	if status.StartTime != nil {
		health.Started = status.StartTime.Time
	}
	if scheduled := PodCondition(status, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable {
		health.Waiting, health.Message = scheduled.Reason, scheduled.Message
	}
	var worst corev1.ContainerStatus
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		health.Restarts += int(container.RestartCount)
		if waiting := container.State.Waiting; waiting != nil && tellingness(waiting.Reason) > tellingness(health.Waiting) {
			health.Waiting, health.Message = waiting.Reason, waiting.Message
		}
		if !container.Ready && health.LastExitCode == 0 {
			health.LastExitCode = int(lastRun(&container).ExitCode)
		}
		if blame(&container) > 0 && cmp.Or(blame(&container)-blame(&worst), lastRun(&container).FinishedAt.Compare(lastRun(&worst).FinishedAt.Time)) > 0 {
			worst = container
		}
	}
	run := lastRun(&worst)
	health.Container = redact.Name(worst.Name)
	health.LastExit = Exit{Code: int(run.ExitCode), Reason: redact.Name(run.Reason), Message: redact.Lines(run.Message), Began: run.StartedAt.Time, At: run.FinishedAt.Time}
	health.Waiting, health.Message = redact.Name(health.Waiting), redact.Text(health.Message)
	return health
}

// blame ranks containers: one that is down with a failure, one that runs but is
// not ready, one that has failed before, and the rest.
func blame(container *corev1.ContainerStatus) int {
	waiting, failed := container.State.Waiting, lastRun(container).ExitCode != 0
	switch {
	case !container.Ready && (failed || waiting != nil && tellingness(waiting.Reason) > 1):
		return 3
	case !container.Ready && container.State.Running != nil:
		return 2
	case container.RestartCount > 0 && container.State.Terminated == nil:
		return 1
	}
	return 0
}

// tellingness ranks waiting reasons: a container that merely waits its turn
// says less than the one that it waits for.
func tellingness(reason string) int {
	switch reason {
	case "":
		return 0
	case "PodInitializing", "ContainerCreating":
		return 1
	case "CrashLoopBackOff":
		return 3
	}
	return 2
}

func lastRun(container *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
}

// PodCondition returns nil if the pod has none of that type.
func PodCondition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}
