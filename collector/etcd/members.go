package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Members joins etcd's member list with the control-plane nodes.
type Members struct {
	// Seats has one entry for each member, and for each node that has none.
	Seats []*Seat
	// listed is false when no node has ever given a member list.
	listed bool
	// Lists are the current member lists, by how they read.
	Lists map[string][]*state.Node
}

// Seat is a node, a member, or normally both.
type Seat struct {
	Node   *state.Node
	Member *state.EtcdMember
	// status is nil unless the node's own member has just answered.
	status *state.EtcdStatus
	// Health means nothing unless Checked.
	Health  running.State
	Checked bool
	// savedID is all that a support bundle has of the member.
	savedID uint64
}

// joinLimit is how long etcd may stay in Preparing before the node is taken to
// have no data. One that has data passes through in seconds; one that has none
// stays there, trying to join.
const joinLimit = 2 * time.Minute

// Join seats each member with its node.
func Join(c *state.Cluster) Members {
	etcd := Members{Lists: map[string][]*state.Node{}}
	// Ignored nodes still vote.
	for _, view := range c.Talos.Nodes {
		if n := c.AnyNode(view.Name); n.ControlPlane() && !n.LeavesOut(state.EtcdService) {
			seat := newSeat(n)
			if c.Saved {
				seat.savedID = view.Etcd.MemberID
			}
			etcd.Seats = append(etcd.Seats, seat)
		}
	}
	members := etcd.chooseMemberList()
	etcd.listed = len(members) > 0

	// A member that answers settles it. An ID that is only remembered may have
	// moved on, as when a node is renamed. Names and addresses come last.
	seated := map[uint64]bool{}
	for _, fits := range []func(*Seat, *state.EtcdMember) bool{(*Seat).answersAs, (*Seat).hasID, (*Seat).resembles} {
		for _, seat := range etcd.Seats {
			for i := range members {
				if member := &members[i]; seat.Member == nil && !seated[member.ID] && !seat.cannotJoin(c.Now) && fits(seat, member) {
					seat.Member, seated[member.ID] = member, true
				}
			}
		}
	}
	for i := range members {
		if !seated[members[i].ID] {
			etcd.Seats = append(etcd.Seats, &Seat{Member: &members[i]})
		}
	}
	return etcd
}

