package talos

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// roster is the machines of the cluster, each once. A machine is known by its
// name: addresses move, are shared and are reused. Source.mu guards it.
type roster struct {
	nodes map[string]*tracked
	// leads are keyed by address.
	leads map[string]*tracked
	// all is both, sorted by name.
	all []*tracked
	// dirty is set when a source has said something new.
	dirty bool

	// aliases are other ways to a node, such as a DNS name, by who answered last.
	aliases map[string]string
	// vips are the addresses that Talos has called VIPs.
	vips            map[string]bool
	clusterEndpoint string
	etcdMembers     []state.EtcdMember

	members []member
	// membersFresh is false while discovery is off or cannot be read.
	membersFresh bool
	discovery    discoveryProgress
}

func newRoster() roster {
	return roster{
		nodes: map[string]*tracked{}, leads: map[string]*tracked{},
		aliases: map[string]string{}, vips: map[string]bool{}, dirty: true,
	}
}

func (r *roster) node(name string) *tracked {
	n := r.nodes[name]
	if n == nil {
		n = newTracked(name, false)
		r.nodes[name], r.dirty = n, true
	}
	return n
}

// sight records that a node answered at an address.
func (r *roster) sight(name, address string) {
	if n := r.node(name); r.aliases[address] != name && !slices.Contains(n.candidates, address) {
		r.aliases[address], r.dirty = name, true
	}
}

// learn records what a node says about itself.
func (r *roster) learn(n *tracked, id *identity) {
	if n.self == nil || !n.self.equal(id) {
		r.dirty = true
	}
	n.self = id
	for _, address := range id.kubeletIPs {
		delete(r.vips, address)
	}
	for _, address := range id.vips {
		r.vips[address] = true
	}
	r.clusterEndpoint = cmp.Or(id.clusterEndpoint, r.clusterEndpoint)
}

// reconcile works out the roster from all sources. c is nil until there is a
// talosconfig.
func (r *roster) reconcile(demand Demand, c *credential, blind bool) {
	r.takeKubernetes(demand)
	r.takeMembers()
	book := r.assignAddresses()
	pinned := r.followLeads(demand, c, book)
	for name, n := range r.nodes {
		if !blind && !pinned[n] && r.isGone(n, demand, c) {
			n.removed = true
		}
		if n.hidden = n.removed; n.removed && !n.inDiscovery {
			delete(r.nodes, name)
			continue
		}
		n.demandLog(demand.KubeletLogs[name])
		r.matchEtcdMember(n)
	}
	maps.DeleteFunc(r.aliases, func(_, name string) bool { return r.nodes[name] == nil })

	r.all = slices.AppendSeq(slices.AppendSeq(r.all[:0], maps.Values(r.nodes)), maps.Values(r.leads))
	clear(r.all[len(r.all):cap(r.all)])
	slices.SortFunc(r.all, func(a, b *tracked) int { return cmp.Compare(a.view.Name, b.view.Name) })
	r.dirty = false
}

func (r *roster) takeKubernetes(demand Demand) {
	listed := make(map[string]bool, len(demand.Nodes))
	for _, hint := range demand.Nodes {
		listed[hint.Name] = true
		r.node(hint.Name).steer(hint)
	}
	if demand.NodesFresh {
		for name, n := range r.nodes {
			n.inKubernetes = listed[name]
		}
	}
}

func (r *roster) takeMembers() {
	if r.membersFresh {
		for _, n := range r.nodes {
			n.inDiscovery = false
		}
	}
	for _, m := range r.members {
		n := r.node(m.name)
		n.member, n.inDiscovery = m, true
	}
}

// isGone is true of a node that does not answer, and that fresh sources no longer
// have. Discovery lists a machine for half an hour after it has left, so it does
// not hold on to one that was deleted from Kubernetes.
func (r *roster) isGone(n *tracked, demand Demand, c *credential) bool {
	switch {
	case n.view.Liveness == state.Up, n.view.PolledAt.IsZero(), n.inKubernetes:
		return false
	case n.view.Liveness == state.Unchecked && !n.unreachable():
		return false
	case !demand.NodesFresh && !demand.NoKubernetes:
		return false
	case n.hint.Name != "":
		return true
	case n.inDiscovery, n.member.name != "" && !r.membersFresh:
		return false
	}
	isOwn := func(address string) bool { return slices.Contains(n.view.Addresses, address) }
	if slices.ContainsFunc(r.etcdPeers(), isOwn) || slices.ContainsFunc(c.endpoints, func(e string) bool { return isOwn(hostOf(e)) }) {
		return false
	}
	// Silence alone is no removal: some source that would list it must not.
	return n.member.name != "" || n.own == 0 ||
		demand.NodesFresh && !n.view.SkipsRegistration || n.view.ControlPlane && len(r.etcdMembers) > 0
}

