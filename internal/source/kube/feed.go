package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var errReconnecting = errors.New("the watch has not been resumed yet")

// A feed is the state of one list and its watch.
//
// An open watch is as fresh as the last heartbeat. The API server checks
// permission only when a watch starts, so after one is revoked the data stays
// truly fresh until the watch is next renewed.
type feed struct {
	input state.Input
	query query
	stop  context.CancelFunc
	// revision rises whenever the data changes.
	revision uint64

	started time.Time
	// established is set once a list and a watch have both succeeded.
	established bool
	// absent is set while the server has no such API.
	absent bool
	// openedAt is zero while there is no watch.
	openedAt time.Time
	freshAt  time.Time
	// brokenAt is when the last sound watch ended, and err what has gone wrong since.
	brokenAt time.Time
	err      error
}

// proof is how long a watch must stay open to count as sound. A server can
// accept one and then end it at once, over and over.
func (o *Options) proof() time.Duration { return min(o.ProbeInterval/2, time.Second/2) }

func (s *Source) isSound(f *feed, now time.Time) bool {
	return f.absent || !f.openedAt.IsZero() && now.Sub(f.openedAt) > s.options.proof()
}

func (s *Source) isFresh(f *feed, now time.Time) bool { return s.feedFreshness(f, now).Err() == nil }

func (s *Source) feedFreshness(f *feed, now time.Time) state.Freshness {
	view := state.Freshness{FreshAt: f.freshAt}
	view.SetErr(nil)
	sound := s.isSound(f, now)
	if sound && s.route.confirmedAt.After(f.openedAt) && s.route.confirmedAt.After(f.freshAt) {
		view.FreshAt = s.route.confirmedAt
	}
	switch patience := s.options.patience(); {
	case !f.established:
		view.SetErr(cmp.Or(s.route.trouble, f.err, state.ErrNotRead))
	case s.route.trouble != nil && now.Sub(s.route.troubleSince) > patience:
		view.SetErr(s.route.trouble)
	case !sound && !f.brokenAt.IsZero() && now.Sub(f.brokenAt) > patience:
		view.SetErr(cmp.Or(s.route.trouble, f.err, errReconnecting))
	}
	return view
}

// freshness is that of the stalest feed.
func (s *Source) freshness(feeds []*feed, now time.Time) state.Freshness {
	if len(feeds) == 0 {
		return state.Freshness{}
	}
	all := state.Freshness{FreshAt: now}
	all.SetErr(nil)
	for _, f := range feeds {
		one := s.feedFreshness(f, now)
		if one.FreshAt.Before(all.FreshAt) {
			all.FreshAt = one.FreshAt
		}
		if one.Err() != nil && (all.Err() == nil || errors.Is(all.Err(), state.ErrNotRead)) {
			all.SetErr(one.Err())
		}
	}
	return all
}

func (s *Source) watchOpened(f *feed) {
	if !f.established {
		f.established, f.brokenAt, f.err = true, time.Time{}, nil
	}
	f.openedAt = time.Now()
	s.announce()
}

// feedStopped records the end of an attempt, and reports whether it had been sound.
func (s *Source) feedStopped(f *feed, err error) bool {
	now := time.Now()
	sound := s.isSound(f, now)
	if sound || f.brokenAt.IsZero() {
		f.brokenAt = now
	}
	f.freshAt = s.feedFreshness(f, now).FreshAt
	f.openedAt, f.absent, f.err = time.Time{}, false, err
	s.announce()
	return sound
}

// listProgressed keeps a view that is still fresh from going blind during a long relist.
func (s *Source) listProgressed(f *feed) {
	if now := time.Now(); statusCode(f.err) == http.StatusGone && s.isFresh(f, now) {
		f.brokenAt = now
	}
}

// allSettled reports whether each feed has had its first outcome.
func (s *Source) allSettled(feeds []*feed) bool {
	if s.route.trouble != nil {
		return true
	}
	for _, f := range feeds {
		// A server answers 429 for a moment while it fills the cache of a resource.
		retrying := statusCode(f.err) == http.StatusTooManyRequests && time.Since(f.started) < s.options.Timeout
		if !f.established && (f.err == nil || retrying || errors.Is(f.err, errMoved)) {
			return false
		}
	}
	return true
}

// fed is a table of any type, which is nil if its input is not read.
type fed interface{ source() *feed }

func feeds(tables ...fed) []*feed {
	all := make([]*feed, 0, len(tables))
	for _, t := range tables {
		if f := t.source(); f != nil {
			all = append(all, f)
		}
	}
	return all
}

func revisionOf(feeds []*feed) (sum uint64) {
	for _, f := range feeds {
		sum += f.revision
	}
	return sum
}

// A memo keeps a value until what it was built from changes.
type memo[T any] struct {
	built    bool
	revision uint64
	value    T
}

func (m *memo[T]) get(revision uint64, build func() T) T {
	if !m.built || m.revision != revision {
		m.built, m.revision, m.value = true, revision, build()
	}
	return m.value
}
