package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion/queryparams"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	maxErrorBodyBytes = 64 << 10
	pageSize          = 500
	// bulkTimeouts is how many times the timeout a page of a list may take.
	bulkTimeouts = 12
)

// within runs a request, which has one limit until it calls answered and another overall.
func within(ctx context.Context, answerLimit, limit time.Duration, request func(ctx context.Context, answered func() bool) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	giveUpAfter := func(limit time.Duration) *time.Timer {
		return time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %s", limit)) })
	}
	defer giveUpAfter(limit).Stop()
	unanswered := giveUpAfter(answerLimit)
	defer unanswered.Stop()
	err := request(ctx, unanswered.Stop)
	if err != nil && StatusCode(err) == 0 && !errors.Is(err, ErrPlugin) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Read hands read the body of a 200 answer for a path that is no resource.
func (c *Conn) Read(ctx context.Context, path string, answerLimit, limit time.Duration, read func(io.Reader) error) error {
	return c.call(ctx, path, nil, "*/*", answerLimit, limit, func(body io.Reader, _ format) error { return read(body) })
}

// PodLog reads the end of a container's log.
func (c *Conn) PodLog(ctx context.Context, namespace, pod string, options *corev1.PodLogOptions) (text []byte, err error) {
	const maxLogBytes = 1 << 20
	query, _ := queryparams.Convert(options)
	err = c.call(ctx, path.Join("/api/v1/namespaces", namespace, "pods", pod, "log"), query, "*/*", c.dialer.timeout, c.dialer.timeout, func(body io.Reader, _ format) (err error) {
		text, err = io.ReadAll(io.LimitReader(body, maxLogBytes))
		return err
	})
	return text, err
}

func (c *Conn) call(ctx context.Context, path string, query url.Values, accept string, answerLimit, limit time.Duration, read func(io.Reader, format) error) error {
	return within(ctx, answerLimit, limit, func(ctx context.Context, answered func() bool) error {
		target := c.base.JoinPath(path)
		target.RawQuery = query.Encode()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
		if err != nil {
			return err
		}
		request.Header.Set("Accept", accept)
		// No http.Client, so that no redirect can lead the token elsewhere.
		response, err := c.RoundTrip(request)
		if err != nil {
			return err
		}
		answered()
		defer func() { _ = response.Body.Close() }()
		format := formatOf(response.Header.Get("Content-Type"))
		if response.StatusCode == http.StatusOK {
			return read(response.Body, format)
		}
		// The status says enough if the body is cut short.
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes))
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		var status metav1.Status
		_ = format.decode(text, &status)
		return &StatusError{Code: response.StatusCode, Message: cmp.Or(status.Message, string(text)), retryAfter: time.Duration(seconds) * time.Second}
	})
}

func (q *Query) accept() string {
	if q.JSONOnly {
		return runtime.ContentTypeJSON
	}
	return acceptProtobuf
}

func (q *Query) newItem() (Object, message) {
	item := reflect.New(q.item).Interface()
	return item.(Object), item.(message)
}

// Get reads the object that q names.
func (c *Conn) Get(ctx context.Context, q *Query) (Object, error) {
	item, into := q.newItem()
	return item, c.call(ctx, path.Join(q.path(), q.Name), nil, q.accept(), c.dialer.timeout, c.dialer.timeout, func(body io.Reader, format format) error {
		data, err := io.ReadAll(io.LimitReader(body, maxObjectBytes))
		if err != nil {
			return err
		}
		return format.decode(data, into)
	})
}

// ListPage calls add with each object of one page. It names no resource version:
// given one, a server's cache ignores the limit and may be behind.
func (c *Conn) ListPage(ctx context.Context, q *Query, from string, add func(Object)) (version, next string, err error) {
	options, limit := q.options(), bulkTimeouts*c.dialer.timeout
	options.Limit, options.Continue = pageSize, from
	query, _ := metav1.ParameterCodec.EncodeParameters(&options, metav1.SchemeGroupVersion)
	var page metav1.ListMeta
	err = c.call(ctx, q.path(), query, q.accept(), limit, limit, func(body io.Reader, format format) (err error) {
		page, err = format.readList(body, func(data []byte) error {
			item, into := q.newItem()
			if err := format.decodeBare(data, into); err != nil {
				return err
			}
			add(item)
			return nil
		})
		return err
	})
	return page.ResourceVersion, page.Continue, err
}

// Watch calls opened once the server has accepted it, and then handle with each
// change and bookmark. It returns nil when the server ends it.
func (c *Conn) Watch(ctx context.Context, q *Query, version string, lifetime time.Duration, opened func(), handle func(watch.EventType, Object)) error {
	options := q.options()
	options.Watch, options.AllowWatchBookmarks, options.ResourceVersion, options.TimeoutSeconds = true, true, version, new(int64(lifetime.Seconds()))
	query, _ := metav1.ParameterCodec.EncodeParameters(&options, metav1.SchemeGroupVersion)
	return c.call(ctx, q.path(), query, q.accept(), c.dialer.timeout, lifetime+c.dialer.timeout, func(body io.Reader, format format) error {
		opened()
		return format.readWatch(body, func(event *metav1.WatchEvent) error {
			if watch.EventType(event.Type) == watch.Error {
				var status metav1.Status
				if err := format.decode(event.Object.Raw, &status); err != nil {
					return err
				}
				return statusError(status)
			}
			item, into := q.newItem()
			if err := format.decode(event.Object.Raw, into); err != nil {
				return fmt.Errorf("%w: %w", ErrBadStream, err)
			}
			handle(watch.EventType(event.Type), item)
			return nil
		})
	})
}
