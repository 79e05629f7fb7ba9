package kube

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const exposition = `etcd_request_duration_seconds_bucket{operation="create",le="0.6"} 7
etcd_request_duration_seconds_bucket{operation="create",le="+Inf"} 10
`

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
	if received := testutil.ToFloat64(s.ResponseBytes); received == 0 || received > float64(len(padding))/10 {
		t.Errorf("%v bytes were counted", received)
	}

	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/metrics" && refuse(w, 403, "")
	})
	wantError(t, run(t, options).Snapshot().APIServerCounts.Err(), "get /metrics from "+api.address()+": 403")
}
