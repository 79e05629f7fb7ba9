package hostnet

import (
	"fmt"
	"net/netip"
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
	Uses:      []state.Input{state.EtcdMembers, state.Services},
	Problems:  []*check.Problem{EtcdAddressWrong},
	Alerts: []check.Alert{{
		Name: "TalosEtcdAddressWrong", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} etcd members",
	}},
	Judge: judgeEtcdAddresses,
}

const etcdOnOtherNetwork finding.Cause = "etcd_on_other_network"

var stalePeerURL = entryOf(cause.EtcdMessage, cause.EtcdPeerURLStale)

var EtcdAddressWrong = &check.Problem{
	ID:     "etcd_address_wrong",
	Title:  "An etcd member advertises the wrong address",
	Impact: "The other members cannot call it. If that is so of most members, etcd has no quorum.",
	Steps:  stalePeerURL.Steps,
	Causes: []finding.CauseEntry{stalePeerURL, {
		Cause: etcdOnOtherNetwork, Meaning: "The member does not work, and is on another network than the rest, although its node is on theirs too.",
		Steps: []finding.Step{
			{Say: "Compare the peer addresses of the members.", Run: "talosctl -n {peer} etcd members"},
			finding.OwnPartition("ETCD"),
			{Say: "Name the network of the others under cluster.etcd.advertisedSubnets. Then remove the member, and reset EPHEMERAL on {node}, so that it joins again."},
		},
	}},
	Explains: []check.Link{{
		Effects: []finding.Problem{"etcd_member_unhealthy", "etcd_learner", "etcd_member_lagging"}, Causes: append([]finding.Cause{cause.AddressMissing}, cutOff...),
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
		i := slices.IndexFunc(members, func(m state.EtcdMember) bool { return m.ID == n.Talos.Etcd.MemberID })
		if i < 0 || len(members[i].PeerHosts) == 0 || len(network.Addresses) == 0 || !isInPlace(c, n) {
			continue
		}
		member, why := members[i], cause.EtcdPeerURLStale
		if slices.ContainsFunc(member.PeerHosts, func(host string) bool { return has(n, host) }) {
			// Another network will do for as long as it works.
			if why = etcdOnOtherNetwork; n.EtcdHealthy() && !member.Learner || !isApart(member, members, network) {
				continue
			}
		}
		target := n.Target()
		target.Peer = c.WorkingControlPlane(n).Address()
		r.Report(EtcdAddressWrong, finding.Labels{Cause: why, Node: n.Name, Subject: member.PeerHosts[0]}, target, check.NoStart,
			fmt.Sprintf("member %x is listed at %s", member.ID, strings.Join(member.PeerHosts, ", ")), "the machine has "+describeAddresses(network))
	}
}

// isApart reports that all the other members are on a network of the node, and its own member is not.
func isApart(member state.EtcdMember, members []state.EtcdMember, network *state.Network) bool {
	return len(members) > 1 && slices.ContainsFunc(network.Addresses, func(subnet netip.Prefix) bool {
		return !slices.ContainsFunc(members, func(m state.EtcdMember) bool {
			isOn := slices.ContainsFunc(m.PeerHosts, func(host string) bool { address, _ := netip.ParseAddr(host); return subnet.Contains(address) })
			return isOn == (m.ID == member.ID)
		})
	})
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
