package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

const (
	// MaxEvents is the size of the history.
	MaxEvents = 1000
	// repeatWindow is how soon something has to happen again to count as a repeat.
	repeatWindow = time.Hour
)

// history is what has happened to the findings and to the cluster.
type history struct {
	// History's events are replaced, never changed, so that reports can share them.
	finding.History
	// settled is set once the sources have had their first look.
	settled bool
	serial  uint64
	// config is the one that the last report was judged by.
	config *config.Config

	episodes episodes
	nodes    nodeChanges
	etcd     etcdChanges
	objects  objectChanges
}

// update takes in a report, and gives it the history, and its findings their starts and leads.
func (h *history) update(report *check.Report) {
	c := report.State
	if h.Since.IsZero() {
		h.Since, h.Limit = toSecond(c.Now), MaxEvents
	}
	if c.Config != h.config {
		// What another configuration brings into sight has not just happened.
		h.config, h.episodes.last, h.nodes.listed = c.Config, sight{}, false
	}
	h.add(slices.Concat(h.nodes.update(c), h.etcd.update(c), h.objects.update(c), h.episodes.update(report, h.settled)))
	report.History = h.History
	addLeads(report, h.episodes.startedBy)
}

func toSecond(at time.Time) time.Time { return at.UTC().Truncate(time.Second) }

// clean makes an event fit to publish.
func clean(e finding.Event) finding.Event {
	e.Time, e.First, e.Count = toSecond(e.Time), toSecond(e.Time), 1
	e.Node, e.Subject, e.Summary = redact.Name(e.Node), redact.Name(e.Subject), redact.Text(e.Summary)
	return e
}

// A thread is the events that can fold into one: those of a finding, or repeats of a change.
type thread struct {
	fault
	summary string
}

func threadOf(e *finding.Event) thread {
	if e.Problem != "" {
		return thread{fault: fault{e.Problem, e.Node, e.Subject}}
	}
	return thread{summary: e.Summary}
}

func (h *history) add(events []finding.Event) {
	if len(events) == 0 {
		return
	}
	threads := map[thread][]finding.Event{}
	for _, e := range h.Events {
		threads[threadOf(&e)] = append(threads[threadOf(&e)], e)
	}
	for _, e := range events {
		h.serial++
		e = clean(e)
		e.Serial = h.serial
		threads[threadOf(&e)] = fold(threads[threadOf(&e)], e)
	}
	all := slices.Concat(slices.Collect(maps.Values(threads))...)
	slices.SortFunc(all, func(a, b finding.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Serial, b.Serial)) })
	h.Events = trim(all)
	h.Dropped += len(all) - len(h.Events)
}

// fold adds an event to its thread.
func fold(events []finding.Event, e finding.Event) []finding.Event {
	last := len(events) - 1
	if last < 0 {
		return append(events, e)
	}
	before := events[last]
	recent := e.Time.Sub(before.Time) < repeatWindow
	switch {
	case !recent:
		return append(events, e)
	case before.Kind == finding.Flapping && e.Kind != finding.Began:
		e.Kind, e.First, e.Count = finding.Flapping, before.First, before.Count
	case e.Kind == finding.Began:
		// It is back, so all of its last time goes into one entry.
		for last > 0 && events[last].Kind != finding.Began && events[last].Kind != finding.Flapping && events[last].First.Sub(events[last-1].Time) < repeatWindow {
			last--
		}
		if start := events[last]; start.Kind == finding.Began || start.Kind == finding.Flapping {
			e.Kind, e.First, e.Count = finding.Flapping, start.First, start.Count+1
		} else {
			// A fault that had lasted for long keeps its own entries.
			return append(events, e)
		}
	case e.Kind == before.Kind:
		e.First, e.Count = before.First, before.Count+1
	default:
		return append(events, e)
	}
	return append(events[:last], e)
}

// trim drops the oldest events of whichever problem or kind of change has the
// most, so that one fault on a thousand nodes cannot push out the rest.
func trim(events []finding.Event) []finding.Event {
	if len(events) <= MaxEvents {
		return events
	}
	group := func(e *finding.Event) string { return cmp.Or(string(e.Problem), string(e.Kind)) }
	sizes, excess := map[string]int{}, map[string]int{}
	for i := range events {
		sizes[group(&events[i])]++
	}
	groups := slices.Sorted(maps.Keys(sizes))
	for range len(events) - MaxEvents {
		largest := slices.MaxFunc(groups, func(a, b string) int { return sizes[a] - sizes[b] })
		sizes[largest]--
		excess[largest]++
	}
	kept := make([]finding.Event, 0, MaxEvents)
	for _, e := range events {
		if excess[group(&e)]--; excess[group(&e)] < 0 {
			kept = append(kept, e)
		}
	}
	return kept
}
