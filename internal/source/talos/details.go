package talos

import (
	"context"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// need is how badly one of read.Readers is to be run.
type need uint8

const (
	idle need = iota
	// requested waits for its turn under limits.reads.
	requested
	scheduled
	// required is what Settled waits for.
	required
)

// details is the progress of a node's read.Readers.
type details struct {
	// needs has an entry for each reader.
	needs  []need
	memory read.Memory
	// round counts routine polls, from a random start.
	round int
	// repeat has the readers that lag run once more after the next poll.
	repeat bool
	// awaited is set while a required read is running.
	reading, awaited, retrying bool
}

func everything(*read.Reader) bool { return true }

func (d *details) raise(to need, chosen func(*read.Reader) bool) {
	for i, r := range read.Readers {
		if d.needs[i] < to && chosen(r) {
			d.needs[i] = to
		}
	}
}

// need returns the greatest need of the readers that apply, and drops the rest.
func (s *Source) need(n *node) (most need) {
	for i, r := range read.Readers {
		if n.details.needs[i] != idle && (!s.opts.needs(r.Input) || !r.Applies(n.View)) {
			n.details.needs[i] = idle
		}
		most = max(most, n.details.needs[i])
	}
	return most
}

// rounds is how many intervals a reader with a budget has to leave between reads.
func (s *Source) rounds(n *node, r *read.Reader) int {
	if r.Budget == nil || n.View.ControlPlane {
		return 1
	}
	return (len(s.nodes)-1)/r.Budget(n.View) + 1
}

// affordable picks the readers that may run whenever a node changes.
func (s *Source) affordable(n *node) func(*read.Reader) bool {
	return func(r *read.Reader) bool { return s.rounds(n, r) == 1 }
}

// rareRounds is the fewest intervals between the routine runs of a reader that runs rarely.
const rareRounds = 4

// planRound asks for what is read with each routine poll.
func (s *Source) planRound(n *node) {
	d := &n.details
	d.round++
	d.raise(scheduled, func(r *read.Reader) bool {
		rounds := s.rounds(n, r)
		if r.Rarely {
			rounds = max(rounds, min(rareRounds, int(s.opts.SlowInterval/s.opts.Interval)))
		}
		return r.Budget != nil && d.round%rounds == 0
	})
	d.raise(requested, func(r *read.Reader) bool { return d.repeat && r.Lags || r.WantsRepeat(n.View) })
	d.repeat = false
}

func (s *Source) readDetails(ctx context.Context, n *node) {
	s.mu.Lock()
	d, route, epoch := &n.details, n.route(ctx), n.epoch
	job := &read.Job{Client: route, Node: n.View, Memory: d.memory, Began: time.Now(), IgnoredControllers: s.ignoredControllers}
	if !n.View.ControlPlane {
		job.Client = limitedLogs{route, ctx, s.limits.lines}
	}
	var chosen []*read.Reader
	before := idle
	if n.View.Liveness == state.Up {
		before = s.need(n)
		for i, r := range read.Readers {
			if d.needs[i] >= scheduled {
				chosen, d.needs[i] = append(chosen, r), idle
			}
		}
	}
	d.awaited = before == required
	s.mu.Unlock()

	store := job.Run(chosen)

	s.mu.Lock()
	defer s.mu.Unlock()
	if d.awaited || s.need(n) >= scheduled {
		defer s.wake()
	}
	d.reading, d.awaited = false, false
	switch {
	case n.epoch != epoch || ctx.Err() != nil:
	case s.retry(n, route, &d.retrying):
		d.raise(before, func(r *read.Reader) bool { return slices.Contains(chosen, r) })
	default:
		d.memory = job.Memory
		n.Edit(store)
	}
}
