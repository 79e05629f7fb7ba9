package kube

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	sandboxFailed = "FailedCreatePodSandBox"
	// eventTTL is the API server's default.
	eventTTL = time.Hour
	// markLifetime outlasts an event, which can expire and return with its count.
	markLifetime = 3 * eventTTL

	maxMarks         = 1 << 20
	maxFailedPods    = 200_000
	maxFailingHosts  = 10_000
	maxSeriesPerNode = 8
)

// sandboxes is what FailedCreatePodSandBox events have said. No event is kept:
// in an outage there are ten for each pod in the cluster.
type sandboxes struct {
	events *feed
	// baselined is set after the first list, whose counts are history.
	baselined bool
	// marks are by a hash of the event's namespace and name.
	marks map[uint64]mark
	// kinds are by node, in order of first sight.
	kinds map[string][]*failureKind
	// pods are by the UID that the kubelet uses.
	pods   map[string]*podFailure
	counts memo[[]state.SandboxFailureCount]
}

// A mark is the highest count that an event has had.
type mark struct {
	count int32
	// seen is in seconds since the feed started.
	seen uint32
}

// A failureKind is one cause in one plugin on one node.
type failureKind struct {
	cause.Diagnosis
	node  string
	count uint64
	seen  time.Time
	// message is from the latest event that had new wording, and is cleaned
	// only once a snapshot needs it.
	message   string
	wording   uint64
	messageAt time.Time
	cleaned   *state.SandboxFailure
}

func (k *failureKind) failure() *state.SandboxFailure {
	if k.cleaned == nil {
		k.cleaned = &state.SandboxFailure{Cause: k.Cause, Plugin: k.Plugin, Message: redact.Text(k.message)}
	}
	return k.cleaned
}

// A podFailure is a pod's latest failure.
type podFailure struct {
	pod  objectKey
	kind *failureKind
	// at is by the kubelet's clock; the other times are local.
	at, seen, checkedAt time.Time
}

func (s *Source) watchSandboxEvents() []*feed {
	s.sandboxes = sandboxes{
		events: &feed{input: state.SandboxEvents, query: query{resource: eventsResource, fields: "reason=" + sandboxFailed}},
		marks:  map[uint64]mark{},
		kinds:  map[string][]*failureKind{},
		pods:   map[string]*podFailure{},
	}
	startFeed(s, s.sandboxes.events, sink[corev1.Event](&eventSink{source: s, seed: maphash.MakeSeed()}))
	return []*feed{s.sandboxes.events}
}

type eventSink struct {
	source    *Source
	seed      maphash.Seed
	diagnoser cause.Diagnoser
}

func (k *eventSink) Relist() (add func(*corev1.Event), commit func()) {
	return k.Put, func() { k.source.locked(func() { k.source.sandboxes.baselined = true }) }
}

// remove does nothing, since a cause outlives its event.
func (k *eventSink) Remove(*corev1.Event) {}

func (k *eventSink) Put(event *corev1.Event) {
	found, wording := k.diagnoser.Diagnose(event.Message, event.InvolvedObject.Name)
	if len(event.Message) > 2*redact.MaxText {
		event.Message = strings.Clone(redact.Text(event.Message))
	}
	id := maphash.Comparable(k.seed, objectKey{event.Namespace, event.Name})
	k.source.locked(func() { k.source.recordFailure(event, id, found, wording) })
}

