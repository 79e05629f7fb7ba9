package kube

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestReloadReachesLeasesAndTheSlowWrite(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/metrics":
			_, _ = fmt.Fprint(w, `etcd_request_duration_seconds_bucket{operation="create",le="0.1"} 2`+"\n"+exposition)
		case strings.Contains(r.URL.Path, "/namespaces/ops/") && !r.URL.Query().Has("watch"):
			_, _ = fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"namespace": "ops", "name": "operator"}}]}`)
		default:
			return false
		}
		return true
	})
	options := api.options(state.Leases, state.APIServerCounts)
	options.MetricsInterval = 10 * time.Millisecond
	s, key := run(t, options), state.LeaseKey{Namespace: "ops", Name: "operator"}

	s.Reload(Settings{Leases: []state.LeaseKey{key}, SlowWrite: 100 * time.Millisecond})
	eventually(t, "the new settings are in use", func() bool {
		k := s.Snapshot()
		read := slices.ContainsFunc(k.Leases.Data, func(l *state.Lease) bool { return l.LeaseKey == key })
		if k.Leases.Fresh() && !read {
			t.Fatal("a Lease that has not been read passes for missing")
		}
		return read && k.APIServerCounts.Data[0].SlowWrite == 100*time.Millisecond
	})
	if slow := s.Snapshot().APIServerCounts.Data[0].SlowEtcdWrites; slow.Recent != 0 {
		t.Errorf("the change of threshold counts as slow writes: %+v", slow)
	}
	s.Reload(Settings{})
	if view := s.Snapshot().Leases; len(view.Data) != 0 {
		t.Errorf("got %+v", view)
	}
}
