package kube

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func readSandboxEvents(in *input) {
	nodes := in.need(state.Nodes)
	in.sandboxes = sandbox.New(in.router, &in.nodes)
	in.watch(sandbox.EventsQuery, in.sandboxes.EventSink())
	in.run = func(ctx context.Context) {
		feeds := slices.Concat(nodes, in.feeds)
		if pods := in.input(state.StuckPods); pods != nil {
			feeds = append(feeds, pods.feeds...)
		}
		in.sandboxes.Expire(ctx, feeds...)
	}
	in.fill = func(k *state.Kubernetes) { k.SandboxEvents.Data = in.sandboxes.Counts() }
}

func readStuckPods(in *input) {
	events := in.need(state.SandboxEvents)
	in.watch(sandbox.PodsQuery, in.sandboxes.PodSink())
	in.rules = append(in.rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}})
	in.run = func(ctx context.Context) { in.sandboxes.Confirm(ctx, slices.Concat(events, in.feeds)...) }
	in.settled = in.sandboxes.Confirmed
	in.fill = func(k *state.Kubernetes) { k.StuckPods.Data = in.sandboxes.StuckPods() }
}
