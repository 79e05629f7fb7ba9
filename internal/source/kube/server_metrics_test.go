package kube

import (
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const exposition = `# TYPE etcd_request_duration_seconds histogram
etcd_request_duration_seconds_bucket{operation="create",type="pods",le="0.4"} 5
etcd_request_duration_seconds_bucket{operation="create",type="pods",le="0.6"} 8
etcd_request_duration_seconds_bucket{operation="create",type="pods",le="+Inf"} 10
etcd_request_duration_seconds_bucket{group="apps",operation="update",resource="deployments",le="0.4"} 1e+06
etcd_request_duration_seconds_bucket{group="apps",operation="update",resource="deployments",le="0.6"} 1e+06
etcd_request_duration_seconds_bucket{group="apps",operation="update",resource="deployments",le="+Inf"} 1.000001e+06
etcd_request_duration_seconds_bucket{operation="list",type="pods",le="+Inf"} 99
etcd_request_errors_total{operation="delete",type="pods"} 2
etcd_request_errors_total{operation="get",type="pods"} 50
etcd_request_errors_total{operation="update",type="pods"} NaN
apiserver_admission_webhook_fail_open_count{name="open.example.com",type="admit"} 3
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="closed.example.com",operation="CREATE"} 4
apiserver_admission_webhook_rejection_count{error_type="apiserver_internal_error",name="closed.example.com",operation="UPDATE"} 1
apiserver_admission_webhook_rejection_count{error_type="no_error",name="strict.example.com",operation="CREATE"} 70
process_start_time_seconds 1.7e+09
`

func TestReadSample(t *testing.T) {
	overlong := "other{label=\"" + strings.Repeat("x", 1<<20) + "\"} 1\n"
	got, err := readSample(strings.NewReader(overlong+exposition), 600*time.Millisecond)
	check(t, err)
	want := map[counterID]float64{
		{kind: etcdWrites}: 1000011, {kind: slowEtcdWrites}: 3, {kind: failedEtcdWrites}: 2,
		{failedOpen, "open.example.com"}: 3, {failedClosed, "closed.example.com"}: 5,
	}
	if diff := cmp.Diff(want, got.counters); diff != "" || got.process != 1.7e9 {
		t.Errorf("process %v, counters: %s", got.process, diff)
	}
	for _, asked := range []time.Duration{500 * time.Millisecond, time.Millisecond} {
		got, err := readSample(strings.NewReader(exposition), asked)
		if err != nil || got.slowWrite != 400*time.Millisecond || got.counters[counterID{kind: slowEtcdWrites}] != 6 {
			t.Errorf("slow at %s: got %+v, %v", asked, got, err)
		}
	}
	_, err = readSample(strings.NewReader("<html>Sign in</html>"), time.Second)
	wantError(t, err, "none of kube-apiserver's metrics")
}

func TestWebhookNamesAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "apiserver_admission_webhook_fail_open_count{name=\"hook%d\"} 1\n", i)
	}
	got, err := readSample(strings.NewReader(text.String()), time.Second)
	if err != nil || len(got.counters) != maxFailingWebhooks {
		t.Errorf("got %d counters, %v", len(got.counters), err)
	}
}

func TestHistory(t *testing.T) {
	type read struct{ process, value float64 }
	failed, quiet := read{}, make([]read, state.MetricsWindow)
	for i := range quiet {
		quiet[i] = read{1, 5}
	}
	for name, test := range map[string]struct {
		reads    []read
		want     state.Activity
		compared bool
	}{
		"one sample is history":    {[]read{{1, 50}}, state.Activity{Total: 50, Quiet: 1}, false},
		"a new series":             {[]read{{1, 0}, {1, 2}, {1, 5}, {1, 5}}, state.Activity{5, 5, 2, 1, time.Unix(1, 0)}, true},
		"a restart":                {[]read{{1, 3}, {2, 9}}, state.Activity{Total: 9, Quiet: 2}, false},
		"an unannounced restart":   {[]read{{1, 9}, {1, 3}}, state.Activity{Total: 3, Quiet: 2}, false},
		"two processes in turn":    {[]read{{1, 10}, {2, 500}, {1, 11}, {2, 500}}, state.Activity{500, 1, 1, 1, time.Unix(2, 0)}, true},
		"a failed read in between": {[]read{{1, 1}, failed, {1, 3}}, state.Activity{3, 2, 1, 0, time.Unix(2, 0)}, true},
		"a fault ends":             {append([]read{{1, 0}, {1, 5}}, quiet...), state.Activity{Total: 5, Quiet: state.MetricsWindow}, true},
		"a baseline goes stale":    {append(append([]read{{1, 0}}, make([]read, state.MetricsWindow)...), read{1, 5}), state.Activity{Total: 5, Quiet: state.MetricsWindow}, false},
	} {
		var h history
		for i, r := range test.reads {
			taken := &sample{process: r.process, counters: map[counterID]float64{}}
			if r.value > 0 {
				taken.counters[counterID{kind: slowEtcdWrites}] = r.value
			}
			var err error
			if r == failed {
				taken, err = nil, errors.New("refused")
			}
			h.record(taken, err, time.Unix(int64(i), 0))
		}
		if got := h.view("", ""); got.SlowEtcdWrites != test.want || got.Compared != test.compared {
			t.Errorf("%s: got %+v, compared %t", name, got.SlowEtcdWrites, got.Compared)
		}
	}
}

func TestMetricsAreReadCompressedUnlessOnce(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	var reads atomic.Int32
	padding := strings.Repeat("other 1\n", 1<<17)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/metrics" || r.Header.Get("Accept-Encoding") != "gzip" {
			return false
		}
		reads.Add(1)
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		_, _ = fmt.Fprint(compressed, padding, exposition)
		return compressed.Close() == nil
	})
	options := api.options(state.APIServerCounts)
	options.Once = true
	if view := run(t, options).Snapshot().APIServerCounts; view.Err() != nil || view.Data != nil || reads.Load() != 0 {
		t.Errorf("got %+v after %d reads", view, reads.Load())
	}

	options.Once = false
	s := run(t, options)
	view := s.Snapshot().APIServerCounts
	if view.Err() != nil || len(view.Data) != 1 || view.Data[0].Address != api.address() || view.Data[0].SlowEtcdWrites.Total != 3 {
		t.Errorf("got %+v", view)
	}
	if received := testutil.ToFloat64(s.load.responseBytes); received == 0 || received > float64(len(padding))/10 {
		t.Errorf("%v bytes were counted", received)
	}

	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/metrics" && refuse(w, 403, "")
	})
	wantError(t, run(t, options).Snapshot().APIServerCounts.Err(), "get /metrics from "+api.address()+": 403")
}
