// Package monitor runs the sources and the checks, and hands one report to
// /metrics, the status page and the check command.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Defaults for the Options that are left zero.
const (
	DefaultInterval    = 2 * time.Second
	DefaultMaxFindings = 200
)

// reportLife lets a crowd of scrapers share one judgement.
const reportLife = 200 * time.Millisecond

// Options configures a Monitor.
type Options struct {
	Checks []*check.Check
	Config *config.Config
	// Upgrade is for the checks of preflight.
	Upgrade state.Upgrade
	// Kube and Talos are nil when that source is not configured.
	Kube  *kube.Source
	Talos *talos.Source
	// ClusterName, if set, wins over the name that Talos gives, and that over KubeContext.
	ClusterName, KubeContext string
	// Access goes into the commands of every fix.
	Access finding.Access
	// Interval is how often the cluster is judged between scrapes, to tell
	// the Talos source what to read, and to log changes.
	Interval time.Duration
	// IntervalGrows makes it longer on a large cluster, where judging is most of the work.
	IntervalGrows bool
	// MaxFindings caps the series of the finding metric.
	MaxFindings int
	Logger      *slog.Logger
}

// Monitor judges the cluster on requests. It is a prometheus.Collector.
type Monitor struct {
	options    Options
	kubeInputs []state.Input
	series     alerting.Series

	mu        sync.Mutex
	latest    *check.Report
	reloads   reloads
	requests  talos.Requests
	hints     hintCache
	history   history
	evaluator *alerting.Evaluator
	alerts    *alerting.Status
}

// New makes a Monitor, which reports everything as unread until it runs.
func New(options Options) *Monitor {
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	options.MaxFindings = cmp.Or(options.MaxFindings, DefaultMaxFindings)
	options.Config = cmp.Or(options.Config, config.Default())
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	m := &Monitor{options: options, series: alerting.NewSeries(options.Checks), evaluator: alerting.New(options.Checks)}
	m.reloads = reloads{config: options.Config, succeeded: time.Now()}
	m.kubeInputs, _ = check.Inputs(options.Checks)
	return m
}

// Run runs the sources until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	m.Report()
	var sources sync.WaitGroup
	defer sources.Wait()
	if m.options.Kube != nil {
		sources.Go(func() { m.options.Kube.Run(ctx) })
	}
	if m.options.Talos != nil {
		sources.Go(func() { m.options.Talos.Run(ctx) })
	}

	ticker := time.NewTicker(m.options.Interval)
	defer ticker.Stop()
	var logged changeLog
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			report := m.Report()
			logged.update(m.options.Logger, report)
			ticker.Reset(m.options.intervalFor(len(report.Nodes)))
		}
	}
}

func (o *Options) intervalFor(nodes int) time.Duration {
	const nodesPerStep, mostSteps = 250, 5
	if !o.IntervalGrows {
		return o.Interval
	}
	return o.Interval * time.Duration(min(1+nodes/nodesPerStep, mostSteps))
}

// Config is the configuration that it judges by.
func (m *Monitor) Config() *config.Config { return m.lastReload().config }

// Report returns a current judgement. It does no I/O.
func (m *Monitor) Report() *check.Report {
	report, _ := m.Current()
	return report
}

// Current is Report, with the alerts that it calls for.
func (m *Monitor) Current() (*check.Report, *alerting.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == nil || time.Since(m.latest.Time) >= reportLife {
		m.judge()
	}
	return m.latest, m.alerts
}

// Settled returns a judgement once the sources have looked at everything and
// fetched the logs that it calls for, or as things stand when ctx ends. Until
// it has first returned, no finding is taken to be new.
func (m *Monitor) Settled(ctx context.Context) *check.Report {
	// Each source learns from the other: Talos its nodes and which logs to
	// read, Kubernetes the cluster's addresses. Three rounds settle all that.
	const rounds = 3
	var report *check.Report
	for round := range rounds {
		if m.options.Kube != nil {
			// A source that has not settled shows as unchecked in the report.
			_ = m.options.Kube.Settled(ctx)
		}
		_, before := m.rejudge()
		if m.options.Talos != nil {
			_ = m.options.Talos.Settled(ctx)
		} else if m.options.Kube != nil {
			_ = m.options.Kube.Settled(ctx) // for the logs of pods
		}
		var after talos.Requests
		report, after = m.rejudge()
		if m.options.Talos == nil || ctx.Err() != nil || (round > 0 && before.Logs.Equal(after.Logs)) {
			break
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history.settled = true
	return report
}

func (m *Monitor) rejudge() (*check.Report, talos.Requests) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.judge()
	return m.latest, m.requests
}

// judge makes a report, and passes on what each source needs to know from it.
func (m *Monitor) judge() {
	var (
		kubeViews  *state.Kubernetes
		talosViews *state.Talos
	)
	if m.options.Kube != nil {
		kubeViews = m.options.Kube.Snapshot()
	}
	if m.options.Talos != nil {
		talosViews = m.options.Talos.Snapshot()
	}
	if describeTwoClusters(kubeViews, talosViews) {
		talosViews = setAside(talosViews)
	}
	cluster := state.Join(time.Now(), kubeViews, talosViews, m.reloads.config)
	cluster.Upgrade, cluster.Access = m.options.Upgrade, m.options.Access
	m.latest = check.Run(cluster, m.options.Checks)
	m.latest.Cluster = m.options.clusterName(talosViews)
	m.latest.Sources = sourceStates(cluster, m.kubeInputs)
	m.history.update(m.latest)
	m.alerts = m.evaluator.Evaluate(m.latest.Time, cluster, m.latest)

	if kubeViews != nil {
		m.options.Kube.RequestLogs(podLogRequests(m.latest))
	}
	if talosViews == nil {
		return
	}
	m.requests = m.hints.requests(kubeViews, m.latest)
	m.options.Talos.Request(m.requests)
	if kubeViews != nil {
		m.options.Kube.SetLocations(locations(talosViews))
	}
}
