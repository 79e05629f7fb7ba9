// Package hostnet checks each machine's own network: its links and addresses, and what it needs to reach.
package hostnet

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	linkCheck, routeCheck, firewallCheck, nodeIPCheck, etcdAddressCheck, vipCheck, kubeSpanCheck, kubePrismCheck, mtuCheck, dnsCheck, ntpCheck, clockCheck, discoveryCheck,
	setupCheck,
}

func networks(r *check.Result, nodes []*state.Node) iter.Seq2[*state.Node, *state.Network] {
	return check.Each(r, nodes, "network", func(n *state.TalosNode) *state.View[state.Network] { return &n.Network })
}

// setUp is how long a boot may take to set up the network.
const setUp = 2 * time.Minute

// isInPlace is false while a machine's network is still being set up, or is being taken down.
func isInPlace(c *state.Cluster, n *state.Node) bool {
	machine := n.Talos.Machine.Data
	return machine.Stage == state.StageRunning || machine.Stage == "booting" && c.Now.Sub(machine.Booted) > setUp
}

func usesKubeSpan(network *state.Network) bool {
	return slices.ContainsFunc(network.Links, func(link state.Link) bool { return link.Name == "kubespan" })
}

func describeAddresses(network *state.Network) string {
	const most = 6
	var addresses []string
	for _, prefix := range network.Addresses {
		addresses = append(addresses, prefix.String())
	}
	return check.ListSome(addresses, len(addresses), most)
}

func describeLinks(network *state.Network) string {
	const most = 8
	var names []string
	for _, link := range network.Links {
		if !link.Missing && link.Name != "lo" {
			names = append(names, link.Name)
		}
	}
	return check.ListSome(names, len(names), most)
}

func isOnLink(network *state.Network, address netip.Addr) bool {
	return slices.ContainsFunc(network.Addresses, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
}

var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

func isPublic(address netip.Addr) bool {
	return address.IsGlobalUnicast() && !address.IsPrivate() && !carrierNAT.Contains(address)
}
