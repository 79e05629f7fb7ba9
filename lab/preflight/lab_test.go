package preflight

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// A lab is a cluster that the cases take in turn, and leave as they found it.
type lab struct {
	*cluster.Cluster
	// views are the ways to look at it: with an operator's kubeconfig, and with and without Talos.
	views []exporter.Options
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, shape cluster.Shape) lab {
	t.Helper()
	c, err := cluster.Start(t.Context(), shape)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	operator := c.Exporter.With("--check.timeout=1m")
	operator.DefaultIntervals = true
	operator.Kubeconfig, err = c.WriteKubeconfig("operator", c.EndpointURL(), controlplane.Admin)
	must(t, err)
	l := lab{c, []exporter.Options{operator}}
	if c.Talos != nil {
		l.views = append(l.views, operator.WithoutTalos())
	}
	return l
}

func (l lab) withTalos() lab { return lab{l.Cluster, l.views[:1]} }

type answer struct {
	exporter.Report
	Verdict      string
	Order, Stops []string
	Leader       string `json:"etcd_leader"`

	result exporter.Result
}

func ask(t *testing.T, view exporter.Options, flags string) answer {
	t.Helper()
	result, err := view.Preflight(t.Context(), append(strings.Fields(flags), "--output=json")...)
	must(t, err)
	a := answer{result: result}
	if err := json.Unmarshal([]byte(result.Stdout), &a); err != nil || a.Verdict != []string{"go", "no-go", "unknown"}[result.ExitCode] {
		t.Fatalf("preflight %s: %v: %s", flags, err, result)
	}
	return a
}

func (a answer) stops() []finding.Finding {
	return slices.DeleteFunc(slices.Clone(a.Findings), func(f finding.Finding) bool { return !slices.Contains(a.Stops, f.ID) })
}

// expect wants a verdict in each view, and findings given as problem/cause. For
// no-go they must be among the stops. It asks again while a change takes effect.
func (l lab) expect(t *testing.T, flags, verdict string, findings ...string) (a answer) {
	t.Helper()
	lacks := func(wanted string) bool {
		among := a.Findings
		if verdict == "no-go" {
			among = a.stops()
		}
		return !slices.ContainsFunc(among, func(f finding.Finding) bool {
			return strings.HasPrefix(string(f.Problem)+"/"+string(f.Cause), wanted) && f.Fix != ""
		})
	}
	for _, view := range slices.Backward(l.views) {
		deadline := time.Now().Add(time.Minute)
		for a = ask(t, view, flags); a.Verdict != verdict || slices.ContainsFunc(findings, lacks); a = ask(t, view, flags) {
			if time.Now().After(deadline) {
				t.Fatalf("preflight %s, with the talosconfig %q: want %s with %v: %s", flags, view.Talosconfig, verdict, findings, a.result)
			}
			time.Sleep(time.Second)
		}
	}
	return a
}

// undo runs when the case ends.
func undo(t *testing.T, action func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		must(t, action(ctx))
	})
}

func (l lab) inject(t *testing.T, s scenario.Scenario) {
	t.Helper()
	must(t, s.Inject(t.Context(), l.Cluster))
	undo(t, func(ctx context.Context) error { return s.Fix(ctx, l.Cluster) })
}

func (l lab) cordon(t *testing.T, node string) {
	t.Helper()
	must(t, l.Node(node).Cordon(t.Context(), true))
	undo(t, func(ctx context.Context) error { return l.Node(node).Cordon(ctx, false) })
}

// config returns the flag for a configuration file.
func (l lab) config(t *testing.T, text string) string {
	t.Helper()
	path, err := l.Group.WriteFile("config.yaml", []byte("version: 1\n"+text))
	must(t, err)
	return " --config.file=" + path
}

func newPod(namespace, name, node, controller string, labels map[string]string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "example.test/app:1"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: "10.244.0.9", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	if controller != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: controller, Name: name, UID: "owner", Controller: new(true)}}
	}
	return pod
}

// createPod and createBudget store the status too, as no kubelet or controller is here to.
func (l lab) createPod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	pods := l.Client.CoreV1().Pods(pod.Namespace)
	created, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	must(t, err)
	pod.Status.QOSClass = created.Status.QOSClass
	created.Status = pod.Status
	_, err = pods.UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
	must(t, err)
}

func (l lab) createBudget(t *testing.T, budget *policyv1.PodDisruptionBudget) {
	t.Helper()
	budgets := l.Client.PolicyV1().PodDisruptionBudgets(budget.Namespace)
	created, err := budgets.Create(t.Context(), budget, metav1.CreateOptions{})
	must(t, err)
	created.Status = budget.Status
	_, err = budgets.UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
	must(t, err)
}

// runPod is createPod for the length of a case.
func (l lab) runPod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	l.createPod(t, pod)
	undo(t, func(ctx context.Context) error {
		return l.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	})
}

// kubernetes is the version that is so many minors after the lab's.
func (l lab) kubernetes(t *testing.T, minors int) string {
	t.Helper()
	version, err := l.Client.Discovery().ServerVersion()
	must(t, err)
	var minor int
	_, err = fmt.Sscan(version.Minor, &minor)
	must(t, err)
	return fmt.Sprintf("v1.%d.0", minor+minors)
}
