package kube

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// serverCounts is what the API servers' own metrics have said.
type serverCounts struct {
	sampled bool
	data    []*state.APIServerMetrics
	freshAt time.Time
	// err is set while no server's metrics can be read, since failingSince.
	err          error
	failingSince time.Time
}

// A metricsRead is the plan for reading one server, and then the outcome.
type metricsRead struct {
	server
	node string
	// via is the session to use, which keeps to one process behind a load balancer.
	via    *session
	sample *sample
	err    error
}

func (s *Source) keepCounting(ctx context.Context) {
	histories := map[string]*history{}
	for {
		var reads []*metricsRead
		if !s.await(ctx, func() bool {
			reads = s.planMetricsReads()
			return len(reads) > 0
		}) {
			return
		}
		began, untried := time.Now(), countUntried(reads)
		var group sync.WaitGroup
		for _, read := range reads {
			if read.err == nil {
				group.Go(func() { read.sample, read.err = s.readMetrics(ctx, read) })
			}
		}
		group.Wait()
		if ctx.Err() != nil {
			return
		}

		var failed error
		var recoveries int
		s.locked(func() {
			histories = s.recordMetricsReads(reads, histories, began)
			failed, recoveries = s.counts.err, s.route.recoveries
		})
		wait := s.options.MetricsInterval
		if failed != nil {
			wait = min(wait, 2*s.options.ProbeInterval)
		}
		sleep(ctx, retryAfter(failed))
		s.awaitFor(ctx, wait, nil, func() bool {
			// Each instance's probe notices a recovery in its own time.
			return failed != nil && (s.route.recoveries != recoveries || countUntried(s.planMetricsReads()) < untried)
		})
	}
}

// countUntried counts the servers that a plan leaves alone, as their probes fail.
func countUntried(plan []*metricsRead) (untried int) {
	for _, read := range plan {
		if read.err != nil {
			untried++
		}
	}
	return untried
}

func (s *Source) planMetricsReads() (reads []*metricsRead) {
	if !s.probes.firstRoundDone {
		return nil
	}
	for _, t := range s.probes.instances {
		if t.everAnswered {
			reads = append(reads, &metricsRead{server: t.server, node: t.node, err: t.latest.err})
		}
	}
	if len(reads) > 0 || !s.route.usable && s.route.trouble == nil {
		return reads
	}
	configured := s.probes.configured
	read := &metricsRead{server: configured.server, err: configured.latest.err}
	if s.route.usable {
		read.via, read.err = s.route.session, nil
	}
	return []*metricsRead{read}
}

func (s *Source) readMetrics(ctx context.Context, read *metricsRead) (taken *sample, err error) {
	// A server takes some 20 seconds to answer while one of its etcd servers is down.
	r := request{verb: verbGet, path: "/metrics", accept: "text/plain", timeout: s.options.bulkTimeout(), answerTimeout: 6 * s.options.Timeout}
	parse := func(body io.Reader, _ format) (err error) {
		taken, err = readSample(body, s.options.SlowWrite)
		return err
	}
	if read.via != nil {
		err = s.callOn(ctx, read.via, r, parse)
		return taken, err
	}
	c, err := s.dialer.connect(read.server, s.options.Timeout)
	if err != nil {
		return nil, err
	}
	defer c.close()
	err = s.call(ctx, c, r, parse)
	return taken, err
}

// recordMetricsReads returns the histories of the servers that are still read.
func (s *Source) recordMetricsReads(reads []*metricsRead, previous map[string]*history, began time.Time) map[string]*history {
	c := &s.counts
	histories := map[string]*history{}
	var data []*state.APIServerMetrics
	var failed error
	succeeded := false
	for _, read := range reads {
		if read.err != nil {
			read.err = failure("get /metrics from "+read.address, read.err)
		}
		h := cmp.Or(previous[read.address], &history{})
		h.record(read.sample, read.err, s.clusterTime(began))
		histories[read.address], data = h, append(data, h.view(read.address, read.node))
		failed, succeeded = cmp.Or(failed, read.err), succeeded || read.err == nil
	}
	if succeeded {
		c.freshAt, failed = began, nil
	} else if c.err == nil {
		c.failingSince = began
	}
	c.sampled, c.data, c.err = true, data, failed
	s.announce()
	return histories
}

func (s *Source) countsView(now time.Time) state.View[[]*state.APIServerMetrics] {
	c := &s.counts
	view := state.View[[]*state.APIServerMetrics]{Data: c.data, Freshness: state.Freshness{FreshAt: c.freshAt}}
	view.SetErr(nil)
	switch {
	case s.options.Once && s.inputs[state.APIServerCounts]:
		view.FreshAt = now
	case c.freshAt.IsZero():
		view.SetErr(cmp.Or(c.err, s.route.trouble, state.ErrNotRead))
	case c.err != nil && now.Sub(c.failingSince) > s.options.patience():
		view.SetErr(c.err)
	case now.Sub(c.freshAt) > s.options.MetricsInterval+s.options.patience():
		// A read may hang half-way. Trouble alone is not enough, since a server
		// that has lost etcd still serves its metrics.
		view.SetErr(s.route.trouble)
	}
	return view
}
