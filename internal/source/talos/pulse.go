package talos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// pulse is what is read of every node in every interval.
type pulse struct {
	searchResult
	machine state.View[state.Machine]
	// version and self are read when the node may have changed, as identified says.
	identified bool
	version    state.View[state.Version]
	self       *identity
}

// pulse polls a node. routine is false for a poll out of turn.
func (s *Source) pulse(ctx context.Context, n *tracked, routine bool) {
	s.mu.Lock()
	plan, err := s.planSearch(n)
	before, epoch, lastTarget := n.view, n.epoch, n.target
	identify := n.identityDue || before.Liveness == state.Down
	n.identityDue = false
	if identify {
		plan.trusted = ""
	}
	s.mu.Unlock()

	p := pulse{searchResult: searchResult{err: err}}
	if err == nil {
		p.searchResult = plan.run(ctx)
	}
	if a := p.found; a != nil && (plan.name != "" || a.name == nil || a.name.Name == "") {
		p.identified = identify || a.route.target != lastTarget || !a.services.Data.boot.Equal(plan.boot)
		p.readRest(ctx, before, s.opts.needs(state.Machines))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	n.pulsing = false
	n.identityDue = n.identityDue || (identify || p.identified) && (p.self == nil || failed(p.version.Err()))
	switch {
	case ctx.Err() != nil:
		return
	case n.epoch != epoch:
		n.hurry = true
	default:
		s.recordPulse(n, p, routine)
		if !s.roster.dirty && !n.hurry {
			s.startReads(ctx, n)
		}
	}
	if s.roster.dirty || n.hurry || !routine || before.Liveness == state.Unchecked {
		s.nudge()
	}
}

func (s *Source) planSearch(n *tracked) (search, error) {
	plan := search{candidates: n.candidates, own: n.own, boot: n.boot, headStart: s.opts.Timeout / 5}
	if !n.lead {
		plan.name = n.view.Name
	}
	if slices.Contains(n.candidates[:n.own], n.target) {
		plan.trusted = n.target
	}
	links, refused := s.pool.linksTo(plan.name)
	switch {
	case len(n.candidates) == 0:
		return plan, errNoAddress
	case len(links) == 0 && refused:
		return plan, errNotForwarded
	case len(links) == 0:
		return plan, errEndpoint
	}
	// The endpoint that worked last goes first. The others take turns as second,
	// in case only some of them can reach the node.
	first := max(slices.Index(links, n.via), 0)
	plan.links = []*link{links[first]}
	if others := slices.Delete(links, first, first+1); len(others) > 0 {
		plan.links = append(plan.links, others[n.polls%len(others)])
	}
	n.polls++
	return plan, nil
}

func (p *pulse) readRest(ctx context.Context, before *state.TalosNode, needsMachine bool) {
	r := p.found.route
	var reads []func()
	if needsMachine {
		reads = append(reads, func() { p.machine = state.Outcome(readMachine(ctx, r, before.Machine.Data)) })
	} else {
		p.machine.SetErr(state.ErrNotRead)
	}
	if p.identified {
		reads = append(reads, func() { p.version = state.Outcome(readVersion(ctx, r)) })
		if name := p.found.name; name != nil {
			// A failure leaves the identity due.
			reads = append(reads, func() { p.self, _ = readIdentity(ctx, r, *name) })
		}
	}
	together(reads...)
}

func (s *Source) recordPulse(n *tracked, p pulse, routine bool) {
	now, was := time.Now(), n.view.Liveness
	for address, name := range p.others {
		s.roster.sight(name, address)
	}
	spoiled := errors.Is(p.err, errEndpoint) || errors.Is(p.err, errNotForwarded) || p.found != nil && p.found.route.broken.Load()
	switch {
	case spoiled && (s.pool.untried() || !n.doubted && !n.unreachable()):
		n.doubted, n.hurry, n.identityDue = true, true, n.identityDue || p.identified
		return
	case p.found == nil:
		n.setUnreached(p.liveness, p.err, now)
	case n.lead && p.found.name != nil && p.found.name.Name != "":
		s.roster.sight(p.found.name.Name, p.found.route.target)
		s.roster.dirty = true
	default:
		s.recordReached(n, p, now)
		if routine {
			n.wanted, n.again = n.wanted|(n.again|s.troubled(n))&s.readable(n), 0
		}
	}
	n.doubted = false
	if n.view.Liveness != was || was == state.Unchecked {
		s.roster.dirty = true
	}
	if n.view.Liveness != was {
		s.opts.Logger.Debug("A node's liveness changed", "node", n.view.Name, "up", n.view.Liveness == state.Up, "err", n.view.Err)
	}
}

func (s *Source) recordReached(n *tracked, p pulse, now time.Time) {
	before, services := n.view, p.found.services
	rebooted := services.Err() == nil && !n.reachedAt.IsZero() && !services.Data.boot.Equal(n.boot)
	replaced := p.self != nil && n.self != nil && (p.self.machineID != n.self.machineID || rebooted && p.self.machineID == "")
	switch {
	case replaced:
		n.etcd.memberID = 0
		n.reset()
	case rebooted:
		n.reset()
	case !before.DownSince.IsZero(), before.Liveness != state.Up && now.Sub(n.reachedAt) > 2*s.opts.Interval:
		n.outdate()
	case services.Err() == nil && !sameServiceStates(before.Services.Data, services.Data.services),
		p.machine.Err() == nil && !sameMachineState(before.Machine.Data, p.machine.Data):
		n.wanted |= s.readable(n)
		n.etcd.configDue = true
	}

	waiting := services.Err() == nil && !services.Data.etcdHasRun
	if rebooted || replaced || n.target != p.found.route.target || n.etcd.waiting != waiting {
		s.roster.dirty = true
	}
	n.target, n.via, n.reachedAt, n.removed = p.found.route.target, p.found.route.link, now, false
	n.etcd.waiting, n.etcd.due = waiting, true
	if services.Err() == nil {
		n.boot = services.Data.boot
	}
	if p.self != nil {
		s.roster.learn(n, p.self)
		n.identityDue = n.identityDue && failed(p.version.Err())
	}
	n.edit(func(v *state.TalosNode) {
		v.Liveness, v.Err, v.DownSince, v.PolledAt = state.Up, nil, time.Time{}, now
		v.Services.Update(state.Outcome(services.Data.services, services.Err()))
		v.Machine.Update(p.machine)
		if p.identified {
			v.Version.Update(p.version)
		} else if errors.Is(v.Version.Err(), state.ErrNotRead) {
			v.Version.SetErr(before.Version.Err())
		}
		if p.self != nil {
			v.ControlPlane = p.self.controlPlane
		}
	})
}
