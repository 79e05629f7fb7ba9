// Package inventory works out which machines a cluster has, and at which
// addresses, from Kubernetes, discovery, etcd and the machines themselves.
package inventory

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Inventory is the machines of the cluster, each once. A machine is known by its
// name: addresses move, are shared and are reused. It is not safe for concurrent use.
type Inventory struct {
	nodes map[string]*Node
	// unnamed are keyed by address.
	unnamed map[string]*Node
	// All is both, sorted by name.
	All []*Node
	// Dirty is set when a source has said something new.
	Dirty bool

	// aliases are other ways to a node, such as a DNS name, by who answered last.
	aliases map[string]string
	// vips are the addresses that Talos has called VIPs.
	vips            map[string]bool
	ClusterName     string
	ClusterEndpoint string
	EtcdMembers     []state.EtcdMember

	members []read.Member
	// membersFresh is false while discovery is off or cannot be read.
	membersFresh bool
}

// New returns an empty Inventory.
func New() *Inventory {
	return &Inventory{nodes: map[string]*Node{}, unnamed: map[string]*Node{}, aliases: map[string]string{}, vips: map[string]bool{}, Dirty: true}
}

// Node returns the node of that name, and adds it if need be.
func (inv *Inventory) Node(name string) *Node {
	n := inv.nodes[name]
	if n == nil {
		n = newNode(name, false)
		inv.nodes[name], inv.Dirty = n, true
	}
	return n
}

// Sight records that a node answered at an address.
func (inv *Inventory) Sight(name, address string) {
	if n := inv.Node(name); inv.aliases[address] != name && !slices.Contains(n.Candidates, address) {
		inv.aliases[address], inv.Dirty = name, true
	}
}

// Meet records what an endpoint says about itself, if its node has not been reached.
func (inv *Inventory) Meet(id *read.Identity) {
	n := inv.Node(id.Name)
	if n.View.Liveness == state.Up || n.Self != nil {
		return
	}
	if len(n.Candidates) > 0 && len(id.Addresses) > 0 && !host.Overlap(n.Candidates, id.Addresses) {
		n.moved()
	}
	inv.Learn(n, id)
}

// Learn records what a node says about itself.
func (inv *Inventory) Learn(n *Node, id *read.Identity) {
	if !reflect.DeepEqual(n.Self, id) {
		inv.Dirty = true
	}
	n.Self = id
	for _, address := range id.KubeletIPs {
		delete(inv.vips, address)
	}
	for _, address := range id.VIPs {
		inv.vips[address] = true
	}
	inv.ClusterName = cmp.Or(id.ClusterName, inv.ClusterName)
	inv.ClusterEndpoint = cmp.Or(id.ClusterEndpoint, inv.ClusterEndpoint)
}

// MatchEtcdMember finds a member by its address where the node cannot say. A node
// whose etcd has not run is not the member that an earlier machine left behind.
func (inv *Inventory) MatchEtcdMember(n *Node) {
	id := n.MemberID
	if id == 0 && n.View.ControlPlane && !n.EtcdWaiting {
		if i := slices.IndexFunc(inv.EtcdMembers, func(m state.EtcdMember) bool { return host.Overlap(m.PeerHosts, n.View.Addresses) }); i >= 0 {
			id = inv.EtcdMembers[i].ID
		}
	}
	if id != n.View.Etcd.MemberID {
		n.Edit(func(v *state.TalosNode) { v.Etcd.MemberID = id })
	}
}

func (inv *Inventory) etcdPeers() []string {
	var peers []string
	for _, m := range inv.EtcdMembers {
		peers = append(peers, m.PeerHosts...)
	}
	return peers
}

// apiServers are the control planes as Talos last had them from Kubernetes,
// which it still knows when etcd has no quorum to list its members.
func (inv *Inventory) apiServers() []string {
	var addresses []string
	for _, n := range inv.nodes {
		if n.Self != nil {
			addresses = host.Append(addresses, n.Self.APIServers...)
		}
	}
	return addresses
}

// Views returns the nodes that are shown.
func (inv *Inventory) Views() []*state.TalosNode {
	views := make([]*state.TalosNode, 0, len(inv.All))
	for _, n := range inv.All {
		if !n.hidden {
			views = append(views, n.View)
		}
	}
	return views
}

// SetMembers records what discovery lists, or nil if it cannot be read.
func (inv *Inventory) SetMembers(members []read.Member) {
	// A node that cannot reach its registry still lists itself.
	if !reflect.DeepEqual(members, inv.members) {
		inv.members, inv.membersFresh, inv.Dirty = members, len(members) > 1, true
	}
}

// ControlPlanes returns the addresses of each, led by the one that it is called at.
func (inv *Inventory) ControlPlanes() [][]string {
	var addresses [][]string
	for _, n := range inv.All {
		if v := n.View; v.ControlPlane && !n.hidden && !n.Unnamed && v.Address != "" {
			addresses = append(addresses, append([]string{v.Address}, v.Addresses...))
		}
	}
	return addresses
}
