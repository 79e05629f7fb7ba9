package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Sources is what the machines do not say themselves.
type Sources struct {
	// Nodes are those that Kubernetes has. A node may be forgotten only while
	// NodesFresh is set, or if NoKubernetes is, and never while Blind is.
	Nodes                           []KubeNode
	NodesFresh, NoKubernetes, Blind bool
	// Named and Endpoints are the user's.
	Named, Endpoints []string
}

// Reconcile works out the machines from all sources.
func (inv *Inventory) Reconcile(s Sources) {
	inv.takeKubernetes(s)
	inv.takeMembers()
	book := inv.assignAddresses()
	pinned := inv.trackUnnamed(s, book)
	for name, n := range inv.nodes {
		if !s.Blind && !pinned[n] && inv.isGone(n, s) {
			n.removed = true
		}
		if n.hidden = n.removed; n.removed && !n.inDiscovery {
			delete(inv.nodes, name)
			continue
		}
		inv.MatchEtcdMember(n)
	}
	maps.DeleteFunc(inv.aliases, func(_, name string) bool { return inv.nodes[name] == nil })

	inv.All = slices.AppendSeq(slices.AppendSeq(inv.All[:0], maps.Values(inv.nodes)), maps.Values(inv.unnamed))
	clear(inv.All[len(inv.All):cap(inv.All)])
	slices.SortFunc(inv.All, func(a, b *Node) int { return cmp.Compare(a.View.Name, b.View.Name) })
	inv.Dirty = false
}

func (inv *Inventory) takeKubernetes(s Sources) {
	listed := make(map[string]bool, len(s.Nodes))
	for _, node := range s.Nodes {
		listed[node.Name] = true
		inv.Node(node.Name).takeKubeNode(node)
	}
	if s.NodesFresh {
		for name, n := range inv.nodes {
			n.inKubernetes = listed[name]
		}
	}
}

func (inv *Inventory) takeMembers() {
	if inv.membersFresh {
		for _, n := range inv.nodes {
			n.inDiscovery = false
		}
	}
	for _, m := range inv.members {
		n := inv.Node(m.Name)
		n.member, n.inDiscovery = m, true
	}
}

// isGone is true of a node that does not answer, and that fresh sources no longer
// have. Discovery lists a machine for half an hour after it has left, so it does
// not hold on to one that was deleted from Kubernetes.
func (inv *Inventory) isGone(n *Node, s Sources) bool {
	switch {
	case n.View.Liveness == state.Up, n.View.PolledAt.IsZero(), n.inKubernetes:
		return false
	case n.View.Liveness == state.Unchecked && !n.Unreachable():
		return false
	case !s.NodesFresh && !s.NoKubernetes:
		return false
	case n.kube.Name != "":
		return true
	case n.inDiscovery, n.member.Name != "" && !inv.membersFresh:
		return false
	}
	isOwn := func(address string) bool { return slices.Contains(n.View.Addresses, address) }
	if slices.ContainsFunc(inv.etcdPeers(), isOwn) || slices.ContainsFunc(s.Endpoints, func(e string) bool { return isOwn(host.Of(e)) }) {
		return false
	}
	// Silence alone is no removal: some source that would list it must not.
	return n.member.Name != "" || n.Own == 0 ||
		s.NodesFresh && !n.View.SkipsRegistration || n.View.ControlPlane && len(inv.EtcdMembers) > 0
}

// trackUnnamed makes an unnamed node of every address that no known node accounts for, and
// returns the nodes that the user named, which are never forgotten.
func (inv *Inventory) trackUnnamed(s Sources, book addressBook) map[*Node]bool {
	pinned, named := map[*Node]bool{}, map[string]bool{}
	if !s.NodesFresh {
		for _, address := range slices.Concat(inv.etcdPeers(), inv.apiServers()) {
			named[address] = false
		}
	}
	for _, address := range s.Named {
		named[address] = true
	}
	for address, byUser := range named {
		n := inv.lookUp(address, book)
		if n != nil && byUser && !book.shared[address] {
			pinned[n], n.removed = true, false
		}
		if n != nil || book.shared[address] && len(inv.nodes) > 0 {
			delete(named, address)
			continue
		}
		n = inv.unnamed[address]
		if n == nil {
			n = newNode(address, true)
			n.Candidates, n.Own = []string{address}, 1
			n.Edit(func(v *state.TalosNode) { v.Address, v.Addresses = address, n.Candidates })
			inv.unnamed[address] = n
		}
		// While etcd cannot list its members, nothing else tells of a dead control plane.
		lost := !s.NodesFresh && len(inv.EtcdMembers) == 0 && n.View.Liveness == state.Down && slices.Contains(inv.apiServers(), address)
		if lost && !n.View.ControlPlane {
			n.Edit(func(v *state.TalosNode) { v.ControlPlane = true })
		}
		// Until it has been asked, it may be a VIP or a second address.
		n.hidden = !byUser && !lost || byUser && n.hidden && n.View.Liveness == state.Unchecked && !n.Unreachable()
	}
	maps.DeleteFunc(inv.unnamed, func(address string, _ *Node) bool { _, kept := named[address]; return !kept })
	return pinned
}

// lookUp finds the node that an address or a host name stands for.
func (inv *Inventory) lookUp(address string, book addressBook) *Node {
	if n := cmp.Or(book.owners[address], inv.nodes[inv.aliases[address]], inv.nodes[address]); n != nil || host.IsIP(address) {
		return n
	}
	short, _, _ := strings.Cut(address, ".")
	for _, n := range inv.nodes {
		if n.View.Name == short || n.View.Hostname == short || n.View.Hostname == address {
			return n
		}
	}
	return nil
}