func (s *Source) recordFailure(event *corev1.Event, id uint64, found cause.Diagnosis, wording uint64) {
	b, now, at := &s.sandboxes, time.Now(), eventTime(event)
	count := max(event.Count, 1)
	if event.Series != nil {
		count = max(count, event.Series.Count)
	}
	before, known := b.marks[id]
	if known || len(b.marks) < maxMarks {
		b.marks[id] = mark{max(count, before.count), uint32(now.Sub(b.events.started).Seconds())}
	}
	rise := max(count-before.count, 0)
	switch expired := s.clusterTime(now).Add(-eventTTL); {
	case !b.baselined, !known && at.Before(expired):
		rise = 0
	case !known && !event.FirstTimestamp.IsZero() && event.FirstTimestamp.Time.Before(expired):
		// It has come back with a count from before it expired.
		rise = 1
	}

	kind := b.kindOf(redact.Name(cmp.Or(event.Source.Host, event.ReportingInstance)), found)
	if kind == nil {
		return
	}
	kind.count += uint64(rise)
	kind.seen = now
	if kind.wording != wording && !at.Before(kind.messageAt) {
		kind.message, kind.wording, kind.messageAt, kind.cleaned = event.Message, wording, at, nil
	}
	b.events.revision++

	pod := &event.InvolvedObject
	latest := b.pods[string(pod.UID)]
	switch {
	case !s.inputs[state.StuckPods] || !isPodReference(pod):
	case latest == nil && len(b.pods) < maxFailedPods:
		b.pods[string(pod.UID)] = &podFailure{pod: objectKey{pod.Namespace, pod.Name}, kind: kind, at: at, seen: now}
	case latest != nil && (at.After(latest.at) || at.Equal(latest.at) && !known):
		latest.kind, latest.at, latest.seen = kind, at, now
	}
}

func (b *sandboxes) kindOf(node string, found cause.Diagnosis) *failureKind {
	kinds := b.kinds[node]
	if i := slices.IndexFunc(kinds, func(k *failureKind) bool { return k.Diagnosis == found }); i >= 0 {
		return kinds[i]
	}
	if kinds == nil && len(b.kinds) >= maxFailingHosts {
		return nil
	}
	kind := &failureKind{Diagnosis: found, node: node}
	b.kinds[node] = append(kinds, kind)
	return kind
}

func eventTime(event *corev1.Event) time.Time {
	if event.Series != nil && !event.Series.LastObservedTime.IsZero() {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// sandboxCounts has at most maxSeriesPerNode for a node, and one for the rest.
func (s *Source) sandboxCounts() []state.SandboxFailureCount {
	b := &s.sandboxes
	if b.events == nil {
		return nil
	}
	return b.counts.get(b.events.revision+s.nodes.revision, func() (all []state.SandboxFailureCount) {
		for _, node := range s.nodes.sorted() {
			first := len(all)
			for i, kind := range b.kinds[node.Name] {
				series := state.SandboxFailureCount{Node: node.Name, Plugin: kind.Plugin, Cause: kind.Cause}
				if i >= maxSeriesPerNode {
					series.Plugin, series.Cause = cause.OtherPlugin, finding.Other
				}
				at := slices.IndexFunc(all[first:], func(c state.SandboxFailureCount) bool { return c.Plugin == series.Plugin && c.Cause == series.Cause })
				if at < 0 {
					at, all = len(all)-first, append(all, series)
				}
				all[first+at].Count += kind.count
			}
		}
		return all
	})
}

func (s *Source) forgetSandboxFailures(now time.Time) {
	b := &s.sandboxes
	if b.events == nil || !s.isFresh(b.events, now) {
		return
	}
	age := now.Sub(b.events.started)
	maps.DeleteFunc(b.marks, func(_ uint64, m mark) bool { return age-time.Duration(m.seen)*time.Second > markLifetime })

	// An event can arrive a moment before the Node or the pod that it is about.
	lingered := func(seen time.Time) bool { return now.Sub(seen) > s.options.patience() }
	if s.isFresh(s.nodes.feed, now) {
		maps.DeleteFunc(b.kinds, func(node string, kinds []*failureKind) bool {
			return s.nodes.rows[objectKey{name: node}] == nil && !slices.ContainsFunc(kinds, func(k *failureKind) bool { return !lingered(k.seen) })
		})
	}
	if s.stuck.selected != nil && s.isFresh(s.stuck.selected.feed, now) {
		maps.DeleteFunc(b.pods, func(uid string, f *podFailure) bool {
			return lingered(f.seen) && !s.isRecent(f, now) && s.stuck.find(f.pod, uid) == nil
		})
	}
}
