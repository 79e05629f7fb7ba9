package kube

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

const concurrentErrands = 4

// An errand is one request about one pod.
type errand struct {
	node string
	run  func(context.Context, *session) error
}

// errands is a kind of request that stuck pods give cause for.
type errands struct {
	// burst may be made at once, and perInterval in each ProbeInterval after that.
	burst, perInterval int
	// due runs under the lock, and calls offer with each errand, urgent ones first.
	due func(now time.Time, offer func(errand))
	// firstDone is set once the first batch is over.
	firstDone *bool
}

// keepRunning runs errands in batches, however many are due, at a pace that
// drops as the server slows and stops while it sheds load.
func (s *Source) keepRunning(ctx context.Context, e errands) {
	s.await(ctx, func() bool {
		return s.route.usable && s.allSettled([]*feed{s.stuck.selected.feed, s.sandboxes.events})
	})
	limiter := rate.NewLimiter(rate.Every(s.options.ProbeInterval/time.Duration(e.perInterval)), e.burst)
	served := map[string]time.Time{}
	for {
		current := s.usableSession(ctx)
		if current == nil {
			return
		}
		now := time.Now()
		budget := int(limiter.TokensAt(now))
		byNode := map[string][]errand{}
		s.locked(func() {
			// Only once the first batch is over does a 429 at start-up count.
			throttled := *e.firstDone && now.Sub(s.throttledAt) < 3*s.options.ProbeInterval
			if budget == 0 || throttled || !s.isFresh(s.stuck.selected.feed, now) || !s.isFresh(s.sandboxes.events, now) {
				return
			}
			e.due(now, func(one errand) {
				if len(byNode[one.node]) < budget {
					byNode[one.node] = append(byNode[one.node], one)
				}
			})
		})
		batch := takeTurns(byNode, served, budget, now)
		limiter.AllowN(now, len(batch))

		rest := s.options.tick()
		if err := s.runBatch(ctx, current, batch); err != nil && ctx.Err() == nil {
			s.options.Logger.Debug("Could not look up a stuck pod", "err", failure("", err))
			rest = max(s.options.ProbeInterval, retryAfter(err))
		}
		s.locked(func() {
			if !*e.firstDone {
				*e.firstDone = true
				s.announce()
			}
		})
		sleep(ctx, max(rest, min(10*time.Since(now), 6*s.options.ProbeInterval)))
	}
}

// takeTurns picks errands node by node, longest unserved first, so that one
// crowded node cannot keep the others unexplained.
func takeTurns(byNode map[string][]errand, served map[string]time.Time, budget int, now time.Time) (batch []errand) {
	if len(byNode) > 0 {
		maps.DeleteFunc(served, func(node string, _ time.Time) bool { return byNode[node] == nil })
	}
	nodes := slices.SortedFunc(maps.Keys(byNode), func(a, b string) int { return served[a].Compare(served[b]) })
	for turn := range budget {
		for _, node := range nodes {
			if turn < len(byNode[node]) && len(batch) < budget {
				batch, served[node] = append(batch, byNode[node][turn]), now
			}
		}
	}
	return batch
}

// runBatch starts no errand after one has failed, or after Timeout.
func (s *Source) runBatch(ctx context.Context, current *session, batch []errand) error {
	began := time.Now()
	var failed atomic.Bool
	var group errgroup.Group
	group.SetLimit(concurrentErrands)
	for _, one := range batch {
		group.Go(func() error {
			if failed.Load() || time.Since(began) > s.options.Timeout {
				return nil
			}
			err := one.run(ctx, current)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}
