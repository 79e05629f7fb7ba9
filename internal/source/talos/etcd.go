package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/proto"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// etcdProgress is what is kept about a node's member between polls.
type etcdProgress struct {
	samples []raftSample

	// Settled waits for a poll that is required.
	scheduled, required, reading, configDue, retrying bool
}

type raftSample struct {
	index uint64
	at    time.Time
}

// sample records a raft index, and returns the latest that is a whole interval
// old, or 0. The poll before may have been only a moment ago, out of turn.
func (p *etcdProgress) sample(index uint64, now time.Time, interval time.Duration) uint64 {
	p.samples = append(p.samples, raftSample{index, now})
	for len(p.samples) > 1 && now.Sub(p.samples[1].at) >= interval {
		p.samples = p.samples[1:]
	}
	if now.Sub(p.samples[0].at) < interval {
		return 0
	}
	return p.samples[0].index
}

// pollEtcd is a job of its own, so that an etcd that hangs holds up nothing else.
func (s *Source) pollEtcd(ctx context.Context, n *node) {
	s.mu.Lock()
	r, before, epoch, withConfig := n.route(ctx), n.View, n.epoch, n.etcd.configDue
	n.etcd.reading = before.Liveness == state.Up
	s.mu.Unlock()
	if before.Liveness != state.Up {
		return
	}

	var etcd state.Etcd
	config := state.View[read.EtcdConfig]{}
	read.Together(
		func() { etcd = read.Etcd(witnessedEtcd{r, s.opts.Timeout}, before) },
		func() {
			if withConfig {
				config = state.Outcome(read.EtcdSettings(r))
			}
		},
	)

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.wake()
	n.etcd.reading = false
	if n.epoch != epoch || ctx.Err() != nil || s.retry(n, r, &n.etcd.retrying) {
		return
	}
	n.etcd.required, n.etcd.configDue = false, n.etcd.configDue && config.Err() != nil
	if id := cmp.Or(etcd.Status.Data.MemberID, config.Data.MemberID); id != 0 {
		n.MemberID = id
	}
	if status := &etcd.Status.Data; etcd.Status.Err() == nil {
		status.PreviousRaftIndex = n.etcd.sample(status.RaftIndex, time.Now(), s.opts.Interval)
	}
	if etcd.Members.Err() == nil && !reflect.DeepEqual(etcd.Members.Data, s.inventory.EtcdMembers) {
		s.inventory.EtcdMembers, s.inventory.Dirty = etcd.Members.Data, true
	}
	n.Edit(func(v *state.TalosNode) {
		v.Etcd.Status.Update(etcd.Status)
		v.Etcd.Members.Update(etcd.Members)
		v.Etcd.Alarms.Update(etcd.Alarms)
		if config.Err() == nil {
			v.Etcd.QuotaBytes = config.Data.Quota
		}
	})
	s.inventory.MatchEtcdMember(n.Node)
}

// witnessedEtcd lays silence on a call for etcd's status to etcd only if the node
// answers something else meanwhile. An apid that has just frozen or died gives
// the same error.
type witnessedEtcd struct {
	*apid.Route
	timeout time.Duration
}

func (w witnessedEtcd) Call(method string, request, reply proto.Message) error {
	if method != machine.MachineService_EtcdStatus_FullMethodName {
		return w.Route.Call(method, request, reply)
	}
	nodeAnswers := func() bool {
		_, err := read.Version(w.Aside())
		return err == nil
	}
	began := time.Now()
	var witnessed atomic.Bool
	defer time.AfterFunc(w.timeout/3, func() { witnessed.Store(nodeAnswers() && time.Since(began) < w.timeout-w.timeout/10) }).Stop()

	err := w.Route.Call(method, request, reply)
	if errors.Is(err, apid.ErrNoAnswer) && (witnessed.Load() || time.Since(began) < w.timeout && nodeAnswers()) {
		return err
	}
	if errors.Is(err, apid.ErrNoAnswer) || errors.Is(err, apid.ErrEndpoint) {
		return fmt.Errorf("%w: the node itself did not answer", state.ErrNotRead)
	}
	return err
}
