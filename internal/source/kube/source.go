// Package kube reads a Kubernetes cluster in the background, and fills its part of the state.
package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Source reads one cluster. Its methods are safe for concurrent use.
type Source struct {
	options Options
	inputs  map[state.Input]bool
	dialer  *dialer
	load    load
	workers sync.WaitGroup

	// mu guards all that follows, and the feeds, tables and targets within.
	// Requests, decoding and slimming happen outside it.
	mu sync.Mutex
	// running is the context of Run, from which workers are started at any time.
	running   context.Context
	announced chan struct{}
	feeds     map[state.Input][]*feed

	route        route
	probes       probes
	clockOffset  time.Duration
	minor        int
	versionAsked bool
	throttledAt  time.Time

	nodes       *table[state.KubeNode]
	mirrorPods  *table[state.MirrorPod]
	kubeadm     *table[state.KubeadmConfig]
	apiServices *table[state.APIService]
	servingCSRs *table[state.ServingCSR]
	workloads   union[state.Workload]
	addonPods   union[state.AddonPod]
	leases      union[lease]
	rbac        rbacTables
	policies    policyTables
	webhooks    webhookTables
	sandboxes   sandboxes
	stuck       stuckPods
	counts      serverCounts
}

// New returns a Source that reads nothing until it is run.
func New(options Options) (*Source, error) {
	if options.Config == nil {
		return nil, ErrNotConfigured
	}
	if min(options.Timeout, options.ProbeInterval, options.MetricsInterval, options.SlowWrite) < 0 {
		return nil, errors.New("a Kubernetes interval or timeout is negative")
	}
	if options.ClusterEndpoint != "" && endpointAddress(options.ClusterEndpoint) == "" {
		return nil, errors.New("the cluster endpoint is not a host, a host and port, or a URL")
	}
	for _, input := range options.Inputs {
		if !slices.Contains(state.KubeInputs, input) {
			return nil, fmt.Errorf("no Kubernetes input is called %q", input)
		}
	}
	dialer, err := newDialer(options.Config)
	if err != nil {
		return nil, fmt.Errorf("load Kubernetes credentials: %w", err)
	}
	return &Source{
		options:   options.withDefaults(),
		inputs:    withDependencies(options.Inputs),
		dialer:    dialer,
		load:      newLoad(),
		announced: make(chan struct{}),
		route:     route{doubt: newSignal()},
	}, nil
}

// Run reads the cluster until ctx ends, and then waits for its workers. It
// must be called only once.
func (s *Source) Run(ctx context.Context) {
	s.locked(func() {
		s.running = ctx
		s.start()
		s.announce()
	})
	for tidied := time.Now(); ctx.Err() == nil; {
		s.awaitFor(ctx, s.options.tick(), nil, func() bool {
			s.updateProbes()
			return false
		})
		if now := time.Now(); now.Sub(tidied) > s.options.ProbeInterval {
			tidied = now
			s.locked(func() { s.forgetSandboxFailures(now) })
		}
	}
	// Once the lock has been free, nothing is between spawn's check and its start.
	s.locked(s.announce)
	s.workers.Wait()
}

// spawn starts a worker, which ends with Run or when stopped. It needs the lock.
func (s *Source) spawn(work func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(s.running)
	if ctx.Err() == nil {
		s.workers.Go(func() { work(ctx) })
	}
	return stop
}

func (s *Source) start() {
	s.probes.configured = s.startProbing(s.dialer.configured())
	s.spawn(s.keepRoute)
	s.spawn(s.keepVersion)
	s.watchAPIEndpoints()
	s.feeds = map[state.Input][]*feed{}
	for input := range s.inputs {
		s.feeds[input] = s.startInput(input)
	}
}

