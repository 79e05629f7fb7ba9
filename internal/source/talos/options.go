package talos

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Defaults for the Options that are left zero.
const (
	DefaultInterval     = 30 * time.Second
	DefaultSlowInterval = 5 * time.Minute
	DefaultTimeout      = 5 * time.Second
	DefaultConcurrency  = 32
)

// Omni writes every call to its audit log, so it is polled less often.
const (
	OmniInterval     = time.Minute
	OmniSlowInterval = 15 * time.Minute
)

// ErrNotConfigured means that no talosconfig was named, and none was found.
var ErrNotConfigured = apid.ErrNotConfigured

// Metrics describes what a Source collects.
var Metrics = apid.Metrics

// Options configures a Source.
type Options struct {
	// Talosconfig is looked for as talosctl does if empty.
	Talosconfig, Context string
	// Endpoints and Nodes replace those of the talosconfig's context.
	Endpoints, Nodes []string
	Inputs           []state.Input
	// IgnoredControllers, which are config.Patterns, may fail without their log
	// being read more often.
	IgnoredControllers []string

	// Timeout bounds each call, and one and a half times it each list or log.
	Interval, SlowInterval, Timeout time.Duration
	// SpareOmni puts OmniInterval and OmniSlowInterval in place of the first two, if the context is Omni's.
	SpareOmni bool
	// Concurrency is how many workers are polled at once. One that is slow to
	// answer gives up its place, and 16 times as many may wait like that.
	Concurrency int
	Logger      *slog.Logger
}

func (o Options) withDefaults() Options {
	if o.SpareOmni && apid.ThroughOmni(apid.Options{Talosconfig: o.Talosconfig, Context: o.Context, Endpoints: o.Endpoints}) {
		o.Interval, o.SlowInterval = OmniInterval, OmniSlowInterval
	}
	o.Interval = cmp.Or(max(o.Interval, 0), DefaultInterval)
	o.SlowInterval = max(cmp.Or(max(o.SlowInterval, 0), DefaultSlowInterval), o.Interval)
	o.Timeout = cmp.Or(max(o.Timeout, 0), DefaultTimeout)
	o.Concurrency = cmp.Or(max(o.Concurrency, 0), DefaultConcurrency)
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return o
}

func (o Options) needs(input state.Input) bool {
	return input == "" || slices.Contains(o.Inputs, input)
}
