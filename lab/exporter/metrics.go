package exporter

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// prefix begins the name of every metric of the exporter's own.
const prefix = "talos_health_"

// Labels select the series that have all of them.
type Labels map[string]string

// Metrics is one scrape.
type Metrics model.Vector

// Scrape reads and parses /metrics.
func (e *Exporter) Scrape(ctx context.Context) (Metrics, error) {
	text, err := e.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	return ParseMetrics(text)
}

// ParseMetrics parses the text of a scrape.
func ParseMetrics(text string) (Metrics, error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("parsing /metrics: %w", err)
	}
	var all Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return nil, fmt.Errorf("parsing /metrics: %w", err)
		}
		all = append(all, samples...)
	}
	return all, nil
}

// Select returns the series of one metric, whose name may leave out
// talos_health_, that have the labels.
func (m Metrics) Select(name string, labels Labels) Metrics {
	var selected Metrics
	for _, sample := range m {
		own := string(sample.Metric[model.MetricNameLabel])
		match := own == name || own == prefix+name
		for label, value := range labels {
			match = match && string(sample.Metric[model.LabelName(label)]) == value
		}
		if match {
			selected = append(selected, sample)
		}
	}
	return selected
}

// Sum adds up the values.
func (m Metrics) Sum() float64 {
	var sum float64
	for _, sample := range m {
		sum += float64(sample.Value)
	}
	return sum
}

// Findings returns the labels of the talos_health_finding series.
func (m Metrics) Findings() []finding.Labels {
	var all []finding.Labels
	for _, sample := range m.Select("finding", nil) {
		l := sample.Metric
		all = append(all, finding.Labels{
			Problem: finding.Problem(l["problem"]), Severity: finding.Severity(l["severity"]), Cause: finding.Cause(l["cause"]),
			Node: string(l["node"]), Subject: string(l["subject"]), Culprit: string(l["culprit"]), Plugin: string(l["plugin"]),
		})
	}
	return all
}

// Gauge is the sum that some series should have. At least one must exist.
type Gauge struct {
	Name   string
	Labels Labels
	Sum    float64
}

// Verify says how a scrape differs from the gauge, if it does.
func (g Gauge) Verify(m Metrics) error {
	series := m.Select(g.Name, g.Labels)
	if len(series) > 0 && series.Sum() == g.Sum {
		return nil
	}
	return fmt.Errorf("%s%v should exist and add up to %v; all its series:\n%s", g.Name, map[string]string(g.Labels), g.Sum, model.Vector(m.Select(g.Name, nil)))
}
