// Package collector turns the views of a cluster into gauges and findings. Its
// functions are pure: even the time is given to them.
package collector

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Collector judges one subject.
type Collector struct {
	Name    string
	Summary string
	// Kube and Talos are the inputs that it reads.
	Kube    []state.Input
	Talos   []state.Input
	Metrics []*metric.Desc

	collect func(*Cluster, *Result)
}

// All lists every collector.
var All = []Collector{
	mirrorPodCollector, cniCollector, rbacCollector, apidCollector, etcdCollector,
	nodeCollector, machineCollector, controllerCollector, addonCollector,
	apiServerCollector, webhookCollector, apiServiceCollector, leaseCollector,
	credentialCollector, healthCollector,
}

// Collect judges the cluster.
func (c Collector) Collect(cluster *Cluster) *Result {
	result := &Result{Collector: c.Name}
	c.collect(cluster, result)
	return result
}

// Inputs returns what the collectors read between them.
func Inputs(collectors []Collector) ([]state.Input, []state.Input) {
	var (
		kubeInputs  []state.Input
		talosInputs []state.Input
	)
	for _, c := range collectors {
		kubeInputs = append(kubeInputs, c.Kube...)
		talosInputs = append(talosInputs, c.Talos...)
	}
	slices.Sort(kubeInputs)
	slices.Sort(talosInputs)
	return slices.Compact(kubeInputs), slices.Compact(talosInputs)
}
