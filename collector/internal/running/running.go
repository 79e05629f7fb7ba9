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
	// Line is the one that says why, once one is found. Logged quotes it, unless
	// Evidence does.
	Line   cause.Line
	Logged string
}

// Explained reports that a line has been found that says why.
func (s State) Explained() bool { return s.Line.Cause != "" }

const crashLoopBackOff = "CrashLoopBackOff"

// The causes that a State can have, for the problems that pass them on.
var (
	NodeDown = finding.CauseEntry{
		Cause:   cause.NodeDown,
		Title:   "A node is down",
		Meaning: "Nothing on the machine answers, and its kubelet has stopped reporting: it is off, rebooting or cut off.",
		Steps: []finding.Step{
			{Say: "Check the power, console and network of {node}."},
			{Say: "See when it last reported. If it is gone for good, delete the Node.", Run: "kubectl describe node {node}"},
		},
	}
	ServiceNotRunning  = finding.CauseEntry{Cause: cause.ServiceNotRunning, Meaning: "The service is waiting, stopped or crashing; its last event says which."}
	HealthCheckFailing = finding.CauseEntry{Cause: cause.HealthCheckFailing, Meaning: "The service runs, and fails its health check."}
	CrashLoop          = finding.CauseEntry{Cause: cause.CrashLoop, Meaning: "A container keeps exiting."}
	ImagePull          = finding.CauseEntry{Cause: cause.ImagePull, Meaning: "An image cannot be pulled.", Steps: []finding.Step{
		{Say: "See what the registry answered.", Run: "kubectl -n {namespace} get events --field-selector reason=Failed"},
		{Say: "The kubelet logs that too.", Run: "talosctl -n {address} logs kubelet | grep ErrImagePull | tail -n 3"},
		{Say: "Correct the image where it is configured, or let {node} reach its registry."},
	}}
	Unschedulable = finding.CauseEntry{Cause: "unschedulable", Meaning: "No node can take the pod. The evidence has the scheduler's reasons.", Steps: []finding.Step{
		{Say: "See which nodes are tainted.", Run: "kubectl get nodes -o custom-columns='NAME:.metadata.name,TAINTS:.spec.taints[*].key'"},
		{Say: "Bring up a node that fits, free room on one, or fix what keeps the taint there. Nodes stay tainted as not-ready until they have a CNI."},
	}}
	NotReady = finding.CauseEntry{Cause: cause.NotReady, Meaning: "The pod is there, and is not ready."}

	ServiceProxyFailing = finding.CauseEntry{
		Cause:   "service_proxy_failing",
		Meaning: "It calls the API server at the address of its Service, and kube-proxy on its node, although ready, cannot write the rules that lead there.",
		Steps: []finding.Step{
			{Say: "Read the log of kube-proxy on {node}.", Run: "kubectl -n kube-system get pods -l k8s-app=kube-proxy --field-selector spec.nodeName={node} -o name | xargs -r -n 1 kubectl -n kube-system logs --tail 30"},
			{Say: "If the kernel lacks what its mode needs, switch kube-proxy to nftables, or load the module. If it began with an upgrade of kube-proxy or of the kernel, go back."},
		},
	}
)

// Service reads a Talos service's state.
func Service(service state.Service) State {
	switch {
	case service.State != state.ServiceRunning:
		return State{Cause: cause.ServiceNotRunning, Evidence: service.State + ": " + service.LastEvent, Since: service.Since}
	case strings.HasPrefix(service.ID, "ext-") && service.HealthMessage == "service not running":
		// Early Talos 1.8 says so for good of an extension, which has no health check.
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
	case corev1.PodReasonUnschedulable:
		run.Cause = Unschedulable.Cause
	case crashLoopBackOff:
		run.Cause = cause.CrashLoop
	case "":
		// Between back-offs a crashing container is running or terminated. Its
		// count of restarts may be from before the kubelet took the pod up.
		if exit := health.LastExit.At; health.DownByExit() && health.Restarts > 1 && (exit.IsZero() || exit.Sub(health.Started) > time.Minute) {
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
	switch health := HealthOf(p); {
	case p.NotRendered:
		return State{Cause: cause.NotRendered, Evidence: "Talos lists no such static pod"}, true
	case p.NeverStarted():
		return State{Cause: finding.Unknown, Evidence: "Talos wants the pod, and the runtime has never heard of it", Since: p.Wanted.Updated}, true
	case health != nil:
		return Pod(*health), true
	case p.Wanted != nil && p.Wanted.Containers == state.ContainersRunning:
		return State{OK: true}, true
	case p.Wanted != nil && p.Wanted.Containers == state.ContainersStopped && p.Wanted.RestartsAlways():
		return State{Cause: cause.NotReady, Evidence: "none of its containers is running"}, true
	}
	return State{}, false
}

// KilledSince reports a static pod that has run out of memory since then, whether or not it is ready again.
func KilledSince(p *state.NodePod, since time.Time) bool {
	health := HealthOf(p)
	return health != nil && health.LastExit.Reason == "OOMKilled" && health.LastExit.At.After(since)
}

// HealthOf returns nil if neither Talos nor a mirror has a static pod's present status.
func HealthOf(p *state.NodePod) *state.PodHealth {
	switch {
	case p.Wanted != nil && p.Wanted.Status != nil:
		return p.Wanted.Status
	case p.Mirror != nil && p.Node.KubeFresh && !p.Node.Silent() && !p.Mirror.Health.Since.IsZero():
		return &p.Mirror.Health
	}
	return nil
}
