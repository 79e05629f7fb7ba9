package talos

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/inventory"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// node is all that is kept about one machine. Source.mu guards it.
type node struct {
	*inventory.Node
	liveness
	details details
	etcd    etcdProgress
	watches watches
	// requested is when each log was last wanted.
	requested map[state.LogRequest]time.Time
	// epoch counts resets, so that a job begun before one can be ignored.
	epoch int
}

func newNode(listed *inventory.Node) *node {
	n := &node{Node: listed, requested: map[state.LogRequest]time.Time{}}
	n.details.needs, n.details.round = make([]need, len(read.Readers)), rand.N(1<<20)
	n.outdate()
	return n
}

func (n *node) takeChanges() {
	if n.Changes.Replaced {
		n.reset()
	}
	if n.Changes.Role {
		n.details.raise(required, everything)
		n.etcd.required, n.etcd.scheduled = true, true
	}
	n.pollNow = n.pollNow || n.Changes.Replaced || n.Changes.Addressed
	n.changeHinted = n.changeHinted || n.Changes.Hinted
	n.Changes = inventory.Changes{}
}

// reset drops what was read from an earlier boot, or from another machine.
func (n *node) reset() {
	old := n.View
	n.View = &state.TalosNode{
		Name: old.Name, Named: old.Named, Address: old.Address, Addresses: old.Addresses, Hostname: old.Hostname,
		ControlPlane: old.ControlPlane, SkipsRegistration: old.SkipsRegistration,
		Liveness: old.Liveness, Err: old.Err, DownSince: old.DownSince, PolledAt: old.PolledAt,
		Etcd: state.Etcd{MemberID: n.MemberID},
	}
	n.details.memory, n.etcd.samples = read.Memory{}, nil
	for request := range old.Logs {
		n.View.SetLog(request, state.View[[]cause.Line]{})
	}
	n.outdate()
}

// outdate marks what was read as merely last known, and asks for all of it.
func (n *node) outdate() {
	n.epoch++
	n.requireAll(everything)
	n.Edit(func(v *state.TalosNode) {
		v.Outdate()
		for request, view := range v.Logs {
			v.SetLog(request, state.View[[]cause.Line]{Data: view.Data})
		}
	})
}

func (n *node) requireAll(readers func(*read.Reader) bool) {
	n.details.raise(required, readers)
	n.identityDue, n.etcd.required, n.etcd.configDue = true, true, true
}

func (n *node) route(ctx context.Context) *apid.Route { return n.via.Route(ctx, n.Target) }

// retry reports whether to drop a read that an endpoint's failure spoiled, and
// then asks for a poll to find another way. A second in a row is kept, so that
// a read that never gets through does not pass for fresh.
func (s *Source) retry(n *node, r *apid.Route, retrying *bool) bool {
	if *retrying = r.Broken() && !*retrying; *retrying {
		n.pollNow = true
		s.wake()
	}
	return *retrying
}
