// Package running says whether a pod or a Talos service works, and if not, why.
package running

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// State is whether something works, and if not, why.
type State struct {
	OK       bool
	Cause    finding.Cause
	Evidence string
	Since    time.Time
}

// The causes that a State can have, for the problems that pass them on.
var (
	NodeDown = finding.CauseEntry{
		Cause:   cause.NodeDown,
		Title:   "A node is down",
		Meaning: "Nothing on the machine answers, and its kubelet has stopped reporting: it is off, rebooting or cut off.",
		Steps: []finding.Step{
			{Say: "Check the power, console and network of {node}."},
			{"See when it last reported. If it is gone for good, delete the Node.", "kubectl describe node {node}"},
		},
	}
	ServiceNotRunning  = finding.CauseEntry{Cause: cause.ServiceNotRunning, Meaning: "The service is waiting, stopped or crashing; its last event says which."}
	HealthCheckFailing = finding.CauseEntry{Cause: cause.HealthCheckFailing, Meaning: "The service runs, and fails its health check."}
	CrashLoop          = finding.CauseEntry{Cause: cause.CrashLoop, Meaning: "A container keeps exiting."}
	ImagePull          = finding.CauseEntry{Cause: cause.ImagePull, Meaning: "An image cannot be pulled."}
	NotReady           = finding.CauseEntry{Cause: cause.NotReady, Meaning: "The pod is there, and is not ready."}
)

// Service reads a Talos service's state.
func Service(service state.Service) State {
	switch {
	case service.State != state.ServiceRunning:
		return State{Cause: cause.ServiceNotRunning, Evidence: service.State + ": " + service.LastEvent, Since: service.Since}
	case service.Unhealthy:
		return State{Cause: cause.HealthCheckFailing, Evidence: "health check: " + service.HealthMessage, Since: service.Since}
	}
	return State{OK: true}
}

// Pod reads a pod's status. One that ran to completion has done its job.
func Pod(health state.PodHealth) State {
	if health.Ready || health.Phase == corev1.PodSucceeded {
		return State{OK: true}
	}
	run := State{Cause: cause.NotReady, Since: health.Since}
	switch health.Waiting {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		run.Cause = cause.ImagePull
	case "CrashLoopBackOff":
		run.Cause = cause.CrashLoop
	case "":
		// Between back-offs a crashing container is running or terminated.
		if health.LastExitCode != 0 && health.Restarts > 1 {
			run.Cause = cause.CrashLoop
		}
	}
	run.Evidence = fmt.Sprintf("%s and not ready, %d restarts", cmp.Or(health.Phase, corev1.PodPending), health.Restarts)
	if health.LastExitCode != 0 {
		run.Evidence += fmt.Sprintf(", last exit code %d", health.LastExitCode)
	}
	if health.Waiting != "" {
		run.Evidence += strings.TrimSuffix(fmt.Sprintf("; %s: %s", health.Waiting, health.Message), ": ")
	}
	return run
}

// StaticPod asks Talos's status first, then the mirror's, then the runtime: a
// missing status alone says nothing, since Talos has none whenever it cannot
// ask the kubelet.
func StaticPod(p *state.NodePod) (run State, known bool) {
	mirrorTells := p.Mirror != nil && p.Node.KubeFresh && !p.Node.Silent() && !p.Mirror.Health.Since.IsZero()
	switch {
	case p.NotRendered:
		return State{Cause: cause.NotRendered, Evidence: "Talos lists no such static pod"}, true
	case p.NeverStarted():
		return State{Cause: finding.Unknown, Evidence: "Talos wants the pod, and the runtime has never heard of it", Since: p.Wanted.Updated}, true
	case p.Wanted != nil && p.Wanted.Status != nil:
		return Pod(*p.Wanted.Status), true
	case mirrorTells:
		return Pod(p.Mirror.Health), true
	case p.Wanted != nil && p.Wanted.Containers == state.ContainersRunning:
		return State{OK: true}, true
	case p.Wanted != nil && p.Wanted.Containers == state.ContainersStopped && p.Wanted.RestartsAlways():
		return State{Cause: cause.NotReady, Evidence: "none of its containers is running"}, true
	}
	return State{}, false
}
