package alerting

import (
	"slices"
	"time"
)

// A fault flaps once it has come flapCount times within flapWindow, and has
// never been away for longer than flapGap.
const (
	flapCount  = 3
	flapWindow = 30 * time.Minute
	flapGap    = 5 * time.Minute
)

// scrapeSlack is how much longer than it lasted a fault can seem to Prometheus.
const scrapeSlack = 45 * time.Second

// flapping tells a fault that comes and goes from a blip. Prometheus cannot:
// one evaluation without the fault restarts a wait, and a scrape misses most of a short one.
type flapping struct {
	returns []comeback
	// last is when the fault was last there, and there whether it still is.
	last  time.Time
	there bool
}

// comeback is one start of a fault, and how long it had been away.
type comeback struct {
	at  time.Time
	gap time.Duration
}

// observe takes one judgement. A start that is excused counts only as the first.
func (f *flapping) observe(now time.Time, there, excused bool) {
	if there && !f.there {
		gap := now.Sub(f.last)
		if gap > flapGap {
			f.returns, gap = nil, 0
		}
		if !excused || len(f.returns) == 0 {
			f.returns = append(f.returns, comeback{now, gap})
		}
	}
	if f.there = there; there {
		f.last = now
	}
	f.returns = slices.DeleteFunc(f.returns, func(r comeback) bool { return now.Sub(r.at) > flapWindow })
}

// within reports that the fault flaps, and has been away for less than this
// many times its longest absence.
func (f *flapping) within(now time.Time, times float64) bool {
	if len(f.returns) < flapCount {
		return false
	}
	var longest time.Duration
	for _, r := range f.returns {
		longest = max(longest, r.gap)
	}
	return now.Sub(f.last) <= min(time.Duration(times*float64(longest)), flapGap)
}

// expected reports that the fault is only between two appearances, so that its
// wait goes on. It must come once more to see the wait out: an upgrade of three
// control planes gives three blips.
func (f *flapping) expected(now time.Time, wait time.Duration) bool {
	return f.within(now, 1.5) && (len(f.returns) > flapCount || now.Sub(f.returns[flapCount-1].at) < wait-scrapeSlack)
}

// possible is more patient, since it only keeps an alert that already fires.
func (f *flapping) possible(now time.Time) bool { return f.within(now, 3) }

// movement notices a fault that leaves one node and appears on another.
type movement struct {
	nodes map[string]bool
	// left is the node that it last left. leftAt is zero once it has appeared on another.
	left   string
	leftAt time.Time
}

func (m *movement) moved(now time.Time, nodes map[string]bool) (moved bool) {
	for node := range m.nodes {
		if !nodes[node] {
			m.left, m.leftAt = node, now
		}
	}
	for node := range nodes {
		if !m.nodes[node] && node != m.left && (len(m.nodes) == 0 || now.Sub(m.leftAt) <= flapGap) {
			moved, m.leftAt = true, time.Time{}
		}
	}
	m.nodes = nodes
	return moved
}
