package kube

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/apimetrics"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func readServerMetrics(in *input) {
	in.need(state.Nodes)
	in.rules = append(in.rules, urlRule("/metrics"))
	if in.options.Once {
		in.fill = func(*state.Kubernetes) {}
		return
	}
	sampler := &apimetrics.Sampler{Router: in.router, Interval: in.options.MetricsInterval, SlowWrite: in.options.SlowWrite}
	in.run, in.settled = sampler.Run, sampler.Sampled
	in.fill = func(k *state.Kubernetes) { k.APIServerCounts = sampler.View() }
}
