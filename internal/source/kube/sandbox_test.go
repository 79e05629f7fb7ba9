package kube

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func newStuckPod(name, node string, since time.Time) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
		Spec:       corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(since)},
		}},
	}
}

func newFailure(pod *corev1.Pod, attempt int, count int32) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%016x", pod.Name, attempt)},
		InvolvedObject: corev1.ObjectReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Host: pod.Spec.NodeName},
		Reason:         "FailedCreatePodSandBox", Count: count, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf(`Failed to create pod sandbox: failed to setup network for sandbox "%064x": plugin type="flannel" failed (add): `+
			`open /run/flannel/subnet.env: no such file or directory`, attempt),
	}
}

func TestSandboxCounter(t *testing.T) {
	t.Parallel()
	api, pod := newFakeAPI(t), newStuckPod("web", "n", time.Now())
	api.add(nodeResource, newNode("n"), newNode("sentinel"))
	api.add(events, newFailure(pod, 1, 40))
	s := run(t, api.options(state.SandboxEvents))

	returned, ancient := newFailure(pod, 3, 700), newFailure(pod, 4, 9)
	returned.FirstTimestamp.Time = time.Now().Add(-5 * time.Hour)
	ancient.LastTimestamp = returned.FirstTimestamp
	for i, step := range []struct {
		name  string
		event *corev1.Event
		want  uint64
	}{
		{"the first list is history", newFailure(pod, 1, 40), 0},
		{"a rise", newFailure(pod, 1, 43), 3},
		{"a lower count", newFailure(pod, 1, 41), 3},
		{"back up to the mark", newFailure(pod, 1, 43), 3},
		{"a new event", newFailure(pod, 2, 2), 5},
		{"one that expired before start-up, and returns", returned, 6},
		{"one that is hours old", ancient, 6},
		{"one from no Node", newFailure(newStuckPod("other", "ghost", time.Now()), 1, 1), 6},
	} {
		api.add(events, step.event, newFailure(newStuckPod("sentinel", "sentinel", time.Now()), i, 1))
		var counts []state.SandboxFailureCount
		eventually(t, "the event has been read", func() bool {
			counts = s.Snapshot().SandboxEvents.Data
			return slices.ContainsFunc(counts, func(c state.SandboxFailureCount) bool { return c.Node == "sentinel" && c.Count == uint64(i+1) })
		})
		if want := (state.SandboxFailureCount{Node: "n", Plugin: "flannel", Cause: cause.FlannelSubnetEnvMissing, Count: step.want}); len(counts) != 2 || counts[0] != want {
			t.Errorf("%s: got %+v, want %+v", step.name, counts, want)
		}
	}
}

func TestFailuresAreMatchedByUID(t *testing.T) {
	t.Parallel()
	api, now := newFakeAPI(t), time.Now()
	mirror, recreated, onHost := newStuckPod("mirror", "n", now), newStuckPod("recreated", "n", now), newStuckPod("on-host", "n", now)
	api.add(events, newFailure(mirror, 1, 1), newFailure(recreated, 1, 1))
	mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: string(mirror.UID)}
	mirror.UID, recreated.UID = "assigned", "new"
	mirror.Spec.HostNetwork, onHost.Spec.HostNetwork = true, true
	api.add(sandbox.Pods, mirror, recreated, onHost)
	pods := run(t, api.options(state.StuckPods)).Snapshot().StuckPods.Data
	if len(pods) != 2 || pods[0].Name != "mirror" || pods[0].Failure == nil || pods[1].Name != "recreated" || pods[1].Failure != nil {
		t.Errorf("got %+v", pods)
	}
}

