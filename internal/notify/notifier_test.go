package notify

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	httpconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/expfmt"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
)

// A world is a running Notifier, and a server that notes the times of its calls by path.
type world struct {
	*Notifier
	url    string
	alerts atomic.Pointer[alerting.Status]
	blind  atomic.Bool

	callsMu sync.Mutex
	calls   map[string][]time.Time
}

func newWorld(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, nth int)) *world {
	t.Parallel()
	w := &world{calls: map[string][]time.Time{}}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.callsMu.Lock()
		w.calls[r.URL.Path] = append(w.calls[r.URL.Path], time.Now())
		nth := len(w.calls[r.URL.Path])
		w.callsMu.Unlock()
		if answer != nil {
			answer(out, r, nth)
		}
	}))
	t.Cleanup(server.Close)
	w.url = server.URL
	w.fire("")
	w.Notifier = New(Options{Speed: 600, Current: func() (*check.Report, *alerting.Status) {
		return &check.Report{Results: []*check.Result{{Blind: w.blind.Load()}}}, w.alerts.Load()
	}})
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return w
}

func (w *world) fire(words string) { w.alerts.Store(&alerting.Status{Instances: instances(words)}) }

func (w *world) got(path string) []time.Time {
	w.callsMu.Lock()
	defer w.callsMu.Unlock()
	return w.calls[path]
}

// webhooks calls each by the path of its name.
func (w *world) webhooks(names ...string) config.Notify {
	c := config.Default().Notify
	for _, name := range names {
		c.Receivers = append(c.Receivers, config.Receiver{Type: config.Webhook, Name: name, URL: httpconfig.Secret(w.url + "/" + name)})
	}
	return c
}

func (w *world) await(t *testing.T, path string, calls int) {
	t.Helper()
	eventually(t, fmt.Sprintf("call %d to %s", calls, path), func() bool { return len(w.got(path)) >= calls })
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no %s", what)
		}
	}
}

func TestEachReceiverFailsByItself(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request, nth int) {
		switch path := r.URL.Path; {
		case path == "/hung":
			<-release
		case path == "/busy" && nth == 1:
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
		case path == "/flaky" && nth == 1:
			w.WriteHeader(http.StatusBadGateway)
		case path == "/gone":
			w.WriteHeader(http.StatusGone)
		}
	})
	w.Configure(w.webhooks("hung", "busy", "flaky", "gone", "good"))
	w.fire("w1")
	w.await(t, "/good", 1)
	w.await(t, "/flaky", 2)
	w.await(t, "/busy", 2)
	if busy := w.got("/busy"); busy[1].Sub(busy[0]) < 3*time.Second {
		t.Errorf("it came back after %s, and was asked to wait 3s", busy[1].Sub(busy[0]))
	}
	if d := w.Deliveries(); len(w.got("/gone")) != 1 || len(w.got("/good")) != 1 || d[0].Waiting != 1 || d[3].Problem != "it answered 410 Gone" || d[2].Problem != "" {
		t.Errorf("deliveries: %+v", d)
	}
	text, err := testutil.CollectAndFormat(w, expfmt.TypeTextPlain, failingDesc.Name, droppedDesc.Name, failuresDesc.Name)
	if err != nil {
		t.Fatal(err)
	}
	says(t, string(text), `failing{receiver="gone"} 1`, `failing{receiver="flaky"} 0`, `dropped_total{receiver="gone"} 1`, `failed_total{receiver="flaky"} 1`)
}

func TestTheQueueIsBoundedAndKeepsItsOrder(t *testing.T) {
	r := newReceiver(config.Receiver{}, slog.New(slog.DiscardHandler))
	start, end := told("", instances("w1"))
	other, _ := told("", instances("w1!"))
	repeat := *other
	repeat.repeat = true
	for _, m := range []*message{start, end, other, &repeat} {
		r.enqueue(m)
	}
	if r.settle(start, &failure{}); !slices.Equal(r.queue, []*message{other, start, end}) {
		t.Errorf("after a failure the queue is %v", r.queue)
	}
	for range maxQueued {
		r.enqueue(end)
	}
	if len(r.queue) != maxQueued || r.dropped != 3 {
		t.Errorf("%d queued, and %d dropped", len(r.queue), r.dropped)
	}
}

