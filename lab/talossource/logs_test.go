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

func TestTheKubeletsLogIsReadOnDemand(t *testing.T) {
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
		if err := find(l.start(l.kubernetes()), "cp1").KubeletLog.Err(); !errors.Is(err, state.ErrNotRead) {
			t.Errorf("got %v before any demand", err)
		}

		l.Steer(l.kubernetes("cp1", "w1"))
		s := l.settle()
		if log := find(s, "cp1").KubeletLog; log.Err() != nil || log.Data.RejectedPodList == nil || len(log.Data.MirrorRefusals) > 0 {
			t.Errorf("got %+v", log)
		}
		stuck := find(s, "w1").KubeletLog.Data.SandboxFailures[state.PodKey{Namespace: "shop", Name: "cart"}]
		if stuck.Plugin != "flannel" || stuck.Cause == finding.Other {
			t.Errorf("got %+v", stuck)
		}

		// A line is not missed when far more than a tail follows it.
		cp1.LogKubelet(standin.KubeletLine{Message: "Failed creating a mirror pod", Namespace: "kube-system", Pod: "new-cp1", Err: "refused"})
		noise(cp1, 2500, time.Now())
		l.awaitNode("cp1", "the refusal", func(n *state.TalosNode) bool {
			return len(n.KubeletLog.Data.MirrorRefusals) == 1 && n.KubeletLog.Data.RejectedPodList != nil
		})

		l.Steer(l.kubernetes())
		if log := find(l.settle(), "cp1").KubeletLog; !errors.Is(log.Err(), state.ErrNotRead) || log.Data.MirrorRefusals != nil {
			t.Errorf("got %+v after the demand", log)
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
	if reads := l.Traffic().Count(standin.Call{Node: "w2", Method: "Logs"}); reads > 0 {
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
	l.awaitNode("cp1", "the mended faults' errors to go", func(n *state.TalosNode) bool { return slices.Equal(failing(n), []string{unrelated}) })
	l.holds(allUp)
	if got := failing(find(l.Snapshot(), "cp1")); len(got) != 1 {
		t.Errorf("they came back: %q", got)
	}
}
