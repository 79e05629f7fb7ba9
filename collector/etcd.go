package collector

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var etcdCollector = Collector{
	Name:    "etcd",
	Summary: "etcd's members, quorum, size and alarms, through the Talos API",
	Kube:    []state.Input{state.Nodes},
	Talos:   []state.Input{state.Services, state.EtcdMembers},
	Metrics: []*metric.Desc{
		etcdMemberHealthy, etcdMemberLeader, etcdMemberLearner, etcdMemberLag, etcdMemberAlarm, etcdDBSize, etcdDBInUse, etcdDBQuota,
		etcdHasQuorum, etcdFailureTolerance, etcdMembersConsistent, etcdMemberWithoutNode, etcdNodeWithoutMember,
	},
	collect: collectEtcd,
}

func collectEtcd(c *Cluster, r *Result) {
	if !r.needTalos(c) {
		return
	}
	etcd := c.etcdState()
	if len(etcd.seats) == 0 {
		r.blind("no control-plane node is known")
		return
	}
	quorum := etcd.quorum(c.kubeFresh(state.Nodes))
	if !etcd.awaitsBootstrap() {
		judgeQuorum(c, r, etcd, quorum)
	}
	for _, seat := range etcd.seats {
		switch {
		case seat.node == nil:
			judgeMemberWithoutNode(c, r, etcd, seat)
		case !seat.node.ignored:
			judgeMember(c, r, etcd, quorum, seat)
		}
	}
	judgeMemberLists(r, etcd)
	judgeEtcdStorage(c, r, etcd)
}

// etcdTarget aims a fix at a seat, with a working node as its peer.
func (c *Cluster) etcdTarget(n *node, id string) finding.Target {
	target := n.targetObject("", id)
	target.Peer = c.workingControlPlane(n).address()
	return target
}

func judgeQuorum(c *Cluster, r *Result, etcd etcdState, quorum etcdQuorum) {
	if !quorum.held && !quorum.lost {
		r.uncheck("", "quorum: too few members answer to tell")
		return
	}
	r.setBool(etcdHasQuorum, quorum.held)
	tolerance := quorum.healthy - quorum.majority()
	if quorum.held {
		r.set(etcdFailureTolerance, float64(max(tolerance, 0)))
		return
	}
	r.set(etcdFailureTolerance, float64(min(tolerance, -1)))

	evidence := []string{fmt.Sprintf("no member sees a leader; %d of %d voters are needed", quorum.majority(), quorum.voters)}
	var first *node
	gone := 0
	for _, seat := range etcd.seats {
		switch {
		case seat.node == nil:
			evidence = append(evidence, "member "+seat.id()+" belongs to no node")
		case !seat.checked:
			evidence = append(evidence, seat.node.name+": "+seat.node.whyUnreachable())
		default:
			evidence = append(evidence, seat.node.name+": "+seat.health.evidence)
		}
		if seat.status == nil && seat.health.cause != finding.HealthCheckFailing && !seat.learner() {
			gone++
			if first == nil {
				first = seat.node
			}
		}
	}
	cause := finding.MembersDown
	if quorum.voters-gone >= quorum.majority() {
		cause = finding.Unknown
	}
	if first == nil {
		first = c.workingControlPlane(nil)
	}
	r.report(labels{Problem: finding.EtcdQuorumLost, Severity: finding.Critical, Cause: cause, Subject: etcdService}, first.target(), noStart, evidence...)
}

