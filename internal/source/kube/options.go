package kube

import (
	"cmp"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The defaults of Options.
const (
	DefaultTimeout         = 5 * time.Second
	DefaultProbeInterval   = 10 * time.Second
	DefaultMetricsInterval = 30 * time.Second
	DefaultSlowWrite       = 600 * time.Millisecond
)

// Options configure a Source. A zero duration takes its default.
type Options struct {
	Config *rest.Config
	// Inputs are what to read. Those that they depend on are read too.
	Inputs []state.Input
	// Leases are read as well as those in kube-system.
	Leases []state.LeaseKey
	// PodsOf, if set, is the one node whose pods state.Pods has.
	PodsOf string
	// ClusterEndpoint is the VIP or load balancer, as a host, host:port or URL.
	ClusterEndpoint string
	// Timeout bounds a probe or a call. A page of a list gets twelve times as long.
	Timeout time.Duration
	// ProbeInterval is how often each server is asked for /readyz. Retries,
	// reads of pods and the renewal of watches keep pace with it.
	ProbeInterval time.Duration
	// MetricsInterval is how often each server's /metrics are read.
	MetricsInterval time.Duration
	// SlowWrite is the time past which a write to etcd is slow.
	SlowWrite time.Duration
	// Once is for a run too short to compare samples of /metrics. They are then read
	// only for the size of an etcd that runs as a static pod, and for a webhook with a URL.
	Once bool
	// AwaitSamples keeps their view from being fresh until a lasting fault could show in it.
	AwaitSamples bool
	Logger       *slog.Logger
}

// Settings are the Options that can change while a Source runs.
type Settings struct {
	Leases    []state.LeaseKey
	SlowWrite time.Duration
}

func (o Options) withDefaults() Options {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.ProbeInterval = cmp.Or(o.ProbeInterval, DefaultProbeInterval)
	o.MetricsInterval = cmp.Or(o.MetricsInterval, DefaultMetricsInterval)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}
