package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var leases = client.NewResource[coordinationv1.Lease](coordinationv1.GroupName, "leases")

const maxRecentTransitions = 1000

// A lease is a Lease with its history, by the local clock.
type lease struct {
	state.Lease
	renewedAt time.Time
	changes   []time.Time
}

func readLeases(in *input) {
	system := newTable(in, client.Query{Resource: leases, Namespace: metav1.NamespaceSystem}, slimLease)
	system.Replacing = in.followLease
	expected := expectedLeases{in: in, watches: map[state.LeaseKey]*leaseWatch{}}
	for _, key := range in.options.Leases {
		if key.Namespace != metav1.NamespaceSystem {
			in.rules = append(in.rules, watchRule(leaseQuery(key)))
		}
	}
	in.run = expected.run
	in.settled = func() bool {
		_, feeds := expected.current()
		return store.Settled(feeds...)
	}
	in.fill = func(k *state.Kubernetes) {
		tables, feeds := expected.current()
		k.Leases.Freshness = store.Freshness(append(feeds, in.feeds...)...)
		for _, table := range append(tables, system) {
			for _, l := range table.Rows() {
				k.Leases.Data = append(k.Leases.Data, l.view(k.Leases.FreshAt))
			}
		}
	}
}

func (in *input) followLease(old, updated *lease) {
	updated.follow(old, time.Now(), in.router.Status().ClockOffset)
}

func leaseQuery(key state.LeaseKey) client.Query {
	return client.Query{Resource: leases, Namespace: key.Namespace, Name: key.Name}
}

// expectedLeases watches each Lease outside kube-system that the settings name.
type expectedLeases struct {
	in      *input
	mu      sync.Mutex
	watches map[state.LeaseKey]*leaseWatch
}

type leaseWatch struct {
	table store.Table[lease]
	feed  *store.Feed
	// stop is nil until the feed runs.
	stop context.CancelFunc
}

// current goes by the latest settings, so that a Lease which a reload has added is unread, and not missing.
func (e *expectedLeases) current() (tables []*store.Table[lease], feeds []*store.Feed) {
	e.mu.Lock()
	defer e.mu.Unlock()
	keys := e.in.settings.Load().Leases
	for i, key := range keys {
		if key.Namespace == metav1.NamespaceSystem || slices.Index(keys, key) != i {
			continue
		}
		if e.watches[key] == nil {
			w := &leaseWatch{table: store.Table[lease]{Replacing: e.in.followLease}}
			w.feed, e.watches[key] = store.NewFeed(e.in.router, e.in.name, leaseQuery(key), store.Into(&w.table, slimLease)), w
		}
		tables, feeds = append(tables, &e.watches[key].table), append(feeds, e.watches[key].feed)
	}
	return tables, feeds
}

func (e *expectedLeases) run(ctx context.Context) {
	for running := true; running; running = route.Sleep(ctx, e.in.router.Tick()) {
		e.current()
		e.mu.Lock()
		for key, w := range e.watches {
			if w.stop == nil {
				var watching context.Context
				watching, w.stop = context.WithCancel(ctx)
				e.in.workers.Go(func() { w.feed.Run(watching) })
			}
			if !slices.Contains(e.in.settings.Load().Leases, key) {
				w.stop()
				delete(e.watches, key)
			}
		}
		e.mu.Unlock()
	}
}

func slimLease(object *coordinationv1.Lease) *lease {
	spec := &object.Spec
	slim := &lease{Lease: state.Lease{
		LeaseKey:    state.LeaseKey{Namespace: object.Namespace, Name: object.Name},
		Holder:      redact.Name(ptr.Deref(spec.HolderIdentity, "")),
		Duration:    time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second,
		Renewed:     object.CreationTimestamp.Time,
		Transitions: int(ptr.Deref(spec.LeaseTransitions, 0)),
	}}
	if spec.RenewTime != nil {
		slim.Renewed = spec.RenewTime.Time
	}
	return slim
}

// follow carries over the history of the record that l replaces, if any.
func (l *lease) follow(old *lease, now time.Time, clockOffset time.Duration) {
	if old == nil {
		l.renewedAt = now.Add(-max(now.Add(clockOffset).Sub(l.Renewed), 0))
		return
	}
	if l.renewedAt = old.renewedAt; !l.Renewed.Equal(old.Renewed) {
		l.renewedAt = now
	}
	l.changes = slices.Clone(recentChanges(old.changes, now))
	changes := l.Transitions - old.Transitions
	if old.Holder != "" && l.Holder != "" && old.Holder != l.Holder {
		changes = max(changes, 1)
	}
	for range min(changes, maxRecentTransitions-len(l.changes)) {
		l.changes = append(l.changes, now)
	}
}

func recentChanges(changes []time.Time, now time.Time) []time.Time {
	first, _ := slices.BinarySearchFunc(changes, now.Add(-state.LeaseWindow), time.Time.Compare)
	return changes[first:]
}

// view counts silence only up to freshAt: while the watch may be silent, the holder is not to blame.
func (l *lease) view(freshAt time.Time) *state.Lease {
	view := l.Lease
	view.Silence, view.RecentTransitions = max(freshAt.Sub(l.renewedAt), 0), len(recentChanges(l.changes, time.Now()))
	return &view
}
