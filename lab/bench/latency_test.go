package bench

import (
	"bytes"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// A change is one write to the API server, and the line that it gives in /metrics.
type change struct {
	line string
	sent time.Time
}

// changeToGauge times from before a write is sent to the end of the first scrape
// that shows it. Writes alternate between a Node and a pod, and each is undone.
func (w *watched) changeToGauge() {
	const gap = 50 * time.Millisecond
	w.heading("From a change in Kubernetes to the gauge")
	workers := min(len(w.fleet.workers), 100)
	var took []time.Duration
	for _, healthy := range []bool{false, true} {
		changes := make(chan change, workers)
		go func() {
			defer close(changes)
			for worker := range workers {
				sent := time.Now()
				changes <- change{w.fleet.setHealth(worker, healthy), sent}
				time.Sleep(time.Until(sent.Add(gap)))
			}
		}()
		took = append(took, w.timeChanges(changes, workers)...)
	}
	w.note("changes", float64(len(took)), "")
	w.note("median", milliseconds(percentile(took, 0.5)), "ms")
	w.atMost("99th percentile", milliseconds(percentile(took, 0.99)), "ms", 1000)
	w.awaitChecked(exporter.Gauge{Name: "node_ready", Sum: float64(len(w.fleet.Talos.Nodes()))})
}

func (w *watched) timeChanges(changes <-chan change, count int) (took []time.Duration) {
	pending := map[string]time.Time{}
	var body bytes.Buffer
	for len(took) < count {
		body.Reset()
		noError(fetch(w.Context(), w.URL("/metrics"), &body))
		scraped := time.Now()
		for range len(changes) {
			c := <-changes
			pending[c.line] = c.sent
		}
		maps.DeleteFunc(pending, func(line string, sent time.Time) bool {
			if scraped.Sub(sent) > time.Minute {
				w.Fatalf("no scrape in a minute had %s", line)
			}
			shown := bytes.Contains(body.Bytes(), []byte(line))
			if shown {
				took = append(took, scraped.Sub(sent))
			}
			return shown
		})
	}
	return took
}

// setHealth sets the Ready condition of an even worker's Node, or of an odd one's
// flannel pod, and returns the line to expect.
func (f *fleet) setHealth(worker int, healthy bool) string {
	status, value := metav1.ConditionFalse, 0
	if healthy {
		status, value = metav1.ConditionTrue, 1
	}
	core, node := f.Client.CoreV1(), f.workers[worker].Name()
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
	if worker%2 == 0 {
		must(core.Nodes().PatchStatus(f.Context(), node, patch))
		return fmt.Sprintf("talos_health_node_ready{node=%q} %d", node, value)
	}
	pod := f.daemonPod(f.flannel, worker)
	must(core.Pods(pod.Namespace).Patch(f.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))
	return fmt.Sprintf(`talos_health_cni_agent_ready{agent="flannel",node=%q} %d`, node, value)
}
