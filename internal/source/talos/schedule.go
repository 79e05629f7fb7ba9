package talos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// step takes in what has changed, and starts what is due.
func (s *Source) step(ctx context.Context, now time.Time, reloaded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inventory.Dirty || reloaded {
		s.reconcile(now)
	}
	wasBlind := s.pool.Blind() != nil
	revived := s.pool.Update(now, s.inventory.ControlPlanes(), s.requests.NoKubernetes)
	blind := s.pool.Blind()
	if wasBlind != (blind != nil) {
		s.inventory.Dirty = true
		s.wake()
	}

	settled := !s.pool.Untried() && !s.inventory.Dirty
	if blind != nil {
		for _, n := range s.nodes {
			if n.View.Liveness != state.Unchecked || n.View.Err.Error() != blind.Error() {
				n.Edit(func(v *state.TalosNode) { v.Liveness, v.Err = state.Unchecked, blind })
			}
		}
		s.setSettled(settled && !errors.Is(blind, state.ErrNotRead))
		return
	}
	if !s.pool.Works() {
		// Between one endpoint's failure and the first answer of another.
		s.setSettled(false)
		return
	}

	settled = s.discover(ctx, now) && settled
	s.keepWatches(ctx, now)
	first := s.turn
	for i := range s.nodes {
		index := (first + i) % len(s.nodes)
		n := s.nodes[index]
		if revived && n.View.Liveness == state.Unchecked {
			n.pollNow = true
		}
		if s.grant(n, now) {
			s.turn = index + 1
		}
		s.schedule(ctx, n, now)
		settled = settled && s.isSettled(n)
	}
	s.setSettled(settled)
}

// grant schedules what is requested of a node, and reports whether that counted
// against the limit.
func (s *Source) grant(n *node, now time.Time) (limited bool) {
	hinted := n.changeHinted && now.Sub(n.hintedAt) >= s.opts.Interval/10
	wants := n.View.Liveness == state.Up && !n.details.reading && s.need(n) == requested
	if !hinted && !wants {
		return false
	}
	// Nothing is added to a backlog, which would come out later as a burst.
	if !n.View.ControlPlane && (s.details.backlog() >= readsBurst || !s.limits.reads.AllowN(now, 1)) {
		return false
	}
	for i, need := range n.details.needs {
		if need == requested {
			n.details.needs[i] = scheduled
		}
	}
	if hinted {
		n.changeHinted, n.hintedAt, n.pollNow, n.details.repeat = false, now, true, true
		n.requireAll(s.affordable(n))
	}
	return !n.View.ControlPlane
}

func (s *Source) schedule(ctx context.Context, n *node, now time.Time) {
	if n.polling {
		return
	}
	if routine := !now.Before(n.pollAt); routine || n.pollNow {
		if routine {
			n.pollAt = next(n.pollAt, now, s.opts.Interval)
		}
		if !now.Before(n.slowAt) {
			n.slowAt = next(n.slowAt, now, s.opts.SlowInterval)
			n.details.raise(scheduled, func(r *read.Reader) bool { return r.Budget == nil })
			n.identityDue, n.etcd.configDue = true, true
		}
		n.polling, n.pollNow = true, false
		s.workersFor(n, s.polls).submit(func() { s.poll(ctx, n, routine) })
		return
	}
	s.startReads(ctx, n)
}

// startReads begins what waits for a node to be known to be up.
func (s *Source) startReads(ctx context.Context, n *node) {
	if n.View.Liveness != state.Up || n.retrying {
		return
	}
	if n.etcd.scheduled && !n.etcd.reading && s.hasEtcd(n) {
		n.etcd.scheduled, n.etcd.reading = false, true
		s.control.submit(func() { s.pollEtcd(ctx, n) })
	}
	if !n.details.reading && s.need(n) >= scheduled {
		n.details.reading = true
		s.workersFor(n, s.details).submit(func() { s.readDetails(ctx, n) })
	}
}

func (s *Source) workersFor(n *node, ofWorkers *workerPool) *workerPool {
	if n.View.ControlPlane {
		return s.control
	}
	return ofWorkers
}

func (s *Source) hasEtcd(n *node) bool {
	return n.View.ControlPlane && s.opts.needs(state.EtcdMembers)
}

// next keeps a node to its place in the period. The first round is read at once,
// and the second is spread at random.
func next(last, now time.Time, period time.Duration) time.Time {
	if at := last.Add(period); at.After(now) {
		return at
	}
	return now.Add(period/10 + rand.N(period-period/10+1))
}

func (s *Source) isSettled(n *node) bool {
	switch {
	case n.changeHinted, n.pollNow, n.retrying, n.polling && n.hintedAt.After(n.View.PolledAt):
		return false
	case n.View.Liveness != state.Up:
		return n.View.Liveness != state.Unchecked || !n.polling
	}
	return s.need(n) < required && !n.details.awaited && (!n.etcd.required || !s.hasEtcd(n))
}
