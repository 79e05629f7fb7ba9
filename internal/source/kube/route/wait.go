package route

import (
	"context"
	"time"
)

// Timing sets the pace of everything that reads Kubernetes.
type Timing struct {
	Timeout, ProbeInterval time.Duration
}

// StaleAfter is how long data outlasts the loss of its watch or its server.
func (t Timing) StaleAfter() time.Duration { return 2*t.ProbeInterval + t.Timeout }

// Tick is the pace of work that costs no request unless something has changed.
func (t Timing) Tick() time.Duration { return max(t.ProbeInterval/10, 20*time.Millisecond) }

// broadcast makes every waiter look again. It needs the lock.
func (r *Router) broadcast() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// Await asks done after each heartbeat and probe, and reports whether it came
// true before ctx ended.
func (r *Router) Await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		r.mu.Lock()
		changed := r.changed
		r.mu.Unlock()
		if done() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// AwaitFor is Await that gives up after a time.
func (r *Router) AwaitFor(ctx context.Context, limit time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r.Await(ctx, done)
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Doubled returns first, doubled so many times, but no more than limit.
func Doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 8), limit)
}
