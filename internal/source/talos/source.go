// Package talos polls the Talos API in the background with a reader's
// credential, and fills its part of the state.
package talos

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/inventory"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Source polls a Talos cluster. It is a prometheus.Collector of its own load.
//
// One loop decides what is due, and hands it to workers as jobs. A job takes what
// it needs under mu, does its I/O without, and returns to record the outcome.
type Source struct {
	prometheus.Collector
	opts  Options
	woken chan struct{}

	// Control planes, the liveness of workers and their details have a pool
	// each, so that none waits for another.
	control, polls, details *workerPool
	jobs                    sync.WaitGroup
	limits                  limits

	mu       sync.Mutex
	requests Requests
	// ignoredControllers begin as those of opts.
	ignoredControllers []string
	pool               *apid.Pool
	inventory          *inventory.Inventory
	// nodes follows inventory.All.
	nodes     []*node
	discovery discovery
	// turn is where in nodes the limited reads are offered first.
	turn int
	// settled is closed while nothing is awaited.
	settled chan struct{}
}

// New checks the talosconfig, and dials nothing. It returns ErrNotConfigured if
// there is none; one that is named may appear later.
func New(opts Options) (*Source, error) {
	opts = opts.withDefaults()
	s := &Source{opts: opts, woken: make(chan struct{}, 1), limits: newLimits(opts.Interval), inventory: inventory.New(), settled: make(chan struct{})}
	pool, err := apid.NewPool(apid.Options{
		Talosconfig: opts.Talosconfig, Context: opts.Context, Endpoints: opts.Endpoints, Nodes: opts.Nodes,
		Interval: opts.Interval, Timeout: opts.Timeout, Logger: opts.Logger,
	}, s.wake)
	if err != nil {
		return nil, err
	}
	s.pool, s.Collector, s.ignoredControllers = pool, pool, opts.IgnoredControllers
	slowAfter := min(opts.Interval/100, opts.Timeout/20)
	s.control = &workerPool{places: opts.Concurrency, slowAfter: slowAfter, group: &s.jobs}
	s.polls = &workerPool{places: opts.Concurrency, slowAfter: slowAfter, group: &s.jobs}
	s.details = &workerPool{places: max(opts.Concurrency/4, 1), slowAfter: opts.Timeout / 2, group: &s.jobs}
	return s, nil
}

// Snapshot returns what is known now, without I/O.
func (s *Source) Snapshot() *state.Talos {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := &state.Talos{Nodes: s.inventory.Views(), ClusterName: s.inventory.ClusterName, ClusterEndpoint: s.inventory.ClusterEndpoint}
	s.pool.Fill(snapshot)
	return snapshot
}

// IgnoreControllers replaces Options.IgnoredControllers.
func (s *Source) IgnoreControllers(patterns []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ignoredControllers = patterns
}

// Run polls until ctx ends. Call it once.
func (s *Source) Run(ctx context.Context) {
	defer s.stop()
	tick := time.NewTicker(min(max(s.opts.Interval/30, minPause), time.Second))
	defer tick.Stop()
	for ctx.Err() == nil {
		reloaded := s.pool.Reload()
		began := time.Now()
		s.step(ctx, began, reloaded)

		// A step looks at every node, so a pause in proportion keeps a burst of
		// wake-ups from costing the square of their number.
		select {
		case <-time.After(min(max(10*time.Since(began), minPause), time.Second/2)):
		case <-ctx.Done():
		}
		select {
		case <-s.woken:
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

const minPause = 5 * time.Millisecond

func (s *Source) stop() {
	for _, workers := range []*workerPool{s.control, s.polls, s.details} {
		workers.clear()
	}
	s.jobs.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.Close()
}

func (s *Source) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Settled waits until every known node has had its first full outcome, and all
// that the latest Request asked for has been read. Being blind is an outcome too,
// which Snapshot.Err gives. The only error is that of ctx.
func (s *Source) Settled(ctx context.Context) error {
	s.mu.Lock()
	settled := s.settled
	s.mu.Unlock()
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Source) setSettled(settled bool) {
	select {
	case <-s.settled:
		if !settled {
			s.settled = make(chan struct{})
		}
	default:
		if settled {
			close(s.settled)
		}
	}
}
