package preflight

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var (
	cases = flag.Int("cases", 60, "how many namespaces of budgets and pods to generate")
	seed  = flag.Uint64("seed", 1, "the generator's seed")
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func generateBudget(r *rand.Rand, namespace, name string) *policyv1.PodDisruptionBudget {
	expression := func(key string, operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	expected := r.Int32N(4)
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: pick[int64](r, 0, 1, 1, 1, 1), ExpectedPods: expected, CurrentHealthy: r.Int32N(expected + 1), DesiredHealthy: r.Int32N(3),
	}
	// Evictions under way take from what is allowed before the counts show it.
	status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy-pick[int32](r, 0, 0, 0, 1), 0)
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Status: status,
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: pick(r, nil, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "a"}},
				expression("app", metav1.LabelSelectorOpIn, "a", "b"), expression("app", metav1.LabelSelectorOpNotIn, "a"),
				expression("tier", metav1.LabelSelectorOpExists), expression("tier", metav1.LabelSelectorOpDoesNotExist)),
			UnhealthyPodEvictionPolicy: pick(r, nil, new(policyv1.IfHealthyBudget), new(policyv1.AlwaysAllow)),
		},
	}
}

func generatePod(r *rand.Rand, namespace, name string) *corev1.Pod {
	pod := newPod(namespace, name, pick(r, "w1", "w2"), pick(r, "", "ReplicaSet", "ReplicaSet", "StatefulSet", "StatefulSet", "DaemonSet"),
		pick(r, nil, map[string]string{"app": "a"}, map[string]string{"app": "b"}, map[string]string{"app": "a", "tier": "db"}))
	if r.IntN(4) == 0 {
		pod.Status.Phase = pick(r, corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed, corev1.PodUnknown)
	}
	if r.IntN(3) == 0 {
		pod.Status.Conditions = pick(r, nil, []corev1.PodCondition{{Type: corev1.PodReady, Status: pick(r, corev1.ConditionFalse, corev1.ConditionUnknown)}})
	}
	return pod
}

// refusesEviction asks the API server, with a dry run.
func (l lab) refusesEviction(t *testing.T, pod *corev1.Pod) bool {
	t.Helper()
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	}
	err := l.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(t.Context()).Error()
	// It answers 500 for a pod with several budgets.
	if !apierrors.IsTooManyRequests(err) && !apierrors.IsInternalError(err) {
		must(t, err)
	}
	return err != nil
}

func testEvictions(t *testing.T, l lab) {
	r := rand.New(rand.NewPCG(*seed, 0))
	var pods []*corev1.Pod
	for i := range *cases {
		namespace := fmt.Sprint("case-", i)
		must(t, l.Apply(t.Context(), fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default, namespace: %[1]s}", namespace)))
		for j := range pick(r, 1, 1, 1, 2) {
			l.createBudget(t, generateBudget(r, namespace, fmt.Sprint("budget-", j)))
		}
		for j := range 3 {
			pod := generatePod(r, namespace, fmt.Sprint("pod-", j))
			l.createPod(t, pod)
			if pods = append(pods, pod); r.IntN(12) == 0 && pod.Status.Phase == corev1.PodRunning {
				must(t, l.Client.CoreV1().Pods(namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(3600)))
			}
		}
	}

	blocked := map[string][]finding.Finding{}
	causes := map[finding.Cause]int{}
	for _, node := range []string{"w1", "w2"} {
		blocked[node] = ask(t, l.views[0], "--node="+node).Matching(finding.Labels{Problem: "drain_blocked"})
		for _, f := range blocked[node] {
			causes[f.Cause] += f.Count
		}
	}
	refusals := 0
	for _, pod := range pods {
		// No drain evicts the pod of a DaemonSet.
		owner := metav1.GetControllerOf(pod)
		refused := (owner == nil || owner.Kind != "DaemonSet") && l.refusesEviction(t, pod)
		if refused {
			refusals++
		}
		for node, findings := range blocked {
			said := slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Says("pod " + pod.Namespace + "/" + pod.Name + " ") })
			if said != (refused && node == pod.Spec.NodeName) {
				t.Errorf("%s/%s on %s: the API server refuses: %t; preflight of %s: %t", pod.Namespace, pod.Name, pod.Spec.NodeName, refused, node, said)
			}
		}
	}
	if t.Logf("%d pods, of which the API server refuses %d: %v", len(pods), refusals, causes); len(causes) < 4 || refusals > len(pods)/2 {
		t.Error("the cases are too much alike")
	}
}
