// Package talos polls the Talos API in the background with a reader's
// credential, and fills its part of the state.
package talos

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Source polls a Talos cluster. It is a prometheus.Collector of its own load.
//
// One loop decides what is due, and hands it to lanes as jobs. A job takes what
// it needs under mu, does its I/O without, and returns to record the outcome.
type Source struct {
	opts Options
	load *load
	// file belongs to the loop.
	file *talosconfig
	wake chan struct{}

	// Control planes, the liveness of workers and their details have a lane
	// each, so that none waits for another.
	control, pulses, details *lane
	jobs                     sync.WaitGroup

	mu     sync.Mutex
	demand Demand
	pool   pool
	roster roster
	// ration limits the reads that workers ask for beyond the routine, and turn
	// is where in the roster it is offered first.
	ration *rate.Limiter
	turn   int
	// settled is closed while nothing is awaited.
	settled chan struct{}
}

// New checks the talosconfig, and dials nothing. It returns ErrNotConfigured if
// there is none; one that is named may appear later.
func New(opts Options) (*Source, error) {
	opts = opts.withDefaults()
	file, err := openTalosconfig(opts)
	if err != nil {
		return nil, err
	}
	s := &Source{
		opts:    opts,
		load:    newLoad(),
		file:    file,
		wake:    make(chan struct{}, 1),
		roster:  newRoster(),
		ration:  rate.NewLimiter(rate.Every(opts.Interval/rationPerInterval), rationBurst),
		settled: make(chan struct{}),
	}
	s.pool = pool{opts: opts, load: s.load, changed: s.nudge, blind: state.ErrNotRead, started: time.Now()}
	patience := min(opts.Interval/100, opts.Timeout/20)
	s.control = &lane{places: opts.Concurrency, patience: patience, group: &s.jobs}
	s.pulses = &lane{places: opts.Concurrency, patience: patience, group: &s.jobs}
	s.details = &lane{places: max(opts.Concurrency/4, 1), patience: opts.Timeout / 2, group: &s.jobs}
	return s, nil
}

// Run polls until ctx ends. Call it once.
func (s *Source) Run(ctx context.Context) {
	defer s.stop()
	tick := time.NewTicker(min(max(s.opts.Interval/30, minPause), time.Second))
	defer tick.Stop()
	var reloaded time.Time
	for ctx.Err() == nil {
		if time.Since(reloaded) >= retryPeriod(s.opts) {
			reloaded = time.Now()
			s.reload()
		}
		began := time.Now()
		s.step(ctx, began)

		// A step looks at every node, so a pause in proportion keeps a burst of
		// wake-ups from costing the square of their number.
		select {
		case <-time.After(min(max(10*time.Since(began), minPause), time.Second/2)):
		case <-ctx.Done():
		}
		select {
		case <-s.wake:
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

const minPause = 5 * time.Millisecond

func (s *Source) reload() {
	before, failedBefore := s.file.current, s.file.err != nil
	s.file.reload()
	switch {
	case s.file.current != before:
		s.opts.Logger.Info("Loaded the talosconfig", "file", s.file.path)
	case s.file.err != nil && !failedBefore:
		s.opts.Logger.Warn("Keeping the last good talosconfig", "err", s.file.err)
	}
}

func (s *Source) stop() {
	for _, l := range []*lane{s.control, s.pulses, s.details} {
		l.clear()
	}
	s.jobs.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.close()
}

func (s *Source) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Snapshot returns what is known now, without I/O.
func (s *Source) Snapshot() *state.Talos {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := &state.Talos{
		Freshness:       state.Freshness{FreshAt: s.pool.freshAt},
		Endpoints:       s.pool.views(),
		Nodes:           s.roster.views(),
		ClusterEndpoint: s.roster.clusterEndpoint,
	}
	snapshot.SetErr(s.pool.blind)
	if c := s.pool.credential; c != nil {
		snapshot.CredentialIssued, snapshot.CredentialExpiry = c.issued, c.expiry
	}
	return snapshot
}

// Steer tells the source what the rest of the exporter knows and needs. It does
// not wait for anything to be read, and keeps no reference to demand.
func (s *Source) Steer(demand Demand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if demand.equal(s.demand) {
		return
	}
	demand.KubeletLogs, demand.Nodes = maps.Clone(demand.KubeletLogs), slices.Clone(demand.Nodes)
	for i, hint := range demand.Nodes {
		demand.Nodes[i].Addresses = slices.Clone(hint.Addresses)
	}
	s.demand, s.roster.dirty = demand, true
	s.setSettled(false)
	s.nudge()
}

func (d Demand) equal(other Demand) bool {
	return d.NodesFresh == other.NodesFresh && d.NoKubernetes == other.NoKubernetes &&
		maps.Equal(d.KubeletLogs, other.KubeletLogs) &&
		slices.EqualFunc(d.Nodes, other.Nodes, func(a, b NodeHint) bool {
			return a.Name == b.Name && a.State == b.State && a.ControlPlane == b.ControlPlane && slices.Equal(a.Addresses, b.Addresses)
		})
}

// Settled waits until every known node has had its first full outcome, and all
// that the latest Steer asked for has been read. Being blind is an outcome too,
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
