package kubesource

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	sandboxFailed = "FailedCreatePodSandBox"
	noSubnet      = `Failed to create pod sandbox: plugin type="flannel" failed (add): open /run/flannel/subnet.env: no such file or directory`
)

type verdict struct {
	cause finding.Cause
	wait  state.Wait
}

func verdicts(snapshot *state.Kubernetes, namespace string) map[string]verdict {
	all := map[string]verdict{}
	for _, pod := range snapshot.StuckPods.Data {
		v := verdict{wait: pod.Wait}
		if pod.Failure != nil {
			v.cause = pod.Failure.Cause
		}
		if pod.Namespace == namespace {
			all[pod.Name] = v
		}
	}
	return all
}

func TestStuckPods(t *testing.T) {
	t.Parallel()
	namespace := addNamespace(t)
	addNode(t, "rebooted")
	pod := func(name, ip string) *corev1.Pod { return addPod(t, newPod(namespace, name, "rebooted"), ip) }

	failing, keptIP := pod("failing", ""), pod("kept-ip", "10.0.0.3")
	event := addEvent(t, failing, sandboxFailed, noSubnet, time.Second)
	addEvent(t, keptIP, sandboxFailed, noSubnet, time.Second)
	addEvent(t, setSandbox(t, pod("recovered", ""), corev1.ConditionTrue, "10.0.0.4"), sandboxFailed, noSubnet, time.Minute)
	addEvent(t, pod("failed-long-ago", ""), sandboxFailed, noSubnet, 30*time.Minute)
	addEvent(t, pod("mounting", ""), "FailedMount", "no such claim", time.Minute)
	pulling := pod("pulling", "")
	addEvent(t, pulling, sandboxFailed, noSubnet, 90*time.Second)
	addEvent(t, pulling, "Pulling", "Pulling a large image", time.Minute)
	must(cp.Client.CoreV1().Pods(namespace).Create(t.Context(), newPod(namespace, "unscheduled", ""), create))(t)

	options := quick(state.StuckPods, state.SandboxEvents)
	options.Timeout = 30 * time.Second
	s := start(t, cp.APIServer.URL(), options)
	want := map[string]verdict{
		"failing":         {cause: cause.FlannelSubnetEnvMissing},
		"kept-ip":         {cause: cause.FlannelSubnetEnvMissing},
		"failed-long-ago": {wait: state.NothingShown},
		"mounting":        {wait: state.WaitsForVolume},
		"pulling":         {wait: state.WaitsForImage},
	}
	if got := verdicts(s.Snapshot(), namespace); !maps.Equal(got, want) {
		t.Fatalf("once settled:\n got %+v\nwant %+v", got, want)
	}

	event.Count = 4
	must(cp.Client.CoreV1().Events(namespace).Update(t.Context(), event, update))(t)
	check(t, cp.Client.CoreV1().Events(namespace).Delete(t.Context(), event.Name, remove))
	addEvent(t, failing, sandboxFailed, "(combined from similar events): "+noSubnet, 0)
	s.await("only the four failures since start-up are counted", func(snapshot *state.Kubernetes) bool {
		counts := snapshot.SandboxEvents.Data
		return len(counts) == 1 && counts[0] == state.SandboxFailureCount{Node: "rebooted", Plugin: "flannel", Cause: cause.FlannelSubnetEnvMissing, Count: 4}
	})

	setSandbox(t, failing, corev1.ConditionTrue, "10.0.0.5")
	setSandbox(t, keptIP, corev1.ConditionTrue, "10.0.0.6")
	s.await("both recover", func(snapshot *state.Kubernetes) bool {
		return find(snapshot.StuckPods.Data, func(pod *state.StuckPod) bool { return pod.Namespace == namespace && pod.Failure != nil }) == nil
	})
	check(t, cp.Client.CoreV1().Nodes().Delete(t.Context(), "rebooted", remove))
	s.await("the counts go with the Node", func(snapshot *state.Kubernetes) bool { return len(snapshot.SandboxEvents.Data) == 0 })
}

func TestAReplacedPodPassesOnItsAge(t *testing.T) {
	t.Parallel()
	namespace := addNamespace(t)
	s := start(t, cp.APIServer.URL(), quick(state.StuckPods))
	fail := func(name string, ago time.Duration) {
		addEvent(t, addPod(t, newPod(namespace, name, "cron"), ""), sandboxFailed, noSubnet, ago)
		is := func(pod *state.StuckPod) bool {
			return pod.Namespace == namespace && pod.Name == name && pod.Failure != nil
		}
		s.await(name+" fails", func(snapshot *state.Kubernetes) bool { return find(snapshot.StuckPods.Data, is) != nil })
	}
	fail("first", 20*time.Second)
	check(t, cp.Client.CoreV1().Pods(namespace).Delete(t.Context(), "first", remove))
	fail("second", 0)
	check(t, cp.Client.CoreV1().Pods(namespace).Delete(t.Context(), "second", remove))
	s.await("the second stands for both", func(snapshot *state.Kubernetes) bool {
		return find(snapshot.StuckPods.Data, func(pod *state.StuckPod) bool { return pod.Name == "second" && pod.Gone }) != nil
	})
}
