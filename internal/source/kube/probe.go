package kube

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	maxFailingChecks = 32
	// strangerDialTimeout is for a learned address that has never answered. Off
	// the cluster's network, packets to it vanish, and `check` must not wait long.
	strangerDialTimeout = 1200 * time.Millisecond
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

// A standing is how good a server is to read from.
type standing int

const (
	// useless is a server that is down, or has only a cache that etcd no longer feeds.
	useless standing = iota
	passable
	good
)

func (a *answer) standing() standing {
	switch {
	case a.ready:
		return good
	case a.fault() != nil:
		return useless
	}
	return passable
}

// fault says why a server is useless, if it is.
func (a *answer) fault() error {
	switch {
	case a.err != nil:
		return a.err
	case statusCode(a.undecided) >= http.StatusInternalServerError, errors.Is(a.undecided, errPlugin):
		return a.undecided
	case slices.Contains(a.failingChecks, "etcd"), slices.Contains(a.failingChecks, "etcd-readiness"):
		return errors.New("it cannot read from etcd, so what it serves may be stale")
	}
	return nil
}

func (s *Source) askReady(ctx context.Context, c *connection) *answer {
	a := &answer{asked: time.Now()}
	err := s.call(ctx, c, request{verb: verbGet, path: "/readyz", timeout: s.options.Timeout},
		func(body io.Reader, _ format) error {
			_, err := io.Copy(io.Discard, io.LimitReader(body, maxErrorBodyBytes))
			return err
		})
	var refusal *statusError
	switch {
	case err == nil:
		a.ready = true
	case errors.Is(err, errPlugin):
		a.undecided = failure("", err)
	case !errors.As(err, &refusal):
		a.err = failure("", err)
	default:
		// A server that is not ready lists its checks without being asked to.
		if a.failingChecks = failingChecks(refusal.message); len(a.failingChecks) == 0 {
			a.undecided = failure("/readyz", err)
		}
	}
	if expiry := c.servingExpiry.Load(); expiry != nil {
		a.certificateExpiry = *expiry
	} else if expiry, ok := c.expiredCertificate(err); ok {
		a.certificateExpiry = expiry
	}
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
	server
	node string
	// hadNode is set once an instance has been seen on a Node.
	hadNode bool
	// listedAt is when an instance was last in the EndpointSlice.
	listedAt time.Time
	stop     context.CancelFunc
	hurry    signal

	latest            *answer
	readyStreak       int
	everAnswered      bool
	since             time.Time
	certificateExpiry time.Time
}

func (s *Source) startProbing(to server) *target {
	t := &target{server: to, hurry: newSignal()}
	t.stop = s.spawn(func(ctx context.Context) { s.keepProbing(ctx, t) })
	return t
}

func (s *Source) keepProbing(ctx context.Context, t *target) {
	dialTimeout := s.options.Timeout
	if t.learned {
		dialTimeout = min(dialTimeout, strangerDialTimeout)
	}
	for misses := 0; ; {
		a := s.probe(ctx, t.server, dialTimeout)
		if ctx.Err() != nil {
			return
		}
		s.locked(func() {
			t.record(a, s.clusterTime(time.Now()))
			if t.everAnswered {
				dialTimeout = s.options.Timeout
			}
			if misses++; t.everAnswered || !t.learned || s.probes.anyInstanceAnswered() {
				misses = 0
			}
			s.announce()
		})
		// Where no instance has ever answered, they are likely out of reach for good.
		wait := doubled(s.options.ProbeInterval, misses-1, 30*s.options.ProbeInterval)
		if !sleepOr(ctx, wait, t.hurry) {
			return
		}
	}
}

// probe dials afresh, so that it meets what a new client would.
func (s *Source) probe(ctx context.Context, to server, dialTimeout time.Duration) *answer {
	c, err := s.dialer.connect(to, dialTimeout)
	if err != nil {
		return &answer{asked: time.Now(), err: failure("", err)}
	}
	defer c.close()
	a := s.askReady(ctx, c)
	if errors.As(a.err, new(x509.HostnameError)) && to.learned && to.name == "" {
		to.name = clusterServerName
		return s.probe(ctx, to, dialTimeout)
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
	t.everAnswered = t.everAnswered || a.err == nil && !errors.Is(a.undecided, errPlugin) || !a.certificateExpiry.IsZero()
	t.latest = a
}

func (t *target) view() state.Probe {
	return state.Probe{
		Address:           t.address,
		Node:              t.node,
		Err:               t.latest.err,
		EverAnswered:      t.everAnswered,
		Undecided:         t.latest.undecided,
		Ready:             t.latest.ready,
		FailingChecks:     t.latest.failingChecks,
		Since:             t.since,
		CertificateExpiry: t.certificateExpiry,
	}
}

func (s *Source) probeAllNow() {
	for _, t := range s.probes.all() {
		t.hurry.raise()
	}
}

func (s *Source) probesView() state.View[state.APIServerProbes] {
	p := &s.probes
	if !p.firstRoundDone {
		return state.View[state.APIServerProbes]{}
	}
	view := state.View[state.APIServerProbes]{Data: state.APIServerProbes{Configured: p.configured.view()}, Freshness: state.Freshness{FreshAt: p.configured.latest.asked}}
	view.SetErr(nil)
	if p.endpoint != nil && p.endpoint.latest != nil {
		view.Data.Endpoint, view.Data.EndpointGiven = new(p.endpoint.view()), s.options.ClusterEndpoint != ""
	}
	for _, t := range p.instances {
		if t.latest != nil {
			probe := t.view()
			probe.Advertised = s.advertises(t.address)
			view.Data.Instances = append(view.Data.Instances, probe)
		}
	}

	var refused error
	for _, t := range p.all() {
		if t.latest == nil || t.latest.err != nil {
			continue
		}
		if errors.Is(t.latest.undecided, errPlugin) {
			view.SetErr(t.latest.undecided)
			return view
		}
		if code := statusCode(t.latest.undecided); code != http.StatusUnauthorized && code != http.StatusForbidden {
			return view
		}
		refused = t.latest.undecided
	}
	if refused != nil {
		view.SetErr(fmt.Errorf("every API server that answers refuses the credential: %w", refused))
	}
	return view
}
