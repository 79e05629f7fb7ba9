package notify

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

var (
	requestsDesc = metric.Counter("notify_requests_total", "Requests made to a receiver or the heartbeat, retries included.", "receiver")
	failuresDesc = metric.Counter("notify_requests_failed_total", "Those of the requests that did not succeed.", "receiver")
	droppedDesc  = metric.Counter("notify_messages_dropped_total", "Messages given up, because the receiver refused them or its queue was full.", "receiver")
	queuedDesc   = metric.Gauge("notify_messages_queued", "Messages that wait for the receiver.", "receiver")
	failingDesc  = metric.Gauge("notify_receiver_failing", "1 when the last request failed, or the URL's file cannot be used.", "receiver")

	// Metrics describes what a Notifier exports.
	Metrics = []*metric.Desc{requestsDesc, failuresDesc, droppedDesc, queuedDesc, failingDesc}
)

// A record is how sending to one place has gone.
type record struct {
	name   string
	logger *slog.Logger

	mu sync.Mutex
	tally
}

type tally struct {
	requests, failures, dropped int
	succeeded                   time.Time
	// problem is that of the last request, and unusable that of the URL while there is none to make.
	problem, unusable string
}

func newRecord(name string, logger *slog.Logger) *record {
	return &record{name: name, logger: logger.With("receiver", name)}
}

// note takes the outcome of a request, and logs it if it is a change.
func (r *record) note(failed *failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests, r.unusable = r.requests+1, ""
	if failed == nil {
		if r.problem != "" {
			r.logger.Info("Notifying works again")
		}
		r.succeeded, r.problem = time.Now(), ""
		return
	}
	if r.problem == "" || failed.final && r.problem != failed.reason {
		r.logger.Warn("Cannot notify", "err", failed.reason, "retrying", !failed.final)
	}
	r.failures, r.problem = r.failures+1, failed.reason
}

func (r *record) noteUnusable(failed *failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if failed == nil {
		r.unusable = ""
	} else if r.unusable != failed.reason {
		r.unusable = failed.reason
		r.logger.Warn("Cannot read the receiver's URL", "err", failed.reason)
	}
}

// each visits the receivers, and then the heartbeat.
func (n *Notifier) each(visit func(report.Delivery, tally)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	one := func(r *record, queue *[]*message) {
		r.mu.Lock()
		defer r.mu.Unlock()
		visit(report.Delivery{Receiver: r.name, Succeeded: r.succeeded, Problem: cmp.Or(r.unusable, r.problem), Waiting: len(*queue)}, r.tally)
	}
	for _, r := range n.receivers {
		one(r.record, &r.queue)
	}
	if n.heartbeat != nil {
		one(n.heartbeat.record, new([]*message))
	}
}

// Deliveries says how sending is going, for the status page.
func (n *Notifier) Deliveries() (all []report.Delivery) {
	n.each(func(d report.Delivery, _ tally) { all = append(all, d) })
	return all
}

// Describe implements prometheus.Collector.
func (n *Notifier) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range Metrics {
		descs <- desc.Prometheus
	}
}

// Collect implements prometheus.Collector.
func (n *Notifier) Collect(metrics chan<- prometheus.Metric) {
	n.each(func(d report.Delivery, t tally) {
		for desc, value := range map[*metric.Desc]float64{
			requestsDesc: float64(t.requests), failuresDesc: float64(t.failures), droppedDesc: float64(t.dropped),
			queuedDesc: float64(d.Waiting), failingDesc: metric.OneIf(d.Problem != ""),
		} {
			metrics <- prometheus.MustNewConstMetric(desc.Prometheus, desc.Type, value, d.Receiver)
		}
	})
}
