package store

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
)

// A Table holds a small record of each object in its feeds. Records are replaced,
// never changed, so snapshots can share them. Its zero value is empty.
type Table[T any] struct {
	// Replacing, if set, may complete a new record from the old one, which can be nil.
	Replacing func(old, updated *T)
	// Changed, if set, follows any change, outside the lock.
	Changed func()
	sinks   int

	mu       sync.Mutex
	rows     map[rowKey]*T
	revision uint64
	// sorted is nil after a change.
	sorted []*T
}

type rowKey struct {
	namespace, name string
	sink            int
}

// Revision rises with every change, and is 0 until the first list.
func (t *Table[T]) Revision() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.revision
}

// Rows are sorted by namespace and name, and must not be changed.
func (t *Table[T]) Rows() []*T {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sorted == nil {
		for _, key := range slices.SortedFunc(maps.Keys(t.rows), func(a, b rowKey) int {
			return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name), a.sink-b.sink)
		}) {
			t.sorted = append(t.sorted, t.rows[key])
		}
	}
	return t.sorted
}

// set stores a record, or deletes it if nil, and reports whether that is a change.
func (t *Table[T]) set(key rowKey, updated *T) bool {
	old := t.rows[key]
	if updated == nil {
		delete(t.rows, key)
		return old != nil
	}
	if t.Replacing != nil {
		t.Replacing(old, updated)
	}
	if reflect.DeepEqual(old, updated) {
		return false
	}
	t.rows[key] = updated
	return true
}

func (t *Table[T]) update(change func() bool) {
	t.mu.Lock()
	changed := change()
	if changed {
		t.revision, t.sorted = t.revision+1, nil
	}
	t.mu.Unlock()
	if changed && t.Changed != nil {
		t.Changed()
	}
}

// Into returns a sink for one feed, before any of the table's feeds has run.
// Objects that slim makes nil are left out.
func Into[O client.Object, T any](table *Table[T], slim func(O) *T) Sink {
	table.sinks++
	table.rows = map[rowKey]*T{}
	return &tableSink[T]{table, table.sinks, func(o client.Object) *T { return slim(o.(O)) }}
}

type tableSink[T any] struct {
	table *Table[T]
	id    int
	slim  func(client.Object) *T
}

func (s *tableSink[T]) key(o client.Object) rowKey {
	return rowKey{o.GetNamespace(), o.GetName(), s.id}
}

func (s *tableSink[T]) Relist() (add func(client.Object), commit func()) {
	listed := map[rowKey]*T{}
	add = func(o client.Object) {
		if row := s.slim(o); row != nil {
			listed[s.key(o)] = row
		}
	}
	return add, func() {
		s.table.update(func() bool {
			maps.DeleteFunc(s.table.rows, func(key rowKey, _ *T) bool { return key.sink == s.id && listed[key] == nil })
			for key, row := range listed {
				s.table.set(key, row)
			}
			return true
		})
	}
}

func (s *tableSink[T]) Put(o client.Object) {
	row := s.slim(o)
	s.table.update(func() bool { return s.table.set(s.key(o), row) })
}

func (s *tableSink[T]) Remove(o client.Object) {
	s.table.update(func() bool { return s.table.set(s.key(o), nil) })
}