// followLeads makes a lead of every address that no known node accounts for, and
// returns the nodes that the user named, which are never forgotten.
func (r *roster) followLeads(demand Demand, c *credential, book addressBook) map[*tracked]bool {
	pinned, named := map[*tracked]bool{}, map[string]bool{}
	if !demand.NodesFresh {
		for _, address := range slices.Concat(r.etcdPeers(), r.apiServers()) {
			named[address] = false
		}
	}
	if c != nil {
		for _, address := range c.nodes {
			named[address] = true
		}
	}
	for address, byUser := range named {
		n := r.lookUp(address, book)
		if n != nil && byUser && !book.shared[address] {
			pinned[n], n.removed = true, false
		}
		if n != nil || book.shared[address] && len(r.nodes) > 0 {
			delete(named, address)
			continue
		}
		lead := r.leads[address]
		if lead == nil {
			lead = newTracked(address, true)
			lead.candidates, lead.own = []string{address}, 1
			lead.edit(func(v *state.TalosNode) { v.Address, v.Addresses = address, lead.candidates })
			r.leads[address] = lead
		}
		// Until it has been asked, it may be a VIP or a second address.
		lead.hidden = !byUser || lead.hidden && lead.view.Liveness == state.Unchecked && !lead.unreachable()
	}
	maps.DeleteFunc(r.leads, func(address string, _ *tracked) bool { _, kept := named[address]; return !kept })
	return pinned
}

// lookUp finds the node that an address or a host name stands for.
func (r *roster) lookUp(address string, book addressBook) *tracked {
	if n := cmp.Or(book.owners[address], r.nodes[r.aliases[address]], r.nodes[address]); n != nil || isIP(address) {
		return n
	}
	short, _, _ := strings.Cut(address, ".")
	for _, n := range r.nodes {
		if n.view.Name == short || n.view.Hostname == short || n.view.Hostname == address {
			return n
		}
	}
	return nil
}

// matchEtcdMember finds a member by its address where the node cannot say. A node
// whose etcd has not run is not the member that an earlier machine left behind.
func (r *roster) matchEtcdMember(n *tracked) {
	id := n.etcd.memberID
	if id == 0 && n.view.ControlPlane && !n.etcd.waiting {
		if i := slices.IndexFunc(r.etcdMembers, func(m state.EtcdMember) bool { return overlap(m.PeerHosts, n.view.Addresses) }); i >= 0 {
			id = r.etcdMembers[i].ID
		}
	}
	if id != n.view.Etcd.MemberID {
		n.edit(func(v *state.TalosNode) { v.Etcd.MemberID = id })
	}
}

func (r *roster) etcdPeers() []string {
	var peers []string
	for _, m := range r.etcdMembers {
		peers = append(peers, m.PeerHosts...)
	}
	return peers
}

// apiServers are the control planes as Talos last had them from Kubernetes,
// which it still knows when etcd has no quorum to list its members.
func (r *roster) apiServers() []string {
	var addresses []string
	for _, n := range r.nodes {
		if n.self != nil {
			addresses = appendHosts(addresses, n.self.apiServers...)
		}
	}
	return addresses
}

// controlPlaneEndpoints returns the address that each control plane is called at,
// followed, if asked, by their others.
func (r *roster) controlPlaneEndpoints(others bool) []string {
	var first, rest []string
	for _, n := range r.all {
		if v := n.view; v.ControlPlane && !n.hidden && !n.lead && v.Address != "" {
			first = append(first, apidAddress(v.Address))
			if others {
				for _, address := range v.Addresses {
					rest = append(rest, apidAddress(address))
				}
			}
		}
	}
	return atMost(append(first, rest...), maxLearned)
}

func (r *roster) views() []*state.TalosNode {
	views := make([]*state.TalosNode, 0, len(r.all))
	for _, n := range r.all {
		if !n.hidden {
			views = append(views, n.view)
		}
	}
	return views
}
