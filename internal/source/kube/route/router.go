// Package route keeps a connection to a Kubernetes API server that works. It
// probes every server that it knows of, and fails over between them.
package route

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
)

// A Router's methods are safe for concurrent use.
type Router struct {
	Timing
	*client.Dialer
	Logger  *slog.Logger
	workers sync.WaitGroup

	mu sync.Mutex
	// running is the context of Run, from which probes are started at any time.
	running context.Context
	changed chan struct{}
	status  Status
	// recheck asks for a heartbeat ahead of time.
	recheck bool
	probes  probes
}

// Status is what heartbeats say of the server in use. A heartbeat is a /readyz
// over the session's own connection: a probe's new one might reach another
// server behind a load balancer, or a VIP that has moved since.
type Status struct {
	// Session is nil unless its latest heartbeat was good enough.
	Session *Session
	// ConfirmedAt is when such a heartbeat was last sent.
	ConfirmedAt time.Time
	// Err is why no data can be had, and ErrSince since when.
	Err      error
	ErrSince time.Time
	// Recoveries counts the times that a session became usable, and Outages the
	// errors that outlasted StaleAfter.
	Recoveries, Outages int

	// ClockOffset is the server's clock minus the local one.
	ClockOffset time.Duration
	// Minor is the server's version, or 0.
	Minor        int
	VersionAsked bool
}

// New returns a Router that dials nothing until it is run.
func New(dialer *client.Dialer, timing Timing, logger *slog.Logger) *Router {
	return &Router{Timing: timing, Dialer: dialer, Logger: logger, changed: make(chan struct{})}
}

// Run works until ctx ends.
func (r *Router) Run(ctx context.Context) {
	r.locked(func() {
		r.running = ctx
		r.probes.configured = r.startProbing(r.Configured())
	})
	r.workers.Go(func() { r.keepVersion(ctx) })
	r.keepSession(ctx)
	// Once the lock has been free, no probe is about to be started.
	r.locked(r.broadcast)
	r.workers.Wait()
}

func (r *Router) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// Status returns the state of the route now.
func (r *Router) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// ClusterTime converts a local time to the API server's clock.
func (r *Router) ClusterTime(local time.Time) time.Time {
	return local.Add(r.Status().ClockOffset).Round(0)
}

func (r *Router) observeClock(date time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	offset := time.Until(date.Add(time.Second / 2)).Round(time.Second)
	switch {
	case offset.Abs() <= client.ClockTolerance:
		r.status.ClockOffset = 0
	case (offset - r.status.ClockOffset).Abs() > time.Second:
		r.status.ClockOffset = offset
	}
}

// keepVersion reads the version again whenever the server may have changed.
func (r *Router) keepVersion(ctx context.Context) {
	for session := r.Session(ctx); session != nil; session = r.Session(ctx) {
		var version struct{ Minor string }
		err := session.Do(ctx, func(ctx context.Context, c *client.Conn) error {
			return c.Read(ctx, "/version", r.Timeout, r.Timeout, func(body io.Reader) error {
				return json.NewDecoder(io.LimitReader(body, maxBodyBytes)).Decode(&version)
			})
		})
		wait, recoveries := 3*r.ProbeInterval, 0
		r.locked(func() {
			// Managed clusters report a minor such as "34+".
			if minor, parseErr := strconv.Atoi(strings.TrimSuffix(version.Minor, "+")); err == nil && parseErr == nil {
				r.status.Minor, wait = minor, 30*r.ProbeInterval
			}
			r.status.VersionAsked, recoveries = true, r.status.Recoveries
			r.broadcast()
		})
		r.AwaitFor(ctx, wait, func() bool { return r.Status().Recoveries != recoveries })
	}
}
