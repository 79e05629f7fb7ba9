package kubelet

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// TestOnARealKubelet is one story, so each step builds on the last.
func TestOnARealKubelet(t *testing.T) {
	if !*isolated {
		t.Skip("it needs root, and runs only with -kubelet")
	}
	n := startNode(t, buildImages(t))
	serveSlowRegistry(t)
	for _, step := range []struct {
		name string
		run  func(*node, *testing.T)
	}{
		{"the CNI breaks", (*node).breakNetwork},
		{"the chart installs all the same", (*node).install},
		{"pods with no sandbox are reported", (*node).reportsSandboxes},
		{"a LimitRange has a mirror pod refused", (*node).reportsRefusedMirror},
		{"explain reads the kubelet's log", (*node).explainsLog},
		{"a pod's events go silent", (*node).outlastsEvents},
		{"the in-cluster address goes", (*node).failsOver},
		{"a rollout finishes on one node", (*node).rollsOut},
		{"both faults are fixed", (*node).reportsRecovery},
		{"the node is drained", (*node).drains},
		{"the manual's kubeconfig works from outside", (*node).checksFromOutside},
		{"Talos access and TLS are turned on", (*node).readsLateCredential},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(n, t) }) {
			return
		}
	}
}

// pod reaches the exporter's pod, which is on the node's network as the test is.
var pod = &exporter.Exporter{Address: "127.0.0.1:10650"}

// helm installs or upgrades the chart, and waits for its pod.
func helm(t *testing.T, command string, values ...string) {
	t.Helper()
	args := []string{
		command, "talos-health-exporter", repository + "/charts/talos-health-exporter", "--namespace=kube-system",
		"--wait", "--timeout=" + waitLimit.String(), "--set=image.registry=" + registry,
		// The exporter's other intervals are multiples of this one.
		"--set=extraArgs={--kube.probe-interval=2s}",
	}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	run(t, path(t, programs.Helm), args...)
}

// reports succeeds if the pod's findings are those wanted, and no others.
func reports(want exporter.Want) func(context.Context) error {
	return func(ctx context.Context) error {
		report, err := pod.Report(ctx)
		if err != nil {
			return err
		}
		metrics, err := pod.Scrape(ctx)
		if err != nil {
			return err
		}
		err = want.Verify(report)
		for _, gauge := range want.Gauges {
			err = errors.Join(err, gauge.Verify(metrics))
		}
		if err != nil {
			return fmt.Errorf("%w\nthe report: %+v", err, report)
		}
		return nil
	}
}
