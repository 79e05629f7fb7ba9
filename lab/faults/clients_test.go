package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// absentLeases are expected so that a scrape is too large for a socket's buffers.
const absentLeases = 3000

// TestClients runs alone: its scrapers take all of the machine.
func TestClients(t *testing.T) {
	l := newLab(t, small)
	// Its own lab's servers must not count as down either.
	l.Exporter = l.Exporter.WithoutCounters().With("--kube.timeout=1m", "--talos.timeout=1m")
	config := []byte("expect:\n  leases:\n")
	for i := range absentLeases {
		config = fmt.Appendf(config, "    - {namespace: kube-system, name: a-lease-that-nobody-holds-%d}\n", i)
	}
	path, err := l.Group.WriteFile("leases.yaml", config)
	l.must(err)
	for name, test := range map[string]struct {
		timeout string
		run     func(subject)
	}{
		"fifty scrapers":              {"2m", fiftyScrapers},
		"slow clients":                {"4s", slowClients},
		"SIGTERM in mid-scrape":       {"2m", terminatedInMidScrape},
		"SIGTERM with a stuck client": {"4s", terminatedWithStuckClient},
	} {
		l.run(name, func(l lab) {
			e, err := exporter.Start(l.t.Context(), l.Exporter.With("--config.file="+path, "--web.timeout="+test.timeout))
			l.must(err)
			defer func() { _ = e.Close() }()
			s := subject{Exporter: e, lab: l}
			l.eventually(s.scrapeWhole)
			test.run(s)
		})
	}
}

func (s subject) scrapeWhole(ctx context.Context) error {
	text, err := s.Get(ctx, "/metrics")
	if err != nil {
		return err
	}
	return verifyWhole(text)
}

// verifyWhole fails unless a scrape parses, and is of the whole cluster.
func verifyWhole(text string) error {
	metrics, err := exporter.ParseMetrics(text)
	if err != nil {
		return err
	}
	if n := len(metrics.Select("lease_renewed", nil)); n != absentLeases+2 {
		return fmt.Errorf("the scrape has %d leases", n)
	}
	if critical := metrics.Select("finding", labels{"severity": string(finding.Critical)}); len(critical) > 0 {
		return fmt.Errorf("the scrape has %v", critical)
	}
	return exporter.Gauge{Name: "apid_up", Sum: 3}.Verify(metrics)
}

func fiftyScrapers(s subject) {
	memory := s.peakMemory()
	var scrapers sync.WaitGroup
	var scrapes [50][3]struct {
		text string
		err  error
	}
	for i := range scrapes {
		scrapers.Go(func() {
			for j := range scrapes[i] {
				scrapes[i][j].text, scrapes[i][j].err = s.Get(s.lab.t.Context(), "/metrics")
			}
		})
	}
	scrapers.Wait()
	distinct := map[string]bool{}
	for i := range scrapes {
		for _, scrape := range scrapes[i] {
			s.lab.must(scrape.err)
			distinct[scrape.text] = true
		}
	}
	// Parsing fifty at once would starve the lab's endpoint, which is in this process.
	for text := range distinct {
		s.lab.must(verifyWhole(text))
	}
	if grown := (s.peakMemory() - memory) >> 20; grown > 48 {
		s.lab.t.Errorf("the peak of memory rose by %d MiB", grown)
	}
}

// dial opens a connection that buffers very little, and sends text.
func (s subject) dial(text string) net.Conn {
	s.lab.t.Helper()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096),
				// The sender sizes its own buffer by the segment.
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 536))
		}), err)
	}}
	conn, err := dialer.Dial("tcp", s.Address)
	s.lab.must(err)
	s.lab.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	s.lab.must(err, conn.SetDeadline(time.Now().Add(90*time.Second)))
	return conn
}

const scrapeRequest = "GET /metrics HTTP/1.1\r\nHost: exporter\r\n\r\n"

// beginScrape returns once the answer has begun, with the means to read the rest.
func (s subject) beginScrape() (finish func() (string, error)) {
	s.lab.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(s.dial(scrapeRequest)), nil) //nolint:bodyclose // The connection is closed.
	s.lab.must(err)
	return func() (string, error) {
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}

func slowClients(s subject) {
	l := s.lab
	goroutines := func() float64 { return s.scrape().Select("go_goroutines", nil).Sum() }
	before := goroutines()
	finish := s.beginScrape()
	var mute []net.Conn
	for range 50 {
		s.dial(scrapeRequest)
		mute = append(mute, s.dial("GET /metrics HTTP/1.1\r\nHo"))
	}
	l.must(s.scrapeWhole(l.t.Context()))

	// All are cut off, though none hangs up.
	for _, conn := range mute {
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			l.t.Fatal("a client that never finished its request was kept")
		}
	}
	l.eventually(func(context.Context) error {
		if now := goroutines(); now > before+20 {
			return fmt.Errorf("%v goroutines, up from %v", now, before)
		}
		return nil
	})
	if _, err := finish(); err == nil {
		l.t.Error("a client that stopped reading was waited for")
	}
}

func (s subject) exitsCleanly() {
	s.lab.t.Helper()
	select {
	case <-s.Done():
	case <-time.After(time.Minute):
		s.lab.t.Fatalf("it is still running:\n%s", s.Tail(5))
	}
	if code := s.Process.Wait(); code != 0 {
		s.lab.t.Errorf("exit code %d:\n%s", code, s.Tail(5))
	}
}

func terminatedInMidScrape(s subject) {
	l := s.lab
	finish := s.beginScrape()
	l.must(s.Signal(syscall.SIGTERM))
	l.eventually(func(ctx context.Context) error {
		if _, err := s.Get(ctx, "/-/healthy"); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(errors.New("it still takes new requests"), err)
		}
		return nil
	})
	select {
	case <-s.Done():
		l.t.Fatal("it did not wait for the scrape")
	case <-time.After(time.Second):
	}
	body, err := finish()
	l.must(err)
	if n := strings.Count(body, "\ntalos_health_lease_renewed{"); n != absentLeases+2 {
		l.t.Errorf("the last scrape has %d leases", n)
	}
	s.exitsCleanly()
}

func terminatedWithStuckClient(s subject) {
	s.beginScrape()
	s.lab.must(s.Signal(syscall.SIGTERM))
	s.exitsCleanly()
}
