package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Cluster is both sources' views at one moment, joined by node.
type Cluster struct {
	// Now is on the cluster's clock, as far as that is known.
	Now time.Time
	// Saved is set for a support bundle or a dump, whose logs stand in for what it lacks.
	Saved bool
	// Kube and Talos are nil when that source is not configured.
	Kube   *Kubernetes
	Talos  *Talos
	Config *config.Config
	// Upgrade is zero but for preflight.
	Upgrade Upgrade
	// Access is what the operator gave to reach the cluster.
	Access finding.Access
	// Nodes and ControlPlanes are sorted by name, and leave out those that are ignored.
	Nodes, ControlPlanes []*Node

	byName map[string]*Node
}

// Join joins the views. now is the local time.
func Join(now time.Time, kube *Kubernetes, talos *Talos, cfg *config.Config) *Cluster {
	c := &Cluster{Now: now, Kube: kube, Talos: talos, Config: cfg, byName: map[string]*Node{}}
	named := func(name string) *Node {
		n := c.byName[name]
		if n == nil {
			n = &Node{Name: name, Ignored: cfg.Ignore.Nodes.Match(name)}
			c.byName[name] = n
			if !n.Ignored {
				c.Nodes = append(c.Nodes, n)
			}
		}
		return n
	}
	if kube != nil {
		c.Now = now.Add(kube.ClockOffset)
		for _, view := range kube.Nodes.Data {
			n := named(view.Name)
			n.Kube, n.KubeFresh = view, kube.Nodes.Fresh()
		}
	}
	if talos != nil {
		for _, view := range talos.Nodes {
			n := named(view.Name)
			n.Talos, n.APIDUp, n.APIDDown = view, talos.Fresh() && view.Liveness == Up, talos.Fresh() && view.Liveness == Down
		}
	}
	if kube != nil {
		for _, mirror := range kube.MirrorPods.Current() {
			if n := c.byName[mirror.Node]; n != nil {
				n.mirrors = append(n.mirrors, mirror)
			}
		}
	}
	slices.SortFunc(c.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range c.Nodes {
		if n.ControlPlane() {
			c.ControlPlanes = append(c.ControlPlanes, n)
		}
	}
	return c
}

// Has reports whether the input's source is configured.
func (c *Cluster) Has(input Input) bool {
	if input.FromTalos() {
		return c.Talos != nil
	}
	return c.Kube != nil
}

// Freshness returns that of an input. Each node has its own for an input of
// Talos, so this says only whether nodes can be asked.
func (c *Cluster) Freshness(input Input) Freshness {
	switch {
	case !c.Has(input):
		return Freshness{}
	case input.FromTalos():
		return c.Talos.Freshness
	}
	return *c.Kube.Freshness(input)
}

// Fresh reports whether all the inputs are.
func (c *Cluster) Fresh(inputs ...Input) bool {
	return !slices.ContainsFunc(inputs, func(input Input) bool { return !c.Freshness(input).Fresh() })
}

// MayLackNodes reports that Kubernetes, which knows of nodes that Talos may not,
// cannot be read.
func (c *Cluster) MayLackNodes() bool { return c.Kube != nil && !c.Fresh(Nodes) }

// Node returns the node of that name, or nil if it is unknown or ignored.
func (c *Cluster) Node(name string) *Node {
	if n := c.byName[name]; n != nil && !n.Ignored {
		return n
	}
	return nil
}

// AnyNode is Node for ignored ones too.
func (c *Cluster) AnyNode(name string) *Node { return c.byName[name] }

// FromLocal moves a time from the exporter's clock to the cluster's.
func (c *Cluster) FromLocal(at time.Time) time.Time {
	if c.Kube == nil || at.IsZero() {
		return at
	}
	return at.Add(c.Kube.ClockOffset)
}

// ReadAt is when a view was last read, on the cluster's clock, or now if that is not known.
func (c *Cluster) ReadAt(f Freshness) time.Time { return cmp.Or(c.FromLocal(f.FreshAt), c.Now) }

// Aim returns how the commands of a fix reach this cluster.
func (c *Cluster) Aim() finding.Access {
	access := c.Access
	access.Omni = c.Talos != nil && (c.Talos.ThroughOmni || InSideroLink(c.Talos.ClusterEndpoint))
	return access
}

// IsKubeadm reports whether kubeadm made the cluster.
func (c *Cluster) IsKubeadm() bool { return c.Kube != nil && c.Kube.Kubeadm.Data != nil }

// IsTalos reports whether Talos runs the control plane.
func (c *Cluster) IsTalos() bool { return slices.ContainsFunc(c.ControlPlanes, (*Node).RunsTalos) }

// WorkingControlPlane picks a node to aim commands at, other than except.
func (c *Cluster) WorkingControlPlane(except *Node) *Node {
	var best *Node
	score := func(n *Node) int {
		switch {
		case n.EtcdHealthy():
			return 2
		case n.APIDUp || n.Ready():
			return 1
		}
		return 0
	}
	for _, n := range c.ControlPlanes {
		if n != except && (best == nil || score(n) > score(best)) {
			best = n
		}
	}
	return best
}

// settleLimit matches the longest that the alerts mute a node for.
const settleLimit = 30 * time.Minute

// Settling is InTransition with a limit. One service that never starts, such as
// an extension with no configuration, leaves a working node booting for good.
func (c *Cluster) Settling(n *Node) bool {
	// A start that is far ahead comes of the node's clock.
	return n.InTransition() && (!n.Ready() || c.Now.Sub(n.Talos.Machine.Data.StageSince).Abs() < settleLimit)
}
