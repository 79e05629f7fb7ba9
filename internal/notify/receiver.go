package notify

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
)

const (
	maxQueued = 100
	// minPause keeps to Slack's one message a second.
	minPause   = time.Second
	maxBackoff = time.Minute
)

var formats = map[string]func(m *message, to *url.URL, receiver string) request{
	config.Webhook: forWebhook, config.Alertmanager: forAlertmanager, config.Slack: forSlack, config.Ntfy: forNtfy,
}

// A receiver has a queue and a goroutine of its own, so that it delays no other.
type receiver struct {
	*record
	kind  string
	woken chan struct{}

	// The Notifier's lock guards these.
	told   ledger
	cancel context.CancelFunc

	// The record's lock guards these.
	to    endpoint
	queue []*message
}

func newReceiver(c config.Receiver, logger *slog.Logger) *receiver {
	return &receiver{
		record: newRecord(c.Name, logger), kind: c.Type, woken: make(chan struct{}, 1),
		told: ledger{mirror: c.Type == config.Alertmanager, incidents: map[string]*incident{}},
	}
}

func (r *receiver) aim(to endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to = to
}

func (r *receiver) start(ctx context.Context, senders *sync.WaitGroup) {
	if r.cancel == nil {
		ctx, r.cancel = context.WithCancel(ctx)
		senders.Go(func() { r.deliver(ctx) })
	}
}

func (r *receiver) stop() {
	if r.cancel != nil {
		r.cancel()
	}
}

func (r *receiver) enqueue(m *message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.repeat && slices.ContainsFunc(r.queue, m.sameIncident) {
		return
	}
	if r.queue = append(r.queue, m); len(r.queue) > maxQueued {
		r.queue, r.dropped = slices.Delete(r.queue, 0, 1), r.dropped+1
	}
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (m *message) sameIncident(other *message) bool {
	return m.definition().Name == other.definition().Name
}

func (r *receiver) next() (*message, endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		return nil, r.to
	}
	return r.queue[0], r.to
}

// deliver retries a message until it is taken, refused for good, or crowded out.
func (r *receiver) deliver(ctx context.Context) {
	for backoff := minPause; ctx.Err() == nil; {
		m, to := r.next()
		if m == nil {
			// A URL that cannot be read should show before the night when it is needed.
			_, failed := to.resolve()
			r.noteUnusable(failed)
			select {
			case <-r.woken:
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
			continue
		}
		failed := send(ctx, to, r.kind, r.name, m)
		if ctx.Err() != nil {
			return
		}
		r.note(failed)
		r.settle(m, failed)
		if failed == nil || failed.final {
			backoff = minPause
			sleep(ctx, minPause)
		} else {
			backoff = min(2*backoff, maxBackoff)
			sleep(ctx, max(backoff/2+rand.N(backoff/2), failed.retryAfter))
		}
	}
}

func send(ctx context.Context, to endpoint, kind, name string, m *message) *failure {
	return to.call(ctx, func(u *url.URL) request { return formats[kind](m, u, name) })
}

func (r *receiver) settle(m *message, failed *failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch i := slices.Index(r.queue, m); {
	case i < 0:
	case failed == nil:
		r.queue = slices.Delete(r.queue, i, i+1)
	case failed.final:
		r.queue, r.dropped = slices.Delete(r.queue, i, i+1), r.dropped+1
	default:
		// Other incidents go first, in case it is this one that the receiver cannot take.
		same := slices.DeleteFunc(slices.Clone(r.queue), func(other *message) bool { return !m.sameIncident(other) })
		r.queue = append(slices.DeleteFunc(r.queue, m.sameIncident), same...)
	}
}
