package talos

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// etcdProgress is what is kept about a node's member between polls.
type etcdProgress struct {
	// memberID is as the node itself gave it.
	memberID uint64
	// waiting is set while etcd has not run since boot.
	waiting bool
	samples []raftSample

	// Settled waits for a poll that is owed.
	due, owed, reading, configDue, doubted bool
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
func (s *Source) pollEtcd(ctx context.Context, n *tracked) {
	s.mu.Lock()
	r, before, epoch, withConfig := &route{link: n.via, target: n.target}, n.view, n.epoch, n.etcd.configDue
	n.etcd.reading = before.Liveness == state.Up
	s.mu.Unlock()
	if before.Liveness != state.Up {
		return
	}

	var etcd state.Etcd
	config := state.View[etcdConfig]{}
	together(
		func() { etcd = readEtcd(ctx, r, before) },
		func() {
			if withConfig {
				config = state.Outcome(readEtcdConfig(ctx, r))
			}
		},
	)

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.nudge()
	n.etcd.reading = false
	if n.epoch != epoch || ctx.Err() != nil || s.doubt(n, r, &n.etcd.doubted) {
		return
	}
	n.etcd.owed, n.etcd.configDue = false, n.etcd.configDue && config.Err() != nil
	if id := cmp.Or(etcd.Status.Data.MemberID, config.Data.memberID); id != 0 {
		n.etcd.memberID = id
	}
	if status := &etcd.Status.Data; etcd.Status.Err() == nil {
		status.PreviousRaftIndex = n.etcd.sample(status.RaftIndex, time.Now(), s.opts.Interval)
	}
	if etcd.Members.Err() == nil && !reflect.DeepEqual(etcd.Members.Data, s.roster.etcdMembers) {
		s.roster.etcdMembers, s.roster.dirty = etcd.Members.Data, true
	}
	n.edit(func(v *state.TalosNode) {
		v.Etcd.Status.Update(etcd.Status)
		v.Etcd.Members.Update(etcd.Members)
		v.Etcd.Alarms.Update(etcd.Alarms)
		if config.Err() == nil {
			v.Etcd.QuotaBytes = config.Data.quota
		}
	})
	s.roster.matchEtcdMember(n)
}
