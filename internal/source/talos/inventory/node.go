package inventory

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// KubeNode is a node as Kubernetes has it.
type KubeNode struct {
	Name         string
	Addresses    []string
	ControlPlane bool
	// State changes whenever the node or its mirror pods do, which calls for a
	// full read at once.
	State uint64
}

// Node is who one machine is, and where it may answer.
type Node struct {
	// View is replaced, never changed.
	View *state.TalosNode
	// Unnamed is set on an address that no name is known for yet. It is shown
	// only if the user named it, and gives way to the node that answers there.
	Unnamed bool
	// Changes are for the caller of Reconcile to act on, and to clear.
	Changes Changes

	// Candidates are where it may answer, of which the first Own are its own.
	// Target is where it last did.
	Candidates []string
	Own        int
	Target     string

	// Self and MemberID are as the machine gave them. EtcdWaiting is set while
	// its etcd has not run since boot.
	Self        *read.Identity
	MemberID    uint64
	EtcdWaiting bool

	// What the others said last. The flags say whether they still do.
	kube                      KubeNode
	member                    read.Member
	inKubernetes, inDiscovery bool
	// removed is set while only discovery, which lags, still lists it.
	removed, hidden bool
}

// Changes are what Reconcile has found out about a node.
type Changes struct {
	// Hinted means that Kubernetes saw it change.
	Hinted bool
	// Replaced means that another machine has its name.
	Replaced bool
	// Addressed means that it has not answered, and has an address that was not tried.
	Addressed bool
	// Role means that it has become a control plane, or a worker.
	Role bool
}

func newNode(name string, unnamed bool) *Node {
	return &Node{View: &state.TalosNode{Name: name, Named: !unnamed, Err: state.ErrNotRead}, Unnamed: unnamed, hidden: unnamed}
}

// Edit publishes a changed copy of the view.
func (n *Node) Edit(change func(*state.TalosNode)) {
	view := *n.View
	change(&view)
	n.View = &view
}

// Reached records the address at which the node answered.
func (n *Node) Reached(target string) { n.Target, n.removed = target, false }

// Unreachable reports whether the node cannot be asked although an endpoint works.
func (n *Node) Unreachable() bool { return apid.IsUnreachable(n.View.Err) }

func (n *Node) takeKubeNode(node KubeNode) {
	node.Addresses = host.Append(nil, node.Addresses...)
	wasKnown := n.kube.Name != ""
	switch moved := !slices.Equal(node.Addresses, n.kube.Addresses); {
	case wasKnown && moved && len(node.Addresses) > 0 && !host.Overlap(node.Addresses, n.View.Addresses):
		// No address in common: take it for a new machine under the old name.
		n.Self, n.member, n.MemberID = nil, read.Member{}, 0
		n.moved()
	case wasKnown && (moved || node.State != n.kube.State), !n.inKubernetes && n.View.Liveness == state.Down:
		n.Changes.Hinted = true
	}
	n.kube, n.inKubernetes, n.removed = node, true, false
}

// moved drops what came of looking for it elsewhere.
func (n *Node) moved() {
	n.Target, n.Changes.Replaced = "", true
	n.Edit(func(v *state.TalosNode) {
		v.Liveness, v.Err, v.DownSince, v.PolledAt = state.Unchecked, state.ErrNotRead, time.Time{}, time.Time{}
	})
}