func TestMalformedEvents(t *testing.T) {
	t.Parallel()
	api, pod := newFakeAPI(t), newStuckPod("web", "n", time.Now())
	api.add(nodeResource, newNode("n"))
	api.add(sandbox.Pods, pod)
	plugins := []string{"flannel", "calico", "cilium-cni", "bridge", "portmap", "multus", "loopback", "macvlan", "ipvlan", "ptp", "weave-net", "aws-cni"}
	for i := range 10_000 {
		event := newFailure(pod, i, 1)
		plugin := fmt.Sprint("made-up-", i)
		if i < len(plugins) {
			plugin = plugins[i]
		}
		event.Message = fmt.Sprintf(`plugin type=%q failed (add): no`, plugin)
		api.add(events, event)
	}
	huge, climbing := newFailure(pod, -1, 1), newFailure(pod, -2, 1)
	huge.Message = "\x1b[31m https://me:planted@example.com " + strings.Repeat("word ", 1<<18)
	climbing.InvolvedObject = corev1.ObjectReference{Namespace: "shop", Name: "../secrets/key", UID: "x"}
	api.add(events, climbing, huge)
	api.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "secrets") {
			t.Errorf("an event steered a request to %s", r.URL.Path)
		}
		return false
	})

	snapshot := run(t, api.options(state.StuckPods)).Snapshot()
	if series := len(snapshot.SandboxEvents.Data); series < 8 || series > 9 {
		t.Errorf("got %d series", series)
	}
	message := snapshot.StuckPods.Data[0].Failure.Message
	if len(message) > redact.MaxText || !utf8.ValidString(message) || !strings.Contains(message, "word") ||
		strings.Contains(message, "planted") || strings.Contains(message, "\x1b") {
		t.Errorf("got message %q", message)
	}
}

func TestAPullEndsAFailureHoweverManyPodsThereAre(t *testing.T) {
	t.Parallel()
	api, since := newFakeAPI(t), time.Now().Add(-time.Minute)
	var pulls []metav1.Object
	for i := range 150 {
		pod := newStuckPod(fmt.Sprint("web-", i), "n", since)
		failure, pull := newFailure(pod, 1, 1), newFailure(pod, 2, 1)
		failure.LastTimestamp.Time, pull.Reason = since, "Pulling"
		api.add(sandbox.Pods, pod)
		api.add(events, failure)
		pulls = append(pulls, pull)
	}
	options := api.options(state.StuckPods)
	options.ProbeInterval = time.Hour
	s := run(t, options)
	all := func(is func(*state.StuckPod) bool) bool {
		pods := s.Snapshot().StuckPods.Data
		return len(pods) == 150 && !slices.ContainsFunc(pods, func(pod *state.StuckPod) bool { return !is(pod) })
	}
	if !all(func(pod *state.StuckPod) bool { return pod.Failure != nil }) {
		t.Fatal("not every pod has its failure")
	}
	api.add(events, pulls...)
	eventually(t, "each waits for its image", func() bool {
		return all(func(pod *state.StuckPod) bool { return pod.Failure == nil && pod.Wait == state.WaitsForImage })
	})
	if lists := len(api.asked(verbList, events)); lists != 1 {
		t.Errorf("events were listed %d times", lists)
	}
}

// servePods answers for any pod that it is stuck, on the node that its name starts with, and counts the reads.
func servePods(reads *atomic.Int32) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		name, isPod := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/shop/pods/")
		if isPod {
			reads.Add(1)
			node, _, _ := strings.Cut(name, "-")
			_ = json.NewEncoder(w).Encode(newStuckPod(name, node, time.Now().Add(-time.Hour)))
		}
		return isPod
	}
}

func TestReadsOfPodsAreFewAndSpreadOverNodes(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	for i := range 300 {
		api.add(events, newFailure(newStuckPod(fmt.Sprint("crowded-", i), "crowded", time.Now()), 1, 1))
	}
	api.add(events, newFailure(newStuckPod("alone-1", "alone", time.Now()), 1, 1))
	var reads atomic.Int32
	api.setFault(servePods(&reads))
	options := api.options(state.StuckPods)
	options.ProbeInterval = time.Hour
	if pods := run(t, options).Snapshot().StuckPods.Data; reads.Load() != 30 || len(pods) != 30 || pods[0].Node != "alone" {
		t.Errorf("got %d pods from %d reads", len(pods), reads.Load())
	}
}

func TestNoReadsOfPodsWhileThrottled(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	var reads atomic.Int32
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return servePods(&reads)(w, r) || r.URL.Path == "/readyz" && refuse(w, 429, "")
	})
	options := api.options(state.StuckPods)
	options.ProbeInterval = 500 * time.Millisecond
	s := run(t, options)
	api.add(events, newFailure(newStuckPod("n-1", "n", time.Now()), 1, 1))
	throttled := func() float64 { return testutil.ToFloat64(s.Requests.WithLabelValues("get", "429")) }
	before := throttled()
	eventually(t, "many chances to read it have passed", func() bool { return throttled() > before+3 })
	if reads.Load() > 0 {
		t.Errorf("it was read %d times", reads.Load())
	}
	api.setFault(servePods(&reads))
	eventually(t, "it is read", func() bool { return len(s.Snapshot().StuckPods.Data) == 1 })
}
