package talos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// rationPerInterval is how many reads beyond the routine all workers together
// get in an interval. When more want one, they take turns.
const (
	rationPerInterval = 200
	rationBurst       = 100
)

// step takes in what has changed, and starts what is due.
func (s *Source) step(ctx context.Context, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pool, roster := &s.pool, &s.roster

	if roster.dirty || s.file.current != pool.credential {
		roster.reconcile(s.demand, s.file.current, pool.blind != nil)
	}
	wasBlind := pool.blind != nil
	revived := pool.tend(now, s.file, roster, s.demand.NoKubernetes)
	if wasBlind != (pool.blind != nil) {
		roster.dirty = true
		s.nudge()
	}

	settled := !pool.untried() && !roster.dirty
	if pool.blind != nil {
		for _, n := range roster.all {
			if n.view.Liveness != state.Unchecked || n.view.Err.Error() != pool.blind.Error() {
				n.edit(func(v *state.TalosNode) { v.Liveness, v.Err = state.Unchecked, pool.blind })
			}
		}
		s.setSettled(settled && !errors.Is(pool.blind, state.ErrNotRead))
		return
	}

	if !pool.works() {
		// Between one endpoint's failure and the first answer of another.
		s.setSettled(false)
		return
	}

	settled = s.discover(ctx, now) && settled
	first := s.turn
	for i := range roster.all {
		index := (first + i) % len(roster.all)
		n := roster.all[index]
		if revived && n.view.Liveness == state.Unchecked {
			n.hurry = true
		}
		if s.grant(n, now) {
			s.turn = index + 1
		}
		s.schedule(ctx, n, now)
		settled = settled && s.isSettled(n)
	}
	s.setSettled(settled)
}

// grant turns what a node wants into what is due, and reports whether that came
// out of the ration. Control planes are few, and not rationed.
func (s *Source) grant(n *tracked, now time.Time) (rationed bool) {
	stirred := n.stirred && now.Sub(n.stirredAt) >= s.opts.Interval/10
	wants := n.wanted != 0 && n.view.Liveness == state.Up && !n.reading
	if !stirred && !wants {
		return false
	}
	// Nothing is added to a backlog, which would come out later as a burst.
	if !n.view.ControlPlane && (s.details.backlog() >= rationBurst || !s.ration.AllowN(now, 1)) {
		return false
	}
	n.due, n.wanted = n.due|n.wanted, 0
	if stirred {
		n.stirred, n.stirredAt = false, now
		n.hurry, n.identityDue, n.owed = true, true, allParts
		n.etcd.owed, n.etcd.configDue = true, true
		// Talos copies a static pod's status from the kubelet every 15 s.
		n.again = staticPodsPart | diagnosticsPart
	}
	return !n.view.ControlPlane
}

func (s *Source) schedule(ctx context.Context, n *tracked, now time.Time) {
	if n.pulsing {
		return
	}
	if onTime := !now.Before(n.pulseAt); onTime || n.hurry {
		if onTime {
			n.pulseAt = next(n.pulseAt, now, s.opts.Interval)
		}
		if !now.Before(n.slowAt) {
			n.slowAt = next(n.slowAt, now, s.opts.SlowInterval)
			n.due, n.identityDue, n.etcd.configDue = allParts, true, true
		}
		n.pulsing, n.hurry = true, false
		s.laneFor(n, s.pulses).submit(func() { s.pulse(ctx, n, onTime) })
		return
	}
	s.startReads(ctx, n)
}

// startReads begins what waits for a node to be known to be up.
func (s *Source) startReads(ctx context.Context, n *tracked) {
	if n.view.Liveness != state.Up || n.doubted {
		return
	}
	if n.etcd.due && !n.etcd.reading && s.hasEtcd(n) {
		n.etcd.due, n.etcd.reading = false, true
		s.control.submit(func() { s.pollEtcd(ctx, n) })
	}
	if n.owed|n.due != 0 && !n.reading {
		readable := s.readable(n)
		if n.owed, n.due = n.owed&readable, n.due&readable; n.owed|n.due != 0 {
			n.reading = true
			s.laneFor(n, s.details).submit(func() { s.readDetails(ctx, n) })
		}
	}
}

func (s *Source) laneFor(n *tracked, ofWorkers *lane) *lane {
	if n.view.ControlPlane {
		return s.control
	}
	return ofWorkers
}

func (s *Source) hasEtcd(n *tracked) bool {
	return n.view.ControlPlane && s.opts.needs(state.EtcdMembers)
}

// next keeps a node to its place in the period. The first round is read at once,
// and the second is spread at random.
func next(last, now time.Time, period time.Duration) time.Time {
	if at := last.Add(period); at.After(now) {
		return at
	}
	return now.Add(period/10 + rand.N(period-period/10+1))
}

func (s *Source) isSettled(n *tracked) bool {
	switch {
	case n.stirred, n.hurry, n.doubted, n.pulsing && n.stirredAt.After(n.view.PolledAt):
		return false
	case n.view.Liveness == state.Unchecked:
		return !n.pulsing
	case n.view.Liveness == state.Down:
		return true
	}
	return n.owed&s.readable(n) == 0 && !n.awaited && (!n.etcd.owed || !s.hasEtcd(n))
}
