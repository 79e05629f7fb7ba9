package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A session is the connection that all watches and look-ups share.
type session struct {
	*connection
	// ctx ends when the session is given up for another.
	ctx    context.Context
	opened time.Time
}

// route is what heartbeats say of the server in use. A heartbeat is a /readyz
// over the session's own connection: a probe's new one might reach another
// server behind a load balancer, or a VIP that has moved since.
type route struct {
	session *session
	// usable is set while the session's latest heartbeat was good enough.
	usable bool
	// confirmedAt is when that was last sent.
	confirmedAt time.Time
	// trouble is why no data can be had, and troubleSince since when.
	trouble      error
	troubleSince time.Time
	// recoveries counts new sessions and ends of trouble, and outages the
	// trouble that outlasted patience.
	recoveries, outages int
	// doubt asks for a heartbeat ahead of time.
	doubt signal
}

var errMoved = errors.New("moved to another connection")

// keepRoute holds a session to the configured server, or to the best other.
func (s *Source) keepRoute(ctx context.Context) {
	for to := s.dialer.configured(); ctx.Err() == nil; {
		c, err := s.dialer.connect(to, s.options.Timeout)
		if err != nil {
			s.locked(func() { s.recordHeartbeat(to, &answer{err: err}) })
			sleep(ctx, s.options.ProbeInterval)
			continue
		}
		sessionCtx, end := context.WithCancelCause(ctx)
		current := &session{connection: c, ctx: sessionCtx, opened: time.Now()}
		s.locked(func() { s.route.session, s.route.usable = current, false })
		to = s.holdSession(current)
		s.locked(func() { s.route.usable = false })
		end(errMoved)
		c.close()
		if ctx.Err() == nil && to != current.server {
			s.options.Logger.Info("Changing Kubernetes API server", "from", current.address, "to", to.address)
		}
	}
}

// holdSession sends heartbeats until there is a better server, and returns it.
func (s *Source) holdSession(current *session) server {
	failures, evidenceAfter := 0, current.opened
	for current.ctx.Err() == nil {
		heartbeat := s.askReady(current.ctx, current.connection)
		s.route.doubt.clear()
		if current.ctx.Err() != nil {
			break
		}
		// A server that sheds load is no reason to put that load on another.
		healthy := heartbeat.ready || statusCode(heartbeat.undecided) == http.StatusTooManyRequests
		if failures++; healthy {
			failures = 0
		}
		s.locked(func() {
			s.recordHeartbeat(current.server, heartbeat)
			if failures == 1 {
				evidenceAfter = time.Now()
				s.probeAllNow()
			}
		})

		wait := s.options.ProbeInterval
		if heartbeat.standing() == useless {
			wait /= 2
		}
		var better *target
		s.awaitFor(current.ctx, wait, s.route.doubt, func() bool {
			better = s.betterServer(current, heartbeat.standing(), failures, evidenceAfter)
			return better != nil
		})
		if better != nil {
			return better.server
		}
	}
	return current.server
}

func (s *Source) recordHeartbeat(from server, heartbeat *answer) {
	r := &s.route
	wasUsable := r.usable
	r.usable = heartbeat.standing() > useless
	switch {
	case r.usable:
		if r.trouble != nil && time.Since(r.troubleSince) > s.options.patience() {
			r.outages++
		}
		if !wasUsable {
			r.recoveries++
		}
		r.trouble, r.confirmedAt = nil, heartbeat.asked
	case r.trouble == nil:
		r.troubleSince = time.Now()
		fallthrough
	default:
		r.trouble = failure("API server "+from.address, heartbeat.fault())
	}
	s.announce()
}

// betterServer chooses by probes that began after evidenceAfter, since an
// earlier one may describe a server that has gone down with this one.
func (s *Source) betterServer(current *session, standing standing, failures int, evidenceAfter time.Time) *target {
	recent := func(t *target) bool { return t.latest != nil && t.latest.asked.After(evidenceAfter) }
	configured := s.probes.configured
	if current.server != configured.server && recent(configured) && configured.readyStreak >= 2 {
		return configured
	}
	if failures == 0 {
		return nil
	}
	var best *target
	for _, t := range append([]*target{configured}, s.probes.instances...) {
		// One late heartbeat is not worth every watch and a list in progress.
		if !recent(t) || t.server == current.server && failures < 2 {
			continue
		}
		if t.latest.standing() > standing {
			best, standing = t, t.latest.standing()
		}
	}
	return best
}

// usableSession waits for a session that is worth a request, and returns nil
// if ctx ends first.
func (s *Source) usableSession(ctx context.Context) (current *session) {
	s.await(ctx, func() bool {
		if s.route.usable {
			current = s.route.session
		}
		return current != nil
	})
	return current
}

// callOn is call over a session, and ends early if the session does.
func (s *Source) callOn(ctx context.Context, current *session, r request, read func(io.Reader, format) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(current.ctx, func() { cancel(context.Cause(current.ctx)) })()
	err := s.call(ctx, current.connection, r, read)
	if code := statusCode(err); err != nil && ctx.Err() == nil && (code == 0 || code == http.StatusUnauthorized) {
		s.locked(func() {
			// Many watches fail together, and one early heartbeat serves them all.
			if time.Since(s.route.confirmedAt) > s.options.ProbeInterval/5 && s.route.usable {
				s.route.doubt.raise()
			}
		})
	}
	return err
}

// keepVersion reads the version again whenever the server may have changed.
func (s *Source) keepVersion(ctx context.Context) {
	for {
		current := s.usableSession(ctx)
		if current == nil {
			return
		}
		var version struct{ Minor string }
		err := s.callOn(ctx, current, request{verb: verbGet, path: "/version", timeout: s.options.Timeout},
			func(body io.Reader, _ format) error {
				return json.NewDecoder(io.LimitReader(body, maxErrorBodyBytes)).Decode(&version)
			})
		wait, recoveries := 3*s.options.ProbeInterval, 0
		s.locked(func() {
			// Managed clusters report a minor such as "34+".
			if minor, parseErr := strconv.Atoi(strings.TrimSuffix(version.Minor, "+")); err == nil && parseErr == nil {
				s.minor, wait = minor, 30*s.options.ProbeInterval
			}
			s.versionAsked, recoveries = true, s.route.recoveries
			s.announce()
		})
		s.awaitFor(ctx, wait, nil, func() bool { return s.route.recoveries != recoveries })
	}
}
