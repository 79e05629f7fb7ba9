package kube

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const maxRecentTransitions = 1000

// A lease is a Lease with its history, by the local clock.
type lease struct {
	state.Lease
	feed      *feed
	renewedAt time.Time
	changes   []time.Time
}

func (s *Source) watchLeases() []*feed {
	queries := []query{{resource: leasesResource, namespace: metav1.NamespaceSystem}}
	for _, key := range s.options.Leases {
		if q := named(leasesResource, key.Namespace, key.Name); key.Namespace != metav1.NamespaceSystem && !slices.Contains(queries, q) {
			queries = append(queries, q)
		}
	}
	for _, q := range queries {
		t := watchTable(s, state.Leases, q, slimLease)
		t.replacing = func(old, updated *lease) {
			if updated != nil {
				updated.feed = t.feed
				updated.follow(old, time.Now(), s.clockOffset)
			}
		}
		s.leases.tables = append(s.leases.tables, t)
	}
	return s.leases.feeds()
}

func slimLease(object *coordinationv1.Lease) *lease {
	spec := &object.Spec
	slim := &lease{Lease: state.Lease{
		LeaseKey:    state.LeaseKey{object.Namespace, object.Name},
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

func (s *Source) leasesData(now time.Time) []*state.Lease {
	var leases []*state.Lease
	for _, l := range s.leases.sorted() {
		view := l.Lease
		// While the watch may be silent, the holder is not to blame.
		view.Silence = max(s.feedFreshness(l.feed, now).FreshAt.Sub(l.renewedAt), 0)
		view.RecentTransitions = len(recentChanges(l.changes, now))
		leases = append(leases, &view)
	}
	return leases
}
