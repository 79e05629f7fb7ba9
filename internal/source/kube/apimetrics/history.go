package apimetrics

import (
	"cmp"
	"maps"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A history follows the counters behind one address, which a load balancer may
// spread over several processes.
type history struct {
	// baselines hold the latest sample of each process.
	baselines map[float64]baseline
	// window is the last MetricsWindow reads, oldest first.
	window []rises
	reads  int
	latest *sample
	err    error
	// comparedAt is the last read that had a baseline, counted from one.
	comparedAt int
}

type baseline struct {
	*sample
	read int
}

// rises are how far the counters moved in one read.
type rises struct {
	at       time.Time
	by       map[counterID]float64
	etcdSize int64
}

// record takes a sample, or the reason for having none. Either way the window
// moves on, so that a fault ends even if its server does.
func (h *history) record(taken *sample, err error, at time.Time) {
	h.reads++
	h.err = err
	maps.DeleteFunc(h.baselines, func(_ float64, b baseline) bool { return h.reads-b.read > state.MetricsWindow })
	moved := rises{at: at}
	if err == nil {
		if previous, known := h.baselines[taken.process]; known && previous.slowWrite == taken.slowWrite {
			if moved.by = risesBetween(previous.sample, taken); moved.by != nil {
				h.comparedAt = h.reads
			}
		}
		if h.baselines == nil {
			h.baselines = map[float64]baseline{}
		}
		h.baselines[taken.process], h.latest, moved.etcdSize = baseline{taken, h.reads}, taken, taken.etcdSize
	}
	h.window = append(h.window[max(len(h.window)+1-state.MetricsWindow, 0):], moved)
}

// risesBetween counts a series from zero if it is new, since each appears on
// first use. It returns nil if the samples cannot be of one process.
func risesBetween(before, after *sample) map[counterID]float64 {
	by := map[counterID]float64{}
	for id, value := range after.counters {
		switch rise := value - before.counters[id]; {
		case rise < 0:
			return nil
		case rise > 0:
			by[id] = rise
		}
	}
	return by
}

func (h *history) activity(id counterID) state.Activity {
	a := state.Activity{Total: h.latest.counters[id]}
	seenStill := false
	for _, moved := range h.window {
		rise := moved.by[id]
		if rise == 0 {
			a.Quiet++
			seenStill = seenStill || a.Intervals == 0 && moved.by != nil
			continue
		}
		if a.Intervals == 0 {
			a.Since = moved.at
		}
		a.Recent, a.Intervals, a.Quiet = a.Recent+int(rise), a.Intervals+1, 0
	}
	if !seenStill && a.Total > float64(a.Recent) {
		a.Since = time.Time{}
	}
	return a
}

func (h *history) view(address, node string) *state.APIServerMetrics {
	view := &state.APIServerMetrics{Address: address, Node: node, Err: h.err, Reads: h.reads}
	if h.latest == nil {
		return view
	}
	view.Compared = h.comparedAt > 0 && h.reads-h.comparedAt < state.MetricsWindow
	view.SlowWrite, view.Deprecated = h.latest.slowWrite, h.latest.deprecated
	view.EtcdWrites = h.activity(counterID{kind: etcdWrites})
	view.SlowEtcdWrites = h.activity(counterID{kind: slowEtcdWrites})
	view.FailedEtcdWrites = h.activity(counterID{kind: failedEtcdWrites})
	for _, moved := range h.window {
		// A server leaves the size out whenever etcd is slow to answer.
		view.EtcdSizeBytes = cmp.Or(moved.etcdSize, view.EtcdSizeBytes)
	}
	view.Webhooks = map[state.WebhookKey]state.WebhookCalls{}
	for _, b := range h.baselines {
		for id, total := range b.counters {
			if (id.kind == failedOpen || id.kind == failedClosed || id.kind == webhookCalls) && total > 0 {
				view.Webhooks[id.webhook] = state.WebhookCalls{
					All:          h.activity(counterID{webhookCalls, id.webhook}),
					FailedOpen:   h.activity(counterID{failedOpen, id.webhook}),
					FailedClosed: h.activity(counterID{failedClosed, id.webhook}),
				}
			}
		}
	}
	return view
}
