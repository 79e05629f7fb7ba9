package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

const (
	slowRegistry = "127.0.0.1:10681"
	// reportedAfter is a little over the age at which a stuck pod is reported.
	reportedAfter = 40 * time.Second
)

// stuckPods leaves out needs-volume, for which no sandbox is ever tried.
var stuckPods = append([]string{"restarted"}, podsWithoutIP...)

// podsWithoutIP show in their status that they are stuck. To restarted, only an event points.
var podsWithoutIP = []string{"needs-image", "new", "rebooted", "silent"}

var flannelFault = finding.Labels{Problem: "sandbox_failing", Cause: cause.FlannelSubnetEnvMissing, Node: nodeName, Plugin: "flannel"}

var sandboxesFail = exporter.Want{
	Findings: []finding.Labels{flannelFault},
	Gauges: []exporter.Gauge{
		{Name: "cni_sandbox_failing_pods", Labels: exporter.Labels{"node": nodeName, "plugin": "flannel", "cause": "flannel_subnet_env_missing"}, Sum: float64(len(stuckPods))},
	},
}

// serveSlowRegistry never answers, so a pull lasts as long as the test.
func serveSlowRegistry(t *testing.T) {
	serve(t, slowRegistry, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
}

func (n *node) addPod(t *testing.T, name string, changes ...func(*corev1.PodSpec)) {
	t.Helper()
	spec := corev1.PodSpec{NodeName: nodeName, DNSPolicy: corev1.DNSDefault, Containers: []corev1.Container{{Name: "app", Image: sleepImage}}}
	for _, change := range changes {
		change(&spec)
	}
	_, err := n.Client.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	check(t, err)
}

func withSlowImage(spec *corev1.PodSpec) { spec.Containers[0].Image = slowRegistry + "/large:1" }

func withClusterDNS(spec *corev1.PodSpec) { spec.DNSPolicy = corev1.DNSClusterFirst }

func withMissingVolume(spec *corev1.PodSpec) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "absent"}}
	spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "settings", MountPath: "/settings"}}
}

