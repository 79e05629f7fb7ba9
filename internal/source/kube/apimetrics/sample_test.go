package apimetrics

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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
apiserver_admission_webhook_admission_duration_seconds_count{name="closed.example.com",operation="CREATE",rejected="false",type="validating"} 90
apiserver_admission_webhook_admission_duration_seconds_count{name="closed.example.com",operation="CREATE",rejected="true",type="validating"} 5
apiserver_storage_size_bytes{storage_cluster_id="etcd-0"} 2.097152e+06
apiserver_storage_size_bytes{storage_cluster_id="etcd-1"} 9e+09
process_start_time_seconds 1.7e+09
`

func TestReadSample(t *testing.T) {
	overlong := "other{label=\"" + strings.Repeat("x", 1<<20) + "\"} 1\n"
	got, err := readSample(strings.NewReader(overlong+exposition), 600*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	want := map[counterID]float64{
		{kind: etcdWrites}: 1000011, {kind: slowEtcdWrites}: 3, {kind: failedEtcdWrites}: 2,
		{failedOpen, state.WebhookKey{Name: "open.example.com", Mutating: true}}: 3,
		{failedClosed, state.WebhookKey{Name: "closed.example.com"}}:             5,
		{webhookCalls, state.WebhookKey{Name: "closed.example.com"}}:             95,
	}
	if diff := cmp.Diff(want, got.counters); diff != "" || got.process != 1.7e9 || got.etcdSize != 2<<20 {
		t.Errorf("process %v, etcd's size %d, counters: %s", got.process, got.etcdSize, diff)
	}
	for _, asked := range []time.Duration{500 * time.Millisecond, time.Millisecond} {
		got, err := readSample(strings.NewReader(exposition), asked)
		if err != nil || got.slowWrite != 400*time.Millisecond || got.counters[counterID{kind: slowEtcdWrites}] != 6 {
			t.Errorf("slow at %s: got %+v, %v", asked, got, err)
		}
	}
	_, err = readSample(strings.NewReader("<html>Sign in</html>"), time.Second)
	if err == nil || !strings.Contains(err.Error(), "none of kube-apiserver's metrics") {
		t.Errorf("got %v", err)
	}
}

func TestWebhookNamesAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "apiserver_admission_webhook_fail_open_count{name=\"hook%d\"} 1\n", i)
	}
	got, err := readSample(strings.NewReader(text.String()), time.Second)
	if err != nil || len(got.counters) != maxWebhooks {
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
		"a new series":             {[]read{{1, 0}, {1, 2}, {1, 5}, {1, 5}}, state.Activity{Total: 5, Recent: 5, Intervals: 2, Quiet: 1, Since: time.Unix(1, 0)}, true},
		"a restart":                {[]read{{1, 3}, {2, 9}}, state.Activity{Total: 9, Quiet: 2}, false},
		"an unannounced restart":   {[]read{{1, 9}, {1, 3}}, state.Activity{Total: 3, Quiet: 2}, false},
		"two processes in turn":    {[]read{{1, 10}, {2, 500}, {1, 11}, {2, 500}}, state.Activity{Total: 500, Recent: 1, Intervals: 1, Quiet: 1}, true},
		"a failed read in between": {[]read{{1, 1}, failed, {1, 3}}, state.Activity{Total: 3, Recent: 2, Intervals: 1, Quiet: 0}, true},
		"an old counter wakes":     {[]read{{1, 7}, {1, 7}, {1, 9}}, state.Activity{Total: 9, Recent: 2, Intervals: 1, Since: time.Unix(2, 0)}, true},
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

func TestEtcdSizeOutlastsASampleWithoutIt(t *testing.T) {
	var h history
	h.record(&sample{etcdSize: 7}, nil, time.Time{})
	for i := 1; i <= state.MetricsWindow; i++ {
		h.record(&sample{}, nil, time.Time{})
		if got := h.view("", "").EtcdSizeBytes; (got == 7) != (i < state.MetricsWindow) {
			t.Errorf("after %d samples without it, the size is %d", i, got)
		}
	}
}
