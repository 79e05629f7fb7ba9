// Package kube reads a Kubernetes cluster in the background, and fills its part
// of the state. Each input has a file here. The folders below do the reading.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Metrics describes what a Source exports about its own load on the cluster.
var Metrics = client.Metrics

// Source reads one cluster. Its methods are safe for concurrent use. It is a prometheus.Collector.
type Source struct {
	*client.Load
	options Options
	router  *route.Router
	readers map[state.Input]func(*input)
	inputs  []*input
	workers sync.WaitGroup
	// running is the context of Run, from which a worker may start others.
	running context.Context
	// filling lets one snapshot be made at a time.
	filling sync.Mutex

	// These are shared between inputs, and stay empty unless their own is read.
	nodes      store.Table[state.KubeNode]
	mirrorPods store.Table[state.MirrorPod]
	kubeadm    store.Table[state.KubeadmConfig]
	sandboxes  *sandbox.Tracker
	// onlyCallsTell, if set, reports whether any webhook can be judged only by the servers' metrics.
	onlyCallsTell func() bool
	// settings are what Reload can change.
	settings atomic.Pointer[Settings]

	advertised     store.Table[apiEndpoints]
	advertisedFeed *store.Feed
	locations      atomic.Pointer[Locations]
	podLogs        podLogs
}

// New returns a Source that reads nothing until it is run.
func New(options Options) (*Source, error) {
	if options.Config == nil {
		return nil, ErrNotConfigured
	}
	if min(options.Timeout, options.ProbeInterval, options.MetricsInterval, options.SlowWrite) < 0 {
		return nil, errors.New("a Kubernetes interval or timeout is negative")
	}
	if options.ClusterEndpoint != "" && route.EndpointAddress(options.ClusterEndpoint) == "" {
		return nil, errors.New("the cluster endpoint is not a host, a host and port, or a URL")
	}
	for _, input := range options.Inputs {
		if readers[input] == nil {
			return nil, fmt.Errorf("no Kubernetes input is called %q", input)
		}
	}
	options = options.withDefaults()
	dialer, err := client.NewDialer(options.Config, options.Timeout)
	if err != nil {
		return nil, fmt.Errorf("load Kubernetes credentials: %w", err)
	}
	s := plan(options, route.New(dialer, route.Timing{Timeout: options.Timeout, ProbeInterval: options.ProbeInterval}, options.Logger))
	s.Load = dialer.Load
	return s, nil
}

// Run reads the cluster until ctx ends, and then waits for its workers. It
// must be called only once.
func (s *Source) Run(ctx context.Context) {
	s.running = ctx
	for _, in := range s.inputs {
		for _, feed := range in.feeds {
			s.workers.Go(func() { feed.Run(ctx) })
		}
		if in.run != nil {
			s.workers.Go(func() { in.run(ctx) })
		}
	}
	s.workers.Go(func() { s.podLogs.run(ctx, s.router) })
	s.router.Run(ctx)
	s.workers.Wait()
}

// Reload takes the settings of a new configuration.
func (s *Source) Reload(settings Settings) {
	settings.SlowWrite = cmp.Or(settings.SlowWrite, DefaultSlowWrite)
	s.settings.Store(&settings)
}

// Settled waits until every input has had its first outcome, be it success or
// failure, and so has everything that those outcomes gave cause to read.
func (s *Source) Settled(ctx context.Context) error {
	for !s.settled() {
		if !route.Sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *Source) settled() bool {
	status := s.router.Status()
	if !s.locateServers() {
		return false
	}
	if status.Err != nil {
		// The route is about to move to an instance that is ready.
		return !slices.ContainsFunc(s.router.Probes().Data.Instances, func(probe state.Probe) bool { return probe.Ready })
	}
	unread, _ := s.podLogs.unread()
	return status.VersionAsked && len(unread) == 0 && !slices.ContainsFunc(s.inputs, func(in *input) bool {
		return !store.Settled(in.feeds...) || in.settled != nil && !in.settled()
	})
}

// Snapshot returns what is known now. It does no I/O.
func (s *Source) Snapshot() *state.Kubernetes {
	s.filling.Lock()
	defer s.filling.Unlock()
	status := s.router.Status()
	k := &state.Kubernetes{ClockOffset: status.ClockOffset, Minor: status.Minor}
	k.CredentialIssued, k.CredentialExpiry = s.router.CertificateLife()
	_, k.PodLogs = s.podLogs.unread()
	for _, in := range s.inputs {
		if in.fill != nil {
			// Freshness is taken first, so the data is no older than it says.
			*k.Freshness(in.name) = store.Freshness(in.feeds...)
			in.fill(k)
		}
	}
	return k
}
