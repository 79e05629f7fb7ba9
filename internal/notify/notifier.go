// Package notify tells someone of alerts when there is no Prometheus to do it.
// Which alerts fire is for package alerting to say.
package notify

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	lookInterval = 5 * time.Second
	// unscrapedAfter is within the four minutes for which Alertmanager keeps a dead Prometheus's alerts.
	unscrapedAfter = 2 * time.Minute
)

// Options configure a Notifier.
type Options struct {
	// Current gives the latest judgement.
	Current func() (*check.Report, *alerting.Status)
	Config  config.Notify
	// Speed divides the waits and intervals, for tests.
	Speed  int
	Logger *slog.Logger
}

// Notifier sends messages and the heartbeat. It is a prometheus.Collector.
type Notifier struct {
	current func() (*check.Report, *alerting.Status)
	speed   time.Duration
	logger  *slog.Logger
	scraped atomic.Pointer[time.Time]

	// mu is never held during I/O.
	mu        sync.Mutex
	config    config.Notify
	receivers []*receiver
	heartbeat *heartbeat
}

// New makes a Notifier, which sends nothing until it runs.
func New(o Options) *Notifier {
	n := &Notifier{current: o.Current, speed: time.Duration(max(o.Speed, 1)), logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
	// Prometheus gets its two minutes to find a new exporter.
	n.Scraped()
	n.Configure(o.Config)
	return n
}

// Configure takes a new configuration, at any time. A receiver that keeps its
// name and type keeps its queue, and is not told again what it knows.
func (n *Notifier) Configure(c config.Notify) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.receivers
	n.config, n.receivers = c, nil
	for _, wanted := range c.Receivers {
		r := newReceiver(wanted, n.logger)
		if i := slices.IndexFunc(old, func(r *receiver) bool { return r.name == wanted.Name && r.kind == wanted.Type }); i >= 0 {
			r = old[i]
			old = slices.Delete(old, i, i+1)
		}
		r.aim(endpointOf(wanted))
		n.receivers = append(n.receivers, r)
	}
	for _, removed := range old {
		removed.stop()
	}
	if c.Heartbeat == nil {
		n.heartbeat = nil
	} else if n.heartbeat == nil {
		n.heartbeat = &heartbeat{record: newRecord(config.HeartbeatName, n.logger)}
	}
}

// Scraped notes that someone has read the metrics.
func (n *Notifier) Scraped() { n.scraped.Store(new(time.Now())) }

// Healthy is false while a critical alert is due or firing, or a collector is blind.
func (n *Notifier) Healthy() bool { return healthy(n.current()) }

func healthy(r *check.Report, alerts *alerting.Status) bool {
	return !slices.ContainsFunc(r.Results, func(result *check.Result) bool { return result.Blind }) &&
		!slices.ContainsFunc(alerts.Instances, func(i alerting.Instance) bool { return i.Alert.Severity == finding.Critical && (i.Due || i.Firing) })
}

// Run sends until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	for sleep(ctx, lookInterval/n.speed) {
		n.mu.Lock()
		idle := len(n.receivers) == 0 && n.heartbeat == nil
		n.mu.Unlock()
		if !idle {
			n.look(ctx, &senders)
		}
	}
}

func (n *Notifier) look(ctx context.Context, senders *sync.WaitGroup) {
	report, alerts := n.current()
	n.mu.Lock()
	defer n.mu.Unlock()
	m := moment{now: time.Now(), report: report, alerts: alerts, config: n.config, speed: n.speed}
	m.active, m.unscrapedSince = n.active(m.now)
	for _, r := range n.receivers {
		r.start(ctx, senders)
		for _, message := range r.told.update(m) {
			r.enqueue(message)
		}
	}
	if h := n.heartbeat; h != nil {
		h.beat(ctx, senders, m)
	}
}

// active reports whether news is sent now and, if that is for want of scrapes, since when.
func (n *Notifier) active(now time.Time) (active bool, unscrapedSince time.Time) {
	if last := *n.scraped.Load(); n.config.When != config.Always {
		return now.Sub(last) >= unscrapedAfter/n.speed, last
	}
	return true, time.Time{}
}

// A moment is all that decides what to send.
type moment struct {
	now    time.Time
	report *check.Report
	alerts *alerting.Status
	config config.Notify
	speed  time.Duration

	active         bool
	unscrapedSince time.Time
}

func (m moment) passed(d time.Duration, since time.Time) bool { return m.now.Sub(since) >= d/m.speed }

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
