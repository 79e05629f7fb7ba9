// Package store keeps up with a collection in the Kubernetes API, and knows
// whether what it has is fresh.
package store

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var errReconnecting = errors.New("the watch has not been resumed yet")

// A Feed is one list and its watch.
//
// An open watch is as fresh as the last heartbeat. The API server checks
// permission only when a watch starts, so after one is revoked the data stays
// truly fresh until the watch is next renewed.
type Feed struct {
	Query   client.Query
	router  *route.Router
	input   state.Input
	sink    Sink
	started time.Time
	// version is where Run resumes, or empty if a list is needed.
	version string
	listed  bool

	mu sync.Mutex
	// established is set once a list and a watch have both succeeded.
	established bool
	// absent is set while the server has no such API.
	absent bool
	// openedAt is zero while there is no watch.
	openedAt time.Time
	freshAt  time.Time
	// brokenAt is when the last stable watch ended, and err what has gone wrong since.
	brokenAt time.Time
	err      error
}

// A Sink keeps what is needed of the objects of a feed, which calls it from one goroutine.
type Sink interface {
	// Relist returns what to call with each listed object, and after the last.
	Relist() (add func(client.Object), commit func())
	Put(client.Object)
	Remove(client.Object)
}

// NewFeed returns a feed that reads nothing until it is run.
func NewFeed(router *route.Router, input state.Input, query client.Query, sink Sink) *Feed {
	return &Feed{Query: query, router: router, input: input, sink: sink, started: time.Now()}
}

func (f *Feed) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// isStable needs the lock. A server can accept a watch and then end it at once, over and over.
func (f *Feed) isStable() bool {
	minWatchAge := min(f.router.ProbeInterval/2, time.Second/2)
	return f.absent || !f.openedAt.IsZero() && time.Since(f.openedAt) > minWatchAge
}

// freshness needs the lock.
func (f *Feed) freshness() (freshAt time.Time, err error) {
	status, stable, staleAfter := f.router.Status(), f.isStable(), f.router.StaleAfter()
	if freshAt = f.freshAt; stable && status.ConfirmedAt.After(f.openedAt) && status.ConfirmedAt.After(freshAt) {
		freshAt = status.ConfirmedAt
	}
	switch {
	case !f.established:
		err = cmp.Or(status.Err, f.err, state.ErrNotRead)
	case status.Err != nil && time.Since(status.ErrSince) > staleAfter:
		err = status.Err
	case !stable && !f.brokenAt.IsZero() && time.Since(f.brokenAt) > staleAfter:
		err = cmp.Or(status.Err, f.err, errReconnecting)
	}
	return freshAt, err
}

// Freshness is that of the stalest feed.
func Freshness(feeds ...*Feed) state.Freshness {
	all := state.Freshness{FreshAt: time.Now()}
	all.SetErr(nil)
	for _, f := range feeds {
		f.locked(func() {
			freshAt, err := f.freshness()
			if freshAt.Before(all.FreshAt) {
				all.FreshAt = freshAt
			}
			if err != nil && (all.Fresh() || errors.Is(all.Err(), state.ErrNotRead)) {
				all.SetErr(err)
			}
		})
	}
	return all
}

// Settled reports whether each feed has had its first outcome.
func Settled(feeds ...*Feed) bool {
	return !slices.ContainsFunc(feeds, func(f *Feed) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.pending() && f.router.Status().Err == nil
	})
}

// pending needs the lock.
func (f *Feed) pending() bool {
	// A server answers 429 for a moment while it fills the cache of a resource.
	retrying := client.StatusCode(f.err) == http.StatusTooManyRequests && time.Since(f.started) < f.router.Timeout
	return !f.established && (f.err == nil || retrying || errors.Is(f.err, route.ErrMoved))
}

// Starting reports that the feed is new, and has been neither answered nor refused.
func (f *Feed) Starting() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	refused := client.StatusCode(f.err) != 0 && !f.pending()
	return !f.established && !refused && time.Since(f.started) < f.router.StaleAfter()
}

func (f *Feed) opened() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.established {
		f.established, f.brokenAt, f.err = true, time.Time{}, nil
	}
	f.openedAt = time.Now()
}

// stopped records the end of an attempt, and reports whether it had been stable.
func (f *Feed) stopped(err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	stable := f.isStable()
	if stable || f.brokenAt.IsZero() {
		f.brokenAt = time.Now()
	}
	if err == nil && !stable {
		err = f.Query.Failure("watch", errEndedEarly)
	}
	f.freshAt, _ = f.freshness()
	f.openedAt, f.absent, f.err = time.Time{}, false, err
	return stable
}
