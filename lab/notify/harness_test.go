package notify

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

var realWaits = flag.Bool("real-waits", false, "use the shipped waits and intervals, which takes about seven minutes")

func speed() alerting.Speed {
	if *realWaits {
		return alerting.RealTime
	}
	return alerting.Fast
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), speed().Of(5*time.Minute)+2*time.Minute)
	defer cancel()
	must(t, process.Poll(ctx, func(context.Context) error {
		if !happened() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	}))
}

func startCluster(t *testing.T, workers int) *cluster.Cluster {
	c, err := cluster.Start(t.Context(), cluster.Shape{Name: "notify", Distribution: cluster.Talos, ControlPlanes: 1, Workers: workers, Discovery: true})
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// A call is a request to the webhook or to the heartbeat.
type call struct {
	path   string
	at     time.Time
	Status string
	Alerts []struct{ Labels, Annotations map[string]string }
}

// A watcher is an exporter, with a webhook and a dead-man service of its own.
type watcher struct {
	*exporter.Exporter
	mu    sync.Mutex
	calls []call
}

// watch takes the notify section, in which SERVER stands for the watcher's own. It returns once the exporter can see.
func watch(t *testing.T, c *cluster.Cluster, section string, flags ...string) *watcher {
	w := &watcher{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got := call{path: r.URL.Path, at: time.Now()}
		if r.Method == http.MethodPost {
			if err := json.NewDecoder(r.Body).Decode(&got); err != nil {
				t.Error(err)
			}
			t.Logf("%s: %s %s, %d alerts", got.path, got.Status, got.Alerts[0].Labels["alertname"], len(got.Alerts))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls = append(w.calls, got)
	}))
	t.Cleanup(server.Close)

	file := filepath.Join(t.TempDir(), "config.yml")
	must(t, os.WriteFile(file, []byte("notify: "+strings.ReplaceAll(section, "SERVER", server.URL)), 0o600))
	options := c.Exporter.WithoutCounters().With("--config.file="+file, fmt.Sprintf("--debug.speed=%d", speed())).With(flags...)
	options.DefaultIntervals = *realWaits
	var err error
	w.Exporter, err = exporter.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	await(t, "a healthy verdict", func() bool { return w.verdict(t) == http.StatusOK })
	return w
}

func (w *watcher) got(path string) []call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.calls), func(c call) bool { return c.path != path })
}

// awaitFirstBeat forgets a failed one from before the exporter could see.
func (w *watcher) awaitFirstBeat(t *testing.T) {
	await(t, "a heartbeat", func() bool { return len(w.got("/ok")) > 0 })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = slices.DeleteFunc(w.calls, func(c call) bool { return c.path == "/fail" })
}

func (w *watcher) verdict(t *testing.T) int {
	response, err := http.Get(w.URL("/-/cluster-healthy"))
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode
}
