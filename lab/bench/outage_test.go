package bench

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const (
	stuckPerNode = 30
	// A kubelet writes nine events for a pod, and then one that combines the rest.
	eventsPerPod = 10
	retryPause   = 12 * time.Second
	outageMiB    = 200
)

// outage crashes flannel on every added worker, so that none of their pods has a sandbox.
func (w *watched) outage() {
	f, since := w.fleet, time.Now().Add(-eventsPerPod*retryPause)
	stuck := func(perNode int) exporter.Gauge {
		return exporter.Gauge{Name: "cni_sandbox_failing_pods", Labels: exporter.Labels{"plugin": "flannel"}, Sum: float64(perNode * len(f.workers))}
	}
	w.heading("A CNI outage as it arrives: %v stuck pods with %d events each", stuck(stuckPerNode).Sum, eventsPerPod)
	stopReaders := w.readFindings()
	w.resetLoad()
	f.eachWorker(func(ctx context.Context, worker int) error {
		agent := f.daemonPod(f.flannel, worker)
		agent.Status = *standin.CrashLoopStatus(agent, f.workers[worker].Address(), since)
		return f.store.put(ctx, agent)
	})
	f.strand(0, stuckPerNode/10, since)
	w.awaitChecked(stuck(stuckPerNode / 10))
	fewSeries := float64(len(w.metrics()))
	f.strand(stuckPerNode/10, stuckPerNode, since)
	failures := stuck(stuckPerNode * eventsPerPod)
	failures.Name = "cni_sandbox_failures_total"
	w.awaitChecked(stuck(stuckPerNode), failures)
	w.reportLoad(degraded)
	series := float64(len(w.metrics()))
	w.note("series", series, "")
	w.atMost("change in series from a tenth of the stuck pods", 100*(series/fewSeries-1), "%", 1)

	w.heading("Starting in that outage")
	late := f.startExporter(f.Exporter)
	stopLateReaders := late.readFindings()
	late.awaitChecked(stuck(stuckPerNode))
	w.note("time until every pod has its cause", time.Since(late.started).Seconds(), "s")
	settled, cpuBefore := time.Now(), cpuTime(late.PID())
	time.Sleep(scrapeInterval)
	w.note("CPU after that", 100*(cpuTime(late.PID())-cpuBefore).Seconds()/time.Since(settled).Seconds(), "% core")
	stopLateReaders()
	w.atMost("peak memory", peakMiB(late.PID()), "MiB", outageMiB)
	late.stop()

	w.heading("Recovery from the outage")
	w.resetLoad()
	f.eachWorker(func(ctx context.Context, worker int) error { return f.store.put(ctx, f.daemonPod(f.flannel, worker)) })
	f.runApps(stuckPerNode, func(int) bool { return true })
	w.awaitChecked(stuck(0))
	w.reportLoad(degraded)
	stopReaders()
	w.atMost("peak memory of the exporter that saw it all", peakMiB(w.PID()), "MiB", outageMiB)
}

// readFindings does what people do in an outage.
func (e *subject) readFindings() (stop func()) {
	stopAPI, stopPage := e.poll(e.URL("/api/v1/findings")), e.poll(e.URL("/"))
	return func() {
		stopAPI()
		stopPage()
	}
}

// strand takes the sandbox from the pods in some slots of every worker.
func (f *fleet) strand(fromSlot, toSlot int, since time.Time) {
	f.eachWorker(func(ctx context.Context, worker int) error {
		for slot := fromSlot; slot < toSlot; slot++ {
			pod := withoutSandbox(f.appPod(worker, slot), since)
			if err := f.store.put(ctx, pod); err != nil {
				return err
			}
			for attempt := 1; attempt <= eventsPerPod; attempt++ {
				at := since.Add(time.Duration(attempt) * retryPause)
				failure := fmt.Sprintf(`rpc error: code = Unknown desc = failed to setup network for sandbox "%x": plugin type="flannel" failed (add): `+
					`failed to load flannel 'subnet.env' file: open /run/flannel/subnet.env: no such file or directory`, sha256.Sum256(fmt.Append(nil, pod.Name, attempt)))
				f.workers[worker].LogKubelet(standin.KubeletLine{Message: "Failed to create sandbox for pod", Namespace: pod.Namespace, Pod: pod.Name, Err: failure})
				if err := f.store.put(ctx, sandboxEvent(pod, attempt, at, failure)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func withoutSandbox(pod *corev1.Pod, since time.Time) *corev1.Pod {
	status := &pod.Status
	status.Phase, status.PodIP, status.PodIPs = corev1.PodPending, "", nil
	for i := range status.Conditions {
		if condition := &status.Conditions[i]; condition.Type != corev1.PodScheduled && condition.Type != corev1.PodInitialized {
			condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, metav1.NewTime(since)
		}
	}
	container := &status.ContainerStatuses[0]
	container.Ready, container.Started, container.ContainerID = false, new(false), ""
	container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	return pod
}

// eventFields are those that the kubelet manages.
const eventFields = `{"f:count":{},"f:firstTimestamp":{},"f:involvedObject":{},"f:lastTimestamp":{},"f:message":{},"f:reason":{},` +
	`"f:reportingComponent":{},"f:reportingInstance":{},"f:source":{"f:component":{},"f:host":{}},"f:type":{}}`

func sandboxEvent(pod *corev1.Pod, attempt int, at time.Time, failure string) *corev1.Event {
	stamp := metav1.NewTime(at)
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%x", pod.Name, at.UnixNano()), UID: uuid.NewUUID(), CreationTimestamp: stamp,
			ManagedFields: []metav1.ManagedFieldsEntry{{
				Manager: "kubelet", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: &stamp,
				FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(eventFields),
			}},
		},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox", Message: "Failed to create pod sandbox: " + failure,
		Source:              corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		ReportingController: "kubelet", ReportingInstance: pod.Spec.NodeName,
		Count: 1, FirstTimestamp: stamp, LastTimestamp: stamp,
	}
	if attempt == eventsPerPod {
		event.Message = "(combined from similar events): " + event.Message
	}
	return event
}