func TestANewConfigurationRepeatsNothing(t *testing.T) {
	w := newWorld(t, nil)
	w.Configure(w.webhooks("removed", "kept"))
	w.fire("w1")
	w.await(t, "/kept", 1)
	w.await(t, "/removed", 1)
	next := w.webhooks("kept", "added")
	next.Receivers[0].URL += "/moved"
	w.Configure(next)
	w.await(t, "/added", 1)
	w.fire("")
	w.await(t, "/added", 2)
	w.await(t, "/kept/moved", 1)
	if len(w.got("/removed")) != 1 || len(w.got("/kept")) != 1 || len(w.got("/kept/moved")) != 1 {
		t.Errorf("calls: %v, %v, %v", w.got("/removed"), w.got("/kept"), w.got("/kept/moved"))
	}
}

func TestHeartbeatFollowsTheVerdict(t *testing.T) {
	w := newWorld(t, nil)
	c := w.webhooks()
	c.Heartbeat = &config.Heartbeat{URL: httpconfig.Secret(w.url + "/ok"), FailURL: httpconfig.Secret(w.url + "/fail")}
	w.Configure(c)
	for _, step := range []struct {
		words, path string
		blind       bool
	}{{"w1", "/ok", false}, {"w1!?", "/fail", false}, {"", "/ok", false}, {"", "/fail", true}, {"w1!-", "/fail", false}} {
		w.fire(step.words)
		w.blind.Store(step.blind)
		w.await(t, step.path, len(w.got(step.path))+2)
		if w.Healthy() != (step.path == "/ok") {
			t.Errorf("%+v: the verdict differs from the heartbeat", step)
		}
	}
}

func TestABlipDoesNotFailTheHeartbeat(t *testing.T) {
	w, start := newWorld(t, nil), time.Now()
	h := &heartbeat{record: newRecord("", slog.New(slog.DiscardHandler))}
	m := moment{report: &check.Report{}, alerts: &alerting.Status{Instances: instances("w1!?")}, speed: 1}
	m.config.Heartbeat = &config.Heartbeat{FailURL: httpconfig.Secret(w.url + "/fail")}
	for _, step := range []struct {
		at    time.Duration
		calls int
	}{{0, 0}, {45 * time.Second, 0}, {time.Minute, 1}} {
		var senders sync.WaitGroup
		m.now = start.Add(step.at)
		h.beat(t.Context(), &senders, m)
		senders.Wait()
		if got := len(w.got("/fail")); got != step.calls {
			t.Errorf("%d calls after %s, want %d", got, step.at, step.calls)
		}
	}
}

func TestTheURLFileIsReadAtEachSend(t *testing.T) {
	w, file := newWorld(t, nil), filepath.Join(t.TempDir(), "url")
	c := w.webhooks("hook")
	c.Receivers[0].URL, c.Receivers[0].URLFile = "", file
	w.Configure(c)
	eventually(t, "word of the missing file", func() bool { return strings.Contains(w.Deliveries()[0].Problem, file) })
	for _, step := range [][2]string{{"/first", "w1"}, {"/second", ""}} {
		if err := os.WriteFile(file, []byte("\ufeff"+w.url+step[0]+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		w.fire(step[1])
		w.await(t, step[0], 1)
	}
}

func TestFailuresShowNoURL(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RawQuery {
		case "echo":
			http.Error(w, "cannot POST "+r.URL.Path, http.StatusNotFound)
		case "redirect":
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		case "loop":
			http.Redirect(w, r, r.URL.String(), http.StatusTemporaryRedirect)
		}
	})
	plain, secure, closed := httptest.NewServer(handler), httptest.NewTLSServer(handler), httptest.NewServer(handler)
	defer plain.Close()
	defer secure.Close()
	closed.Close()
	for to, want := range map[string]string{
		plain.URL + "/s3cret?echo": "404", plain.URL + "/s3cret?redirect": "redirects", plain.URL + "/s3cret?loop": "redirects",
		secure.URL + "/s3cret": "certificate", closed.URL + "/s3cret": "refused", "s3cret": "http://",
	} {
		c := config.Notify{Receivers: []config.Receiver{{Type: config.Slack, URL: httpconfig.Secret(to)}}}
		if got := fmt.Sprint(Try(t.Context(), c, "")[0]); !strings.Contains(got, want) || strings.Contains(got, "s3cret") || strings.Contains(got, "127.0.0.1") {
			t.Errorf("%s: %s", to, got)
		}
	}
}

func TestTLSAndAuthentication(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	client := &config.HTTP{
		Authorization: &httpconfig.Authorization{Type: "Bearer", Credentials: "token"},
		TLSConfig:     httpconfig.TLSConfig{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))},
	}
	for kind := range formats {
		if err := Try(t.Context(), config.Notify{Receivers: []config.Receiver{{Type: kind, URL: httpconfig.Secret(server.URL), HTTP: client}}}, "")[0]; err != nil {
			t.Errorf("%s: %v", kind, err)
		}
	}
}