func (s *Source) startInput(input state.Input) []*feed {
	switch input {
	case state.Nodes:
		return s.watchNodes()
	case state.MirrorPods:
		s.mirrorPods = watchTable(s, input, mirrorPodsQuery, slimMirrorPod)
		return feeds(s.mirrorPods)
	case state.StuckPods:
		return s.watchStuckPods()
	case state.SandboxEvents:
		return s.watchSandboxEvents()
	case state.Workloads:
		return s.watchWorkloads()
	case state.AddonPods:
		return s.watchAddonPods()
	case state.RBAC:
		return s.watchRBAC()
	case state.Kubeadm:
		s.kubeadm = watchTable(s, input, named(configMapsResource, metav1.NamespaceSystem, kubeadmConfigMap), slimKubeadmConfig)
		return feeds(s.kubeadm)
	case state.Policies:
		return s.watchPolicies()
	case state.Webhooks:
		return s.watchWebhooks()
	case state.APIServices:
		s.apiServices = watchTable(s, input, apiServicesQuery, slimAPIService)
		return feeds(s.apiServices)
	case state.Leases:
		return s.watchLeases()
	case state.ServingCSRs:
		s.servingCSRs = watchTable(s, input, servingCSRsQuery, slimServingCSR)
		return feeds(s.servingCSRs)
	case state.APIServerCounts:
		if !s.options.Once {
			s.spawn(s.keepCounting)
		}
	}
	return nil
}

// Settled waits until every input has had its first outcome, be it success or
// failure, and so has everything that those outcomes gave cause to read.
func (s *Source) Settled(ctx context.Context) error {
	for !s.awaitFor(ctx, s.options.tick(), nil, s.settled) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *Source) settled() bool {
	if s.running == nil || !s.updateProbes() {
		return false
	}
	if s.route.trouble != nil {
		// The route is about to move to an instance that is ready.
		return !s.probes.anyInstanceReady()
	}
	for _, feeds := range s.feeds {
		if !s.allSettled(feeds) {
			return false
		}
	}
	return s.versionAsked && s.allSettled(s.webhooks.backendFeeds()) &&
		(!s.inputs[state.StuckPods] || s.stuck.firstLookUpsDone && s.stuck.firstChecksDone) &&
		(!s.inputs[state.APIServerCounts] || s.options.Once || s.counts.sampled)
}

// Snapshot returns what is known now. It does no I/O, and rebuilds only the
// views that have changed.
func (s *Source) Snapshot() *state.Kubernetes {
	_, credentialIssued, credentialExpiry := s.dialer.credentials()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	of := func(input state.Input) state.Freshness { return s.freshness(s.feeds[input], now) }
	var kubeadm *state.KubeadmConfig
	if configs := s.kubeadm.sorted(); len(configs) > 0 {
		kubeadm = configs[0]
	}
	return &state.Kubernetes{
		ClockOffset:      s.clockOffset,
		Minor:            s.minor,
		CredentialIssued: credentialIssued,
		CredentialExpiry: credentialExpiry,
		Nodes:            viewOf(s.nodes.sorted(), of(state.Nodes)),
		MirrorPods:       viewOf(s.mirrorPods.sorted(), of(state.MirrorPods)),
		StuckPods:        viewOf(s.stuckPodsData(), of(state.StuckPods)),
		SandboxEvents:    viewOf(s.sandboxCounts(), of(state.SandboxEvents)),
		Workloads:        viewOf(s.workloads.sorted(), of(state.Workloads)),
		AddonPods:        viewOf(s.addonPods.sorted(), of(state.AddonPods)),
		RBAC:             viewOf(s.rbac.data(), of(state.RBAC)),
		Kubeadm:          viewOf(kubeadm, of(state.Kubeadm)),
		Policies:         viewOf(s.policies.data(), of(state.Policies)),
		Webhooks:         s.webhooksView(now),
		APIServices:      viewOf(s.apiServices.sorted(), of(state.APIServices)),
		Leases:           viewOf(s.leasesData(now), of(state.Leases)),
		ServingCSRs:      viewOf(s.servingCSRs.sorted(), of(state.ServingCSRs)),
		APIServers:       s.probesView(),
		APIServerCounts:  s.countsView(now),
	}
}

func viewOf[T any](data T, freshness state.Freshness) state.View[T] {
	return state.View[T]{Data: data, Freshness: freshness}
}
