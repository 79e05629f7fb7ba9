package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

const testTimeout = time.Minute

var testDesc = prometheus.NewDesc("test_value", "A value.", nil, nil)

// blindMonitor can see nothing. It calls onScrape, if set, in each scrape.
type blindMonitor struct{ onScrape func() }

func (blindMonitor) Describe(descs chan<- *prometheus.Desc) { descs <- testDesc }

func (m blindMonitor) Collect(metrics chan<- prometheus.Metric) {
	if m.onScrape != nil {
		m.onScrape()
	}
	metrics <- prometheus.MustNewConstMetric(testDesc, prometheus.GaugeValue, 7)
}

func (blindMonitor) Report() *check.Report {
	return &check.Report{History: finding.History{Events: []finding.Event{{Summary: "a quoted log line"}}}, Unchecked: []finding.Unchecked{{Collector: "etcd", Reason: "a quoted log line"}}}
}

type fakeNotifier struct {
	healthy bool
	scrapes atomic.Int32
}

func (*fakeNotifier) Describe(chan<- *prometheus.Desc) {}
func (*fakeNotifier) Collect(chan<- prometheus.Metric) {}
func (n *fakeNotifier) Scraped()                       { n.scrapes.Add(1) }
func (n *fakeNotifier) Healthy() bool                  { return n.healthy }

func (*fakeNotifier) Deliveries() []report.Delivery {
	return []report.Delivery{{Receiver: "chat", Problem: "it answered 502", Waiting: 2}}
}

func TestTheNotifiersRoutes(t *testing.T) {
	o, n := options(Loopback, nil), &fakeNotifier{}
	o.Notifier = n
	h := handler(t, o)
	for healthy, want := range map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable} {
		n.healthy = healthy
		if got := ask(h, "GET", "/-/cluster-healthy", "192.0.2.1:1", "exporter").Code; got != want {
			t.Errorf("status %d, want %d", got, want)
		}
	}
	if page := ask(h, "GET", "/", "127.0.0.1:1", "localhost").Body.String(); !strings.Contains(page, "it answered 502") || !strings.Contains(page, "2 waiting") {
		t.Errorf("the page does not show the failing receiver:\n%s", page)
	}
	if ask(h, "GET", "/metrics", "192.0.2.1:1", "exporter"); n.scrapes.Load() != 1 {
		t.Errorf("%d scrapes were counted, want only that of /metrics", n.scrapes.Load())
	}
}

func options(audience Audience, onScrape func()) Options {
	return Options{Monitor: blindMonitor{onScrape}, Notifier: &fakeNotifier{}, Findings: audience, Timeout: testTimeout, Logger: slog.New(slog.DiscardHandler)}
}

func handler(t *testing.T, o Options) http.Handler {
	t.Helper()
	h, err := Handler(o)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// ask calls the handler directly, so the peer's address is only data.
func ask(h http.Handler, method, path, peer, host string) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.RemoteAddr, request.Host = peer, host
	request.Header.Set("X-Forwarded-For", "127.0.0.1")
	h.ServeHTTP(recorder, request)
	return recorder
}

func TestRoutesThatEveryoneMayUse(t *testing.T) {
	h := handler(t, options(Nobody, nil))
	for _, test := range []struct {
		method, path string
		status       int
		body         string
	}{
		{"GET", "/metrics", 200, "test_value 7"}, {"GET", "/metrics", 200, "talos_health_build_info{"}, {"GET", "/metrics", 200, "go_goroutines"},
		{"GET", "/-/healthy", 200, "Healthy"}, {"GET", "/-/ready", 200, "Ready"}, {"HEAD", "/-/ready", 200, ""},
		{"POST", "/metrics", 405, ""}, {"GET", "/debug/pprof/", 404, ""},
	} {
		if got := ask(h, test.method, test.path, "192.0.2.1:4000", "exporter"); got.Code != test.status || !strings.Contains(got.Body.String(), test.body) {
			t.Errorf("%+v: got %d %.200s", test, got.Code, got.Body)
		}
	}
}

func TestWhoSeesFindings(t *testing.T) {
	const allowed, howTo = "a quoted log line", "port-forward"
	for _, test := range []struct {
		audience         Audience
		peer, host, want string
	}{
		{Loopback, "127.0.0.1:4000", "localhost:10650", allowed},
		{Loopback, "127.0.0.1:4000", "LOCALHOST.", allowed},
		{Loopback, "127.0.0.1:4000", "127.3.4.1:8080", allowed},
		{Loopback, "[::1]:4000", "[::1]:10650", allowed},
		{Loopback, "[::ffff:127.0.0.1]:4000", "health.localhost", allowed},
		{Loopback, "192.0.2.1:4000", "localhost:10650", howTo},
		{Loopback, "127.0.0.1:4000", "localhost.rebound.example:10650", howTo},
		{Loopback, "127.0.0.6:4000", "192.0.2.7:10650", howTo},
		{Loopback, "@", "localhost", howTo},
		{Everyone, "192.0.2.1:4000", "exporter.example", allowed},
		{Nobody, "127.0.0.1:4000", "localhost", "--web.findings=off"},
	} {
		h := handler(t, options(test.audience, nil))
		for _, path := range []string{"/", "/api/v1/findings", "/api/v1/history"} {
			got := ask(h, "GET", path, test.peer, test.host)
			status, body := http.StatusForbidden, got.Body.String()
			if test.want == allowed {
				status = http.StatusOK
			}
			if got.Code != status || !strings.Contains(body, test.want) || strings.Contains(body, allowed) != (test.want == allowed) {
				t.Errorf("%s for %+v: got %d %.200s", path, test, got.Code, body)
			}
		}
	}
}

