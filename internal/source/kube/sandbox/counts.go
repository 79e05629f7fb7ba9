package sandbox

import (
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
	// eventTTL is the API server's default.
	eventTTL = time.Hour
	// markLifetime outlasts an event, which can expire and return with its count.
	markLifetime = 3 * eventTTL

	maxMarks         = 1 << 20
	maxFailingHosts  = 10_000
	maxSeriesPerNode = 8
)

// A counter sums the FailedCreatePodSandBox events of each node, by cause.
type counter struct {
	started time.Time
	seed    maphash.Seed
	// baselined is set after the first list, whose counts are history.
	baselined bool
	// marks are by a hash of the event's namespace and name.
	marks map[uint64]mark
	// kinds are by node, in order of first sight.
	kinds map[string][]*failureKind
}

func newCounter() counter {
	return counter{started: time.Now(), seed: maphash.MakeSeed(), marks: map[uint64]mark{}, kinds: map[string][]*failureKind{}}
}

// A mark is the highest count that an event has had.
type mark struct {
	count int32
	// seen is in seconds since the counter started.
	seen uint32
}

// A failureKind is one cause in one plugin on one node.
type failureKind struct {
	cause.Diagnosis
	count uint64
	seen  time.Time
	// message is from the latest event that had new wording, and is cleaned
	// only once a snapshot needs it.
	message   string
	wording   uint64
	messageAt time.Time
	cleaned   *state.SandboxFailure
}

func (k *failureKind) view() *state.SandboxFailure {
	if k.cleaned == nil {
		k.cleaned = &state.SandboxFailure{Cause: k.Cause, Plugin: k.Plugin, Message: redact.Text(k.message)}
	}
	return k.cleaned
}

// add returns the event's kind, or nil if there is no room for it, and whether the event is new.
func (c *counter) add(event *corev1.Event, found cause.Diagnosis, wording uint64, clusterNow time.Time) (kind *failureKind, isNew bool) {
	id, at := maphash.Comparable(c.seed, [2]string{event.Namespace, event.Name}), eventTime(event)
	count := max(event.Count, 1)
	if event.Series != nil {
		count = max(count, event.Series.Count)
	}
	before, known := c.marks[id]
	if known || len(c.marks) < maxMarks {
		c.marks[id] = mark{max(count, before.count), uint32(time.Since(c.started).Seconds())}
	}
	rise := max(count-before.count, 0)
	switch expired := clusterNow.Add(-eventTTL); {
	case !c.baselined, !known && at.Before(expired):
		rise = 0
	case !known && !event.FirstTimestamp.IsZero() && event.FirstTimestamp.Time.Before(expired):
		// It has come back with a count from before it expired.
		rise = 1
	}

	if kind = c.kindOf(eventNode(event), found); kind == nil {
		return nil, false
	}
	kind.count += uint64(rise)
	kind.seen = time.Now()
	if kind.wording != wording && !at.Before(kind.messageAt) {
		kind.message, kind.wording, kind.messageAt, kind.cleaned = event.Message, wording, at, nil
		if len(kind.message) > 2*redact.MaxText {
			kind.message = strings.Clone(redact.Text(kind.message))
		}
	}
	return kind, !known
}

func (c *counter) kindOf(node string, found cause.Diagnosis) *failureKind {
	kinds := c.kinds[node]
	if i := slices.IndexFunc(kinds, func(k *failureKind) bool { return k.Diagnosis == found }); i >= 0 {
		return kinds[i]
	}
	if kinds == nil && len(c.kinds) >= maxFailingHosts {
		return nil
	}
	kind := &failureKind{Diagnosis: found}
	c.kinds[node] = append(kinds, kind)
	return kind
}

// expire forgets old marks, and the hosts that are no Node and have been silent since then.
func (c *counter) expire(nodes []*state.KubeNode, silentSince time.Time) {
	age := time.Since(c.started)
	maps.DeleteFunc(c.marks, func(_ uint64, m mark) bool { return age-time.Duration(m.seen)*time.Second > markLifetime })
	maps.DeleteFunc(c.kinds, func(host string, kinds []*failureKind) bool {
		_, isNode := slices.BinarySearchFunc(nodes, host, func(node *state.KubeNode, name string) int { return strings.Compare(node.Name, name) })
		return !isNode && !slices.ContainsFunc(kinds, func(k *failureKind) bool { return k.seen.After(silentSince) })
	})
}

// Counts has at most maxSeriesPerNode for a node, and one for the rest.
func (t *Tracker) Counts() (all []state.SandboxFailureCount) {
	nodes := t.nodes.Rows()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, node := range nodes {
		first := len(all)
		for i, kind := range t.counter.kinds[node.Name] {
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
}
