package talossource

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

var rejection = standin.KubeletLine{Message: "Failed to read pods from URL", Err: `invalid pod: [spec.containers[0].name: Invalid value: "No_Good"]`}

func noise(n *standin.Node, lines int, from time.Time) {
	batch := make([]standin.KubeletLine, lines)
	for i := range batch {
		batch[i] = standin.KubeletLine{At: from.Add(time.Duration(i) * time.Microsecond), Message: fmt.Sprint("noise ", i)}
	}
	n.LogKubelet(batch...)
}

func TestTheKubeletsLogIsReadOnRequest(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{-20 * time.Minute, 20 * time.Minute} {
		l := newLab(t, nil)
		cp1 := l.Node("cp1")
		cp1.SetClockOffset(offset)
		old := rejection
		old.At = time.Now().Add(-40 * time.Minute)
		cp1.LogKubelet(old, standin.KubeletLine{At: old.At, Message: "Failed creating a mirror pod", Namespace: "kube-system", Pod: "old-cp1", Err: "refused"})
		noise(cp1, 3000, time.Now().Add(-time.Minute))
		l.Node("w1").LogKubelet(standin.KubeletLine{
			Message: "Failed to create sandbox for pod", Namespace: "shop", Pod: "cart",
			Err: `failed to setup network for sandbox "ab12": plugin type="flannel" failed (add): open /run/flannel/subnet.env: no such file or directory`,
		})
		if err := find(l.start(l.kubernetes()), "cp1").Logs[refusals].Err(); !errors.Is(err, state.ErrNotRead) {
			t.Errorf("got %v before any request", err)
		}

		l.Request(l.kubernetes("cp1", "w1"))
		s := l.settle()
		if logs := find(s, "cp1").Logs; logs[refusals].Err() != nil || len(logs[rejections].Data) != 1 || len(logs[refusals].Data) > 0 {
			t.Errorf("got %+v", logs)
		}
		stuck := find(s, "w1").Logs[sandboxes].Data
		if len(stuck) != 1 || stuck[0].Subject != "shop/cart" || cause.Plugin(stuck[0].Message) != "flannel" || stuck[0].Cause == finding.Other {
			t.Errorf("got %+v", stuck)
		}

		// A line is not missed when far more than a tail follows it.
		cp1.LogKubelet(standin.KubeletLine{Message: "Failed creating a mirror pod", Namespace: "kube-system", Pod: "new-cp1", Err: "refused"})
		noise(cp1, 2500, time.Now())
		l.awaitNode("cp1", "the refusal", func(n *state.TalosNode) bool {
			return len(n.Logs[refusals].Data) == 1 && len(n.Logs[rejections].Data) > 0
		})

		l.Request(l.kubernetes())
		if logs := find(l.settle(), "cp1").Logs; len(logs) > 0 {
			t.Errorf("got %+v after the request", logs)
		}
	}
}

func TestControllerFailuresAreCountedOnceAndEndAtReboot(t *testing.T) {
	t.Parallel()
	const (
		failing = "k8s.EndpointController"
		ignored = "runtime.KernelParamSpecController"
	)
	l := newLab(t, nil)
	w1, now := l.Node("w1"), time.Now()
	w1.SetClockOffset(-10 * time.Minute)
	for i := range time.Duration(200) {
		w1.LogControllerFailure(standin.ControllerFailure{At: now.Add(-(i + 1) * 10 * time.Second), Controller: failing, Err: "denied"})
		w1.LogControllerFailure(standin.ControllerFailure{At: now.Add(-5*time.Minute - i*time.Second), Controller: "k8s.NodeApplyController", Err: "over"})
	}
	l.Node("w2").LogControllerFailure(standin.ControllerFailure{Controller: ignored, Err: "read-only"})
	count := func(n *state.TalosNode, controller string) int {
		if i := slices.IndexFunc(n.Controllers.Data, func(f state.ControllerFailure) bool { return f.Controller == controller }); i >= 0 {
			return n.Controllers.Data[i].Count
		}
		return 0
	}

	s := l.start(l.kubernetes())
	if n := find(s, "w1"); count(n, failing) != 200 || count(n, "k8s.NodeApplyController") != 0 || count(find(s, "w2"), ignored) == 0 {
		t.Fatalf("got %+v", n.Controllers)
	}
	l.ResetTraffic()
	l.holds(allUp)
	w1.LogControllerFailure(standin.ControllerFailure{Controller: failing, Err: "denied"})
	l.awaitNode("w1", "one more error", func(n *state.TalosNode) bool { return count(n, failing) == 201 })
	if reads := l.Traffic().Count(standin.Call{Node: "w2", Subject: standin.ControllerLog}); reads > 0 {
		t.Errorf("%d reads for a controller that is ignored", reads)
	}

	w1.Reboot()
	l.awaitNode("w1", "a clean slate", func(n *state.TalosNode) bool { return n.Controllers.Err() == nil && count(n, failing) == 0 })
}

