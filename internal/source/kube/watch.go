package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const pageSize = 500

var errEndedEarly = errors.New("the server ended the watch as soon as it began")

// A query selects objects.
type query struct {
	resource
	namespace, fields, labels string
	// jsonOnly is for a type that has no protobuf decoder here.
	jsonOnly bool
	// optional is for an API that a server may lack.
	optional bool
}

func named(r resource, namespace, name string) query {
	return query{resource: r, namespace: namespace, fields: fields.OneTermEqualSelector("metadata.name", name).String()}
}

func (q *query) request(v verb, parameters url.Values) request {
	if q.fields != "" {
		parameters.Set("fieldSelector", q.fields)
	}
	if q.labels != "" {
		parameters.Set("labelSelector", q.labels)
	}
	r := request{verb: v, path: q.path(q.namespace), query: parameters, accept: acceptProtobuf}
	if q.jsonOnly {
		r.accept = runtime.ContentTypeJSON
	}
	return r
}

func (q *query) failure(v verb, err error) error {
	what := fmt.Sprintf("%s %s", v, q.plural)
	if q.namespace != "" {
		what += " in " + q.namespace
	}
	return failure(what, err)
}

// An object is a pointer to an API type.
type object[O any] interface {
	*O
	message
	metav1.Object
}

// A sink keeps what is needed of the objects of a feed. Its methods are called
// without the lock, from one goroutine.
type sink[O any] interface {
	// Relist returns what to call with each listed object, and after the last.
	Relist() (add func(*O), commit func())
	Put(*O)
	Remove(*O)
}

// A watcher runs one feed.
type watcher[O any, P object[O]] struct {
	*Source
	feed *feed
	sink sink[O]
	// version is where to resume, or empty if a list is needed.
	version string
	listed  bool
}

func startFeed[O any, P object[O]](s *Source, f *feed, into sink[O]) {
	f.started = time.Now()
	s.load.relists.WithLabelValues(string(f.input))
	f.stop = s.spawn((&watcher[O, P]{Source: s, feed: f, sink: into}).run)
}

func (w *watcher[O, P]) run(ctx context.Context) {
	for failures, outages := 0, 0; ; {
		current := w.usableSession(ctx)
		if current == nil {
			return
		}
		var recoveries int
		w.locked(func() {
			// etcd may have come back from a backup, and a watch from a version
			// that it has yet to reach would be accepted and stay silent.
			if outages != w.route.outages {
				w.version = ""
			}
			outages, recoveries = w.route.outages, w.route.recoveries
		})

		err := w.attempt(ctx, current)
		if ctx.Err() != nil {
			return
		}
		if w.feed.query.optional && statusCode(err) == http.StatusNotFound {
			w.awaitAPI(ctx)
			continue
		}
		w.locked(func() {
			if err == nil && !w.isSound(w.feed, time.Now()) {
				err = w.feed.query.failure(verbWatch, errEndedEarly)
			}
			if w.feedStopped(w.feed, err) {
				failures, outages, recoveries = 0, w.route.outages, w.route.recoveries
			}
		})
		if err == nil {
			continue
		}
		if statusCode(err) == http.StatusGone || isTooNew(err) {
			w.version = ""
		}
		w.options.Logger.Debug("Kubernetes watch interrupted", "input", w.feed.input, "err", err)
		backoff := jitter(doubled(w.options.ProbeInterval/20, failures, 2*w.options.ProbeInterval))
		failures++
		sleep(ctx, retryAfter(err))
		w.awaitFor(ctx, backoff, nil, func() bool { return w.route.recoveries != recoveries })
	}
}

// awaitAPI holds a missing API to be empty, until the server may have changed.
func (w *watcher[O, P]) awaitAPI(ctx context.Context) {
	_, commit := w.sink.Relist()
	commit()
	w.version, w.listed = "", false
	w.await(ctx, func() bool { return w.versionAsked })
	var minor, recoveries int
	w.locked(func() {
		w.watchOpened(w.feed)
		w.feed.absent, w.feed.freshAt = true, time.Now()
		minor, recoveries = w.minor, w.route.recoveries
	})
	w.await(ctx, func() bool { return w.minor != minor || w.route.recoveries != recoveries })
	w.locked(func() { w.feedStopped(w.feed, nil) })
}

