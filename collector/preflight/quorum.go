package preflight

import (
	"fmt"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var quorumCheck = &check.Check{
	Collector: collector,
	Wants:     []state.Input{state.Nodes, state.MirrorPods, state.Services, state.EtcdMembers},
	Problems:  []*check.Problem{QuorumAtRisk, Downtime},
	Judge:     judgeQuorum,
}

const (
	membersDown        finding.Cause = "members_down"
	twoMembers         finding.Cause = "two_members"
	singleControlPlane finding.Cause = "single_control_plane"
)

var QuorumAtRisk = &check.Problem{
	ID:      "etcd_quorum_at_risk",
	Title:   "etcd would lose quorum without the node",
	Impact:  "Kubernetes could store nothing until the node is back, and for good if it does not come back.",
	NoAlert: noAlert,
	Steps: []finding.Step{
		{Say: "See the members.", Run: "talosctl -n {address} etcd members"},
		{Say: "First bring back those in the evidence, or remove any that is gone for good."},
	},
	Causes: []finding.CauseEntry{
		{Cause: membersDown, Meaning: "Too few of the other voters are healthy to make a majority."},
		{Cause: twoMembers, Meaning: "A majority of two is both.", Steps: []finding.Step{{Say: "First add a third control-plane node."}}},
	},
}

var Downtime = &check.Problem{
	ID:      "control_plane_downtime",
	Title:   "The Kubernetes API will be down during the step",
	Impact:  "Nothing is scheduled or replaced until the node is back. Pods on other nodes carry on.",
	NoAlert: noAlert,
	Steps: []finding.Step{
		{Say: "Take a snapshot of etcd first."},
		{Run: "talosctl -n {address} etcd snapshot etcd.snapshot"},
	},
	Causes: []finding.CauseEntry{{Cause: singleControlPlane, Meaning: "It is the only control-plane node, or the only voter of etcd."}},
}

// A voter is a member of etcd. One that is not healthy and has no fault is unknown.
type voter struct {
	node    *state.Node
	healthy bool
	fault   string
}

func judgeQuorum(c *state.Cluster, r *check.Result) {
	nodes := slices.DeleteFunc(takenDown(c), func(n *state.Node) bool { return !n.ControlPlane() })
	if len(nodes) == 0 {
		return
	}
	voters := votersOf(c, r)
	for _, n := range nodes {
		votes := slices.ContainsFunc(voters, func(v voter) bool { return v.node == n })
		if votes && len(voters) == 1 || len(voters) == 0 && len(c.ControlPlanes) == 1 {
			r.Report(Downtime, notice(singleControlPlane, n.Name, ""), n.Target(), check.NoStart)
		} else if votes {
			judgeWithout(r, n, voters)
		}
	}
}

func judgeWithout(r *check.Result, n *state.Node, voters []voter) {
	var (
		healthy, unknown int
		faults           []string
	)
	for _, v := range voters {
		switch {
		case v.node == n:
		case v.healthy:
			healthy++
		case v.fault == "":
			unknown++
		default:
			faults = append(faults, v.fault)
		}
	}
	why, majority := membersDown, len(voters)/2+1
	if len(voters) == 2 && len(faults) == 0 {
		why = twoMembers
	}
	switch {
	case healthy+unknown < majority:
		r.Report(QuorumAtRisk, stop(why, n.Name, state.EtcdService), n.Target(), check.NoStart,
			append([]string{fmt.Sprintf("%d of %d voters would be left, and quorum takes %d", healthy+unknown, len(voters), majority)}, faults...)...)
	case healthy < majority:
		r.Uncheck(n.Name, "quorum without it: the health of too many members is unknown")
	}
}

func votersOf(c *state.Cluster, r *check.Result) (voters []voter) {
	if c.Talos == nil || !c.IsTalos() {
		return votersByKubernetes(c, r)
	}
	for _, seat := range etcd.Join(c).Voters() {
		v := voter{node: seat.Node, healthy: seat.Checked && seat.Health.OK}
		switch {
		case seat.Node == nil && etcd.ForeignHostOf(c, seat.Member) != nil:
			v.node = etcd.ForeignHostOf(c, seat.Member)
		case seat.Node == nil:
			v.fault = fmt.Sprintf("member %016x belongs to no node", seat.Member.ID)
		case seat.Checked && !v.healthy:
			v.fault = seat.Node.Name + ": " + seat.Health.Evidence
		}
		voters = append(voters, v)
	}
	return voters
}

// votersByKubernetes takes each control plane for a member, if etcd runs on any.
// One with no mirror pod to show for it votes all the same.
func votersByKubernetes(c *state.Cluster, r *check.Result) (voters []voter) {
	if !c.Fresh(state.Nodes, state.MirrorPods) {
		return nil
	}
	stacked := false
	for _, known := range c.Kube.Nodes.Data {
		// Ignored nodes still vote.
		n := c.AnyNode(known.Name)
		if !n.ControlPlane() {
			continue
		}
		// On Talos, an API server is ready only while the etcd beside it is.
		witness := state.EtcdService
		if n.RunsTalos() {
			witness = state.KubeAPIServer
		}
		pods := c.StaticPodsOf(n)
		i := slices.IndexFunc(pods, func(pod *state.NodePod) bool { return pod.Name == witness && pod.Mirror != nil })
		stacked = stacked || i >= 0 || n.RunsTalos()
		switch {
		case !n.Ready():
			voters = append(voters, voter{node: n, fault: n.Name + " is not Ready"})
		case i >= 0 && !pods[i].Mirror.Health.Ready:
			voters = append(voters, voter{node: n, fault: pods[i].MirrorName() + " is not ready"})
		default:
			voters = append(voters, voter{node: n, healthy: i >= 0})
		}
	}
	if !stacked {
		r.Skip("", "etcd's quorum: it does not run as a static pod")
		return nil
	}
	r.Skip("", "etcd's own list of members, its learners and its leader: quorum is judged by the control-plane Nodes and their pods")
	return voters
}
