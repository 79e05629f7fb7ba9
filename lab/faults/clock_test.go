package faults

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// TestClock moves the cluster's clock, which to the exporter is the same as
// its own being off: in the Date header, in objects and in Talos's logs.
func TestClock(t *testing.T) {
	t.Parallel()
	t.Run("the exporter is ahead", func(t *testing.T) { skewed(newLab(t, small), -10*time.Minute) })
	t.Run("the exporter is behind", func(t *testing.T) { skewed(newLab(t, small), 10*time.Minute) })
}

func skewed(l lab, skew time.Duration) {
	ctx := l.t.Context()
	now := func() time.Time { return time.Now().Add(skew) }
	l.Exporter = l.Exporter.WithoutCounters()
	proxy, options := l.proxied()
	proxy.Set(apiproxy.Faults{Skew: skew})
	for _, n := range l.Nodes() {
		n.Talos.SetClockOffset(skew)
	}

	// One lease is kept up, and the other ran out before the exporter started.
	keepUp := func(name string) {
		l.must(l.renewLease(ctx, name, now()))
		l.Repeat(name, 2*time.Second, func(ctx context.Context) error { return l.renewLease(ctx, name, now()) })
	}
	l.StopRepeating("leader leases")
	keepUp(cluster.ControllerManagerLease)
	l.must(l.renewLease(ctx, cluster.SchedulerLease, now().Add(-2*time.Minute)))

	// One controller is failing, and another stopped as long ago as the clock is off.
	l.failController("w1", "k8s.NodeApplyController", "nodes is forbidden")
	l.logFailures("w2", "k8s.NodeApplyController", "nodes is forbidden", time.Now().Add(-skew.Abs()))

	old := l.stickPod("w1", "old", now().Add(-2*time.Minute))
	l.failSandbox(old, "first", now(), sandboxError("flannel", noSubnet))
	want := exporter.Want{Findings: findings{
		{Problem: "lease_not_renewed", Cause: "holder_silent", Subject: "kube-system/" + cluster.SchedulerLease},
		{Problem: "sandbox_failing", Cause: cause.FlannelSubnetEnvMissing, Node: "w1"},
		{Problem: "controller_failing", Node: "w1"},
	}}
	comesOfAge := finding.Labels{Problem: "sandbox_failing", Cause: cause.FlannelSubnetEnvMissing, Node: "w2"}
	s := l.serve(options, append(findings{comesOfAge}, want.Findings...)...)
	s.await(want)

	// One look has no history to go by, only the clocks.
	result, err := options.Check(ctx, "--output=json", "--check.timeout=60s")
	l.must(err)
	report, err := result.Report()
	l.must(err, want.Verify(report))

	// A pod counts as stuck after 30 s by the cluster's clock: not before, and not minutes later.
	const headStart = 22 * time.Second
	due := time.Now().Add(30*time.Second - headStart)
	young := l.stickPod("w2", "young", now().Add(-headStart))
	l.failSandbox(young, "first", now(), sandboxError("flannel", noSubnet))
	want.Findings = append(want.Findings, comesOfAge)
	s.await(want)
	// Timestamps and the Date header each count whole seconds.
	if early := time.Until(due); early > 3*time.Second {
		l.t.Errorf("the pod was reported %s before it was 30 s old", early)
	}

	keepUp(cluster.SchedulerLease)
	for _, pod := range []*corev1.Pod{old, young} {
		l.must(l.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
	}
	s.await(exporter.Want{Findings: findings{{Problem: "controller_failing", Node: "w1"}}})
}

func (l lab) renewLease(ctx context.Context, name string, at time.Time) error {
	lease := coordinationv1.Lease(name, metav1.NamespaceSystem).WithSpec(coordinationv1.LeaseSpec().WithRenewTime(metav1.NewMicroTime(at)))
	_, err := l.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "skewed", Force: true})
	return err
}

// logFailures writes two minutes of a controller's errors, up to a time on the true clock.
func (l lab) logFailures(node, controller, message string, until time.Time) {
	for ago := 2 * time.Minute; ago >= 0; ago -= 20 * time.Second {
		l.Node(node).Talos.LogControllerFailure(standin.ControllerFailure{At: until.Add(-ago), Controller: controller, Err: message})
	}
}

// failController has a controller be failing for two minutes already, and go on.
func (l lab) failController(node, controller, message string) {
	l.logFailures(node, controller, message, time.Now())
	l.Repeat(node+controller, 10*time.Second, func(context.Context) error {
		l.Node(node).Talos.LogControllerFailure(standin.ControllerFailure{Controller: controller, Err: message})
		return nil
	})
}
