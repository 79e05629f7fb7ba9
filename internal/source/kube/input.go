package kube

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// readers has the function that sets up each input. None does any I/O.
var readers = map[state.Input]func(*input){
	state.Nodes:           readNodes,
	state.MirrorPods:      readMirrorPods,
	state.StuckPods:       readStuckPods,
	state.SandboxEvents:   readSandboxEvents,
	state.Workloads:       readWorkloads,
	state.AddonPods:       readAddonPods,
	state.RBAC:            readRBAC,
	state.Kubeadm:         readKubeadm,
	state.Policies:        readPolicies,
	state.Webhooks:        readWebhooks,
	state.APIServices:     readAPIServices,
	state.Leases:          readLeases,
	state.ServingCSRs:     readServingCSRs,
	state.APIServers:      readAPIServers,
	state.APIServerCounts: readServerMetrics,
	state.Pods:            readPods,
	state.Budgets:         readBudgets,
}

// An input is how one field of the state is read. Its freshness and its
// permissions follow from its feeds.
type input struct {
	*Source
	name  state.Input
	feeds []*store.Feed
	// fill puts its data in a snapshot.
	fill func(*state.Kubernetes)

	// The rest are for an input that does more than its feeds, and are optional.
	run     func(context.Context)
	settled func() bool
	rules   []rbacv1.PolicyRule
}

// plan sets up the inputs. With no router, the result only tells their permissions.
func plan(options Options, router *route.Router) *Source {
	s := &Source{options: options, router: router, readers: readers}
	s.locations.Store(&Locations{})
	s.Reload(Settings{Leases: options.Leases, SlowWrite: options.SlowWrite})
	for _, name := range options.Inputs {
		s.need(name)
	}
	s.add(state.APIServers, readRoute)
	return s
}

func (s *Source) add(name state.Input, read func(*input)) *input {
	in := &input{Source: s, name: name}
	read(in)
	s.inputs = append(s.inputs, in)
	return in
}

// need sets up an input unless that has been done, and returns its feeds.
func (s *Source) need(name state.Input) []*store.Feed {
	if in := s.input(name); in != nil {
		return in.feeds
	}
	return s.add(name, s.readers[name]).feeds
}

// input returns nil for one that is not read.
func (s *Source) input(name state.Input) *input {
	if i := slices.IndexFunc(s.inputs, func(in *input) bool { return in.name == name }); i >= 0 {
		return s.inputs[i]
	}
	return nil
}

func (in *input) watch(query client.Query, sink store.Sink) {
	in.feeds = append(in.feeds, store.NewFeed(in.router, in.name, query, sink))
}

// newTable watches a query, and keeps what slim returns of each object.
func newTable[O client.Object, T any](in *input, query client.Query, slim func(O) *T) *store.Table[T] {
	table := &store.Table[T]{}
	in.watch(query, store.Into(table, slim))
	return table
}
