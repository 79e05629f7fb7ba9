package apid

import (
	"context"
	"path"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
)

var (
	requestsDesc = metric.Counter("talos_requests_total",
		"Calls made to the Talos API, by method and gRPC status code.", "method", "code")
	responseBytesDesc = metric.Counter("talos_response_bytes_total",
		"Bytes of messages received from the Talos API.")
)

// Metrics describes what a Pool collects.
var Metrics = []*metric.Desc{requestsDesc, responseBytesDesc}

// Describe implements prometheus.Collector.
func (p *Pool) Describe(descs chan<- *prometheus.Desc) {
	p.load.requests.Describe(descs)
	p.load.responseBytes.Describe(descs)
}

// Collect implements prometheus.Collector.
func (p *Pool) Collect(metrics chan<- prometheus.Metric) {
	p.load.requests.Collect(metrics)
	p.load.responseBytes.Collect(metrics)
}

// load is a gRPC stats handler that counts what the source asks of Talos.
type load struct {
	requests      *prometheus.CounterVec
	responseBytes prometheus.Counter
}

type methodKey struct{}

func newLoad() *load {
	return &load{requests: requestsDesc.NewCounterVec(), responseBytes: responseBytesDesc.NewCounterVec().WithLabelValues()}
}

func (*load) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, methodKey{}, path.Base(info.FullMethodName))
}

func (l *load) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		l.responseBytes.Add(float64(event.WireLength))
	case *stats.End:
		method, _ := ctx.Value(methodKey{}).(string)
		l.requests.WithLabelValues(method, status.Code(event.Error).String()).Inc()
	}
}

func (*load) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (*load) HandleConn(context.Context, stats.ConnStats) {}
