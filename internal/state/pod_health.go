package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// PodHealth is what a pod's status says about its containers.
type PodHealth struct {
	Phase corev1.PodPhase
	Ready bool
	// Since is when Ready last changed.
	Since time.Time
	// Waiting is the most telling reason why a container or init container
	// waits, such as "CrashLoopBackOff", and Message its text.
	Waiting, Message string
	Restarts         int
	// LastExitCode is of the last run of a container that is not ready now,
	// or 0.
	LastExitCode int
}

// HealthOf sums up a pod's status.
func HealthOf(status *corev1.PodStatus) PodHealth {
	health := PodHealth{Phase: status.Phase}
	if ready := PodCondition(status, corev1.PodReady); ready != nil {
		health.Ready = ready.Status == corev1.ConditionTrue
		health.Since = ready.LastTransitionTime.Time
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		health.Restarts += int(container.RestartCount)
		if waiting := container.State.Waiting; waiting != nil && tellingness(waiting.Reason) > tellingness(health.Waiting) {
			health.Waiting, health.Message = waiting.Reason, waiting.Message
		}
		if !container.Ready && health.LastExitCode == 0 {
			health.LastExitCode = lastExitCode(&container)
		}
	}
	health.Waiting, health.Message = redact.Name(health.Waiting), redact.Text(health.Message)
	return health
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

func lastExitCode(container *corev1.ContainerStatus) int {
	if ended := container.State.Terminated; ended != nil {
		return int(ended.ExitCode)
	}
	if ended := container.LastTerminationState.Terminated; ended != nil {
		return int(ended.ExitCode)
	}
	return 0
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
