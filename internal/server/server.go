// Package server serves the metrics, the status page and the findings API.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

// DefaultTimeout is within the 30 seconds that Kubernetes gives a pod to end.
const DefaultTimeout = 20 * time.Second

const (
	requestTimeout = 5 * time.Second
	// idleTimeout lets a scraper keep its connection at the usual intervals.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
)

// Monitor is what the server shows.
type Monitor interface {
	prometheus.Collector
	Report() *check.Report
}

// Notifier tells someone of alerts while nobody scrapes.
type Notifier interface {
	prometheus.Collector
	Scraped()
	Healthy() bool
	Deliveries() []report.Delivery
}

// Options configure the server.
type Options struct {
	Monitor  Monitor
	Notifier Notifier
	Findings Audience
	// Timeout is how long a client has to take a response, also at shutdown.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Handler returns every route.
func Handler(o Options) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	for _, c := range []prometheus.Collector{
		o.Monitor, o.Notifier, versioncollector.NewCollector("talos_health"),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	} {
		if err := registry.Register(c); err != nil {
			return nil, fmt.Errorf("registering metrics: %w", err)
		}
	}
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(o.Logger.Handler(), slog.LevelError),
		ErrorHandling: promhttp.ContinueOnError,
		Registry:      registry,
	})
	page := o.rendered("text/html; charset=utf-8", func(w io.Writer) error {
		return report.Page(w, o.Monitor.Report(), version.Version, o.Notifier.Deliveries()...)
	})
	findings := o.rendered("application/json", func(w io.Writer) error { return report.Of(o.Monitor.Report()).JSON(w) })
	history := o.rendered("application/json", func(w io.Writer) error { return report.HistoryJSON(w, o.Monitor.Report().History) })

	responses := newResponses(responseBudget)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		o.Notifier.Scraped()
		responses.share(metrics)(w, r)
	})
	mux.HandleFunc("GET /-/cluster-healthy", o.clusterHealthy)
	mux.Handle("GET /{$}", o.Findings.guard(responses.share(page)))
	mux.Handle("GET /api/v1/findings", o.Findings.guard(responses.share(findings)))
	mux.Handle("GET /api/v1/history", o.Findings.guard(responses.share(history)))
	// An exporter that left its Service when an API went down could not report that.
	mux.Handle("GET /-/healthy", plain("Healthy.\n"))
	mux.Handle("GET /-/ready", plain("Ready.\n"))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", report.PagePolicy)
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}), nil
}

func (o Options) rendered(contentType string, render func(io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		if err := render(w); err != nil {
			o.Logger.Error("Rendering failed", "path", r.URL.Path, "err", err)
			// The response is still in a buffer, so its status can change.
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
}

func (o Options) clusterHealthy(w http.ResponseWriter, r *http.Request) {
	if o.Notifier.Healthy() {
		plain("Healthy.\n")(w, r)
	} else {
		http.Error(w, "Not healthy.", http.StatusServiceUnavailable)
	}
}

func plain(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, text)
	}
}

// Run serves until ctx ends, and then finishes the requests in flight.
func Run(ctx context.Context, o Options, flags *web.FlagConfig) error {
	return run(ctx, o, func(server *http.Server) error { return web.ListenAndServe(server, flags, o.Logger) })
}

func run(ctx context.Context, o Options, serve func(*http.Server) error) error {
	handler, err := Handler(o)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: min(requestTimeout, o.Timeout),
		ReadTimeout:       min(requestTimeout, o.Timeout),
		WriteTimeout:      o.Timeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(errorLines{o.Logger}, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- serve(server) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	o.Logger.Info("Stopping once the requests in flight are answered")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	o.Logger.Warn("Cutting off clients that have not taken their response")
	return server.Close()
}

// hungUp matches what a TCP probe of a TLS port makes net/http log.
var hungUp = regexp.MustCompile(`TLS handshake error .*: (EOF|connection reset by peer)\n$`)

// errorLines logs what net/http writes to its ErrorLog.
type errorLines struct{ logger *slog.Logger }

func (e errorLines) Write(line []byte) (int, error) {
	if hungUp.Match(line) {
		e.logger.Debug(string(line))
	} else {
		e.logger.Warn(string(line))
	}
	return len(line), nil
}
