package hostnet

import (
	"fmt"
	"net/netip"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var mtuCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks},
	Problems:  []*check.Problem{MTUMismatch},
	Judge:     judgeMTUs,
}

var MTUMismatch = &check.Problem{
	ID:     "mtu_mismatch",
	Title:  "A node's MTU differs from that of the others on its network",
	Impact: "Large packets between their pods can be lost, so that connections open and then hang.",
	Steps: []finding.Step{
		{Say: "See the MTU of the link on {node}.", Run: "talosctl -n {address} get links {name} -o yaml"},
		{Say: "Give all nodes on the network one MTU, and then restart the CNI agent, which takes its own from it."},
	},
	NoAlert: "It does no harm where the CNI is set to the smallest of them.",
}

func judgeMTUs(c *state.Cluster, r *check.Result) {
	type setting struct {
		subnet netip.Prefix
		mtu    int
	}
	nodes, usual := map[setting]int{}, map[netip.Prefix]setting{}
	for _, network := range networks(r, c.Nodes) {
		if link, subnet := mainLink(network); link.MTU > 0 {
			s := setting{subnet, link.MTU}
			if nodes[s]++; nodes[s] > nodes[usual[subnet]] {
				usual[subnet] = s
			}
		}
	}
	if len(nodes) == len(usual) {
		return
	}
	for n, network := range networks(r, c.Nodes) {
		if link, subnet := mainLink(network); link.MTU != usual[subnet].mtu && link.MTU > 0 {
			r.Report(MTUMismatch, finding.Labels{Severity: finding.Info, Node: n.Name, Subject: link.Name}, n.TargetObject("", link.Name), check.NoStart,
				fmt.Sprintf("%s has an MTU of %d, and %d of the nodes on %s have %d", link.Name, link.MTU, nodes[usual[subnet]], subnet, usual[subnet].mtu))
		}
	}
}

// mainLink returns the link that has the node IP, and its subnet.
func mainLink(network *state.Network) (state.Link, netip.Prefix) {
	for _, link := range network.Links {
		for _, address := range link.Configured {
			if len(network.NodeIPs) > 0 && address.Addr() == network.NodeIPs[0] {
				return link, address.Masked()
			}
		}
	}
	return state.Link{}, netip.Prefix{}
}