// chooseMemberList returns the list that most nodes give now, or else the
// longest that any gave last: without a leader, none answers.
func (s *Members) chooseMemberList() []state.EtcdMember {
	var chosen, remembered []state.EtcdMember
	votes := 0
	for _, seat := range s.Seats {
		read := seat.Node.Talos.Etcd.Members
		if len(read.Data) > len(remembered) {
			remembered = read.Data
		}
		if !seat.Node.APIDUp || read.Err() != nil || len(read.Data) == 0 {
			continue
		}
		text := describeMembers(read.Data)
		s.Lists[text] = append(s.Lists[text], seat.Node)
		if agreeing := len(s.Lists[text]); agreeing > votes || (agreeing == votes && len(read.Data) > len(chosen)) {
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

func newSeat(n *state.Node) *Seat {
	seat := &Seat{Node: n}
	if n.Dead() {
		seat.Checked, seat.Health = true, running.State{Cause: cause.NodeDown, Evidence: "its Talos API does not answer, and " + n.LastWord()}
	}
	if !n.APIDUp || n.Talos.Services.Err() != nil {
		return seat
	}
	service, listed := n.Service(state.EtcdService)
	status := n.Talos.Etcd.Status
	if status.Fresh() && service.State == state.ServiceRunning {
		seat.status = &status.Data
	}
	seat.Checked, seat.Health = true, running.Service(service)
	switch {
	case !listed:
		seat.Health.Evidence = "Talos has not started the etcd service"
	case seat.status != nil && seat.status.Leader == 0:
		seat.Health = running.State{Cause: noLeader, Evidence: "it sees no leader"}
	case seat.Health.OK && status.Err() != nil && !cannotAsk(status.Err()):
		// The health check runs only every 20 seconds, so this is the newer word.
		seat.Health = running.State{Cause: cause.HealthCheckFailing, Evidence: "status: " + status.Err().Error()}
	}
	return seat
}

// cannotAsk tells the exporter's own limits from a fault of the thing asked.
func cannotAsk(err error) bool {
	return errors.Is(err, state.ErrUnavailable) || errors.Is(err, state.ErrDenied) || errors.Is(err, state.ErrNotRead)
}

func (s *Seat) ownID() uint64 {
	if s.status != nil {
		return s.status.MemberID
	}
	return s.Node.Talos.Etcd.MemberID
}

func (s *Seat) answersAs(member *state.EtcdMember) bool {
	return s.status != nil && s.hasID(member)
}

func (s *Seat) hasID(member *state.EtcdMember) bool { return s.ownID() == member.ID }

func (s *Seat) resembles(member *state.EtcdMember) bool {
	return s.status == nil && namedBy(s.Node, member)
}

func namedBy(n *state.Node, member *state.EtcdMember) bool {
	return (member.Hostname != "" && (member.Hostname == n.Name || member.Hostname == n.Talos.Hostname)) || advertisedBy(n, member)
}

func advertisedBy(n *state.Node, member *state.EtcdMember) bool {
	return slices.ContainsFunc(member.PeerHosts, func(host string) bool {
		return host == n.Talos.Address || slices.Contains(n.Talos.Addresses, host) || (n.Kube != nil && slices.Contains(n.Kube.Addresses, host))
	})
}

func (s *Seat) preparing() (since time.Time, preparing bool) {
	service, _ := s.Node.Service(state.EtcdService)
	return service.Since, service.State == "Preparing"
}

// crashes reports a member that exits again and again, even in the moments that it runs.
func (s *Seat) crashes(now time.Time) bool {
	service, _ := s.Node.Service(state.EtcdService)
	return s.status == nil && service.Restarting(now)
}

func (s *Seat) cannotJoin(now time.Time) bool {
	since, preparing := s.preparing()
	return preparing && now.Sub(since) >= joinLimit
}

// id is the value of the member_id label.
func (s *Seat) id() string {
	switch {
	case s.Member != nil:
		return memberID(s.Member.ID)
	case s.status != nil:
		return memberID(s.status.MemberID)
	case s.savedID != 0:
		return memberID(s.savedID)
	}
	return ""
}

func memberID(id uint64) string { return fmt.Sprintf("%016x", id) }

func (s *Seat) learner() bool {
	if s.status != nil {
		return s.status.Learner
	}
	return s.Member != nil && s.Member.Learner
}

// awaitsBootstrap reports that every control plane waits for an etcd that has
// never existed.
func (s Members) awaitsBootstrap() bool {
	return !s.listed && !slices.ContainsFunc(s.Seats, func(seat *Seat) bool {
		_, preparing := seat.preparing()
		return !preparing || seat.ownID() != 0
	})
}

// watched returns the seats of the nodes that are not ignored.
func (s Members) watched() []*Seat {
	return slices.DeleteFunc(slices.Clone(s.Seats), func(seat *Seat) bool { return seat.Node == nil || seat.Node.Ignored })
}

// judged leaves out those whose health is not known. A dead node that etcd no
// longer lists has no member to be unhealthy.
func (s Members) judged() []*Seat {
	return slices.DeleteFunc(s.watched(), func(seat *Seat) bool {
		return !seat.Checked || (s.listed && seat.Member == nil && !seat.Node.APIDUp)
	})
}

func (s Members) lacks(seat *Seat) bool { return s.listed && seat.Member == nil && seat.status == nil }

// etcdTarget aims a fix at a seat, with a working node as its peer.
func etcdTarget(c *state.Cluster, n *state.Node, id string) finding.Target {
	target := n.TargetObject("", id)
	target.Peer = c.WorkingControlPlane(n).Address()
	return target
}