func judgeMember(c *Cluster, r *Result, etcd etcdState, quorum etcdQuorum, seat *etcdSeat) {
	n, id := seat.node, seat.id()
	if r.answers(n) && r.readable(n, "services", n.talos.Services.Err()) && cannotAsk(n.talos.Etcd.Status.Err()) {
		r.readable(n, "etcd status", n.talos.Etcd.Status.Err())
	}
	// A dead node that etcd no longer lists has no member to be unhealthy.
	if !seat.checked || (etcd.listed && seat.member == nil && !n.apidUp) {
		return
	}
	r.setBool(etcdMemberHealthy, seat.health.running, n.name, id)
	if seat.status != nil {
		r.setBool(etcdMemberLeader, seat.status.Leader == seat.status.MemberID, n.name, id)
	}
	if seat.status != nil || seat.member != nil {
		r.setBool(etcdMemberLearner, seat.learner(), n.name, id)
	}

	about := labels{Node: n.name, Subject: id}
	target := c.etcdTarget(n, id)
	switch {
	case etcd.listed && seat.member == nil && seat.status == nil:
		r.set(etcdNodeWithoutMember, 1, n.name)
		about.Problem, about.Subject = finding.EtcdNodeWithoutMember, etcdService
		r.report(about, target, seat.health.since, "its etcd service is "+seat.health.evidence)
	case seat.learner():
		about.Problem = finding.EtcdLearner
		r.report(about, target, noStart, "member "+id+" has not been promoted")
	case seat.health.running:
	case quorum.lost && (seat.health.cause == finding.NoLeader || seat.health.cause == finding.HealthCheckFailing):
		// Every member fails its check without quorum.
	default:
		about.Problem, about.Cause = finding.EtcdMemberUnhealthy, seat.health.cause
		if etcd.awaitsBootstrap() {
			about.Cause = finding.NotBootstrapped
		}
		r.report(about, target, seat.health.since, seat.health.evidence)
	}
}

func judgeMemberWithoutNode(c *Cluster, r *Result, etcd etcdState, seat *etcdSeat) {
	member, id := seat.member, seat.id()
	var namesake *etcdSeat
	leads := false
	for _, other := range etcd.seats {
		if other.node != nil && other.node.namedBy(member) {
			namesake = other
		}
		leads = leads || (other.status != nil && other.status.Leader == member.ID)
	}
	if host := c.foreignHostOf(member); host != nil {
		r.skip(host.name, "member "+id+": its node does not run Talos")
		return
	}
	if namesake == nil && c.mayLackNodes() {
		r.uncheck("", "member "+id+": without Kubernetes, its node may merely be unknown")
		return
	}
	r.set(etcdMemberWithoutNode, 1, id, member.Hostname)
	r.setBool(etcdMemberHealthy, leads, "", id)

	about := labels{Problem: finding.EtcdMemberWithoutNode, Subject: id}
	evidence := []string{fmt.Sprintf("member %s is named %q, and advertises %s", id, member.Hostname, strings.Join(member.PeerHosts, ", "))}
	var n *node
	if namesake != nil {
		n = namesake.node
		about.Node = n.name
	}
	switch {
	case leads:
		evidence = append(evidence, "it is the leader, so its machine is running")
	case namesake == nil:
	case namesake.status != nil && namesake.member != nil:
		// Only a second ID proves it. Removing a member on less could cost quorum.
		about.Cause = finding.NodeReplaced
		evidence = append(evidence, n.name+" is member "+namesake.id())
	default:
		evidence = append(evidence, "etcd on "+n.name+" has not joined, as happens when a node is replaced or wiped, or cannot pull etcd's image: "+namesake.health.evidence)
	}
	target := c.etcdTarget(n, id)
	if f := r.report(about, target, noStart, evidence...); leads {
		f.Fix = target.Script(finding.FindMembersMachine...)
	}
}

// foreignHostOf finds a member's control-plane node among those that do not run
// Talos, of which there are some while a cluster moves over from kubeadm.
func (c *Cluster) foreignHostOf(member *state.EtcdMember) *node {
	for _, n := range c.controlPlanes {
		if !n.runsTalos() && slices.ContainsFunc(member.PeerHosts, func(host string) bool { return slices.Contains(n.kube.Addresses, host) }) {
			return n
		}
	}
	return nil
}

func judgeMemberLists(r *Result, etcd etcdState) {
	if len(etcd.lists) == 0 {
		return
	}
	r.setBool(etcdMembersConsistent, len(etcd.lists) == 1)
	if len(etcd.lists) == 1 {
		return
	}
	var evidence []string
	texts := slices.Sorted(maps.Keys(etcd.lists))
	for _, text := range texts {
		for _, n := range etcd.lists[text] {
			evidence = append(evidence, n.name+" lists "+text)
		}
	}
	target := etcd.lists[texts[0]][0].target()
	target.Peer = etcd.lists[texts[1]][0].address()
	r.report(labels{Problem: finding.EtcdMembersDiffer, Subject: etcdService}, target, noStart, evidence...)
}
