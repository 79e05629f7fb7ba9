package talos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// liveness is the progress of the poll that every node gets in every interval.
type liveness struct {
	// via is the link that the node was last reached through.
	via             *apid.Link
	boot, reachedAt time.Time
	polls           int

	pollAt, slowAt time.Time
	// pollNow asks for a poll out of turn, and identityDue for one that checks
	// who answers. retrying is set after one that an endpoint's failure spoiled.
	pollNow, identityDue, polling, retrying bool
	// changeHinted is set when Kubernetes hints at a change, until it is acted on.
	changeHinted bool
	hintedAt     time.Time
}

// pollResult is what one poll read.
type pollResult struct {
	apid.Outcome
	machine state.View[state.Machine]
	// version and self are read when the node may have changed, as identified says.
	identified bool
	version    state.View[state.Version]
	self       *read.Identity
}

// poll finds a node, and reads its services. routine is false for a poll out of turn.
func (s *Source) poll(ctx context.Context, n *node, routine bool) {
	s.mu.Lock()
	before, epoch, lastTarget := n.View, n.epoch, n.Target
	identify := n.identityDue || before.Liveness == state.Down
	search := apid.Search{Candidates: n.Candidates, Own: n.Own, Boot: n.boot}
	if !n.Unnamed {
		search.Name = before.Name
	}
	if !identify && slices.Contains(n.Candidates[:n.Own], n.Target) {
		search.Trusted = n.Target
	}
	search = s.pool.Plan(search, n.via, n.polls)
	n.polls, n.identityDue = n.polls+1, false
	s.mu.Unlock()

	p := pollResult{Outcome: search.Run(ctx)}
	if a := p.Found; a != nil && (search.Name != "" || a.Name == nil || a.Name.Name == "") {
		p.identified = identify || a.Route.Target != lastTarget || !a.Services.Data.Boot.Equal(search.Boot)
		p.readRest(before, s.opts.needs(state.Machines))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	n.polling = false
	n.identityDue = n.identityDue || (identify || p.identified) && (p.self == nil || read.Failed(p.version.Err()))
	switch {
	case ctx.Err() != nil:
		return
	case n.epoch != epoch:
		n.pollNow = true
	default:
		s.recordPoll(n, p, routine)
		if !s.inventory.Dirty && !n.pollNow {
			s.startReads(ctx, n)
		}
	}
	if s.inventory.Dirty || n.pollNow || !routine || before.Liveness == state.Unchecked {
		s.wake()
	}
}

func (p *pollResult) readRest(before *state.TalosNode, needsMachine bool) {
	r := p.Found.Route
	var reads []func()
	if needsMachine {
		reads = append(reads, func() { p.machine = state.Outcome(read.Machine(r, before.Machine.Data)) })
	}
	if p.identified {
		reads = append(reads, func() { p.version = state.Outcome(read.Version(r)) })
		if name := p.Found.Name; name != nil {
			// A failure leaves the identity due.
			reads = append(reads, func() { p.self, _ = read.Self(r, *name) })
		}
	}
	read.Together(reads...)
}

func (s *Source) recordPoll(n *node, p pollResult, routine bool) {
	now, was := time.Now(), n.View.Liveness
	for address, name := range p.Others {
		s.inventory.Sight(name, address)
	}
	switch {
	case p.Inconclusive() && (s.pool.Untried() || !n.retrying && !n.Unreachable()):
		n.retrying, n.pollNow, n.identityDue = true, true, n.identityDue || p.identified
		return
	case p.Found == nil:
		n.Edit(func(v *state.TalosNode) {
			if v.Liveness, v.Err, v.PolledAt = p.Liveness, p.Err, now; p.Liveness == state.Down {
				v.DownSince = cmp.Or(v.DownSince, now)
			}
		})
	case n.Unnamed && p.Found.Name != nil && p.Found.Name.Name != "":
		s.inventory.Sight(p.Found.Name.Name, p.Found.Route.Target)
		s.inventory.Dirty = true
	default:
		s.recordReached(n, p, now)
		if routine {
			s.planRound(n)
		}
	}
	n.retrying = false
	if n.View.Liveness != was || was == state.Unchecked {
		s.inventory.Dirty = true
	}
	if n.View.Liveness != was {
		s.opts.Logger.Debug("A node's liveness changed", "node", n.View.Name, "up", n.View.Liveness == state.Up, "err", n.View.Err)
	}
}

func (s *Source) recordReached(n *node, p pollResult, now time.Time) {
	before, services, route := n.View, p.Found.Services, p.Found.Route
	rebooted := services.Fresh() && !n.reachedAt.IsZero() && !services.Data.Boot.Equal(n.boot)
	replaced := p.self != nil && n.Self != nil && (p.self.MachineID != n.Self.MachineID || rebooted && p.self.MachineID == "")
	switch {
	case replaced:
		n.MemberID = 0
		n.reset()
	case rebooted:
		n.reset()
	case !before.DownSince.IsZero(), before.Liveness != state.Up && now.Sub(n.reachedAt) > 2*s.opts.Interval:
		n.outdate()
	case services.Fresh() && !sameServiceStates(before.Services.Data, services.Data.Services),
		p.machine.Fresh() && !sameMachineState(before.Machine.Data, p.machine.Data):
		n.details.raise(requested, s.affordable(n))
		n.etcd.configDue = true
	}

	waiting := services.Fresh() && !services.Data.EtcdHasRun
	if rebooted || replaced || n.Target != route.Target || n.EtcdWaiting != waiting {
		s.inventory.Dirty = true
	}
	n.Reached(route.Target)
	n.via, n.reachedAt, n.EtcdWaiting, n.etcd.scheduled = route.Link, now, waiting, true
	if services.Fresh() {
		n.boot = services.Data.Boot
	}
	if p.self != nil {
		s.inventory.Learn(n.Node, p.self)
		n.identityDue = n.identityDue && read.Failed(p.version.Err())
	}
	n.Edit(func(v *state.TalosNode) {
		v.Liveness, v.Err, v.DownSince, v.PolledAt = state.Up, nil, time.Time{}, now
		v.Services.Update(state.Outcome(services.Data.Services, services.Err()))
		v.Machine.Update(p.machine)
		if p.identified {
			v.Version.Update(p.version)
		} else if errors.Is(v.Version.Err(), state.ErrNotRead) {
			v.Version.SetErr(before.Version.Err())
		}
		if p.self != nil {
			v.ControlPlane = p.self.ControlPlane
		}
	})
}

func sameServiceStates(a, b []state.Service) bool {
	return slices.EqualFunc(a, b, func(a, b state.Service) bool {
		return a.ID == b.ID && a.State == b.State && a.Healthy == b.Healthy && a.Since.Equal(b.Since)
	})
}

func sameMachineState(a, b state.Machine) bool {
	return a.Stage == b.Stage && a.Ready == b.Ready && slices.Equal(a.Unmet, b.Unmet)
}
