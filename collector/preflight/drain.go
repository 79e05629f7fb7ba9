package preflight

import (
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/owner"
	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var drainCheck = &check.Check{
	Collector: collector,
	Needs:     []state.Input{state.Nodes, state.Pods, state.Budgets},
	Problems:  []*check.Problem{DrainBlocked},
	Judge:     judgeDrain,
}

const (
	budgetTooStrict finding.Cause = "budget_too_strict"
	podsUnhealthy   finding.Cause = "pods_unhealthy"
	budgetsOverlap  finding.Cause = "budgets_overlap"
	budgetStale     finding.Cause = "budget_stale"
	noReplacement   finding.Cause = "no_replacement"

	budgetKind = "PodDisruptionBudget"
	daemonSet  = "DaemonSet"
)

var describeBudget = finding.Step{Say: "See what the budget wants, and what it has.", Run: "kubectl -n {namespace} describe poddisruptionbudget {name}"}

var DrainBlocked = &check.Problem{
	ID:      "drain_blocked",
	Title:   "A PodDisruptionBudget would block the drain",
	Impact:  "The drain hangs. After five minutes Talos up to 1.12 stops the pod anyway, and talosctl 1.13 gives up with the node cordoned.",
	NoAlert: noAlert,
	Steps:   []finding.Step{describeBudget},
	Causes: []finding.CauseEntry{
		{Cause: budgetTooStrict, Meaning: "The budget allows no eviction even with all of its pods healthy.", Steps: []finding.Step{
			describeBudget,
			{Say: "Add a replica, or loosen the budget. If an operator keeps it for a primary, as databases do, move the primary off {node} first."},
		}},
		{Cause: podsUnhealthy, Meaning: "Pods that are not ready, or were just evicted, have used up the budget.", Steps: []finding.Step{
			describeBudget,
			{Say: "Find those that are not ready, and fix them or wait.", Run: "kubectl -n {namespace} get pods -o wide"},
			{Say: "If the pod in the way is itself not ready, set unhealthyPodEvictionPolicy to AlwaysAllow in the budget."},
		}},
		{Cause: budgetsOverlap, Meaning: "Several budgets select the pod, and the API server then evicts it under none.", Steps: []finding.Step{
			{Say: "Delete or narrow all but one of those in the evidence.", Run: "kubectl -n {namespace} get poddisruptionbudgets -o wide"},
		}},
		{Cause: budgetStale, Meaning: "The controller manager has not worked out what the budget allows.", Steps: []finding.Step{
			describeBudget,
			{Say: "If it has only just changed, try again. If not, see its events, and whether kube-controller-manager runs."},
		}},
		{Cause: noReplacement, Meaning: "The budget waits for evicted pods to be replaced, and no other node would take them.", Steps: []finding.Step{
			describeBudget,
			{Say: "Add or uncordon a node that their selector and tolerations allow, or loosen the budget."},
		}},
	},
}

// A budget is one with its selector compiled.
type budget struct {
	*state.Budget
	selector labels.Selector
}

func (b *budget) object() admission.Object {
	return admission.Object{Kind: budgetKind, Namespace: b.Namespace, Name: b.Name, Labels: b.Labels, Annotations: b.Annotations}
}

func judgeDrain(c *state.Cluster, r *check.Result) {
	budgets := map[string][]*budget{}
	for _, b := range c.Kube.Budgets.Data {
		// To the API server, a selector that is not valid matches nothing.
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil {
			budgets[b.Namespace] = append(budgets[b.Namespace], &budget{b, selector})
		}
	}
	pods := podsByNode(c)
	for _, n := range takenDown(c) {
		stranded := map[*budget]int32{}
		for _, pod := range pods[n.Name] {
			if pod.Pending || pod.Controller == daemonSet {
				continue
			}
			var covering []*budget
			for _, b := range budgets[pod.Namespace] {
				if b.selector.Matches(labels.Set(pod.Labels)) {
					covering = append(covering, b)
				}
			}
			if len(covering) == 0 {
				continue
			}
			b := covering[0]
			why, evidence := refusal(pod, covering)
			if why == "" && pod.Ready && pod.Controller != "" && !fitsElsewhere(c, pod) {
				if stranded[b]++; stranded[b] > b.Status.DisruptionsAllowed {
					why, evidence = noReplacement, fmt.Sprintf("it allows %d at a time, and more of its pods than that fit on no other node", b.Status.DisruptionsAllowed)
				}
			}
			if why != "" {
				about := stop(why, n.Name, finding.ObjectRef(budgetKind, b.Namespace, b.Name))
				about.Culprit = about.Subject
				r.Report(DrainBlocked, about, n.TargetObject(b.Namespace, b.Name), check.NoStart, evidence, owner.Describe(b.object()), "pod "+pod.Namespace+"/"+pod.Name+" cannot be evicted")
			}
		}
	}
}

// refusal says why the API server would not evict a running pod, or gives no cause.
func refusal(pod *state.Pod, covering []*budget) (why finding.Cause, evidence string) {
	if len(covering) > 1 {
		var names []string
		for _, b := range covering {
			names = append(names, b.Name)
		}
		return budgetsOverlap, "these select the same pod: " + check.ListSome(names, len(names), 5)
	}
	b := covering[0]
	status := &b.Status
	evidence = fmt.Sprintf("it allows no disruption: %d of %d pods are healthy, and it wants %d", status.CurrentHealthy, status.ExpectedPods, status.DesiredHealthy)
	switch {
	case !pod.Ready && ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow,
		!pod.Ready && status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy:
		return "", ""
	case status.ObservedGeneration < b.Generation:
		return budgetStale, "its status is of an earlier version of it"
	case status.DisruptionsAllowed > 0:
		return "", ""
	case status.ExpectedPods == 0:
		return budgetStale, "it allows no disruption, and has counted no pods"
	case status.DesiredHealthy >= status.ExpectedPods:
		return budgetTooStrict, evidence
	}
	return podsUnhealthy, evidence
}
