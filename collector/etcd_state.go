package collector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// etcdState joins etcd's member list with the control-plane nodes.
type etcdState struct {
	// seats has one entry for each member, and for each node that has none.
	seats []*etcdSeat
	// listed is false when no node has ever given a member list.
	listed bool
	// lists are the current member lists, by how they read.
	lists map[string][]*node
}

// etcdSeat is a node, a member, or normally both.
type etcdSeat struct {
	node   *node
	member *state.EtcdMember
	// status is nil unless the node's own member has just answered.
	status *state.EtcdStatus
	// health means nothing unless checked.
	health  runState
	checked bool
}

// joinLimit is how long etcd may stay in Preparing before the node is taken to
// have no data. One that has data passes through in seconds; one that has none
// stays there, trying to join.
const joinLimit = 2 * time.Minute

func (c *Cluster) etcdState() etcdState {
	etcd := etcdState{lists: map[string][]*node{}}
	// Ignored nodes still vote.
	for _, view := range c.Talos.Nodes {
		if n := c.byName[view.Name]; n.controlPlane() {
			etcd.seats = append(etcd.seats, newEtcdSeat(n))
		}
	}
	members := etcd.chooseMemberList()
	etcd.listed = len(members) > 0

	// A member that answers settles it. An ID that is only remembered may have
	// moved on, as when a node is renamed. Names and addresses come last.
	seated := map[uint64]bool{}
	for _, fits := range []func(*etcdSeat, *state.EtcdMember) bool{(*etcdSeat).answersAs, (*etcdSeat).hasID, (*etcdSeat).resembles} {
		for _, seat := range etcd.seats {
			for i := range members {
				if member := &members[i]; seat.member == nil && !seated[member.ID] && !seat.cannotJoin(c.Now) && fits(seat, member) {
					seat.member, seated[member.ID] = member, true
				}
			}
		}
	}
	for i := range members {
		if !seated[members[i].ID] {
			etcd.seats = append(etcd.seats, &etcdSeat{member: &members[i]})
		}
	}
	return etcd
}

// chooseMemberList returns the list that most nodes give now, or else the
// longest that any gave last: without a leader, none answers.
func (s *etcdState) chooseMemberList() []state.EtcdMember {
	var chosen, remembered []state.EtcdMember
	votes := 0
	for _, seat := range s.seats {
		read := seat.node.talos.Etcd.Members
		if len(read.Data) > len(remembered) {
			remembered = read.Data
		}
		if !seat.node.apidUp || read.Err() != nil || len(read.Data) == 0 {
			continue
		}
		text := describeMembers(read.Data)
		s.lists[text] = append(s.lists[text], seat.node)
		if agreeing := len(s.lists[text]); agreeing > votes || (agreeing == votes && len(read.Data) > len(chosen)) {
			chosen, votes = read.Data, agreeing
		}
	}
	if chosen == nil {
		return remembered
	}
	return chosen
}

