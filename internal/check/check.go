// Package check says what a check is, and runs checks on a cluster's state.
package check

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Check judges one thing about a cluster. What is read, the permissions for it,
// and what is reported as unchecked all follow from the inputs that it lists.
type Check struct {
	// Collector is the name under which it is turned off and reported.
	Collector string

	// Needs are the inputs without which it does not run.
	Needs []state.Input
	// Wants are inputs without which it runs, and judges less. Their failure
	// makes it blind too. With no Needs, it runs if the source of any is configured.
	Wants []state.Input
	// Uses only sharpen a verdict. They are read if another check asks for them.
	Uses []state.Input

	Gauges   []*metric.Desc
	Problems []*Problem
	Alerts   []Alert

	// Judge is pure: it does no I/O, remembers nothing, and is given the time.
	Judge func(*state.Cluster, *Result)
}

// Inputs returns what the checks need to have read, from each source.
func Inputs(checks []*Check) (kube, talos []state.Input) {
	for _, c := range checks {
		for _, input := range slices.Concat(c.Needs, c.Wants) {
			if input.FromTalos() {
				// Machines are found, and named, by their Nodes.
				talos, input = append(talos, input), state.Nodes
			}
			kube = append(kube, input)
		}
	}
	slices.Sort(kube)
	slices.Sort(talos)
	return slices.Compact(kube), slices.Compact(talos)
}

// Gauges returns the metrics that the checks set.
func Gauges(checks []*Check) []*metric.Desc {
	var gauges []*metric.Desc
	for _, c := range checks {
		for _, gauge := range c.Gauges {
			if !slices.Contains(gauges, gauge) {
				gauges = append(gauges, gauge)
			}
		}
	}
	return gauges
}
