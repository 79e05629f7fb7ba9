package collector

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Cluster is both sources' views at one moment, joined by node.
type Cluster struct {
	// Now is on the cluster's clock, as far as that is known.
	Now time.Time
	// Kube and Talos are nil when that source is not configured.
	Kube   *state.Kubernetes
	Talos  *state.Talos
	Config *config.Config

	nodes         []*node
	controlPlanes []*node
	byName        map[string]*node
}

// node is one machine, as either source or both know it.
type node struct {
	name string
	// kube and talos may be only what was last known: see kubeFresh and apidUp.
	kube  *state.KubeNode
	talos *state.TalosNode

	kubeFresh, apidUp, apidDown bool
	ignored                     bool
}

// NewCluster joins the views. now is the local time.
func NewCluster(now time.Time, kubeViews *state.Kubernetes, talosViews *state.Talos, cfg *config.Config) *Cluster {
	c := &Cluster{Now: now, Kube: kubeViews, Talos: talosViews, Config: cfg, byName: map[string]*node{}}
	named := func(name string) *node {
		n := c.byName[name]
		if n == nil {
			n = &node{name: name, ignored: cfg.Ignore.Nodes.Match(name)}
			c.byName[name] = n
			if !n.ignored {
				c.nodes = append(c.nodes, n)
			}
		}
		return n
	}
	if kubeViews != nil {
		c.Now = now.Add(kubeViews.ClockOffset)
		for _, view := range kubeViews.Nodes.Data {
			n := named(view.Name)
			n.kube, n.kubeFresh = view, kubeViews.Nodes.Err() == nil
		}
	}
	if talosViews != nil {
		for _, view := range talosViews.Nodes {
			n := named(view.Name)
			n.talos = view
			n.apidUp = c.talosFresh() && view.Liveness == state.Up
			n.apidDown = c.talosFresh() && view.Liveness == state.Down
		}
	}
	slices.SortFunc(c.nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	for _, n := range c.nodes {
		if n.controlPlane() {
			c.controlPlanes = append(c.controlPlanes, n)
		}
	}
	return c
}

func (c *Cluster) talosFresh() bool { return c.Talos != nil && c.Talos.Err() == nil }

// kubeFresh is for inputs that only sharpen a verdict. Unlike Result.seeKube,
// it does not make the collector blind.
func (c *Cluster) kubeFresh(inputs ...state.Input) bool {
	return c.Kube != nil && !slices.ContainsFunc(inputs, func(input state.Input) bool {
		return c.Kube.Freshness(input).Err() != nil
	})
}

// mayLackNodes reports that Kubernetes, which knows of nodes that Talos may not,
// cannot be read.
func (c *Cluster) mayLackNodes() bool { return c.Kube != nil && !c.kubeFresh(state.Nodes) }

// node returns the node of that name, or nil if it is unknown or ignored.
func (c *Cluster) node(name string) *node {
	if n := c.byName[name]; n != nil && !n.ignored {
		return n
	}
	return nil
}

// fromLocal moves a time from the exporter's clock to the cluster's.
func (c *Cluster) fromLocal(at time.Time) time.Time {
	if c.Kube == nil || at.IsZero() {
		return at
	}
	return at.Add(c.Kube.ClockOffset)
}

func (c *Cluster) isKubeadm() bool { return c.Kube != nil && c.Kube.Kubeadm.Data != nil }

// isTalos reports whether Talos runs the control plane.
func (c *Cluster) isTalos() bool { return slices.ContainsFunc(c.controlPlanes, (*node).runsTalos) }

// workingControlPlane picks a node to aim commands at, other than except.
func (c *Cluster) workingControlPlane(except *node) *node {
	var best *node
	score := func(n *node) int {
		switch {
		case n.etcdHealthy():
			return 2
		case n.apidUp || n.ready():
			return 1
		}
		return 0
	}
	for _, n := range c.controlPlanes {
		if n != except && (best == nil || score(n) > score(best)) {
			best = n
		}
	}
	return best
}

// target aims a fix at a node, which may be nil.
func (n *node) target() finding.Target {
	if n == nil {
		return finding.Target{}
	}
	target := finding.Target{Platform: finding.NotTalos, Node: n.name, Address: n.address()}
	if n.runsTalos() {
		target.Platform = finding.Talos
	}
	return target
}

// targetObject aims a fix at an object on the node.
func (n *node) targetObject(namespace, name string) finding.Target {
	target := n.target()
	target.Namespace, target.Name = namespace, name
	return target
}

func (n *node) address() string {
	switch {
	case n == nil:
		return ""
	case n.talos != nil && n.talos.Address != "":
		return n.talos.Address
	case n.kube != nil && len(n.kube.Addresses) > 0:
		return n.kube.Addresses[0]
	}
	return n.name
}

// controlPlane takes the machine's own word over a label, which anyone can set.
func (n *node) controlPlane() bool {
	if n.apidUp && n.talos.Version.Err() == nil {
		return n.talos.ControlPlane
	}
	return (n.kube != nil && n.kube.ControlPlane) || (n.talos != nil && n.talos.ControlPlane)
}

func (n *node) runsTalos() bool {
	return n.talos != nil || (n.kube != nil && n.kube.TalosVersion != "")
}

func (n *node) talosVersion() string {
	if n.talos != nil && n.talos.Version.Data.Tag != "" && (n.apidUp || !n.kubeFresh) {
		return n.talos.Version.Data.Tag
	}
	if n.kube != nil {
		return n.kube.TalosVersion
	}
	return ""
}

func (n *node) ready() bool { return n.kubeFresh && n.kube.Ready == corev1.ConditionTrue }

// silent reports that the kubelet has stopped reporting, so that whatever
// Kubernetes says about the node's pods is out of date.
func (n *node) silent() bool {
	return n.kubeFresh && n.kube.Ready != corev1.ConditionTrue && n.kube.Ready != corev1.ConditionFalse
}

// dead reports that both sources have lost the node.
func (n *node) dead() bool { return n.apidDown && n.silent() }

const silentKubelet = "its kubelet has stopped reporting"

func (n *node) whyUnreachable() string {
	if n.apidDown || n.talos.Err == nil {
		return "its Talos API does not answer"
	}
	return "its Talos API was not asked: " + n.talos.Err.Error()
}

// service returns the current state of a Talos service, if it is known.
func (n *node) service(id string) (state.Service, bool) {
	if n.apidUp && n.talos.Services.Err() == nil {
		for _, service := range n.talos.Services.Data {
			if service.ID == id {
				return service, true
			}
		}
	}
	return state.Service{}, false
}

// inTransition reports that the machine is on its way up or down, when services
// and pods are expected to be missing.
func (n *node) inTransition() bool {
	return n.apidUp && n.talos.Machine.Err() == nil && n.talos.Machine.Data.Stage != stageRunning
}

// settleLimit matches the longest that the alerts mute a node for.
const settleLimit = 30 * time.Minute

// settling is inTransition with a limit. One service that never starts, such as
// an extension with no configuration, leaves a working node booting for good.
func (c *Cluster) settling(n *node) bool {
	return n.inTransition() && (!n.ready() || c.Now.Sub(n.talos.Machine.Data.StageSince) < settleLimit)
}

// minorOf returns the minor number of a version such as v1.12.6, or 0.
func minorOf(version string) int {
	_, rest, _ := strings.Cut(version, ".")
	digits, _, _ := strings.Cut(rest, ".")
	minor, err := strconv.Atoi(digits)
	if err != nil {
		return 0
	}
	return max(minor, 0)
}

// NodeNames lists the nodes that either source knows and that are not ignored.
func (c *Cluster) NodeNames() []string {
	names := make([]string, len(c.nodes))
	for i, n := range c.nodes {
		names[i] = n.name
	}
	return names
}
