package etcd

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var strayMemberCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMemberWithoutNode, etcdMemberHealthy},
	Problems:  []*check.Problem{EtcdMemberWithoutNode},
	Judge:     judgeStrayMembers,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdMemberWithoutNode",
		Summary:     "An etcd member belongs to no node.",
		Description: "etcd member {member_id} belongs to no control-plane node, and still counts towards quorum.",
		Labels:      []check.Label{check.BySubject("member_id")},
		Next:        "talosctl -n {peer} etcd members",
		For:         15 * time.Minute,
		MutedBy:     check.ColdStart | check.EtcdOutage,
		Guide: check.Guide{
			Meaning: "etcd lists a member that matches no control-plane node by name or address. It is mostly left by a machine that was replaced without a graceful reset.",
			Names:   "NAME is the member's ID.",
			Fix:     "Remove the member once you know that its machine is gone. If the machine is there, its peer address is on the wrong network: set `cluster.etcd.advertisedSubnets`.",
			Proof:   finding.Step{Say: "There is one member for each control-plane node.", Run: "talosctl -n {peer} etcd members"},
		},
	}},
}

var etcdMemberWithoutNode = metric.Gauge("etcd_member_without_node", "1, only while a member belongs to no control-plane node.", "member_id", "member_name")

const nodeReplaced finding.Cause = "node_replaced"

var EtcdMemberWithoutNode = &check.Problem{
	ID:     "etcd_member_without_node",
	Title:  "An etcd member belongs to no node",
	Impact: "It counts towards quorum and never votes, so the cluster survives fewer failures than it seems to.",
	Steps: []finding.Step{
		{Say: "Compare the members with your control-plane machines.", Run: "talosctl -n {peer} etcd members"},
		{Say: "If the machine of this member is gone for good, remove the member: talosctl -n {peer} etcd remove-member {name}"},
	},
	Causes: []finding.CauseEntry{{
		Cause:   nodeReplaced,
		Meaning: "A node of this name is here, but it is not this member: it was replaced or wiped without leaving etcd.",
		Steps:   []finding.Step{{Say: "Remove the member that the earlier {node} left behind.", Run: "talosctl -n {peer} etcd remove-member {name}"}},
	}},
	Explains: []check.Link{blocksJoin},
}

// findMembersMachine is the fix for a member with no node that is seen to run.
var findMembersMachine = []finding.Step{
	{Say: "Find the machine at the peer address of member {name}. It runs, so do not remove the member.", Run: "talosctl -n {peer} etcd members"},
	{Say: "Give it a host name of its own and let it join Kubernetes, or have it leave etcd."},
}

func judgeStrayMembers(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	for _, seat := range etcd.Seats {
		if seat.Node == nil {
			judgeMemberWithoutNode(c, r, etcd, seat)
		}
	}
}

func judgeMemberWithoutNode(c *state.Cluster, r *check.Result, etcd Members, seat *Seat) {
	member, id := seat.Member, seat.id()
	var namesake *Seat
	leads := false
	for _, other := range etcd.Seats {
		if other.Node != nil && namedBy(other.Node, member) {
			namesake = other
		}
		leads = leads || (other.status != nil && other.status.Leader == member.ID)
	}
	if host := ForeignHostOf(c, member); host != nil {
		r.Skip(host.Name, "member "+id+": its node does not run Talos")
		return
	}
	if namesake == nil && c.MayLackNodes() {
		r.Uncheck("", "member "+id+": without Kubernetes, its node may merely be unknown")
		return
	}
	r.Set(etcdMemberWithoutNode, 1, id, member.Hostname)
	r.SetBool(etcdMemberHealthy, leads, "", id)

	about := finding.Labels{Subject: id}
	evidence := []string{fmt.Sprintf("member %s is named %q, and advertises %s", id, member.Hostname, strings.Join(member.PeerHosts, ", "))}
	var n *state.Node
	if namesake != nil {
		n = namesake.Node
		about.Node = n.Name
	}
	switch {
	case leads:
		evidence = append(evidence, "it is the leader, so its machine is running")
	case namesake == nil:
	case namesake.status != nil && namesake.Member != nil:
		// Only a second ID proves it. Removing a member on less could cost quorum.
		about.Cause = nodeReplaced
		evidence = append(evidence, n.Name+" is member "+namesake.id())
	default:
		evidence = append(evidence, "etcd on "+n.Name+" has not joined, as happens when a node is replaced or wiped, or cannot pull etcd's image: "+namesake.Health.Evidence)
	}
	target := etcdTarget(c, n, id)
	if f := r.Report(EtcdMemberWithoutNode, about, target, check.NoStart, evidence...); leads {
		f.Fix = target.Script(findMembersMachine...)
	}
}

// ForeignHostOf finds a member's control-plane node among those that do not run
// Talos, of which there are some while a cluster moves over from kubeadm.
func ForeignHostOf(c *state.Cluster, member *state.EtcdMember) *state.Node {
	for _, n := range c.ControlPlanes {
		if !n.RunsTalos() && slices.ContainsFunc(member.PeerHosts, func(host string) bool { return slices.Contains(n.Kube.Addresses, host) }) {
			return n
		}
	}
	return nil
}