func TestFiftyScrapersShareOneGathering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gatherings atomic.Int32
		release := make(chan struct{})
		h := handler(t, options(Loopback, func() { gatherings.Add(1); <-release }))
		scrape := func() {
			if got := ask(h, "GET", "/metrics", "192.0.2.1:4000", "exporter"); got.Code != 200 || !strings.Contains(got.Body.String(), "test_value 7") {
				t.Errorf("got %d %.200s", got.Code, got.Body)
			}
		}
		var scrapers sync.WaitGroup
		for range 50 {
			scrapers.Go(scrape)
		}
		synctest.Wait()
		close(release)
		scrapers.Wait()
		scrape()
		if got := gatherings.Load(); got != 2 {
			t.Errorf("%d gatherings, want one for the fifty and one for the next", got)
		}
	})
}

// stalledWriter is a client that takes nothing until release is closed.
type stalledWriter struct {
	http.ResponseWriter
	release <-chan struct{}
}

func (w stalledWriter) Write(p []byte) (int, error) {
	<-w.release
	return len(p), nil
}

func TestStalledClientsNeitherStarveAScrapeNorMakeItStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gatherings atomic.Int32
		h := handler(t, options(Loopback, func() { gatherings.Add(1) }))
		release := make(chan struct{})
		defer close(release)
		for range 50 {
			go h.ServeHTTP(stalledWriter{httptest.NewRecorder(), release}, httptest.NewRequest("GET", "/metrics", nil))
		}
		synctest.Wait()
		before := gatherings.Load()
		if got := ask(h, "GET", "/metrics", "192.0.2.1:4000", "exporter"); got.Code != 200 || gatherings.Load() != before+1 {
			t.Errorf("got %d after %d new gatherings, want 200 after one", got.Code, gatherings.Load()-before)
		}
	})
}

// start serves on a free port until stop, which returns what run returned.
func start(t *testing.T, o Options) (address string, stop func() error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, o, func(s *http.Server) error { return s.Serve(listener) }) }()
	return listener.Addr().String(), func() error { cancel(); return <-ended }
}

func get(url string) (string, error) {
	resp, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func dial(t *testing.T, address, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, request); errors.Join(err, conn.SetDeadline(time.Now().Add(testTimeout))) != nil {
		t.Fatal(err)
	}
	return conn
}

func TestStoppingFinishesTheScrapeInFlight(t *testing.T) {
	scraping, release := make(chan struct{}), make(chan struct{})
	address, stop := start(t, options(Loopback, func() { close(scraping); <-release }))
	var work sync.WaitGroup
	work.Go(func() {
		if body, err := get("http://" + address + "/metrics"); err != nil || !strings.Contains(body, "test_value 7") {
			t.Errorf("%v: %.200s", err, body)
		}
	})
	<-scraping
	work.Go(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	for err := error(nil); err == nil; time.Sleep(5 * time.Millisecond) {
		_, err = get("http://" + address + "/-/healthy")
	}
	close(release)
	work.Wait()
}

func TestAClientThatNeverFinishesItsRequestIsDropped(t *testing.T) {
	o := options(Loopback, nil)
	o.Timeout = 100 * time.Millisecond
	address, _ := start(t, o)
	if _, err := io.ReadAll(dial(t, address, "GET /metrics HTTP/1.1\r\nHost:")); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection was kept")
	}
}

func TestAClientThatDoesNotReadIsCutOffByNewerResponses(t *testing.T) {
	// More than the socket's buffers hold.
	body := make([]byte, 16<<20)
	shared := newResponses(len(body)).share(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	stalledEnded := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if shared(w, r); r.URL.Path == "/stalled" {
			close(stalledEnded)
		}
	}))
	t.Cleanup(server.Close)
	stalled := dial(t, server.Listener.Addr().String(), "GET /stalled HTTP/1.1\r\nHost: localhost\r\n\r\n")
	if _, err := stalled.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for i := range 8 {
		select {
		case <-stalledEnded:
			t.Fatalf("cut off after only %d newer responses", i)
		default:
		}
		if got, err := get(fmt.Sprint(server.URL, "/", i)); err != nil || len(got) != len(body) {
			t.Fatalf("a prompt client got %d bytes: %v", len(got), err)
		}
	}
	select {
	case <-stalledEnded:
	case <-time.After(testTimeout):
		t.Error("the stalled client still holds its response")
	}
}

func TestATCPProbeOfTLSIsNoWarning(t *testing.T) {
	var out strings.Builder
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(errorLines{slog.New(slog.NewTextHandler(&out, nil))}, "", 0)
	server.StartTLS()
	for _, request := range []string{"", "not a handshake"} {
		conn := dial(t, server.Listener.Addr().String(), request).(*net.TCPConn)
		_ = conn.CloseWrite()
		_, _ = io.ReadAll(conn)
	}
	server.Close()
	if got := out.String(); strings.Count(got, "level=WARN") != 1 || strings.Contains(got, "EOF") {
		t.Errorf("want one warning, of the bad handshake:\n%s", got)
	}
}
