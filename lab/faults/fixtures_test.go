package faults

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
)

const noSubnet = "loadFlannelSubnetEnv failed: open /run/flannel/subnet.env: no such file or directory"

func sandboxError(plugin, complaint string) string {
	return fmt.Sprintf(`rpc error: code = Unknown desc = failed to setup network for sandbox "%064x": plugin type="%s" failed (add): %s`, 1, plugin, complaint)
}

// stickPod makes a pod that has had no sandbox since the given time, and no events.
func (l lab) stickPod(node, name string, since time.Time) *corev1.Pod {
	l.t.Helper()
	pods := l.Client.CoreV1().Pods(cluster.ApplicationNamespace)
	pod, err := pods.Create(l.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "example.test/app:1"}}},
	}, metav1.CreateOptions{})
	l.must(err)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(since)}}
	pod, err = pods.UpdateStatus(l.t.Context(), pod, metav1.UpdateOptions{})
	l.must(err)
	return pod
}

func sandboxEvent(pod *corev1.Pod, name string, at time.Time, failure string) *corev1.Event {
	return &corev1.Event{
		TypeMeta:       metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "." + name},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox", Message: "Failed to create pod sandbox: " + failure,
		Count: 1, FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at),
	}
}

// failSandbox sends the event as protobuf, which keeps invalid UTF-8 as it is.
func (l lab) failSandbox(pod *corev1.Pod, name string, at time.Time, failure string) {
	l.t.Helper()
	_, err := l.Client.CoreV1().Events(pod.Namespace).Create(l.t.Context(), sandboxEvent(pod, name, at, failure), metav1.CreateOptions{})
	l.must(err)
}

// The names of outputs.
const (
	metricsOutput = "/metrics"
	pageOutput    = "/"
	jsonOutput    = "/api/v1/findings"
)

// outputs returns, by name, everything that the exporter and its check command write.
func (s subject) outputs() map[string]string {
	l := s.lab
	l.t.Helper()
	all := map[string]string{}
	for _, path := range []string{metricsOutput, pageOutput, jsonOutput, "/api/v1/history"} {
		body, err := s.Get(l.t.Context(), path)
		l.must(err)
		all[path] = body
	}
	for _, format := range []string{"text", "json"} {
		result, err := s.Options.Check(l.t.Context(), "--output="+format, "--check.timeout=60s")
		l.must(err)
		if result.ExitCode != 1 {
			l.t.Fatalf("check should find something: %.2000s", result)
		}
		all["check as "+format], all["the log of check as "+format] = result.Stdout, result.Stderr
	}
	all["the log"] = s.Log()
	return all
}

// peakMemory returns the most bytes that the exporter has had resident.
func (s subject) peakMemory() int {
	s.lab.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	s.lab.must(err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	s.lab.must(err)
	return kibibytes << 10
}
