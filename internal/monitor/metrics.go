package monitor

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
)

var (
	collectorSuccess  = metric.Gauge("collector_success", "1 when the collector can read all of its inputs. Absent when it has no configured source.", "collector")
	collectorDuration = metric.Gauge("collector_duration_seconds", "How long the collector's checks took to judge the cluster. They do no I/O.", "collector")
	uncheckedGauge    = metric.Gauge("unchecked", "1, only while the collector cannot check that node or, with no node, something else.", "collector", "node")
	findingGauge      = metric.Gauge("finding", "1 for each current finding, worst first up to --monitor.max-findings.", "problem", "severity", "cause", "node", "subject", "culprit", "plugin")
	findingsOmitted   = metric.Gauge("findings_omitted", "Current findings that the finding metric leaves out.")
	findingsGauge     = metric.Gauge("findings", "Current findings, those left out included.", "severity")
	sourceFresh       = metric.Gauge("source_fresh", "1 when the input is current.", "source", "input")

	// Queries can compare with these, and so follow the configuration file.
	etcdSpaceThreshold = metric.Gauge("etcd_space_threshold_ratio", "The share of its quota at which an etcd database is nearly full.")
	raftLagThreshold   = metric.Gauge("etcd_raft_lag_threshold_entries", "How many raft entries an etcd member may be behind.")
	expiryThreshold    = metric.Gauge("certificate_expiry_threshold_seconds", "How long before its expiry a certificate is reported.")

	// The command registers this one, from prometheus/common.
	buildInfo = metric.Gauge("build_info", "1, labelled with how the exporter was built.", "version", "revision", "branch", "goversion", "goos", "goarch", "tags")

	ownMetrics = []*metric.Desc{
		collectorSuccess, collectorDuration, uncheckedGauge, findingGauge, findingsOmitted, findingsGauge, sourceFresh,
		etcdSpaceThreshold, raftLagThreshold, expiryThreshold, reloadSuccessful, reloadTime,
	}
)

// Metrics describes the metrics that belong to no collector.
func Metrics() []*metric.Desc {
	return slices.Concat(ownMetrics, kube.Metrics, talos.Metrics, []*metric.Desc{buildInfo})
}

// Describe implements prometheus.Collector.
func (m *Monitor) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range slices.Concat(ownMetrics, m.series.Descs(), kube.Metrics, talos.Metrics, check.Gauges(m.options.Checks)) {
		descs <- desc.Prometheus
	}
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(metrics chan<- prometheus.Metric) {
	report, alerts := m.Current()
	reload, send := m.lastReload(), sendOnce(metrics, 0)
	Expose(metrics, report, reload.config.Thresholds, m.options.MaxFindings)
	m.series.Expose(alerts, send)
	send(reloadSuccessful, metric.OneIf(!reload.failed))
	send(reloadTime, float64(reload.succeeded.Unix()))
	if m.options.Kube != nil {
		m.options.Kube.Collect(metrics)
	}
	if m.options.Talos != nil {
		m.options.Talos.Collect(metrics)
	}
}

// Expose sends the report as metrics.
func Expose(metrics chan<- prometheus.Metric, r *check.Report, thresholds config.Thresholds, maxFindings int) {
	samples := 0
	for _, result := range r.Results {
		samples += len(result.Samples)
	}
	var cleaned []string
	sendClean := sendOnce(metrics, samples)
	send := func(desc *metric.Desc, value float64, labels ...string) {
		cleaned = cleaned[:0]
		for _, label := range labels {
			cleaned = append(cleaned, redact.Name(label))
		}
		sendClean(desc, value, cleaned...)
	}

	for name, run := range collectorRuns(r) {
		send(collectorSuccess, metric.OneIf(!run.blind), name)
		send(collectorDuration, run.took.Seconds(), name)
	}
	for _, result := range r.Results {
		for _, sample := range result.Samples {
			send(sample.Desc, sample.Value, sample.Labels...)
		}
	}
	for _, entry := range r.Unchecked {
		if !entry.Skipped {
			send(uncheckedGauge, 1, entry.Collector, entry.Node)
		}
	}
	for _, source := range r.Sources {
		send(sourceFresh, metric.OneIf(source.Problem == ""), source.Source, source.Input)
	}
	send(etcdSpaceThreshold, thresholds.EtcdSpaceRatio)
	send(raftLagThreshold, float64(thresholds.EtcdRaftLag))
	send(expiryThreshold, thresholds.CertificateExpiry.Seconds())

	shown := capFindings(r.Findings, maxFindings)
	for _, f := range shown {
		send(findingGauge, 1, string(f.Problem), string(f.Severity), string(f.Cause), f.Node, f.Subject, f.Culprit, f.Plugin)
	}
	send(findingsOmitted, float64(len(r.Findings)-len(shown)))
	counts := map[finding.Severity]int{}
	for _, f := range r.Findings {
		counts[f.Severity]++
	}
	for _, severity := range finding.Severities {
		send(findingsGauge, float64(counts[severity]), string(severity))
	}
}

// sendOnce drops repeats. Names come from the cluster, and one that repeats, or does once
// it is cleaned, must not fail the whole scrape. The registry too tells series apart by a hash.
func sendOnce(metrics chan<- prometheus.Metric, expected int) func(*metric.Desc, float64, ...string) {
	sent := make(map[uint64]bool, expected)
	var hash maphash.Hash
	return func(desc *metric.Desc, value float64, labels ...string) {
		hash.Reset()
		_, _ = hash.WriteString(desc.Name)
		for _, label := range labels {
			_ = hash.WriteByte(model.SeparatorByte)
			_, _ = hash.WriteString(label)
		}
		if series := hash.Sum64(); !sent[series] {
			sent[series] = true
			metrics <- prometheus.MustNewConstMetric(desc.Prometheus, desc.Type, value, labels...)
		}
	}
}

type collectorRun struct {
	blind bool
	took  time.Duration
}

// collectorRuns leaves out the collectors that have no configured source.
func collectorRuns(r *check.Report) map[string]collectorRun {
	runs := map[string]collectorRun{}
	for _, result := range r.Results {
		if run := runs[result.Check.Collector]; !result.Skipped {
			runs[result.Check.Collector] = collectorRun{run.blind || result.Blind, run.took + result.Duration}
		}
	}
	return runs
}

// capFindings keeps the worst. Each problem and cause first gets one place, so
// that one fault on a thousand nodes cannot crowd out every other.
func capFindings(findings []finding.Finding, limit int) []finding.Finding {
	if len(findings) <= limit {
		return findings
	}
	var firsts, rest []finding.Finding
	seen := map[finding.Labels]bool{}
	for _, f := range findings {
		if kind := (finding.Labels{Problem: f.Problem, Severity: f.Severity, Cause: f.Cause}); !seen[kind] {
			seen[kind] = true
			firsts = append(firsts, f)
		} else if len(rest) < limit {
			rest = append(rest, f)
		}
	}
	return append(firsts, rest...)[:limit]
}
