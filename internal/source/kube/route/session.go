package route

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
)

// ErrMoved ends the requests of a session that is given up for another.
var ErrMoved = errors.New("moved to another connection")

// A Session is the connection that all watches and reads share.
type Session struct {
	router *Router
	conn   *client.Conn
	ctx    context.Context
}

// Session waits for one that is worth a request, and returns nil if ctx ends first.
func (r *Router) Session(ctx context.Context) (session *Session) {
	r.Await(ctx, func() bool {
		session = r.Status().Session
		return session != nil
	})
	return session
}

// Do runs a request, which ends early if the session does.
func (s *Session) Do(ctx context.Context, request func(context.Context, *client.Conn) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
	err := request(ctx, s.conn)
	if code, r := client.StatusCode(err), s.router; err != nil && ctx.Err() == nil && (code == 0 || code == http.StatusUnauthorized) {
		r.locked(func() {
			// Many watches fail together, and one early heartbeat serves them all.
			if time.Since(r.status.ConfirmedAt) > r.ProbeInterval/5 && r.status.Session != nil {
				r.recheck = true
				r.broadcast()
			}
		})
	}
	return err
}

// keepSession holds one to the configured server, or to the best other.
func (r *Router) keepSession(ctx context.Context) {
	for to := r.Configured(); ctx.Err() == nil; {
		c, err := r.Connect(to, r.Timeout)
		if err != nil {
			r.locked(func() { r.recordHeartbeat(to, nil, &answer{err: err}) })
			Sleep(ctx, r.ProbeInterval)
			continue
		}
		// The clocks of several servers may differ, so only this one's counts.
		c.OnDate = r.observeClock
		sessionCtx, end := context.WithCancelCause(ctx)
		to = r.hold(&Session{router: r, conn: c, ctx: sessionCtx})
		r.locked(func() { r.status.Session = nil })
		end(ErrMoved)
		c.Close()
		if ctx.Err() == nil && to != c.Server {
			r.Logger.Info("Changing Kubernetes API server", "from", c.Address, "to", to.Address)
		}
	}
}

// hold sends heartbeats until there is a better server, and returns it.
func (r *Router) hold(s *Session) client.Server {
	for failures, evidenceAfter := 0, time.Now(); ; {
		heartbeat := r.askReady(s.ctx, s.conn)
		if s.ctx.Err() != nil {
			return s.conn.Server
		}
		// A server that sheds load is no reason to put that load on another.
		if failures++; heartbeat.ready || client.StatusCode(heartbeat.undecided) == http.StatusTooManyRequests {
			failures = 0
		}
		r.locked(func() {
			r.recordHeartbeat(s.conn.Server, s, heartbeat)
			if failures == 1 {
				evidenceAfter = time.Now()
				r.probes.pollNow()
			}
		})

		wait := r.ProbeInterval
		if heartbeat.health() == down {
			wait /= 2
		}
		var better *target
		r.AwaitFor(s.ctx, wait, func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			better = r.probes.betterThan(s.conn.Server, heartbeat.health(), failures, evidenceAfter)
			return better != nil || r.recheck
		})
		if better != nil {
			return better.Server
		}
	}
}

func (r *Router) recordHeartbeat(from client.Server, session *Session, heartbeat *answer) {
	defer r.broadcast()
	r.recheck = false
	status := &r.status
	if heartbeat.health() == down {
		if status.Err == nil {
			status.ErrSince = time.Now()
		}
		status.Session, status.Err = nil, client.Failure("API server "+from.Address, heartbeat.fault())
		return
	}
	if status.Err != nil && time.Since(status.ErrSince) > r.StaleAfter() {
		status.Outages++
	}
	if status.Session == nil {
		status.Recoveries++
	}
	status.Session, status.Err, status.ConfirmedAt = session, nil, heartbeat.asked
}

// betterThan chooses by probes that began after evidenceAfter, since an earlier
// one may describe a server that has gone down with this one.
func (p *probes) betterThan(current client.Server, health serverHealth, failures int, evidenceAfter time.Time) *target {
	recent := func(t *target) bool { return t.latest != nil && t.latest.asked.After(evidenceAfter) }
	if current != p.configured.Server && recent(p.configured) && p.configured.readyStreak >= 2 {
		return p.configured
	}
	if failures == 0 {
		return nil
	}
	var best *target
	for _, t := range append([]*target{p.configured}, p.instances...) {
		// One late heartbeat is not worth every watch and a list in progress.
		if !recent(t) || t.Server == current && failures < 2 {
			continue
		}
		if t.latest.health() > health {
			best, health = t, t.latest.health()
		}
	}
	return best
}
