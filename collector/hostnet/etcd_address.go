package hostnet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var etcdAddressCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks, state.Machines},
	Uses:      []state.Input{state.EtcdMembers},
	Problems:  []*check.Problem{EtcdAddressWrong},
	Alerts: []check.Alert{{
		Name: "TalosEtcdAddressWrong", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} etcd members",
	}},
	Judge: judgeEtcdAddresses,
}

var stalePeerURL = entryOf(cause.EtcdMessage, cause.EtcdPeerURLStale)

var EtcdAddressWrong = &check.Problem{
	ID:     "etcd_address_wrong",
	Title:  "An etcd member advertises an address that its node lacks",
	Impact: "The other members cannot call it. If that is so of most members, etcd has no quorum.",
	Steps:  stalePeerURL.Steps,
	Causes: []finding.CauseEntry{stalePeerURL},
	Explains: []check.Link{{
		Effects: []finding.Problem{"etcd_member_unhealthy", "etcd_learner", "etcd_member_lagging"}, Causes: cutOff,
	}, {
		Effects: []finding.Problem{"etcd_quorum_lost"}, Causes: cutOff, Anywhere: true,
		If: func(c *state.Cluster, _, _ *finding.Finding) bool {
			return !slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool { return !n.APIDUp })
		},
	}},
}

var cutOff = append([]finding.Cause{cause.EtcdPeerURLStale, cause.EtcdPeerUnreachable, "no_leader"}, check.Symptoms...)

func judgeEtcdAddresses(c *state.Cluster, r *check.Result) {
	members := membersOf(c)
	for n, network := range networks(r, c.ControlPlanes) {
		for _, member := range members {
			if member.ID != n.Talos.Etcd.MemberID || len(member.PeerHosts) == 0 || len(network.Addresses) == 0 || !isInPlace(c, n) ||
				slices.ContainsFunc(member.PeerHosts, func(host string) bool { return has(n, host) }) {
				continue
			}
			target := n.Target()
			target.Peer = c.WorkingControlPlane(n).Address()
			r.Report(EtcdAddressWrong, finding.Labels{Cause: cause.EtcdPeerURLStale, Node: n.Name, Subject: member.PeerHosts[0]}, target, check.NoStart,
				fmt.Sprintf("member %x is listed at %s", member.ID, strings.Join(member.PeerHosts, ", ")), "the machine has "+describeAddresses(network))
		}
	}
}

// membersOf falls back on a list that was last known: it cannot change without quorum.
func membersOf(c *state.Cluster) (members []state.EtcdMember) {
	for _, n := range c.ControlPlanes {
		switch {
		case !n.APIDUp:
		case n.Talos.Etcd.Members.Fresh():
			return n.Talos.Etcd.Members.Data
		case members == nil:
			members = n.Talos.Etcd.Members.Data
		}
	}
	return members
}
