// Package metric describes a metric family once, for the exposition, the
// generated reference and the tests of rules and dashboards alike.
package metric

import "github.com/prometheus/client_golang/prometheus"

// Prefix begins the name of every metric.
const Prefix = "talos_health_"

// Desc describes a metric family.
type Desc struct {
	// Name includes Prefix.
	Name   string
	Help   string
	Labels []string
	Type   prometheus.ValueType
	// Prometheus is the same description, for client_golang.
	Prometheus *prometheus.Desc
}

// Gauge describes a gauge. The name is given without Prefix.
func Gauge(name, help string, labels ...string) *Desc {
	return describe(prometheus.GaugeValue, name, help, labels)
}

// Counter describes a counter. The name is given without Prefix.
func Counter(name, help string, labels ...string) *Desc {
	return describe(prometheus.CounterValue, name, help, labels)
}

func describe(kind prometheus.ValueType, name, help string, labels []string) *Desc {
	return &Desc{
		Name: Prefix + name, Help: help, Labels: labels, Type: kind,
		Prometheus: prometheus.NewDesc(Prefix+name, help, labels, nil),
	}
}

// NewCounterVec makes the live counter that d describes.
func (d *Desc) NewCounterVec() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: d.Name, Help: d.Help}, d.Labels)
}

// OneIf is the value of a gauge that says yes or no.
func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
