package kube

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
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
	table := newTable(in, client.Query{Resource: leases, Namespace: metav1.NamespaceSystem}, slimLease)
	for i, key := range in.options.Leases {
		if key.Namespace != metav1.NamespaceSystem && slices.Index(in.options.Leases, key) == i {
			in.watch(client.Query{Resource: leases, Namespace: key.Namespace, Name: key.Name}, store.Into(table, slimLease))
		}
	}
	table.Replacing = func(old, updated *lease) { updated.follow(old, time.Now(), in.router.Status().ClockOffset) }
	in.fill = func(k *state.Kubernetes) {
		for _, l := range table.Rows() {
			k.Leases.Data = append(k.Leases.Data, l.view(k.Leases.FreshAt))
		}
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
