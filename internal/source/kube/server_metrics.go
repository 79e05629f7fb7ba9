package kube

import (
	"context"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/apimetrics"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func readServerMetrics(in *input) {
	in.need(state.Nodes)
	mirrors := in.need(state.MirrorPods)
	in.rules = append(in.rules, urlRule("/metrics"))
	sampler := &apimetrics.Sampler{Router: in.router, Interval: in.options.MetricsInterval, SlowWrite: func() time.Duration { return in.settings.Load().SlowWrite }}
	if in.options.AwaitSamples {
		sampler.MinSamples = state.LastingSamples
	}
	sampler.WantsSize = func() bool {
		return slices.ContainsFunc(in.mirrorPods.Rows(), func(mirror *state.MirrorPod) bool { return mirror.EtcdQuotaBytes > 0 })
	}
	wanted := func() bool {
		return !in.options.Once || sampler.WantsSize() || in.onlyCallsTell != nil && in.onlyCallsTell()
	}
	in.run = func(ctx context.Context) {
		for !wanted() && route.Sleep(ctx, in.router.Tick()) {
		}
		sampler.Run(ctx)
	}
	in.settled = func() bool { return store.Settled(mirrors...) && (!wanted() || sampler.Sampled()) }
	in.fill = func(k *state.Kubernetes) {
		if wanted() {
			k.APIServerCounts = sampler.View()
		}
	}
}
