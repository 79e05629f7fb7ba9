package kube

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func newFailure(pod *corev1.Pod, attempt int, count int32) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%016x", pod.Name, attempt)},
		InvolvedObject: corev1.ObjectReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Host: pod.Spec.NodeName},
		Reason:         sandboxFailed, Count: count, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf(`Failed to create pod sandbox: failed to setup network for sandbox "%064x": plugin type="flannel" failed (add): `+
			`open /run/flannel/subnet.env: no such file or directory`, attempt),
	}
}

func TestSandboxCounter(t *testing.T) {
	t.Parallel()
	api, pod := newFakeAPI(t), newStuckPod("web", "n", time.Now())
	api.add(nodesResource, newNode("n"), newNode("sentinel"))
	api.add(eventsResource, newFailure(pod, 1, 40))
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
		api.add(eventsResource, step.event, newFailure(newStuckPod("sentinel", "sentinel", time.Now()), i, 1))
		var counts []state.SandboxFailureCount
		eventually(t, "the event has been read", func() bool {
			counts = s.Snapshot().SandboxEvents.Data
			return slices.ContainsFunc(counts, func(c state.SandboxFailureCount) bool { return c.Node == "sentinel" && c.Count == uint64(i+1) })
		})
		if want := (state.SandboxFailureCount{"n", "flannel", cause.FlannelSubnetEnvMissing, step.want}); len(counts) != 2 || counts[0] != want {
			t.Errorf("%s: got %+v, want %+v", step.name, counts, want)
		}
	}
}

func TestFailuresAreMatchedByUID(t *testing.T) {
	t.Parallel()
	api, now := newFakeAPI(t), time.Now()
	mirror, recreated, onHost := newStuckPod("mirror", "n", now), newStuckPod("recreated", "n", now), newStuckPod("on-host", "n", now)
	api.add(eventsResource, newFailure(mirror, 1, 1), newFailure(recreated, 1, 1))
	mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: string(mirror.UID)}
	mirror.UID, recreated.UID = "assigned", "new"
	mirror.Spec.HostNetwork, onHost.Spec.HostNetwork = true, true
	api.add(podsResource, mirror, recreated, onHost)
	pods := run(t, api.options(state.StuckPods)).Snapshot().StuckPods.Data
	if len(pods) != 2 || pods[0].Name != "mirror" || pods[0].Failure == nil || pods[1].Name != "recreated" || pods[1].Failure != nil {
		t.Errorf("got %+v", pods)
	}
}

func TestHostileEvents(t *testing.T) {
	t.Parallel()
	api, pod := newFakeAPI(t), newStuckPod("web", "n", time.Now())
	api.add(nodesResource, newNode("n"))
	api.add(podsResource, pod)
	plugins := []string{"flannel", "calico", "cilium-cni", "bridge", "portmap", "multus", "loopback", "macvlan", "ipvlan", "ptp", "weave-net", "aws-cni"}
	for i := range 10_000 {
		event := newFailure(pod, i, 1)
		plugin := fmt.Sprint("made-up-", i)
		if i < len(plugins) {
			plugin = plugins[i]
		}
		event.Message = fmt.Sprintf(`plugin type=%q failed (add): no`, plugin)
		api.add(eventsResource, event)
	}
	huge, climbing := newFailure(pod, -1, 1), newFailure(pod, -2, 1)
	huge.Message = "\x1b[31m https://me:planted@example.com " + strings.Repeat("word ", 1<<18)
	climbing.InvolvedObject = corev1.ObjectReference{Namespace: "shop", Name: "../secrets/key", UID: "x"}
	api.add(eventsResource, climbing, huge)
	api.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "secrets") {
			t.Errorf("an event steered a request to %s", r.URL.Path)
		}
		return false
	})

	snapshot := run(t, api.options(state.StuckPods)).Snapshot()
	if series := len(snapshot.SandboxEvents.Data); series < maxSeriesPerNode || series > maxSeriesPerNode+1 {
		t.Errorf("got %d series", series)
	}
	message := snapshot.StuckPods.Data[0].Failure.Message
	if len(message) > redact.MaxText || !utf8.ValidString(message) || !strings.Contains(message, "word") ||
		strings.Contains(message, "planted") || strings.Contains(message, "\x1b") {
		t.Errorf("got message %q", message)
	}
}

func TestLookUpsAreFewAndSpreadOverNodes(t *testing.T) {
	t.Parallel()
	api, since := newFakeAPI(t), time.Now().Add(-time.Hour)
	for i := range 300 {
		api.add(podsResource, newStuckPod(fmt.Sprint("crowd-", i), "crowded", since))
	}
	api.add(podsResource, newStuckPod("alone", "quiet", since), newStuckPod("young", "other", time.Now().Add(time.Hour)))
	options := api.options(state.StuckPods)
	options.ProbeInterval = time.Hour
	pods := run(t, options).Snapshot().StuckPods.Data
	if lists := len(api.asked(verbList, eventsResource)); lists != 1+20 {
		t.Errorf("events were listed %d times", lists)
	}
	if alone, young := pods[0], pods[len(pods)-1]; alone.Wait != state.NothingShown || young.Wait != state.NotLookedUp {
		t.Errorf("got %+v and %+v", alone, young)
	}
}

func TestNoLookUpsWhileThrottled(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/readyz" && refuse(w, 429, "")
	})
	options := api.options(state.StuckPods)
	options.ProbeInterval = 500 * time.Millisecond
	s := run(t, options)
	api.add(podsResource, newStuckPod("web", "n", time.Now().Add(-time.Hour)))
	eventually(t, "the pod is seen", func() bool { return len(s.Snapshot().StuckPods.Data) == 1 })
	throttled := func() float64 { return testutil.ToFloat64(s.load.requests.WithLabelValues("get", "429")) }
	before := throttled()
	eventually(t, "many chances to look it up have passed", func() bool { return throttled() > before+3 })
	if lists := len(api.asked(verbList, eventsResource)); lists != 1 {
		t.Errorf("events were listed %d times", lists)
	}
	api.setFault(nil)
	eventually(t, "it is looked up", func() bool { return s.Snapshot().StuckPods.Data[0].Wait == state.NothingShown })
}
