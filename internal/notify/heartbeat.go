package notify

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	beatInterval = time.Minute
	beatRetry    = 10 * time.Second
	// failAfter keeps start-up, a failover or a blip that fires no alert from calling
	// fail_url, which pages at once. The beat is put off meanwhile.
	failAfter = time.Minute
)

type heartbeat struct {
	*record
	// The Notifier's lock guards this.
	unhealthySince time.Time
	// The record's lock guards these.
	next    time.Time
	calling bool
}

// beat makes a call if one is due. None is queued, since a late one would mislead.
func (h *heartbeat) beat(ctx context.Context, senders *sync.WaitGroup, m moment) {
	c := m.config.Heartbeat
	to := endpoint{c.URL, c.URLFile, c.HTTP}
	if healthy(m.report, m.alerts) {
		h.unhealthySince = time.Time{}
	} else {
		if h.unhealthySince.IsZero() {
			h.unhealthySince = m.now
		}
		if to.url, to.file = c.FailURL, c.FailURLFile; to.url == "" && to.file == "" || !m.passed(failAfter, h.unhealthySince) {
			return
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.calling || m.now.Before(h.next) {
		return
	}
	h.calling = true
	senders.Go(func() {
		failed := to.call(ctx, func(u *url.URL) request { return request{method: http.MethodGet, url: u, header: http.Header{}} })
		if ctx.Err() != nil {
			return
		}
		h.note(failed)
		h.mu.Lock()
		defer h.mu.Unlock()
		// Half a look early, or each beat would be one look late.
		h.calling, h.next = false, m.now.Add((beatInterval-lookInterval/2)/m.speed)
		if failed != nil && !failed.final {
			h.next = time.Now().Add(max(beatRetry/m.speed, failed.retryAfter))
		}
	})
}
