package monitor

import (
	"cmp"
	"errors"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func sourceStates(c *state.Cluster, kubeInputs []state.Input) []check.SourceState {
	var states []check.SourceState
	add := func(source, input string, freshness state.Freshness) {
		entry := check.SourceState{Source: source, Input: input, FreshAt: freshness.FreshAt}
		if err := freshness.Err(); err != nil {
			entry.Problem, entry.Unread = redact.Text(err.Error()), errors.Is(err, state.ErrNotRead)
		}
		states = append(states, entry)
	}
	if c.Talos != nil {
		add("talos", "endpoints", c.Talos.Freshness)
	}
	for _, input := range kubeInputs {
		if c.Has(input) {
			add("kubernetes", string(input), c.Freshness(input))
		}
	}
	return states
}

func (o *Options) clusterName(views *state.Talos) string {
	views = cmp.Or(views, &state.Talos{})
	return redact.Name(cmp.Or(o.ClusterName, views.ClusterName, o.KubeContext, views.Context))
}
