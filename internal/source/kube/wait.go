package kube

import (
	"context"
	"math/rand/v2"
	"time"
)

// A signal wakes one goroutine, however often it is raised meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}

func (s *Source) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// announce makes every waiter look again. It is for outcomes of requests, not
// for each object that changes.
func (s *Source) announce() {
	close(s.announced)
	s.announced = make(chan struct{})
}

// await reports whether done, which runs under the lock, came true before ctx ended.
func (s *Source) await(ctx context.Context, done func() bool) bool {
	return s.awaitOr(ctx, nil, done)
}

// awaitFor is await that also gives up after a time, or when interrupted.
func (s *Source) awaitFor(ctx context.Context, limit time.Duration, interrupt signal, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.awaitOr(ctx, interrupt, done)
}

func (s *Source) awaitOr(ctx context.Context, interrupt signal, done func() bool) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		ok := done()
		announced := s.announced
		s.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-announced:
		case <-interrupt:
			return false
		case <-ctx.Done():
		}
	}
	return false
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	return sleepOr(ctx, duration, nil)
}

func sleepOr(ctx context.Context, duration time.Duration, interrupt signal) bool {
	select {
	case <-time.After(duration):
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// doubled returns first, doubled so many times, but no more than limit.
func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	for ; times > 0 && first < limit; times-- {
		first *= 2
	}
	return min(first, limit)
}

// jitter returns between half of a duration and all of it.
func jitter(duration time.Duration) time.Duration {
	return duration - rand.N(duration/2+1)
}
