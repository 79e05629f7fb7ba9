// Package state is what is known of a cluster, as plain data. Sources fill it
// and checks read it. Whatever a source leaves at its zero value is unread.
package state

import (
	"cmp"
	"errors"
	"time"
)

// The reasons that a view can have for not being fresh, beside plain failure.
var (
	// ErrNotRead means that the first read has not finished.
	ErrNotRead = errors.New("not read yet")
	// ErrDenied means that the credential may not read it.
	ErrDenied = errors.New("not permitted")
	// ErrUnavailable matches every Unavailable.
	ErrUnavailable error = Unavailable("not available to a reader on this Talos version")
)

// Unavailable says why a source never has something. What depends on it is
// skipped, rather than unchecked.
type Unavailable string

func (u Unavailable) Error() string { return string(u) }

// Is makes errors.Is match ErrUnavailable, whatever the reason.
func (Unavailable) Is(target error) bool { return target == ErrUnavailable }

// Freshness is whether something can be trusted now. Its zero value is unread.
type Freshness struct {
	// FreshAt is when it was last known to be current, by the local clock, if
	// the source keeps track.
	FreshAt time.Time
	fresh   bool
	err     error
}

// Fresh reports whether the latest read worked, and is recent.
func (f Freshness) Fresh() bool { return f.fresh }

// Err says why it is not fresh.
func (f Freshness) Err() error {
	if f.fresh {
		return nil
	}
	return cmp.Or(f.err, ErrNotRead)
}

// SetErr records the outcome of a read: nil makes it fresh.
func (f *Freshness) SetErr(err error) { f.fresh, f.err = err == nil, err }

// View is what is known of one thing.
type View[T any] struct {
	// Data is shared, and must not be changed. Unless the view is fresh, it is
	// what was last known, if anything.
	Data T
	Freshness
}

// Outcome is the view that one read gives.
func Outcome[T any](data T, err error) View[T] {
	view := View[T]{Data: data}
	view.SetErr(err)
	return view
}

// Current returns the data while it is fresh, and otherwise the zero value.
func (v View[T]) Current() (data T) {
	if v.fresh {
		return v.Data
	}
	return data
}

// Update takes in a later read. One that failed leaves the data as last known.
func (v *View[T]) Update(later View[T]) {
	if v.Freshness = later.Freshness; later.fresh {
		v.Data = later.Data
	}
}
