package inventory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// How many addresses of a node are tried: its own, and all told.
const (
	maxOwnCandidates = 4
	maxCandidates    = 5
)

// addressBook says whose each address is.
type addressBook struct {
	owners map[string]*Node
	shared map[string]bool
}

// claimed returns every address that a source gives for the node, the surest first.
func (n *Node) claimed() []string {
	self := cmp.Or(n.Self, &read.Identity{})
	claims := [][]string{self.KubeletIPs, n.kube.Addresses, self.Addresses, n.member.Addresses}
	if n.View.Liveness == state.Up && len(self.Addresses) > 0 {
		// Discovery may still describe the machine that this one replaced.
		claims = claims[:3]
	}
	var addresses []string
	for _, claim := range claims {
		for _, address := range claim {
			if !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// holds reports whether the node itself has just shown that it has the address.
func (n *Node) holds(address string) bool {
	return n.View.Liveness == state.Up && (n.Target == address || n.Self != nil && slices.Contains(n.Self.Addresses, address))
}

// sharedAddresses returns the VIPs. Talos names its own, but only while a node
// holds one, and knows nothing of kube-vip's. So the cluster's endpoint counts
// too, unless it is where a kubelet or an etcd member lives.
func (inv *Inventory) sharedAddresses() map[string]bool {
	shared := maps.Clone(inv.vips)
	endpoint := host.Of(inv.ClusterEndpoint)
	if !host.IsIP(endpoint) || slices.Contains(inv.etcdPeers(), endpoint) {
		return shared
	}
	for _, n := range inv.nodes {
		home := n.kube.Addresses
		if n.Self != nil && len(n.Self.KubeletIPs) > 0 {
			home = n.Self.KubeletIPs
		}
		if slices.Contains(home, endpoint) || slices.Equal(n.claimed(), []string{endpoint}) {
			return shared
		}
	}
	shared[endpoint] = true
	return shared
}

// assignAddresses gives each node its addresses and the rest of its description.
func (inv *Inventory) assignAddresses() addressBook {
	book := addressBook{owners: make(map[string]*Node, len(inv.nodes)), shared: inv.sharedAddresses()}
	claims := make(map[*Node][]string, len(inv.nodes))
	for _, n := range inv.nodes {
		claims[n] = n.claimed()
		for _, address := range claims[n] {
			if !book.shared[address] && (book.owners[address] == nil || n.holds(address)) {
				book.owners[address] = n
			}
		}
	}
	aliases := map[string][]string{}
	for _, alias := range slices.Sorted(maps.Keys(inv.aliases)) {
		aliases[inv.aliases[alias]] = append(aliases[inv.aliases[alias]], alias)
	}

	for name, n := range inv.nodes {
		var own, uncertain []string
		for _, address := range claims[n] {
			if book.shared[address] || book.owners[address].holds(address) && !n.holds(address) {
				uncertain = append(uncertain, address)
			} else {
				own = append(own, address)
			}
		}
		uncertain = host.Append(uncertain, aliases[name]...)
		unshared := slices.DeleteFunc(slices.Clone(uncertain), func(address string) bool { return book.shared[address] })
		if len(own) > 0 {
			uncertain = slices.DeleteFunc(uncertain, func(address string) bool { return inv.vips[address] })
		}

		tried := slices.Clone(own)
		if i := slices.Index(tried, n.Target); i > 0 {
			tried = slices.Insert(slices.Delete(tried, i, i+1), 0, n.Target)
		}
		tried = read.AtMost(tried, maxOwnCandidates)
		candidates := read.AtMost(append(tried, uncertain...), maxCandidates)
		isNew := func(address string) bool { return !slices.Contains(n.Candidates, address) }
		if n.View.Liveness != state.Up && slices.ContainsFunc(candidates, isNew) {
			n.Changes.Addressed = true
		}
		n.Candidates, n.Own = candidates, len(tried)
		n.describe(cmp.Or(slices.Concat(tried, unshared)...), own)
	}
	return book
}

// describe prefers the node's own word to that of Kubernetes or discovery.
func (n *Node) describe(address string, addresses []string) {
	hostname, controlPlane, skips := n.member.Hostname, n.kube.ControlPlane || read.IsControlPlane(n.member.Type), false
	var held []string
	if n.Self != nil {
		held = n.Self.Addresses
		hostname, controlPlane, skips = cmp.Or(n.Self.Hostname, hostname), n.Self.ControlPlane, n.Self.SkipRegistration
	}
	if v := n.View; v.Address == address && slices.Equal(v.Addresses, addresses) && slices.Equal(v.Held, held) &&
		v.Hostname == hostname && v.ControlPlane == controlPlane && v.SkipsRegistration == skips {
		return
	}
	if controlPlane != n.View.ControlPlane {
		n.Changes.Role = true
	}
	n.Edit(func(v *state.TalosNode) {
		v.Address, v.Addresses, v.Held = address, addresses, held
		v.Hostname, v.ControlPlane, v.SkipsRegistration = hostname, controlPlane, skips
	})
}
