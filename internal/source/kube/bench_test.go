package kube

import (
	"fmt"
	"net/http"
	goruntime "runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// generatePage makes the requested page of a list of total items.
func generatePage[T any](r *http.Request, total int, item func(int) *T) (metadata metav1.ListMeta, items []T) {
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	for i := from; i < min(from+limit, total); i++ {
		items = append(items, *item(i))
	}
	if metadata.ResourceVersion = "1"; from+limit < total {
		metadata.Continue = strconv.Itoa(from + limit)
	}
	return metadata, items
}

func encodeProtobuf(t testing.TB, object runtime.Object) []byte {
	data, err := runtime.Encode(protobuf.NewSerializer(nil, nil), object)
	check(t, err)
	return data
}

func heapMiB(name string) float64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64()) / (1 << 20)
}

// BenchmarkOutage starts a source while no pod can get a sandbox, and reports its
// live heap and its peak, which includes the fake's own. Run it with -benchtime 1x.
func BenchmarkOutage(b *testing.B) {
	const nodes, pods, eventsPerPod = 1000, 30_000, 10
	since, bulk := time.Now().Add(-time.Minute), map[string]string{"bulk": strings.Repeat("x", 4<<10)}
	name := func(i int) string { return fmt.Sprintf("worker-%04d", i%nodes) }
	labels, images := map[string]string{}, make([]corev1.ContainerImage, 50)
	for i := range 12 {
		labels[fmt.Sprint("topology.example.com/label-", i)] = "a-common-value"
	}
	for i := range images {
		images[i].Names = []string{strings.Repeat("i", 120), strings.Repeat("t", 60)}
	}
	node := func(i int) *corev1.Node {
		node := newNode(name(i))
		node.Labels, node.Status.Images = labels, images
		return node
	}
	pod := func(i int) *corev1.Pod {
		pod := newStuckPod(fmt.Sprintf("checkout-6d5f7c9b84-%05d", i), name(i), since)
		pod.Annotations = bulk
		return pod
	}
	api := newFakeAPI(b)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		var page runtime.Object
		switch {
		case is(r, verbList, nodeResource):
			metadata, items := generatePage(r, nodes, node)
			page = &corev1.NodeList{ListMeta: metadata, Items: items}
		case is(r, verbList, sandbox.Pods):
			metadata, items := generatePage(r, pods, pod)
			page = &corev1.PodList{ListMeta: metadata, Items: items}
		case is(r, verbList, events):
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
	var peak atomic.Int64
	go func() {
		for ; b.Context().Err() == nil; time.Sleep(2 * time.Millisecond) {
			peak.Store(max(peak.Load(), int64(heapMiB("/memory/classes/heap/objects:bytes"))))
		}
	}()
	for b.Loop() {
		if stuck := run(b, options).Snapshot().StuckPods.Data; len(stuck) != pods || stuck[pods-1].Failure == nil {
			b.Fatalf("got %d stuck pods, or one with no cause", len(stuck))
		}
	}
	goruntime.GC()
	b.ReportMetric(heapMiB("/gc/heap/live:bytes"), "live-MiB")
	b.ReportMetric(float64(peak.Load()), "peak-MiB")
}
