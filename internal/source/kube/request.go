package kube

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

const (
	maxErrorBodyBytes = 64 << 10
	maxRetryAfter     = time.Minute
	// clockTolerance allows for a Date header that counts whole seconds, and
	// for the time that it took to arrive.
	clockTolerance = 3 * time.Second
)

// A verb is the kind of a request, as RBAC names it.
type verb string

const (
	verbGet   verb = "get"
	verbList  verb = "list"
	verbWatch verb = "watch"
)

type request struct {
	verb   verb
	path   string
	query  url.Values
	accept string
	// timeout covers the whole exchange, and answerTimeout, if set, the headers.
	timeout, answerTimeout time.Duration
}

// A statusError is an answer other than 200.
type statusError struct {
	code       int
	message    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.message), ": ")
}

// statusCode returns the HTTP status behind an error, or 0 if no answer came.
func statusCode(err error) int {
	var status *statusError
	if errors.As(err, &status) {
		return status.code
	}
	return 0
}

// isTooNew recognises a resource version that the server has not reached.
func isTooNew(err error) bool {
	return statusCode(err) == http.StatusGatewayTimeout && strings.Contains(err.Error(), "Too large resource version")
}

func retryAfter(err error) time.Duration {
	var status *statusError
	if errors.As(err, &status) {
		return min(status.retryAfter, maxRetryAfter)
	}
	return 0
}

// A cleanError has text that is safe to show, and still unwraps to its cause.
type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause }

// failure words an error for a view: what failed, if given, and why.
func failure(what string, cause error) error {
	text := cause.Error()
	if what != "" {
		text = what + ": " + text
	}
	return &cleanError{text: redact.Text(text), cause: cause}
}

// call makes one request, and hands the body of a 200 answer to read.
func (s *Source) call(ctx context.Context, c *connection, r request, read func(body io.Reader, format format) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	giveUpAfter := func(timeout time.Duration) *time.Timer {
		return time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %s", timeout)) })
	}
	defer giveUpAfter(r.timeout).Stop()
	unanswered := giveUpAfter(cmp.Or(r.answerTimeout, r.timeout))

	response, err := s.send(ctx, c, r)
	unanswered.Stop()
	if err == nil {
		err = s.receive(response, read)
		_ = response.Body.Close()
	}
	if err != nil && statusCode(err) == 0 && !errors.Is(err, errPlugin) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if statusCode(err) == http.StatusTooManyRequests {
		s.locked(func() { s.throttledAt = time.Now() })
	}
	return err
}

func (s *Source) send(ctx context.Context, c *connection, r request) (*http.Response, error) {
	target := c.base
	target.Path, target.RawPath = strings.TrimSuffix(target.Path, "/")+r.path, ""
	target.RawQuery = r.query.Encode()
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Accept", cmp.Or(r.accept, "*/*"))
	if r.verb != verbWatch && !s.options.Config.DisableCompression {
		outgoing.Header.Set("Accept-Encoding", "gzip")
	}

	sent := time.Now()
	// No http.Client, so that no redirect can lead the token elsewhere.
	response, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		s.load.requests.WithLabelValues(string(r.verb), "none").Inc()
		return nil, err
	}
	s.load.requests.WithLabelValues(string(r.verb), strconv.Itoa(response.StatusCode)).Inc()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && time.Since(sent) < clockTolerance/2 {
		s.locked(func() { s.observeClock(c, date) })
	}
	return response, nil
}

func (s *Source) receive(response *http.Response, read func(io.Reader, format) error) error {
	var body io.Reader = countingReader{response.Body, s.load.responseBytes.WithLabelValues()}
	if response.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return err
		}
		body = unzipped
	}
	format := formatOf(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusOK {
		return read(body, format)
	}

	// The status says enough if the body is cut short.
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBodyBytes))
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	refusal := &statusError{code: response.StatusCode, message: string(text), retryAfter: time.Duration(seconds) * time.Second}
	var status metav1.Status
	if format.decode(text, &status) == nil && status.Message != "" {
		refusal.message = status.Message
	}
	return refusal
}

// observeClock heeds only the server in use, since the clocks of several may differ.
func (s *Source) observeClock(c *connection, date time.Time) {
	if s.route.session == nil || s.route.session.connection != c {
		return
	}
	offset := time.Until(date.Add(time.Second / 2)).Round(time.Second)
	switch {
	case offset.Abs() <= clockTolerance:
		s.clockOffset = 0
	case (offset - s.clockOffset).Abs() > time.Second:
		s.clockOffset = offset
	}
}

func (s *Source) clusterTime(local time.Time) time.Time { return local.Add(s.clockOffset).Round(0) }
