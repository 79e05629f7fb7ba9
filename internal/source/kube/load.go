package kube

import (
	"io"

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

// Metrics describes what a Source exports about its own load on the cluster.
var Metrics = []*metric.Desc{requestsDesc, responseBytesDesc, relistsDesc}

type load struct {
	requests, responseBytes, relists *prometheus.CounterVec
}

func newLoad() load {
	l := load{requestsDesc.NewCounterVec(), responseBytesDesc.NewCounterVec(), relistsDesc.NewCounterVec()}
	l.responseBytes.WithLabelValues()
	return l
}

// Describe implements prometheus.Collector.
func (s *Source) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range Metrics {
		descs <- desc.Prometheus
	}
}

// Collect implements prometheus.Collector.
func (s *Source) Collect(metrics chan<- prometheus.Metric) {
	s.load.requests.Collect(metrics)
	s.load.responseBytes.Collect(metrics)
	s.load.relists.Collect(metrics)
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
