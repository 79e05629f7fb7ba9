package client

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
)

var (
	requestsDesc = metric.Counter("kubernetes_requests_total",
		"Requests made to the Kubernetes API, by verb (get, list or watch) and HTTP status. The code is \"none\" when no answer came.", "verb", "code")
	responseBytesDesc = metric.Counter("kubernetes_response_bytes_total",
		"Bytes of response bodies received from the Kubernetes API, before decompression.")
	relistsDesc = metric.Counter("kubernetes_relists_total",
		"Lists that had to be repeated because a watch could not be resumed.", "input")
)

// Metrics describes what a Load exports.
var Metrics = []*metric.Desc{requestsDesc, responseBytesDesc, relistsDesc}

// ClockTolerance allows for a Date header that counts whole seconds, and for the
// time that it took to arrive.
const ClockTolerance = 3 * time.Second

// Load is a prometheus.Collector of the load put on the cluster.
type Load struct {
	Requests, ResponseBytes, Relists *prometheus.CounterVec
	throttledAt                      atomic.Pointer[time.Time]
}

func newLoad() *Load {
	l := &Load{Requests: requestsDesc.NewCounterVec(), ResponseBytes: responseBytesDesc.NewCounterVec(), Relists: relistsDesc.NewCounterVec()}
	l.ResponseBytes.WithLabelValues()
	return l
}

// Describe implements prometheus.Collector.
func (l *Load) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range Metrics {
		descs <- desc.Prometheus
	}
}

// Collect implements prometheus.Collector.
func (l *Load) Collect(metrics chan<- prometheus.Metric) {
	l.Requests.Collect(metrics)
	l.ResponseBytes.Collect(metrics)
	l.Relists.Collect(metrics)
}

// ThrottledWithin reports whether a server has lately answered 429.
func (l *Load) ThrottledWithin(period time.Duration) bool {
	at := l.throttledAt.Load()
	return at != nil && time.Since(*at) < period
}

// RoundTrip counts a request and its answer. It decompresses the body itself,
// to know its size on the wire.
func (c *Conn) RoundTrip(request *http.Request) (*http.Response, error) {
	load, verb := c.dialer.Load, "get"
	if query := request.URL.Query(); query.Has("watch") {
		verb = "watch"
	} else if query.Has("limit") {
		verb = "list"
	}
	if verb != "watch" && !c.dialer.config.DisableCompression {
		request = request.Clone(request.Context())
		request.Header.Set("Accept-Encoding", "gzip")
	}
	sent := time.Now()
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		load.Requests.WithLabelValues(verb, "none").Inc()
		return nil, err
	}
	load.Requests.WithLabelValues(verb, strconv.Itoa(response.StatusCode)).Inc()
	if response.StatusCode == http.StatusTooManyRequests {
		load.throttledAt.Store(new(time.Now()))
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && c.OnDate != nil && time.Since(sent) < ClockTolerance/2 {
		c.OnDate(date)
	}
	var body io.Reader = countingReader{response.Body, load.ResponseBytes.WithLabelValues()}
	if response.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, errors.Join(err, response.Body.Close())
		}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return response, nil
}

type countingReader struct {
	io.Reader
	bytes prometheus.Counter
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes.Add(float64(n))
	return n, err
}
