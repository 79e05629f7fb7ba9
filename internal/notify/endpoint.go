package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	httpconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/version"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

const (
	requestTimeout = 10 * time.Second
	maxRetryAfter  = time.Hour
	maxURLBytes    = 16 << 10
)

// An endpoint is a secret URL, and how to call it.
type endpoint struct {
	url  httpconfig.Secret
	file string
	http *config.HTTP
}

func endpointOf(r config.Receiver) endpoint { return endpoint{r.URL, r.URLFile, r.HTTP} }

type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
}

func postJSON(to *url.URL, body any) request {
	// Strings and times always encode.
	text, _ := json.Marshal(body)
	return request{http.MethodPost, to, http.Header{"Content-Type": {"application/json"}}, text}
}

// A failure is why a request did not succeed, in words that show no URL.
type failure struct {
	reason string
	// final is set where the same request would fail again.
	final      bool
	retryAfter time.Duration
}

func (e endpoint) resolve() (*url.URL, *failure) {
	text := []byte(e.url)
	if e.file != "" {
		var err error
		if text, err = textfile.Read(e.file, maxURLBytes); err != nil {
			return nil, &failure{reason: redact.Text(err.Error())}
		}
	}
	to, valid := config.ParseURL(strings.TrimSpace(string(text)))
	if !valid {
		return nil, &failure{reason: e.file + " does not hold " + config.URLSyntax}
	}
	return to, nil
}

// call reads the URL, certificates and passwords afresh, and makes one request.
// A new connection each time costs little, and cannot have died with the network.
func (e endpoint) call(ctx context.Context, build func(*url.URL) request) *failure {
	to, failed := e.resolve()
	if failed != nil {
		return failed
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := httpconfig.NewClientFromConfig(*cmp.Or(e.http, &httpconfig.DefaultHTTPClientConfig), "notify",
		httpconfig.WithKeepAlivesDisabled(), httpconfig.WithUserAgent(version.ComponentUserAgent("talos-health-exporter")))
	if err != nil {
		return unreachable(err, to)
	}
	r := build(to)
	req, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return unreachable(err, to)
	}
	req.Header = r.header
	response, err := client.Do(req)
	if err != nil {
		return unreachable(err, to)
	}
	defer response.Body.Close()
	if response.Request.Method != r.method {
		return &failure{reason: "it redirects in a way that loses the message; give the URL that it redirects to", final: true}
	}
	return refusal(response, to)
}

var anyURL = regexp.MustCompile(`\w+://[^\s"]+`)

func unreachable(err error, to *url.URL) *failure {
	if errors.Is(err, context.DeadlineExceeded) {
		return &failure{reason: "no answer within " + requestTimeout.String()}
	}
	if wrapper, is := errors.AsType[*url.Error](err); is {
		err = wrapper.Err
	}
	// With some services the secret is in the host's name.
	reason := anyURL.ReplaceAllString(err.Error(), "[URL]")
	for _, part := range []string{to.RawQuery, to.EscapedPath(), to.Host, to.Hostname()} {
		if len(part) > 1 {
			reason = strings.ReplaceAll(reason, part, "[hidden]")
		}
	}
	return &failure{reason: redact.Text(reason)}
}

// errorWord matches an answer such as Slack's channel_is_archived. Any other may quote the URL.
var errorWord = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// refusal returns nil for a success.
func refusal(response *http.Response, to *url.URL) *failure {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	f := &failure{
		reason: strings.TrimSpace(fmt.Sprintf("it answered %d %s", code, http.StatusText(code))),
		final:  code < 500 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout,
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64))
	if word := strings.TrimSpace(string(body)); errorWord.MatchString(word) && !strings.Contains(to.String(), word) {
		f.reason += ": " + word
	}
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(after, 64); err == nil && seconds > 0 {
		f.retryAfter = time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	} else if at, err := http.ParseTime(after); err == nil {
		f.retryAfter = min(time.Until(at), maxRetryAfter)
	}
	return f
}