func (w *watcher[O, P]) attempt(ctx context.Context, current *session) error {
	if w.version == "" {
		if err := w.list(ctx, current); err != nil {
			return w.feed.query.failure(verbList, err)
		}
	}
	if err := w.watch(ctx, current); err != nil {
		return w.feed.query.failure(verbWatch, err)
	}
	return nil
}

func (w *watcher[O, P]) list(ctx context.Context, current *session) error {
	began := time.Now()
	add, commit := w.sink.Relist()
	version, err := listPages[O, P](ctx, w.Source, current, &w.feed.query, add, func() {
		w.locked(func() { w.listProgressed(w.feed) })
	})
	if err != nil {
		return err
	}
	commit()
	w.locked(func() { w.feed.freshAt = began })
	if w.listed {
		w.load.relists.WithLabelValues(string(w.feed.input)).Inc()
	}
	w.version, w.listed = version, true
	return nil
}

// listPages names no resource version: given one, a server's cache ignores the
// limit and may be behind. It calls turned between pages.
func listPages[O any, P object[O]](ctx context.Context, s *Source, current *session, q *query, add func(*O), turned func()) (version string, err error) {
	parameters := url.Values{"limit": {strconv.Itoa(pageSize)}}
	for {
		r := q.request(verbList, parameters)
		r.timeout = s.options.bulkTimeout()
		var page metav1.ListMeta
		err := s.callOn(ctx, current, r, func(body io.Reader, format format) (err error) {
			page, err = format.readList(body, func(data []byte) error {
				item := new(O)
				if err := format.decodeBare(data, P(item)); err != nil {
					return err
				}
				add(item)
				return nil
			})
			return err
		})
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		turned()
		parameters.Set("continue", page.Continue)
	}
}

func (w *watcher[O, P]) watch(ctx context.Context, current *session) error {
	lifetime := max(jitter(60*w.options.ProbeInterval), 2*time.Second)
	if w.feed.query.resource == eventsResource {
		// Events have no bookmarks, so a quiet watch falls behind compaction, and
		// each renewal then costs a scan of every event in etcd.
		lifetime *= 100
	}
	r := w.feed.query.request(verbWatch, url.Values{
		"watch":               {"true"},
		"allowWatchBookmarks": {"true"},
		"resourceVersion":     {w.version},
		"timeoutSeconds":      {strconv.Itoa(int(lifetime.Seconds()))},
	})
	r.timeout, r.answerTimeout = lifetime+w.options.Timeout, w.options.Timeout
	return w.callOn(ctx, current, r, func(body io.Reader, format format) error {
		w.locked(func() { w.watchOpened(w.feed) })
		return format.readWatch(body, func(event *metav1.WatchEvent) error { return w.handle(event, format) })
	})
}

func (w *watcher[O, P]) handle(event *metav1.WatchEvent, format format) error {
	if watch.EventType(event.Type) == watch.Error {
		var status metav1.Status
		if err := format.decode(event.Object.Raw, &status); err != nil {
			return err
		}
		refusal := &statusError{code: int(status.Code), message: status.Message}
		if status.Details != nil {
			refusal.retryAfter = time.Duration(status.Details.RetryAfterSeconds) * time.Second
		}
		return refusal
	}
	item := new(O)
	if err := format.decode(event.Object.Raw, P(item)); err != nil {
		// Resuming would only meet the same event again.
		w.version = ""
		return err
	}
	w.version = P(item).GetResourceVersion()
	switch watch.EventType(event.Type) {
	case watch.Added, watch.Modified:
		w.sink.Put(item)
	case watch.Deleted:
		w.sink.Remove(item)
	}
	w.locked(func() {
		// The events that come first are a replay of what was missed.
		if now := time.Now(); w.isSound(w.feed, now) {
			w.feed.freshAt = now
		}
	})
	return nil
}
