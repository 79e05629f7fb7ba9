// Package apimetrics follows a few of the API servers' own counters.
package apimetrics

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A Sampler reads each server's /metrics at intervals.
type Sampler struct {
	Router   *route.Router
	Interval time.Duration
	// SlowWrite gives the threshold, which a reload can change.
	SlowWrite func() time.Duration
	// MinSamples is how many it takes before the view is fresh.
	MinSamples int
	// WantsSize reports whether etcd's size is of any use.
	WantsSize func() bool

	mu sync.Mutex
	// samples counts the rounds in which any server could be read.
	samples int
	data    []*state.APIServerMetrics
	freshAt time.Time
	// err is set while no server's metrics can be read, since failingSince.
	err          error
	failingSince time.Time
}

// A read is the plan for reading one server, and then the outcome.
type read struct {
	address, node string
	// via is the session to use, which keeps to one process behind a load balancer.
	via    *route.Session
	sample *sample
	err    error
}

// Run samples until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	r := s.Router
	var histories map[string]*history
	var reads []*read
	for r.Await(ctx, func() bool { reads = s.plan(); return len(reads) > 0 }) {
		began, untried := time.Now(), countUntried(reads)
		var group sync.WaitGroup
		for _, read := range reads {
			if read.err == nil {
				group.Go(func() {
					// The size is left out if etcd takes a second to answer, and the first round may be the only one.
					for range 3 {
						if read.err = s.take(ctx, read); read.err != nil || read.sample.etcdSize > 0 || s.Sampled() || !s.WantsSize() {
							return
						}
					}
				})
			}
		}
		group.Wait()
		if ctx.Err() != nil {
			return
		}

		var failed error
		if histories, failed = s.record(reads, histories, began); failed == nil {
			route.Sleep(ctx, s.Interval)
			continue
		}
		recoveries := r.Status().Recoveries
		route.Sleep(ctx, client.RetryAfter(failed))
		r.AwaitFor(ctx, min(s.Interval, 2*r.ProbeInterval), func() bool {
			// Each instance's probe notices a recovery in its own time.
			return r.Status().Recoveries != recoveries || countUntried(s.plan()) < untried
		})
	}
}

// countUntried counts the servers that a plan leaves alone, as their probes fail.
func countUntried(plan []*read) (untried int) {
	for _, read := range plan {
		if read.err != nil {
			untried++
		}
	}
	return untried
}

func (s *Sampler) plan() (reads []*read) {
	probes, status := s.Router.Probes(), s.Router.Status()
	for _, probe := range probes.Data.Instances {
		if probe.EverAnswered {
			reads = append(reads, &read{address: probe.Address, node: probe.Node, err: probe.Err})
		}
	}
	switch configured := probes.Data.Configured; {
	case len(reads) > 0 || probes.FreshAt.IsZero():
	case status.Session != nil:
		reads = append(reads, &read{address: configured.Address, via: status.Session})
	case status.Err != nil:
		reads = append(reads, &read{address: configured.Address, err: configured.Err})
	}
	return reads
}

func (s *Sampler) take(ctx context.Context, read *read) error {
	r := s.Router
	request := func(ctx context.Context, c *client.Conn) error {
		// A server takes some 20 seconds to answer while one of its etcd servers is down.
		return c.Read(ctx, "/metrics", 6*r.Timeout, 12*r.Timeout, func(body io.Reader) (err error) {
			read.sample, err = readSample(body, s.SlowWrite())
			return err
		})
	}
	if read.via != nil {
		return read.via.Do(ctx, request)
	}
	server := r.Configured()
	if read.address != server.Address {
		server = client.Instance(read.address)
	}
	c, err := r.Connect(server, r.Timeout)
	if err != nil {
		return err
	}
	defer c.Close()
	return request(ctx, c)
}

// record returns the histories of the servers that are still read, and an error if none could be.
func (s *Sampler) record(reads []*read, previous map[string]*history, began time.Time) (histories map[string]*history, failed error) {
	histories = map[string]*history{}
	var data []*state.APIServerMetrics
	succeeded := false
	for _, read := range reads {
		if read.err != nil {
			read.err = client.Failure("get /metrics from "+read.address, read.err)
		}
		h := cmp.Or(previous[read.address], &history{})
		h.record(read.sample, read.err, s.Router.ClusterTime(began))
		histories[read.address], data = h, append(data, h.view(read.address, read.node))
		failed, succeeded = cmp.Or(failed, read.err), succeeded || read.err == nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if succeeded {
		s.samples, s.freshAt, failed = s.samples+1, began, nil
	} else if s.err == nil {
		s.failingSince = began
	}
	s.data, s.err = data, failed
	return histories, failed
}

// Sampled reports whether the first round has had its outcome.
func (s *Sampler) Sampled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data != nil
}

// View returns what the latest samples say.
func (s *Sampler) View() state.View[[]*state.APIServerMetrics] {
	routeErr, staleAfter := s.Router.Status().Err, s.Router.StaleAfter()
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.freshAt.IsZero():
		err = cmp.Or(s.err, routeErr, state.ErrNotRead)
	case s.err != nil && time.Since(s.failingSince) > staleAfter:
		err = s.err
	case s.samples < s.MinSamples:
		err = fmt.Errorf("it takes %d samples, %s apart, to judge etcd writes and webhook calls", s.MinSamples, s.Interval)
	case time.Since(s.freshAt) > s.Interval+staleAfter:
		// A read may hang half-way. An error of the route is not enough alone,
		// since a server that has lost etcd still serves its metrics.
		err = routeErr
	}
	view := state.Outcome(s.data, err)
	view.FreshAt = s.freshAt
	return view
}
