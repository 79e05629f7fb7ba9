package talos

import (
	"errors"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// tracked is all that is kept about one machine. Source.mu guards it.
type tracked struct {
	// view is replaced, never changed.
	view *state.TalosNode
	// A lead is an address that no name is known for yet. It is shown only if
	// the user named it, and gives way to the node that answers there.
	lead, hidden bool

	// What each source said last. The flags say whether it still does.
	hint                      NodeHint
	member                    member
	self                      *identity
	inKubernetes, inDiscovery bool
	// removed is set while only discovery, which lags, still lists it.
	removed bool
	// candidates are where it may answer. The first own of them are its own; the
	// rest may lead to another node, and are checked at each use.
	candidates []string
	own        int

	// epoch counts resets, so that a job begun before one can be ignored.
	epoch int
	// target and via are how it was last reached.
	target    string
	via       *link
	boot      time.Time
	reachedAt time.Time
	polls     int
	// doubted is set after a poll or a read that an endpoint's failure spoiled,
	// which is tried once more before it is reported.
	doubted, readDoubted bool

	pulseAt, slowAt time.Time
	// hurry asks for a pulse out of turn.
	hurry, pulsing, identityDue bool
	// stirred is set when Kubernetes hints at a change, until it is acted on.
	stirred   bool
	stirredAt time.Time

	// Parts to read: Settled waits for owed, and wanted is rationed.
	owed, due, wanted parts
	// again is read once more after the next pulse.
	again            parts
	reading, awaited bool
	logDemanded      bool
	logs             logMemory

	etcd etcdProgress
}

func newTracked(name string, lead bool) *tracked {
	n := &tracked{view: &state.TalosNode{Name: name, Named: !lead, Err: state.ErrNotRead}, lead: lead, hidden: lead}
	n.reset()
	return n
}

// edit publishes a changed copy of the view.
func (n *tracked) edit(change func(*state.TalosNode)) {
	view := *n.view
	change(&view)
	n.view = &view
}

// reset drops what was read from an earlier boot, or from another machine.
func (n *tracked) reset() {
	old := n.view
	n.view = &state.TalosNode{
		Name: old.Name, Named: old.Named, Address: old.Address, Addresses: old.Addresses, Hostname: old.Hostname,
		ControlPlane: old.ControlPlane, SkipsRegistration: old.SkipsRegistration,
		Liveness: old.Liveness, Err: old.Err, DownSince: old.DownSince, PolledAt: old.PolledAt,
		Etcd: state.Etcd{MemberID: n.etcd.memberID},
	}
	n.logs, n.etcd.samples = logMemory{}, nil
	n.outdate()
}

// outdate marks what was read as merely last known, and asks for all of it.
func (n *tracked) outdate() {
	n.epoch++
	n.owed, n.identityDue = allParts, true
	n.etcd.owed, n.etcd.configDue = true, true
	n.edit((*state.TalosNode).Outdate)
}

// steer takes in what Kubernetes says about the node now.
func (n *tracked) steer(hint NodeHint) {
	hint.Addresses = appendHosts(nil, atMost(hint.Addresses, maxAddresses)...)
	wasKnown := n.hint.Name != ""
	switch moved := !slices.Equal(hint.Addresses, n.hint.Addresses); {
	case wasKnown && moved && len(hint.Addresses) > 0 && !overlap(hint.Addresses, n.view.Addresses):
		// No address in common: take it for a new machine under the old name.
		n.self, n.member, n.etcd.memberID, n.target = nil, member{}, 0, ""
		n.edit(func(v *state.TalosNode) {
			v.Liveness, v.Err, v.DownSince, v.PolledAt = state.Unchecked, state.ErrNotRead, time.Time{}, time.Time{}
		})
		n.reset()
		n.hurry = true
	case wasKnown && (moved || hint.State != n.hint.State), !n.inKubernetes && n.view.Liveness == state.Down:
		n.stirred = true
	}
	n.hint, n.inKubernetes, n.removed = hint, true, false
}

// demandLog starts or ends the reading of the kubelet's log.
func (n *tracked) demandLog(demanded bool) {
	if demanded == n.logDemanded {
		return
	}
	switch n.logDemanded = demanded; {
	case !demanded:
		n.edit(func(v *state.TalosNode) { v.KubeletLog = state.View[state.KubeletLog]{} })
	case n.logs.kubelet.everRead():
		// A demand that comes and goes must not get round the ration.
		n.stirred = true
	default:
		n.owed |= kubeletLogPart | staticPodsPart
	}
}

// setUnreached records a poll that did not reach the node.
func (n *tracked) setUnreached(liveness state.Liveness, err error, now time.Time) {
	n.edit(func(v *state.TalosNode) {
		v.Liveness, v.Err, v.PolledAt = liveness, err, now
		if liveness == state.Down && v.DownSince.IsZero() {
			v.DownSince = now
		}
	})
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(address string) bool { return slices.Contains(b, address) })
}

// unreachable reports whether the node cannot be asked although an endpoint works.
func (n *tracked) unreachable() bool {
	return errors.Is(n.view.Err, errNotForwarded) || errors.Is(n.view.Err, errNoAddress)
}