func describeMembers(members []state.EtcdMember) string {
	var names []string
	for _, member := range members {
		name := member.Hostname + "=" + memberID(member.ID)
		if member.Learner {
			name += " (learner)"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func newEtcdSeat(n *node) *etcdSeat {
	seat := &etcdSeat{node: n}
	if n.dead() {
		seat.checked, seat.health = true, runState{cause: finding.NodeDown, evidence: "its Talos API does not answer, and " + silentKubelet}
	}
	if !n.apidUp || n.talos.Services.Err() != nil {
		return seat
	}
	service, listed := n.service(etcdService)
	status := n.talos.Etcd.Status
	if status.Err() == nil && service.State == serviceRunning {
		seat.status = &status.Data
	}
	seat.checked, seat.health = true, serviceRunState(service)
	switch {
	case !listed:
		seat.health.evidence = "Talos has not started the etcd service"
	case seat.status != nil && seat.status.Leader == 0:
		seat.health = runState{cause: finding.NoLeader, evidence: "it sees no leader"}
	case seat.health.running && status.Err() != nil && !cannotAsk(status.Err()):
		// The health check runs only every 20 seconds, so this is the newer word.
		seat.health = runState{cause: finding.HealthCheckFailing, evidence: "status: " + status.Err().Error()}
	}
	return seat
}

// cannotAsk tells the exporter's own limits from a fault of the thing asked.
func cannotAsk(err error) bool {
	return errors.Is(err, state.ErrUnavailable) || errors.Is(err, state.ErrDenied) || errors.Is(err, state.ErrNotRead)
}

func (s *etcdSeat) ownID() uint64 {
	if s.status != nil {
		return s.status.MemberID
	}
	return s.node.talos.Etcd.MemberID
}

func (s *etcdSeat) answersAs(member *state.EtcdMember) bool {
	return s.status != nil && s.hasID(member)
}

func (s *etcdSeat) hasID(member *state.EtcdMember) bool { return s.ownID() == member.ID }

func (s *etcdSeat) resembles(member *state.EtcdMember) bool {
	return s.status == nil && s.node.namedBy(member)
}

func (n *node) namedBy(member *state.EtcdMember) bool {
	return (member.Hostname != "" && (member.Hostname == n.name || member.Hostname == n.talos.Hostname)) || n.advertisedBy(member)
}

func (n *node) advertisedBy(member *state.EtcdMember) bool {
	return slices.ContainsFunc(member.PeerHosts, func(host string) bool {
		return host == n.talos.Address || slices.Contains(n.talos.Addresses, host) || (n.kube != nil && slices.Contains(n.kube.Addresses, host))
	})
}

func (s *etcdSeat) preparing() (since time.Time, preparing bool) {
	service, _ := s.node.service(etcdService)
	return service.Since, service.State == "Preparing"
}

func (s *etcdSeat) cannotJoin(now time.Time) bool {
	since, preparing := s.preparing()
	return preparing && now.Sub(since) >= joinLimit
}

// id is the value of the member_id label.
func (s *etcdSeat) id() string {
	switch {
	case s.member != nil:
		return memberID(s.member.ID)
	case s.status != nil:
		return memberID(s.status.MemberID)
	}
	return ""
}

func memberID(id uint64) string { return fmt.Sprintf("%016x", id) }

func (s *etcdSeat) learner() bool {
	if s.status != nil {
		return s.status.Learner
	}
	return s.member != nil && s.member.Learner
}

// failsItsOnlyCheck is how a member with no leader looks on a Talos that keeps etcd's status from readers.
func (s *etcdSeat) failsItsOnlyCheck() bool {
	service, _ := s.node.service(etcdService)
	return service.State == serviceRunning && service.Unhealthy && errors.Is(s.node.talos.Etcd.Status.Err(), state.ErrUnavailable)
}

// etcdQuorum is the arithmetic of a cluster's voters.
type etcdQuorum struct {
	voters, healthy, down int
	// Neither is set when too little answers to tell.
	held, lost bool
}

func (q etcdQuorum) majority() int { return q.voters/2 + 1 }

// quorum takes kubeWorks as a sign that the members out of reach may hold it: an
// API server that cannot read from etcd is not fresh.
func (s etcdState) quorum(kubeWorks bool) etcdQuorum {
	var q etcdQuorum
	leaderless := false
	for _, seat := range s.seats {
		if seat.learner() || (s.listed && seat.member == nil) {
			continue
		}
		q.voters++
		switch {
		case seat.checked && seat.health.running:
			q.healthy++
		case seat.checked:
			q.down++
		}
		if seat.status != nil {
			q.held = q.held || seat.status.Leader != 0
			leaderless = leaderless || seat.status.Leader == 0
		} else if seat.node != nil {
			// Talos's health check is a read that needs quorum.
			q.held = q.held || (seat.health.running && seat.node.etcdHealthy())
			leaderless = leaderless || seat.failsItsOnlyCheck()
		}
	}
	q.lost = !q.held && ((leaderless && !kubeWorks) || q.voters-q.down < q.majority())
	return q
}

// awaitsBootstrap reports that every control plane waits for an etcd that has
// never existed.
func (s etcdState) awaitsBootstrap() bool {
	return !s.listed && !slices.ContainsFunc(s.seats, func(seat *etcdSeat) bool {
		_, preparing := seat.preparing()
		return !preparing || seat.ownID() != 0
	})
}
