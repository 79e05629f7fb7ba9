package monitor

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Judge runs the collectors on one moment of a cluster.
func Judge(cluster *collector.Cluster, collectors []collector.Collector) *Report {
	report := &Report{Nodes: cluster.NodeNames(), thresholds: cluster.Config.Thresholds}
	// Many nodes share a reason, and cleaning one is dear.
	cleaned := map[string]string{}
	unchecked := map[finding.Unchecked]bool{}
	for _, c := range collectors {
		result := c.Collect(cluster)
		report.results = append(report.results, result)
		report.Findings = append(report.Findings, result.Findings...)
		report.Checks = append(report.Checks, result.Checks...)
		for _, entry := range result.Unchecked {
			if _, done := cleaned[entry.Reason]; !done {
				cleaned[entry.Reason] = redact.Text(entry.Reason)
			}
			entry.Node, entry.Reason = redact.Name(entry.Node), cleaned[entry.Reason]
			unchecked[entry] = true
		}
		result.Findings, result.Unchecked = nil, nil
	}
	report.Findings = finding.Merge(report.Findings)
	report.Unchecked = slices.SortedFunc(maps.Keys(unchecked), func(a, b finding.Unchecked) int {
		if a.Skipped != b.Skipped {
			if a.Skipped {
				return 1
			}
			return -1
		}
		return cmp.Or(cmp.Compare(a.Collector, b.Collector), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Reason, b.Reason))
	})
	report.Time = time.Now()
	return report
}

func sourceStates(kubeViews *state.Kubernetes, inputs []state.Input, talosViews *state.Talos) []SourceState {
	var states []SourceState
	add := func(source, input string, freshAt time.Time, err error) {
		entry := SourceState{Source: source, Input: input, FreshAt: freshAt}
		if err != nil {
			entry.Problem = redact.Text(err.Error())
			entry.unread = errors.Is(err, state.ErrNotRead)
		}
		states = append(states, entry)
	}
	if talosViews != nil {
		add("talos", "endpoints", talosViews.FreshAt, talosViews.Err())
	}
	if kubeViews != nil {
		for _, input := range inputs {
			freshness := kubeViews.Freshness(input)
			add("kubernetes", string(input), freshness.FreshAt, freshness.Err())
		}
	}
	return states
}
