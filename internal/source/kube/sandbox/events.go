package sandbox

import (
	"cmp"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const sandboxFailed = "FailedCreatePodSandBox"

// EventsQuery selects the events of pods, less the common ones that say nothing
// new of a sandbox. A selector has no "or", and each further watch of events
// would cost the server a scan of them all.
var EventsQuery = client.Query{
	Resource: client.NewResource[corev1.Event]("", "events"),
	Fields: "involvedObject.kind=Pod,reason!=" + strings.Join([]string{
		"Scheduled", "FailedScheduling", "NotTriggerScaleUp", "Nominated", "PolicyViolation", "DNSConfigForming",
		"Created", "Started", "BackOff", "Unhealthy", "ProbeWarning", "Killing",
	}, ",reason!="),
}

// waits has what each reason shows a pod to be waiting for. The kubelet mounts
// volumes, makes the sandbox and pulls images in that order, so the latest decides.
var waits = map[string]state.Wait{
	sandboxFailed:    state.WaitsForSandbox,
	"SandboxChanged": state.WaitsForSandbox,
	// The Node's own condition says whether this is still so.
	"NetworkNotReady":               state.NothingShown,
	"FailedMount":                   state.WaitsForVolume,
	"FailedAttachVolume":            state.WaitsForVolume,
	"FailedMapVolume":               state.WaitsForVolume,
	"FileSystemResizeFailed":        state.WaitsForVolume,
	"Pulling":                       state.WaitsForImage,
	"Pulled":                        state.WaitsForImage,
	"ErrImageNeverPull":             state.WaitsForImage,
	"InspectFailed":                 state.WaitsForImage,
	"Failed":                        state.WaitsForOther,
	"FailedCreatePodContainer":      state.WaitsForOther,
	"FailedPrepareDynamicResources": state.WaitsForOther,
	"FailedMakePodDataDirectories":  state.WaitsForOther,
	deadlineExceeded:                state.WaitsForOther,
}

// deadlineExceeded is all that tells a pod that ran out of time from one that got an IP.
const deadlineExceeded = "DeadlineExceeded"

// EventSink is for the feed of EventsQuery. No event is kept: in an outage there
// are ten for each pod in the cluster.
func (t *Tracker) EventSink() store.Sink { return &eventSink{Tracker: t} }

type eventSink struct {
	*Tracker
	diagnoser cause.Diagnoser
}

func (t *eventSink) Relist() (add func(client.Object), commit func()) {
	return t.Put, func() { t.locked(func() { t.counter.baselined = true }) }
}

// Remove does nothing, since a cause outlives its event.
func (t *eventSink) Remove(client.Object) {}

func (t *eventSink) Put(o client.Object) {
	event := o.(*corev1.Event)
	wait, telling := waits[event.Reason]
	if !telling {
		return
	}
	var found cause.Diagnosis
	var wording uint64
	if event.Reason == sandboxFailed {
		found, wording = t.diagnoser.Diagnose(event.Message, event.InvolvedObject.Name)
	}
	at, now := eventTime(event), t.router.ClusterTime(time.Now())

	t.mu.Lock()
	defer t.mu.Unlock()
	var failure *failureKind
	var isNew bool
	if event.Reason == sandboxFailed {
		failure, isNew = t.counter.add(event, found, wording, now)
		t.view = nil
	}
	p := t.podOf(event)
	// Deleting a pod while its sandbox is being made fails that attempt, on any node.
	if p == nil || p.ended && p.failure == nil {
		return
	}
	if p.consider(wait, at); p.stuck() || p.ended {
		t.view = nil
	}
	if first := cmp.Or(event.FirstTimestamp.Time, at); failure != nil && (p.failure == nil || first.Before(p.firstFailedAt)) {
		p.firstFailedAt = first
	}
	switch {
	case failure != nil && (at.After(p.failedAt) || at.Equal(p.failedAt) && isNew):
		p.failure, p.failedAt, p.seen = failure, at, time.Now()
	case wait == state.WaitsForImage && at.After(p.sandboxAt):
		p.sandboxAt, p.seen = at, time.Now()
	case event.Reason == deadlineExceeded:
		p.ended, t.listed, t.view = true, nil, nil
	}
}

// podOf returns nil if the event's subject cannot be kept.
func (t *Tracker) podOf(event *corev1.Event) *pod {
	subject := &event.InvolvedObject
	if t.pods[subject.UID] == nil && len(t.pods) < maxPods && isPodReference(subject) {
		t.pods[subject.UID] = &pod{
			namespace: unique.Make(subject.Namespace).Value(), name: subject.Name, spec: unique.Make(podSpec{node: eventNode(event)}), seen: time.Now(),
		}
	}
	return t.pods[subject.UID]
}

func (p *pod) consider(wait state.Wait, at time.Time) {
	// Times are in whole seconds, and a tie goes against blaming the sandbox.
	if at.After(p.waitAt) || at.Equal(p.waitAt) && wait != state.NothingShown && (p.wait == state.NothingShown || p.wait == state.WaitsForSandbox) {
		p.wait, p.waitAt = wait, at
	}
}

func eventNode(event *corev1.Event) string {
	return redact.Name(cmp.Or(event.Source.Host, event.ReportingInstance))
}

func eventTime(event *corev1.Event) time.Time {
	if event.Series != nil && !event.Series.LastObservedTime.IsZero() {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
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
