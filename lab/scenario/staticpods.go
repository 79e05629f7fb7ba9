package scenario

import (
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func machinePod(name, container string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
		Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: container, Image: "example.test/" + name + ":1"}}},
	}
}

// InvalidStaticPod has a kubelet log that ends by claiming success.
var InvalidStaticPod = Scenario{
	Name:  "invalid-static-pod",
	Story: "One pod in cp3's machine.pods fails validation, so the kubelet rejects the whole list. The machine stays ready.",
	Inject: onTalos("cp3", func(n *standin.Node) {
		n.SetStaticPod(standin.StaticPod{Pod: machinePod("log-shipper", "Log_Shipper")})
		n.LogKubelet(
			standin.KubeletLine{
				Caller: "config/http.go:66", Message: "Failed to read pods from URL",
				Err: `invalid pod: [spec.containers[0].name: Invalid value: "Log_Shipper": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-']`,
			},
			standin.KubeletLine{Caller: "config/http.go:75", Message: "Successfully read pods from URL"})
	}),
	Fix:     onTalos("cp3", func(n *standin.Node) { n.RemoveStaticPod(metav1.NamespaceSystem, "log-shipper") }),
	Want:    exporter.Want{Findings: findings{{Problem: "static_pod_not_running", Cause: cause.StaticPodInvalid, Node: "cp3", Subject: "log-shipper"}}},
	Touches: []string{"cp3"},
}

var schedulerCrashLoop = exporter.Want{
	Findings: findings{{Problem: "static_pod_not_running", Cause: cause.CrashLoop, Node: "cp2", Subject: "kube-scheduler"}},
	Gauges:   gauges{{Name: "static_pod_running", Labels: labels{"node": "cp2", "static_pod": "kube-scheduler"}, Sum: 0}},
}

// SchedulerCrashLoop leaves the pod's phase at Running.
var SchedulerCrashLoop = Scenario{
	Name:   "scheduler-crash-loop",
	Story:  "An unknown flag makes kube-scheduler on cp2 exit each time it starts.",
	Inject: setSchedulerStatus(standin.CrashLoopStatus), Fix: setSchedulerStatus(standin.RunningStatus),
	Want: schedulerCrashLoop, WithoutTalos: &schedulerCrashLoop,
	Touches: []string{"cp2"},
}

// SchedulerBadFlag is SchedulerCrashLoop with the log of the last run, in which
// the reason follows the usage.
var SchedulerBadFlag = Scenario{
	Name:  "scheduler-bad-flag",
	Story: "kube-scheduler on cp2 exits on a flag that it does not have, and its log says which.",
	Inject: steps(onTalos("cp2", func(n *standin.Node) {
		usage := slices.Repeat([]string{"      --config string   The file to read. An invalid one is an error."}, 230)
		n.SetContainer(standin.ContainerRun{
			Namespace: metav1.NamespaceSystem, Pod: "kube-scheduler-cp2", Name: "kube-scheduler", Exited: true,
			Log: slices.Concat([]string{"Usage:"}, usage, []string{"Error: unknown flag: --policy-file"}),
		})
	}), SchedulerCrashLoop.Inject),
	Fix:          steps(SchedulerCrashLoop.Fix, onTalos("cp2", func(n *standin.Node) { n.SetExtraContainers() })),
	Want:         exporter.Want{Findings: findings{{Problem: "static_pod_not_running", Cause: cause.BadFlag, Node: "cp2", Subject: "kube-scheduler"}}},
	WithoutTalos: &schedulerCrashLoop,
	Touches:      []string{"cp2"},
}

func setSchedulerStatus(status func(*corev1.Pod, netip.Addr, time.Time) *corev1.PodStatus) Action {
	return steps(onNode("cp2", func(_ context.Context, n *cluster.Node) error {
		static, err := n.StaticPod("kube-scheduler")
		if err != nil {
			return err
		}
		static.Status = status(static.Pod, n.Address, time.Now())
		n.SetStaticPod(static)
		return nil
	}), syncMirrors)
}

func holdMirrors(node string, held bool) Action {
	return steps(onNode(node, func(_ context.Context, n *cluster.Node) error {
		n.HoldMirrors(held)
		return nil
	}), syncMirrors)
}

// StaleMirror is what makes `talosctl upgrade-k8s` wait in vain.
var StaleMirror = Scenario{
	Name:  "stale-mirror",
	Story: "kube-controller-manager's configuration changes on cp2, and its mirror pod is not replaced.",
	Inject: steps(holdMirrors("cp2", true), onNode("cp2", func(_ context.Context, n *cluster.Node) error {
		static, err := n.StaticPod("kube-controller-manager")
		if err != nil {
			return err
		}
		static.Pod.Annotations["talos.dev/config-version"] += "1"
		n.SetStaticPod(static)
		return nil
	})),
	Fix: holdMirrors("cp2", false),
	Want: exporter.Want{
		Findings: findings{{Problem: "mirror_pod_stale", Node: "cp2", Subject: "kube-controller-manager"}},
		Gauges:   gauges{{Name: "mirror_pod_mismatch", Labels: labels{"node": "cp2", "static_pod": "kube-controller-manager"}, Sum: 1}},
	},
	Touches: []string{"cp2", "mirrors"},
}

// OrphanedMirror is on a worker, which has no StaticPodStatus.
var OrphanedMirror = Scenario{
	Name:  "orphaned-mirror",
	Story: "A static pod is removed from w1, and its mirror pod stays.",
	Inject: steps(
		onTalos("w1", func(n *standin.Node) {
			pod := machinePod("haproxy", "haproxy")
			n.SetStaticPod(standin.StaticPod{Pod: pod, Status: standin.RunningStatus(pod, n.Address(), time.Now())})
		}),
		syncMirrors, holdMirrors("w1", true),
		onTalos("w1", func(n *standin.Node) { n.RemoveStaticPod(metav1.NamespaceSystem, "haproxy") })),
	Fix: holdMirrors("w1", false),
	Want: exporter.Want{
		Findings: findings{{Problem: "mirror_pod_orphaned", Node: "w1", Subject: "haproxy"}},
		Gauges:   gauges{{Name: "mirror_pod_orphaned", Labels: labels{"node": "w1", "static_pod": "haproxy"}, Sum: 1}},
	},
	Touches: []string{"w1", "mirrors"},
}
