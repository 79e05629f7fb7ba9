package route

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	maxFailingChecks = 32
	maxBodyBytes     = 64 << 10
	// firstDialTimeout is for a learned address that has never answered. Off
	// the cluster's network, packets to it vanish, and `check` must not wait long.
	firstDialTimeout = 1200 * time.Millisecond
)

// An answer is the outcome of one request for /readyz.
type answer struct {
	asked          time.Time
	err, undecided error
	ready          bool
	failingChecks  []string
	// certificateExpiry is set once the server has proved who it is.
	certificateExpiry time.Time
}

// A serverHealth is how good a server is to read from.
type serverHealth int

const (
	// down includes a server that has only a cache that etcd no longer feeds.
	down serverHealth = iota
	degraded
	ready
)

func (a *answer) health() serverHealth {
	switch {
	case a.ready:
		return ready
	case a.fault() != nil:
		return down
	}
	return degraded
}

// fault says why a server is down, if it is.
func (a *answer) fault() error {
	switch {
	case a.err != nil:
		return a.err
	case client.StatusCode(a.undecided) >= http.StatusInternalServerError, errors.Is(a.undecided, client.ErrPlugin):
		return a.undecided
	case slices.Contains(a.failingChecks, "etcd"), slices.Contains(a.failingChecks, "etcd-readiness"):
		return errors.New("it cannot read from etcd, so what it serves may be stale")
	}
	return nil
}

func (r *Router) askReady(ctx context.Context, c *client.Conn) *answer {
	a := &answer{asked: time.Now()}
	err := c.Read(ctx, "/readyz", r.Timeout, r.Timeout, func(body io.Reader) error {
		_, err := io.Copy(io.Discard, io.LimitReader(body, maxBodyBytes))
		return err
	})
	var refusal *client.StatusError
	switch {
	case err == nil:
		a.ready = true
	case errors.Is(err, client.ErrPlugin):
		a.undecided = client.Failure("", err)
	case !errors.As(err, &refusal):
		a.err = client.Failure("", err)
	default:
		// A server that is not ready lists its checks without being asked to.
		if a.failingChecks = failingChecks(refusal.Message); len(a.failingChecks) == 0 {
			a.undecided = client.Failure("/readyz", err)
		}
	}
	a.certificateExpiry = c.CertificateExpiry(err)
	return a
}

func failingChecks(report string) []string {
	var names []string
	for line := range strings.Lines(report) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed && len(names) < maxFailingChecks {
			name, _, _ := strings.Cut(strings.TrimSpace(check), " ")
			names = append(names, redact.Name(strings.Clone(name)))
		}
	}
	return names
}

// A target is a server that is probed.
type target struct {
	client.Server
	node string
	// advertised is set while the cluster lists an instance as running.
	advertised bool
	// hadNode is set once an instance has been seen on a Node.
	hadNode bool
	// listedAt is when an instance was last in the EndpointSlice.
	listedAt time.Time
	stop     context.CancelFunc
	wake     chan struct{}

	latest            *answer
	readyStreak       int
	everAnswered      bool
	since             time.Time
	certificateExpiry time.Time
}

// startProbing needs the lock.
func (r *Router) startProbing(to client.Server) *target {
	ctx, stop := context.WithCancel(r.running)
	t := &target{Server: to, stop: stop, wake: make(chan struct{}, 1)}
	if ctx.Err() == nil {
		r.workers.Go(func() { r.keepProbing(ctx, t) })
	}
	return t
}

func (r *Router) keepProbing(ctx context.Context, t *target) {
	dialTimeout := r.Timeout
	if t.Learned {
		dialTimeout = min(dialTimeout, firstDialTimeout)
	}
	for misses := 0; ; {
		a := r.probe(ctx, t.Server, dialTimeout)
		if ctx.Err() != nil {
			return
		}
		r.locked(func() {
			t.record(a, time.Now().Add(r.status.ClockOffset).Round(0))
			if t.everAnswered {
				dialTimeout = r.Timeout
			}
			if misses++; t.everAnswered || !t.Learned || r.probes.anyInstanceAnswered() {
				misses = 0
			}
			r.probes.noteFirstRound()
			r.broadcast()
		})
		// Where no instance has ever answered, they are likely out of reach for good.
		wait := Doubled(r.ProbeInterval, misses-1, 30*r.ProbeInterval)
		select {
		case <-time.After(wait):
		case <-t.wake:
		case <-ctx.Done():
			return
		}
	}
}

// probe dials afresh, so that it meets what a new client would.
func (r *Router) probe(ctx context.Context, to client.Server, dialTimeout time.Duration) *answer {
	c, err := r.Connect(to, dialTimeout)
	if err != nil {
		return &answer{asked: time.Now(), err: client.Failure("", err)}
	}
	defer c.Close()
	a := r.askReady(ctx, c)
	if errors.As(a.err, new(x509.HostnameError)) && to.Learned && to.Name == "" {
		return r.probe(ctx, client.Instance(to.Address), dialTimeout)
	}
	return a
}

func (t *target) record(a *answer, now time.Time) {
	if t.latest != nil && ((t.latest.err == nil) != (a.err == nil) || t.latest.ready != a.ready) {
		t.since = now
	}
	if t.readyStreak++; !a.ready {
		t.readyStreak = 0
	}
	if !a.certificateExpiry.IsZero() {
		t.certificateExpiry = a.certificateExpiry
	}
	t.everAnswered = t.everAnswered || a.err == nil && !errors.Is(a.undecided, client.ErrPlugin) || !a.certificateExpiry.IsZero()
	t.latest = a
}

func (t *target) view() state.Probe {
	return state.Probe{
		Address:           t.Address,
		Node:              t.node,
		Err:               t.latest.err,
		EverAnswered:      t.everAnswered,
		Advertised:        t.advertised,
		Undecided:         t.latest.undecided,
		Ready:             t.latest.ready,
		FailingChecks:     t.latest.failingChecks,
		Since:             t.since,
		CertificateExpiry: t.certificateExpiry,
	}
}
