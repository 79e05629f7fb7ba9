package talos

import (
	"cmp"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// How many addresses of a node are tried: its own, and all told.
const (
	maxOwnCandidates = 4
	maxCandidates    = 5
)

// addressBook says whose each address is.
type addressBook struct {
	owners map[string]*tracked
	shared map[string]bool
}

// claimed returns every address that a source gives for the node, the surest first.
func (n *tracked) claimed() []string {
	self := cmp.Or(n.self, &identity{})
	claims := [][]string{self.kubeletIPs, n.hint.Addresses, self.addresses, n.member.Addresses}
	if n.view.Liveness == state.Up && len(self.addresses) > 0 {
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
func (n *tracked) holds(address string) bool {
	return n.view.Liveness == state.Up && (n.target == address || n.self != nil && slices.Contains(n.self.addresses, address))
}

// sharedAddresses returns the VIPs. Talos names its own, but only while a node
// holds one, and knows nothing of kube-vip's. So the cluster's endpoint counts
// too, unless it is where a kubelet or an etcd member lives.
func (r *roster) sharedAddresses() map[string]bool {
	shared := maps.Clone(r.vips)
	host := hostOf(r.clusterEndpoint)
	if !isIP(host) || slices.Contains(r.etcdPeers(), host) {
		return shared
	}
	for _, n := range r.nodes {
		home := n.hint.Addresses
		if n.self != nil && len(n.self.kubeletIPs) > 0 {
			home = n.self.kubeletIPs
		}
		if slices.Contains(home, host) || slices.Equal(n.claimed(), []string{host}) {
			return shared
		}
	}
	shared[host] = true
	return shared
}

// assignAddresses gives each node its addresses and the rest of its description.
func (r *roster) assignAddresses() addressBook {
	book := addressBook{owners: make(map[string]*tracked, len(r.nodes)), shared: r.sharedAddresses()}
	claims := make(map[*tracked][]string, len(r.nodes))
	for _, n := range r.nodes {
		claims[n] = n.claimed()
		for _, address := range claims[n] {
			if !book.shared[address] && (book.owners[address] == nil || n.holds(address)) {
				book.owners[address] = n
			}
		}
	}
	aliases := map[string][]string{}
	for _, alias := range slices.Sorted(maps.Keys(r.aliases)) {
		aliases[r.aliases[alias]] = append(aliases[r.aliases[alias]], alias)
	}

	for name, n := range r.nodes {
		var own, doubtful []string
		for _, address := range claims[n] {
			if book.shared[address] || book.owners[address].holds(address) && !n.holds(address) {
				doubtful = append(doubtful, address)
			} else {
				own = append(own, address)
			}
		}
		doubtful = appendHosts(doubtful, aliases[name]...)
		unshared := slices.DeleteFunc(slices.Clone(doubtful), func(address string) bool { return book.shared[address] })
		if len(own) > 0 {
			doubtful = slices.DeleteFunc(doubtful, func(address string) bool { return r.vips[address] })
		}

		tried := slices.Clone(own)
		if i := slices.Index(tried, n.target); i > 0 {
			tried = slices.Insert(slices.Delete(tried, i, i+1), 0, n.target)
		}
		tried = atMost(tried, maxOwnCandidates)
		if len(n.candidates) == 0 && len(tried)+len(doubtful) > 0 {
			n.hurry = true
		}
		n.candidates, n.own = atMost(append(tried, doubtful...), maxCandidates), len(tried)
		n.describe(cmp.Or(slices.Concat(tried, unshared)...), own)
	}
	return book
}

// describe prefers the node's own word to that of Kubernetes or discovery.
func (n *tracked) describe(address string, addresses []string) {
	hostname, controlPlane, skips := n.member.Hostname, n.hint.ControlPlane || isControlPlane(n.member.Type), false
	var held []string
	if n.self != nil {
		held = n.self.addresses
		hostname, controlPlane, skips = cmp.Or(n.self.hostname, hostname), n.self.controlPlane, n.self.SkipRegistration
	}
	if v := n.view; v.Address == address && slices.Equal(v.Addresses, addresses) && slices.Equal(v.Held, held) &&
		v.Hostname == hostname && v.ControlPlane == controlPlane && v.SkipsRegistration == skips {
		return
	}
	if controlPlane != n.view.ControlPlane {
		n.owed, n.etcd.owed, n.etcd.due = allParts, true, true
	}
	n.edit(func(v *state.TalosNode) {
		v.Address, v.Addresses, v.Held = address, addresses, held
		v.Hostname, v.ControlPlane, v.SkipsRegistration = hostname, controlPlane, skips
	})
}
