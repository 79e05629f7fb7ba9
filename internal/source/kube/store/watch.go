package store

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
)

var errEndedEarly = errors.New("the server ended the watch as soon as it began")

// Run lists and watches until ctx ends. cache.Reflector holds every listed object
// until the last: in BenchmarkOutage its peak heap was 589 MiB, against 56 here.
// Slimming inside its ListFunc cures that, but leaves it little else to do, since
// freshness, failover and the relist after a restore of etcd cannot be had from it.
func (f *Feed) Run(ctx context.Context) {
	r := f.router
	r.Relists.WithLabelValues(string(f.input))
	for failures, before := 0, r.Status(); ; {
		session := r.Session(ctx)
		if session == nil {
			return
		}
		// etcd may have come back from a backup, and a watch from a version that
		// it has yet to reach would be accepted and stay silent.
		if before.Outages != r.Status().Outages {
			f.version = ""
		}
		before = r.Status()

		err := session.Do(ctx, f.listAndWatch)
		if ctx.Err() != nil {
			return
		}
		if f.Query.Optional && client.StatusCode(err) == http.StatusNotFound {
			f.awaitAPI(ctx)
			continue
		}
		stable := f.stopped(err)
		if stable {
			if failures, before = 0, r.Status(); err == nil {
				continue
			}
		}
		// Resuming a stream that is bad from its start would only meet the same event again.
		if client.IsUnknownVersion(err) || errors.Is(err, client.ErrBadStream) && !stable {
			f.version = ""
		}
		r.Logger.Debug("Kubernetes watch interrupted", "input", f.input, "err", cmp.Or(err, errEndedEarly))
		backoff := wait.Jitter(route.Doubled(r.ProbeInterval/20, failures, 2*r.ProbeInterval)/2, 1)
		failures++
		route.Sleep(ctx, client.RetryAfter(err))
		r.AwaitFor(ctx, backoff, func() bool { return r.Status().Recoveries != before.Recoveries })
	}
}

// awaitAPI holds a missing API to be empty, until the server may have changed.
func (f *Feed) awaitAPI(ctx context.Context) {
	r := f.router
	_, commit := f.sink.Relist()
	commit()
	f.version, f.listed = "", false
	r.Await(ctx, func() bool { return r.Status().VersionAsked })
	before := r.Status()
	f.locked(func() { f.absent, f.freshAt = true, time.Now() })
	f.opened()
	r.Await(ctx, func() bool { return r.Status().Minor != before.Minor || r.Status().Recoveries != before.Recoveries })
	f.stopped(nil)
}

func (f *Feed) listAndWatch(ctx context.Context, c *client.Conn) error {
	if f.version == "" {
		if err := f.list(ctx, c); err != nil {
			return f.Query.Failure("list", err)
		}
	}
	lifetime := max(wait.Jitter(30*f.router.ProbeInterval, 1), 2*time.Second)
	if f.Query.Plural == "events" {
		// Events have no bookmarks, so a quiet watch falls behind compaction, and
		// each renewal then costs a scan of every event in etcd.
		lifetime *= 100
	}
	if err := c.Watch(ctx, &f.Query, f.version, lifetime, f.opened, f.handle); err != nil {
		return f.Query.Failure("watch", err)
	}
	return nil
}

func (f *Feed) list(ctx context.Context, c *client.Conn) error {
	began := time.Now()
	add, commit := f.sink.Relist()
	version, next, err := c.ListPage(ctx, &f.Query, "", add)
	for err == nil && next != "" {
		f.locked(func() {
			// A view that is still fresh must not go blind during a long relist.
			if _, stale := f.freshness(); stale == nil && client.StatusCode(f.err) == http.StatusGone {
				f.brokenAt = time.Now()
			}
		})
		version, next, err = c.ListPage(ctx, &f.Query, next, add)
	}
	if err != nil {
		return err
	}
	commit()
	f.locked(func() { f.freshAt = began })
	if f.listed {
		f.router.Relists.WithLabelValues(string(f.input)).Inc()
	}
	f.version, f.listed = version, true
	return nil
}

func (f *Feed) handle(change watch.EventType, object client.Object) {
	f.version = object.GetResourceVersion()
	switch change {
	case watch.Added, watch.Modified:
		f.sink.Put(object)
	case watch.Deleted:
		f.sink.Remove(object)
	}
	f.locked(func() {
		// The events that come first are a replay of what was missed.
		if f.isStable() {
			f.freshAt = time.Now()
		}
	})
}
