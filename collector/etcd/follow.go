package etcd

import (
	"net"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// follow looks for why a member is unhealthy. What its log says of a peer is
// held to what is known of that peer.
func (s Members) follow(c *state.Cluster, r *check.Result, seat *Seat) running.State {
	run := running.FollowService(c, r, seat.Node, state.EtcdService, seat.Health)
	switch unreachable := run.Cause == cause.EtcdPeerUnreachable; {
	case unreachable && s.isLeftBehind(run.Line.Subject):
		run.Cause = cause.EtcdPeerURLStale
	case unreachable && seat.status != nil && seat.status.Leader != 0 && !seat.learner():
		return seat.Health // Every member logs that of one that is down.
	case run.Cause == cause.NotBootstrapped && s.listed:
		run.Cause = finding.Other
	case run.Cause == cause.EtcdMemberRemoved && run.Line.Weight < cause.Recognised && seat.Member != nil:
		return seat.Health // It only exits as a removed one does, and the fix would wipe it.
	}
	return run
}

// isLeftBehind reports an address at which a peer is sought, although all the
// control planes answer, and none has it. With no member list, fewer than three
// may be merely those that are left.
func (s Members) isLeftBehind(address string) bool {
	return net.ParseIP(address) != nil && (s.listed || len(s.Seats) >= 3) && !slices.ContainsFunc(s.Seats, func(seat *Seat) bool {
		n := seat.Node
		return n == nil || !n.APIDUp || n.Talos.Address == address || slices.Contains(n.Talos.Held, address)
	})
}

// whyApart looks for why members that run elect no leader, and returns the one
// whose log tells most.
func (s Members) whyApart(c *state.Cluster, r *check.Result) (teller *Seat, why running.State) {
	rank := len(cause.OfLeaderlessEtcd)
	for _, seat := range s.judged() {
		run := s.follow(c, r, seat)
		if i := slices.Index(cause.OfLeaderlessEtcd, run.Cause); i >= 0 && i < rank {
			teller, why, rank = seat, run, i
		}
	}
	return teller, why
}

// shown is the cause for a problem that state gives none: a line must have shown it.
func shown(run running.State) finding.Cause {
	if !run.Explained() || slices.Contains([]finding.Cause{cause.ServiceNotRunning, cause.HealthCheckFailing, cause.EtcdStillLearner}, run.Cause) {
		return finding.Unknown
	}
	return run.Cause
}