func TestErrorsEndWithTheFaultThatStateShowed(t *testing.T) {
	t.Parallel()
	const unrelated = "k8s.NodeApplyController"
	l := newLab(t, nil)
	cp1 := l.Node("cp1")
	cp1.SetManifest(standin.Manifest{ID: "99-bad"}, false)
	cp1.SetDiagnostics(standin.Diagnostic{ID: state.KubeletCSRDiagnostic})
	for age := 3 * time.Minute; age > 0; age -= time.Minute {
		for controller, message := range map[string]string{
			cause.ManifestApplyController:    `no matches for kind "Monitor"`,
			"k8s.KubeletStaticPodController": `Get "https://127.0.0.1:10250/pods/": remote error: tls: internal error`,
			unrelated:                        "timeout",
		} {
			cp1.LogControllerFailure(standin.ControllerFailure{At: time.Now().Add(-age), Controller: controller, Err: message})
		}
	}
	// The stand-in's runtime controllers fail as a matter of course.
	failing := func(n *state.TalosNode) (controllers []string) {
		for _, f := range n.Controllers.Data {
			if strings.HasPrefix(f.Controller, "k8s.") {
				controllers = append(controllers, f.Controller)
			}
		}
		return controllers
	}
	if got := failing(find(l.start(l.kubernetes()), "cp1")); len(got) != 3 {
		t.Fatalf("got %q", got)
	}

	cp1.RemoveManifest("99-bad")
	cp1.SetDiagnostics()
	l.awaitNode("cp1", "the fixed faults' errors to go", func(n *state.TalosNode) bool { return slices.Equal(failing(n), []string{unrelated}) })
	l.holds(allUp)
	if got := failing(find(l.Snapshot(), "cp1")); len(got) != 1 {
		t.Errorf("they came back: %q", got)
	}
}

// errorLines keeps the last line that has the word "error".
var errorLines = &state.LogQuery{Keep: state.KeepLatest(1), Match: func(line []byte) (cause.Line, bool) {
	return cause.Line{Cause: finding.Other, Message: string(line)}, strings.Contains(string(line), "error")
}}

func TestEveryKindOfLogIsReadBeforeTheSourceSettles(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	w1, now := l.Node("w1"), time.Now()
	w1.AppendLog("machined", "error: of machined, token="+planted)
	for _, run := range []standin.ContainerRun{
		{Name: "agent", Exited: true, At: now.Add(-time.Hour), Log: []string{"error: of the first run"}},
		{Name: "agent", Exited: true, At: now.Add(-time.Minute), Log: []string{"error: of the last exit"}},
		{Name: "agent", Exited: true, At: now.Add(-2 * time.Hour), Log: []string{"error: of an earlier run"}},
		{Name: "agent", Log: []string{"error: of this run"}},
		{Name: "init", Exited: true, Log: []string{"error: of init"}},
	} {
		run.Namespace, run.Pod = "kube-system", "cni-x"
		w1.AddContainer(run)
	}
	want := map[state.Log]string{
		state.ServiceLog("machined"):                              "of machined",
		state.ContainerLog("kube-system", "cni-x", "agent"):       "of this run",
		state.ContainerLog("kube-system", "cni-x", "init"):        "of init",
		state.ExitedContainerLog("kube-system", "cni-x", "agent"): "of the last exit",
		state.ContainerLog("kube-system", "cni-x", "absent"):      "",
		state.ServiceLog("ext-absent"):                            "",
	}
	requests := l.kubernetes()
	l.start(requests)
	for log := range want {
		requests.Logs.Add("w1", state.LogRequest{Log: log, Query: errorLines})
	}
	l.Request(requests)
	n := find(l.settle(), "w1")
	for log, text := range want {
		view := n.Logs[state.LogRequest{Log: log, Query: errorLines}]
		got := fmt.Sprint(view.Data)
		if view.Fresh() != (text != "") || errors.Is(view.Err(), state.ErrNotRead) || !strings.Contains(got, text) || strings.Contains(got, planted) {
			t.Errorf("%+v: got %s (%v), want %q", log, got, view.Err(), text)
		}
	}
}

func TestALogIsReadOnceForAllItsQueriesAndNotForEachRequest(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.start(l.kubernetes("w1"), func(o *talos.Options) { o.Interval = time.Hour })
	for range 10 {
		l.Request(l.kubernetes())
		time.Sleep(20 * time.Millisecond)
		l.Request(l.kubernetes("w1"))
		time.Sleep(20 * time.Millisecond)
	}
	// The first time that the request returns, it is read again.
	if reads := l.Traffic().Count(standin.Call{Subject: standin.KubeletLog}); reads < 1 || reads > 2 {
		t.Errorf("got %d reads", reads)
	}
}

func TestTheKernelsLastSignsOutliveTheNode(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1.11.5", "v1.13.2"} {
		l := newLab(t, nil)
		w1 := l.Node("w1")
		must(t, w1.SetVersion(version))
		reset := standin.KernelLine{Text: "nvme nvme1: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0x10"}
		resets := func(n *state.TalosNode) (count int) {
			for _, line := range n.Kernel.Data {
				if line.Subject == "nvme1" {
					count += line.Count
				}
			}
			return count
		}
		w1.LogKernel(reset)
		if n := find(l.start(l.kubernetes()), "w1"); resets(n) != 1 {
			t.Fatalf("%s: got %+v", version, n.Kernel)
		}
		w1.LogKernel(reset)
		l.awaitNode("w1", "the second reset", func(n *state.TalosNode) bool { return resets(n) == 2 })
		l.holds(allUp)

		l.setAPID(standin.APIDDown, "w1")
		if n := find(l.awaitSummary("cp1 cp2 cp3 w1:down w2"), "w1"); resets(n) != 2 {
			t.Errorf("%s: got %+v", version, n.Kernel)
		}
	}
}
