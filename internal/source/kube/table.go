package kube

import (
	"cmp"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type objectKey struct {
	namespace, name string
}

func keyOf(o metav1.Object) objectKey { return objectKey{o.GetNamespace(), o.GetName()} }

func (k objectKey) compare(other objectKey) int {
	if k.namespace != other.namespace {
		return cmp.Compare(k.namespace, other.namespace)
	}
	return cmp.Compare(k.name, other.name)
}

// A table holds a small record of each object in a feed. Records are replaced,
// never changed, so snapshots can share them.
type table[T any] struct {
	*feed
	rows  map[objectKey]*T
	order memo[[]*T]

	// The hooks are optional, and run under the lock. replacing may complete a
	// new record from the old one; either can be nil. changed follows any change.
	replacing func(old, updated *T)
	changed   func()
}

// watchTable starts to fill a table. Objects that slim makes nil are left out.
func watchTable[O any, P object[O], T any](s *Source, input state.Input, q query, slim func(*O) *T) *table[T] {
	t := &table[T]{feed: &feed{input: input, query: q}, rows: map[objectKey]*T{}}
	startFeed[O, P](s, t.feed, &tableSink[O, P, T]{source: s, table: t, slim: slim})
	return t
}

func (t *table[T]) source() *feed {
	if t == nil {
		return nil
	}
	return t.feed
}

func (t *table[T]) sorted() []*T {
	if t == nil {
		return nil
	}
	return t.order.get(t.revision, func() []*T { return sortRows(appendRows(nil, t.rows)) })
}

type keyed[T any] struct {
	key objectKey
	row *T
}

func appendRows[T any](all []keyed[T], rows map[objectKey]*T) []keyed[T] {
	all = slices.Grow(all, len(rows))
	for key, row := range rows {
		all = append(all, keyed[T]{key, row})
	}
	return all
}

func sortRows[T any](all []keyed[T]) []*T {
	slices.SortFunc(all, func(a, b keyed[T]) int { return a.key.compare(b.key) })
	sorted := make([]*T, len(all))
	for i := range all {
		sorted[i] = all[i].row
	}
	return sorted
}

// set stores a record, or deletes it if nil, and reports whether that is a change.
func (t *table[T]) set(key objectKey, updated *T) bool {
	old := t.rows[key]
	if old == updated {
		return false
	}
	if t.replacing != nil {
		t.replacing(old, updated)
	}
	switch {
	case updated == nil:
		delete(t.rows, key)
	case reflect.DeepEqual(old, updated):
		return false
	default:
		t.rows[key] = updated
	}
	return true
}

func (t *table[T]) revise() {
	t.revision++
	if t.changed != nil {
		t.changed()
	}
}

type tableSink[O any, P object[O], T any] struct {
	source *Source
	table  *table[T]
	slim   func(*O) *T
}

func (k *tableSink[O, P, T]) Relist() (add func(*O), commit func()) {
	listed := map[objectKey]*T{}
	add = func(o *O) {
		if row := k.slim(o); row != nil {
			listed[keyOf(P(o))] = row
		}
	}
	return add, func() {
		k.source.locked(func() {
			for key := range k.table.rows {
				if listed[key] == nil {
					k.table.set(key, nil)
				}
			}
			for key, row := range listed {
				k.table.set(key, row)
			}
			k.table.revise()
		})
	}
}

func (k *tableSink[O, P, T]) Put(o *O)    { k.apply(o, k.slim(o)) }
func (k *tableSink[O, P, T]) Remove(o *O) { k.apply(o, nil) }

func (k *tableSink[O, P, T]) apply(o *O, row *T) {
	k.source.locked(func() {
		if k.table.set(keyOf(P(o)), row) {
			k.table.revise()
		}
	})
}

// A union is several tables of one type of record.
type union[T any] struct {
	tables []*table[T]
	order  memo[[]*T]
}

func (u *union[T]) feeds() []*feed {
	all := make([]*feed, len(u.tables))
	for i, t := range u.tables {
		all[i] = t.feed
	}
	return all
}

func (u *union[T]) sorted() []*T {
	return u.order.get(revisionOf(u.feeds()), func() []*T {
		var all []keyed[T]
		for _, t := range u.tables {
			all = appendRows(all, t.rows)
		}
		return sortRows(all)
	})
}
