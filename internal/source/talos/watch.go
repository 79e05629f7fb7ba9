package talos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxWatchedNodes bounds the streams, of which a node has seven. All of them live
// in an endpoint's apid, which may have only 40 MiB.
const maxWatchedNodes = 7

// watches tell of a change on a control plane before its next poll would. They
// prove nothing: a stream goes silent when its node loses power.
type watches struct {
	// stop is nil unless they are running, over path.
	stop context.CancelFunc
	path watchPath
	// changed holds what has changed since actedAt.
	changed []read.Key
	actedAt time.Time
}

// watchPath differs once the streams may have been left behind.
type watchPath struct {
	via    *apid.Link
	target string
	epoch  int
}

// watchedKeys returns the kinds that the inputs in use depend on.
func watchedKeys(opts Options) []read.Key {
	var keys []read.Key
	if opts.needs(state.Services) {
		keys = append(keys, read.ServicesKey)
	}
	if opts.needs(state.Machines) {
		keys = append(keys, read.MachineStatusKey)
	}
	for _, r := range read.Readers {
		for _, key := range r.Watch {
			if opts.needs(r.Input) && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// keepWatches runs the watches of the first control planes that answer.
func (s *Source) keepWatches(ctx context.Context, now time.Time) {
	watched := 0
	for _, n := range s.nodes {
		w, path := &n.watches, watchPath{n.via, n.Target, n.epoch}
		wanted := n.View.ControlPlane && n.View.Liveness == state.Up && watched < maxWatchedNodes
		if w.stop != nil && (!wanted || path != w.path) {
			w.stop()
			w.stop, w.changed = nil, watchedKeys(s.opts)
		}
		if !wanted {
			continue
		}
		if watched++; w.stop == nil {
			var watching context.Context
			watching, w.stop = context.WithCancel(ctx)
			w.path = path
			for _, key := range watchedKeys(s.opts) {
				route := n.route(watching)
				s.jobs.Go(func() { s.watch(watching, n, route, key) })
			}
		}
		// A crash loop changes something every few seconds.
		if len(w.changed) > 0 && now.Sub(w.actedAt) >= s.opts.Interval/10 {
			n.details.raise(scheduled, func(r *read.Reader) bool {
				return slices.ContainsFunc(r.Watch, func(key read.Key) bool { return slices.Contains(w.changed, key) })
			})
			n.pollNow, w.changed, w.actedAt = true, nil, now
		}
	}
}

func (s *Source) watch(ctx context.Context, n *node, route *apid.Route, key read.Key) {
	changed := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !slices.Contains(n.watches.changed, key) {
			n.watches.changed = append(n.watches.changed, key)
		}
		s.wake()
	}
	for {
		if err := route.Watch(key, changed); errors.Is(err, state.ErrUnavailable) || errors.Is(err, state.ErrDenied) {
			return
		}
		select {
		case <-time.After(s.opts.Interval):
			changed() // Or may have, meanwhile.
		case <-ctx.Done():
			return
		}
	}
}
