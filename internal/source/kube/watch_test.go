package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func newNode(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func awaitNodes(t *testing.T, s *Source, count int) {
	t.Helper()
	eventually(t, fmt.Sprintf("there are %d fresh Nodes", count), func() bool {
		nodes := s.Snapshot().Nodes
		return nodes.Err() == nil && len(nodes.Data) == count
	})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %q, want one line with %q", err, text)
	}
}

func TestListsOnceInPagesAndResumes(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	for i := range pageSize + 1 {
		api.add(nodeResource, newNode(fmt.Sprintf("n%03d", pageSize-i)))
	}
	s := run(t, api.options(state.Nodes))
	first := s.Snapshot()
	if nodes := first.Nodes; nodes.Err() != nil || len(nodes.Data) != pageSize+1 || nodes.Data[0].Name != "n000" || first.Minor != 29 {
		t.Fatalf("once settled: %d Nodes, error %v, minor %d", len(nodes.Data), nodes.Err(), first.Minor)
	}
	if &s.Snapshot().Nodes.Data[0] != &first.Nodes.Data[0] {
		t.Error("a view was rebuilt though nothing had changed")
	}

	api.add(nodeResource, newNode("watched"))
	awaitNodes(t, s, pageSize+2)
	api.CloseClientConnections()
	api.add(nodeResource, newNode("missed"))
	awaitNodes(t, s, pageSize+3)
	lists, watches := api.asked(verbList, nodeResource), api.asked(verbWatch, nodeResource)
	if len(lists) != 2 || lists[0].Has("resourceVersion") || watches[1].Get("resourceVersion") != "502" {
		t.Errorf("got lists %v and watches %v", lists, watches)
	}
	if len(first.Nodes.Data) != pageSize+1 {
		t.Error("an old snapshot changed")
	}
}

func TestRelistDoesNotFlicker(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.add(nodeResource, newNode("a"))
	s := run(t, api.options(state.Nodes))
	var expired atomic.Bool
	listing, release := make(chan struct{}, 10), make(chan struct{})
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if is(r, verbList, nodeResource) {
			listing <- struct{}{}
			<-release
			_, _ = fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"b"}}]}`)
			return true
		}
		if is(r, verbWatch, nodeResource) && !expired.Swap(true) {
			_, _ = fmt.Fprint(w, `{"type":"ERROR","object":{"code":410,"message":"too old"}}`)
			return true
		}
		return false
	})
	api.CloseClientConnections()
	<-listing
	if nodes := s.Snapshot().Nodes; nodes.Err() != nil || len(nodes.Data) != 1 {
		t.Errorf("during the relist: %+v", nodes)
	}
	close(release)
	eventually(t, "the relist is counted", func() bool { return testutil.ToFloat64(s.Relists.WithLabelValues("nodes")) == 1 })
	if nodes := s.Snapshot().Nodes; nodes.Err() != nil || len(nodes.Data) != 1 || nodes.Data[0].Name != "b" {
		t.Errorf("after the relist: %+v", nodes)
	}
}

func TestFaultBlindsOneViewUntilItEnds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		answer func(http.ResponseWriter, *http.Request) bool
		want   string
	}{
		"forbidden": {func(w http.ResponseWriter, _ *http.Request) bool { return refuse(w, 403, "not\nyou") }, "watch nodes: 403 Forbidden: not you"},
		"throttled": {func(w http.ResponseWriter, _ *http.Request) bool { return refuse(w, 429, "later") }, "429 Too Many Requests"},
		"silent":    {hang, "no answer within 1s"},
		"cut short": {func(http.ResponseWriter, *http.Request) bool { return true }, "as soon as it began"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := newFakeAPI(t)
			api.add(nodeResource, newNode("a"))
			options := api.options(state.Nodes, state.Leases)
			options.Timeout, options.ProbeInterval = time.Second, 300*time.Millisecond
			s := run(t, options)
			awaitNodes(t, s, 1)
			api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
				return is(r, verbWatch, nodeResource) && test.answer(w, r)
			})
			api.CloseClientConnections()
			eventually(t, "only Nodes are blind, and keep their data", func() bool {
				got := s.Snapshot()
				return got.Nodes.Err() != nil && strings.Contains(got.Nodes.Err().Error(), test.want) && len(got.Nodes.Data) == 1 && got.Leases.Err() == nil
			})
			api.setFault(nil)
			api.add(nodeResource, newNode("b"))
			awaitNodes(t, s, 2)
		})
	}
}

func TestListWithoutWatchIsBlindAndNotRepeated(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return is(r, verbWatch, nodeResource) && refuse(w, 403, "")
	})
	wantError(t, run(t, api.options(state.Nodes)).Snapshot().Nodes.Err(), "watch nodes: 403 Forbidden")
	eventually(t, "the watch is retried", func() bool { return len(api.asked(verbWatch, nodeResource)) > 3 })
	if lists := api.asked(verbList, nodeResource); len(lists) != 1 {
		t.Errorf("listed %d times", len(lists))
	}
}

func TestRetryAfterIsHonouredAndWaitedFor(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	var refused atomic.Bool
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Retry-After", "1")
		return is(r, verbList, nodeResource) && !refused.Swap(true) && refuse(w, 429, "")
	})
	began := time.Now()
	check(t, run(t, api.options(state.Nodes)).Snapshot().Nodes.Err())
	if took := time.Since(began); took < time.Second {
		t.Errorf("asked again after %s", took)
	}
}

func TestMissingAPIIsEmptyOnlyIfOptional(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return (is(r, verbList, celPolicies) || is(r, verbList, nodeResource)) && refuse(w, 404, "")
	})
	s := run(t, api.options(state.Policies, state.Nodes))
	check(t, s.Snapshot().Policies.Err())
	wantError(t, s.Snapshot().Nodes.Err(), "404")
	eventually(t, "other lists are retried", func() bool { return len(api.asked(verbList, nodeResource)) > 5 })
	if lists := api.asked(verbList, celPolicies); len(lists) != 1 {
		t.Errorf("the missing API was listed %d times", len(lists))
	}

	api.add(celPolicies, &celPolicy{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/version" {
			_, _ = fmt.Fprint(w, `{"minor":"30"}`)
		}
		return r.URL.Path == "/version"
	})
	eventually(t, "the API is read after an upgrade", func() bool { return len(s.Snapshot().Policies.Data.CELPolicies) == 1 })
}

func TestSomethingElseAnswering(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = fmt.Fprint(w, `{"status":"fine"}`)
		return true
	})
	wantError(t, run(t, api.options(state.Nodes)).Snapshot().Nodes.Err(), "not a Kubernetes list")
}

func TestEveryViewIsUnreadBeforeRun(t *testing.T) {
	s, err := New(newFakeAPI(t).options(state.KubeInputs...))
	check(t, err)
	for _, input := range state.KubeInputs {
		if err := s.Snapshot().Freshness(input).Err(); !errors.Is(err, state.ErrNotRead) {
			t.Errorf("%s: got %v", input, err)
		}
	}
}

func TestClockOffset(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Date", time.Now().Add(-7*time.Minute).UTC().Format(http.TimeFormat))
		return false
	})
	s := run(t, api.options())
	eventually(t, "the offset is known", func() bool { return (s.Snapshot().ClockOffset + 7*time.Minute).Abs() <= client.ClockTolerance })
	api.setFault(nil)
	eventually(t, "the offset is gone", func() bool { return s.Snapshot().ClockOffset == 0 })
}