func (n *node) breakNetwork(t *testing.T) {
	eventually(t, "pods can be created", func(ctx context.Context) error {
		_, err := n.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	for _, name := range []string{"rebooted", "restarted"} {
		n.addPod(t, name)
		eventually(t, "pod "+name+" gets a network", func(ctx context.Context) error { return n.isReady(ctx, "default", name) })
	}

	breakCNI(t)
	n.kubelet.Kill()
	killSandbox(t, "rebooted")
	n.startKubelet(t)
	eventually(t, "the kubelet is back", func(ctx context.Context) error { return n.hasEvent(ctx, "rebooted", "FailedCreatePodSandBox") })
	killSandbox(t, "restarted")
	n.addPod(t, "new")
	n.addPod(t, "silent", withClusterDNS)
	n.addPod(t, "needs-image", withSlowImage)
	n.addPod(t, "needs-volume", withMissingVolume)
	eventually(t, "the kubelet fails to make a sandbox", func(ctx context.Context) error { return n.hasEvent(ctx, "new", "FailedCreatePodSandBox") })
}

func killSandbox(t *testing.T, pod string) {
	t.Helper()
	sandbox := run(t, "ctr", "containers", "list", "--quiet", `labels."io.kubernetes.pod.name"==`+pod+`,labels."io.cri-containerd.kind"==sandbox`)
	run(t, "ctr", "tasks", "kill", "--signal=SIGKILL", sandbox)
}

func (n *node) reportsSandboxes(t *testing.T) {
	// A pod may have 25 warnings, and each attempt draws two.
	n.retryNow(t, "silent", 14)
	eventually(t, "the stuck pods are reported with their cause", reports(sandboxesFail))
	check(t, names(t.Context(), stuckPods))

	// Both stay Running, and only a kubelet's restart makes it forget a pod's IP.
	for name, want := range map[string]string{"rebooted": "Running", "restarted": "Running 10.244.0.3"} {
		if got := kubectl(t, "get", "pod", name, "-o", "jsonpath={.status.phase} {.status.podIP}"); got != want {
			t.Errorf("pod %s is %q, want %q", name, got, want)
		}
	}
}

// names succeeds if the evidence names those pods, and not the one that waits for a volume.
func names(ctx context.Context, pods []string) error {
	report, err := pod.Report(ctx)
	var evidence string
	for _, f := range report.Matching(finding.Labels{Problem: "sandbox_failing"}) {
		evidence += strings.Join(f.Evidence, "\n") + "\n"
	}
	for _, name := range append([]string{"needs-volume"}, pods...) {
		if named, want := strings.Contains(evidence, "default/"+name), name != "needs-volume"; named != want {
			err = errors.Join(err, fmt.Errorf("pod %s named: %t, want %t, in:\n%s", name, named, want, evidence))
		}
	}
	return err
}

var errNoEvent = errors.New("no such event")

func (n *node) hasEvent(ctx context.Context, name, reason string) error {
	events, err := n.Client.CoreV1().Events("default").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
	if err == nil && len(events.Items) == 0 {
		return fmt.Errorf("%s of pod %s: %w", reason, name, errNoEvent)
	}
	return err
}

// attempts counts the sandbox failures of a pod in the kubelet's log, which nothing limits.
func (n *node) attempts(name string) int {
	count := 0
	for line := range strings.Lines(n.kubelet.Log()) {
		if strings.Contains(line, `"CreatePodSandbox for pod failed"`) && strings.Contains(line, `pod="default/`+name+`"`) {
			count++
		}
	}
	return count
}

// outlastsEvents lets the kubelet use up a pod's allowance of events, after
// which its other warning takes each new token, and the old events expire.
func (n *node) outlastsEvents(t *testing.T) {
	eventually(t, "the silent pod has no sandbox event left", func(ctx context.Context) error {
		if err := n.hasEvent(ctx, "silent", "FailedCreatePodSandBox"); !errors.Is(err, errNoEvent) {
			return errors.Join(err, errors.New("it still has one"))
		}
		return nil
	})
	before := n.attempts("silent")
	eventually(t, "the kubelet has failed twice more", func(ctx context.Context) error {
		if n.attempts("silent") < before+2 {
			return errors.New("its log shows no such failures")
		}
		return nil
	})
	if err := n.hasEvent(t.Context(), "silent", "FailedCreatePodSandBox"); !errors.Is(err, errNoEvent) {
		t.Fatalf("the events did not stay silent: %v", err)
	}
	throughout(t, 5*time.Second, "the silent pod is reported, with its cause", reports(sandboxesFail.And(mirrorRefused)))
}

// retryNow has the kubelet try a pod again at once, as any change to it does.
func (n *node) retryNow(t *testing.T, name string, attempts int) {
	eventually(t, fmt.Sprintf("pod %s has failed %d times", name, attempts), func(ctx context.Context) error {
		if n.attempts(name) >= attempts {
			return nil
		}
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {"turn": "%d"}}}`, time.Now().UnixNano())
		_, err := n.Client.CoreV1().Pods("default").Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return errors.Join(err, errors.New("too few attempts"))
	})
}

func (n *node) reportsRecovery(t *testing.T) {
	kubectl(t, "-n", "kube-system", "delete", "limitrange", "memory-defaults")
	fixCNI(t)
	// Neither this pod nor needs-image shows its sandbox before its image has come.
	n.addPod(t, "pulling", withSlowImage)
	added := time.Now()
	for _, name := range []string{"new", "rebooted", "restarted", "silent"} {
		eventually(t, "pod "+name+" runs", func(ctx context.Context) error { return n.isReady(ctx, "default", name) })
	}
	eventually(t, "an image is being pulled", func(ctx context.Context) error { return n.hasEvent(ctx, "pulling", "Pulling") })
	healthy := exporter.Want{Gauges: []exporter.Gauge{{Name: "mirror_pod_mismatch", Sum: 0}, {Name: "mirror_pod_at_risk", Sum: 0}}}
	eventually(t, "nothing is reported", reports(healthy))
	throughout(t, max(reportedAfter-time.Since(added), 5*time.Second).Round(time.Second), "pods that wait for an image or a volume are not reported", reports(healthy))

	waiting := kubectl(t, "get", "pods", "--field-selector=status.podIP=,status.phase=Pending", "-o", "jsonpath={.items[*].metadata.name}")
	if waiting != "needs-image needs-volume pulling" {
		t.Errorf("the pods that look stuck are %q", waiting)
	}
	kubectl(t, "delete", "pods", "--all", "--force", "--grace-period=0")
}
