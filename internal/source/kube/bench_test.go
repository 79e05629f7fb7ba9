package kube

import (
	"fmt"
	"net/http"
	goruntime "runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// generatePage makes the requested page of a list of total items.
func generatePage[T any](r *http.Request, total int, item func(int) *T) (metadata metav1.ListMeta, items []T) {
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	for i := from; i < min(from+pageSize, total); i++ {
		items = append(items, *item(i))
	}
	if metadata.ResourceVersion = "1"; from+pageSize < total {
		metadata.Continue = strconv.Itoa(from + pageSize)
	}
	return metadata, items
}

// BenchmarkOutage times a snapshot in which every stuck pod has to be looked at
// again, and reports the start-up time and the live heap.
func BenchmarkOutage(b *testing.B) {
	const nodes, pods, eventsPerPod = 1000, 30_000, 10
	since, bulk := time.Now().Add(-time.Minute), map[string]string{"bulk": strings.Repeat("x", 4<<10)}
	node := func(i int) *corev1.Node { return newNode(fmt.Sprintf("worker-%04d", i%nodes)) }
	pod := func(i int) *corev1.Pod {
		pod := newStuckPod(fmt.Sprintf("checkout-6d5f7c9b84-%05d", i), node(i).Name, since)
		pod.Annotations = bulk
		return pod
	}
	api := newFakeAPI(b)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		var page runtime.Object
		switch {
		case is(r, verbList, nodesResource):
			metadata, items := generatePage(r, nodes, node)
			page = &corev1.NodeList{ListMeta: metadata, Items: items}
		case is(r, verbList, podsResource):
			metadata, items := generatePage(r, pods, pod)
			page = &corev1.PodList{ListMeta: metadata, Items: items}
		case is(r, verbList, eventsResource):
			metadata, items := generatePage(r, pods*eventsPerPod, func(i int) *corev1.Event { return newFailure(pod(i/eventsPerPod), i, 1) })
			page = &corev1.EventList{ListMeta: metadata, Items: items}
		default:
			return false
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_, _ = w.Write(encodeProtobuf(b, page))
		return true
	})
	options := api.options(state.StuckPods)
	options.ProbeInterval = DefaultProbeInterval
	began := time.Now()
	s := run(b, options)
	startUp := time.Since(began)

	for b.Loop() {
		s.locked(s.stuck.selected.revise)
		if stuck := s.Snapshot().StuckPods.Data; len(stuck) != pods || stuck[pods-1].Failure == nil {
			b.Fatalf("got %d stuck pods, or one with no cause", len(stuck))
		}
	}
	var memory goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "live-MiB")
	b.ReportMetric(startUp.Seconds(), "start-up-s")
}
