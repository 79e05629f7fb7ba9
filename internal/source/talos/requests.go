package talos

import (
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/inventory"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Requests are what the rest of the exporter knows and needs.
type Requests struct {
	// Nodes are the Talos nodes that Kubernetes has. A node may be forgotten
	// only while NodesFresh is set, or if NoKubernetes is.
	Nodes        []KubeNode
	NodesFresh   bool
	NoKubernetes bool
	// Logs are read at once, and then every interval.
	Logs state.LogRequests
}

// KubeNode is a node as Kubernetes has it.
type KubeNode = inventory.KubeNode

// Request replaces the requests. It does not wait for anything to be read, and
// keeps no reference to r.
func (s *Source) Request(r Requests) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.equal(s.requests) {
		return
	}
	r.Logs, r.Nodes = maps.Clone(r.Logs), slices.Clone(r.Nodes)
	for name, logs := range r.Logs {
		r.Logs[name] = slices.Clone(logs)
	}
	for i, node := range r.Nodes {
		r.Nodes[i].Addresses = slices.Clone(node.Addresses)
	}
	s.requests, s.inventory.Dirty = r, true
	s.setSettled(false)
	s.wake()
}

func (r Requests) equal(other Requests) bool {
	return r.NodesFresh == other.NodesFresh && r.NoKubernetes == other.NoKubernetes && r.Logs.Equal(other.Logs) &&
		slices.EqualFunc(r.Nodes, other.Nodes, func(a, b KubeNode) bool {
			return a.Name == b.Name && a.State == b.State && a.ControlPlane == b.ControlPlane && slices.Equal(a.Addresses, b.Addresses)
		})
}

// reconcile brings the nodes up to date with all that is said about them.
func (s *Source) reconcile(now time.Time) {
	sources := inventory.Sources{
		Nodes: s.requests.Nodes, NodesFresh: s.requests.NodesFresh, NoKubernetes: s.requests.NoKubernetes, Blind: s.pool.Blind() != nil,
	}
	sources.Named, sources.Endpoints = s.pool.Configured()
	s.inventory.Reconcile(sources)

	known := make(map[*inventory.Node]*node, len(s.nodes))
	for _, n := range s.nodes {
		known[n.Node] = n
	}
	s.nodes = make([]*node, len(s.inventory.All))
	for i, listed := range s.inventory.All {
		n := known[listed]
		if n == nil {
			n = newNode(listed)
		}
		delete(known, listed)
		n.takeChanges()
		n.requestLogs(s.requests.Logs[n.View.Name], now, s.opts.SlowInterval)
		s.nodes[i] = n
	}
	for _, gone := range known {
		if gone.watches.stop != nil {
			gone.watches.stop()
		}
	}
}

// requestLogs gives the view a key for each request, and no other. A request that
// was made within the period waits its turn, so that one that comes and goes
// does not get round the limit.
func (n *node) requestLogs(requests []state.LogRequest, now time.Time, period time.Duration) {
	for request := range n.View.Logs {
		n.requested[request] = now
	}
	maps.DeleteFunc(n.requested, func(_ state.LogRequest, at time.Time) bool { return now.Sub(at) > period })
	if len(requests)+len(n.View.Logs) == 0 {
		return
	}
	views := state.Logs{}
	for _, request := range requests {
		view, current := n.View.Logs[request]
		views[request] = view
		if _, recent := n.requested[request]; !recent {
			n.details.raise(required, func(r *read.Reader) bool { return r == read.RequestedLogs || r == read.StaticPods })
		} else if !current {
			n.changeHinted = true
		}
	}
	n.Edit(func(v *state.TalosNode) { v.Logs = views })
}
