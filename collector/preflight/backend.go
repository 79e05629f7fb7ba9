package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var backendCheck = &check.Check{
	Collector: collector,
	Needs:     []state.Input{state.Nodes, state.Pods},
	Wants:     []state.Input{state.Webhooks, state.Policies, state.Workloads, state.AddonPods},
	Problems:  []*check.Problem{OnlyWebhookBackend, OnlyDNSPod},
	Judge:     judgeBackends,
}

const (
	nowhereToGo  finding.Cause = "nowhere_to_go"
	notRecreated finding.Cause = "not_recreated"
	blocksItself finding.Cause = "blocks_itself"
	willMove     finding.Cause = "will_move"
	singleNode   finding.Cause = "single_node"
)

var (
	addReplica = []finding.Step{
		{Say: "See what keeps it on {node}.", Run: "kubectl -n {namespace} describe pod {name}"},
		{Say: "First run a second replica on another node."},
	}
	onlyPodCauses = []finding.CauseEntry{
		{Cause: nowhereToGo, Meaning: "No other node that is Ready and not cordoned suits its selector and tolerations."},
		{Cause: notRecreated, Meaning: "Nothing would start it on another node: it has no owner, or belongs to a DaemonSet."},
		{Cause: willMove, Meaning: "It can move to another node, and is away until it has started there."},
		{Cause: singleNode, Meaning: "The cluster has one node, so it is away until that is back.", Steps: []finding.Step{{Say: "Choose a quiet time."}}},
	}
)

var OnlyWebhookBackend = &check.Problem{
	ID:      "only_webhook_backend",
	Title:   "The node has the only backend of a webhook that fails closed",
	Impact:  "While it is away, every request that the webhook covers is refused.",
	NoAlert: noAlert,
	Steps:   addReplica,
	Causes: append(slices.Clip(onlyPodCauses), finding.CauseEntry{
		Cause: blocksItself, Meaning: "The webhook covers its own pods, so it would refuse the replacement.", Steps: []finding.Step{
			{Say: "Leave namespace {namespace} out of the webhook with a namespaceSelector, or first run a second replica on another node."},
		},
	}),
}

var OnlyDNSPod = &check.Problem{
	ID:      "only_dns_pod",
	Title:   "The node has all of CoreDNS",
	Impact:  "While it is away, no pod can resolve a name.",
	NoAlert: noAlert,
	Steps:   addReplica,
	Causes:  onlyPodCauses,
}

func judgeBackends(c *state.Cluster, r *check.Result) {
	var dns []state.ServiceEndpoint
	if c.Fresh(state.Workloads, state.AddonPods) {
		for _, pod := range c.LivePodsOf(state.CoreDNS) {
			if pod.Health.Ready {
				dns = append(dns, state.ServiceEndpoint{Node: pod.Node, Pod: pod.Namespace + "/" + pod.Name})
			}
		}
	}
	hooks := map[string][]*state.Webhook{}
	for _, hook := range c.Kube.Webhooks.Current() {
		if service := finding.ObjectRef("Service", hook.ServiceNamespace, hook.ServiceName); hook.FailClosed && len(hook.Rules) > 0 && hook.Backend == state.BackendReady {
			hooks[service] = append(hooks[service], hook)
		}
	}

	pods := podsByNode(c)
	for _, n := range takenDown(c) {
		if only := onlyOn(n, pods[n.Name], dns); only != nil {
			reportOnly(c, r, OnlyDNSPod, n, string(state.CoreDNS), only, nil)
		}
		for service, served := range hooks {
			if only := onlyOn(n, pods[n.Name], served[0].Endpoints); only != nil {
				reportOnly(c, r, OnlyWebhookBackend, n, service, only, served)
			}
		}
	}
}

// onlyOn returns the pods behind the endpoints if all of those are on the node. An
// endpoint that is no pod of the node's gives one with no name.
func onlyOn(n *state.Node, pods []*state.Pod, endpoints []state.ServiceEndpoint) (only []*state.Pod) {
	for _, endpoint := range endpoints {
		if endpoint.Node != "" && endpoint.Node != n.Name {
			return nil
		}
		switch i := slices.IndexFunc(pods, func(pod *state.Pod) bool {
			return endpoint.Pod == pod.Namespace+"/"+pod.Name || endpoint.Pod == "" && endpoint.Address == pod.Address
		}); {
		case i >= 0:
			only = append(only, pods[i])
		case endpoint.Node == n.Name:
			only = append(only, &state.Pod{})
		default:
			return nil
		}
	}
	return only
}

func reportOnly(c *state.Cluster, r *check.Result, problem *check.Problem, n *state.Node, subject string, pods []*state.Pod, hooks []*state.Webhook) {
	// One pod that can move is enough.
	var (
		pod *state.Pod
		why finding.Cause
	)
	for _, pod = range pods {
		if why = fateOf(c, pod, hooks); why == willMove {
			break
		}
	}
	about := stop(why, n.Name, subject)
	if why == willMove || why == singleNode {
		about.Severity = finding.Info
	}
	var evidence []string
	if pod.Name != "" {
		evidence = append(evidence, "pod "+pod.Namespace+"/"+pod.Name+" serves it, and none on another node does")
	}
	for _, hook := range hooks {
		about.Culprit, evidence = hooks[0].Object().String(), append(evidence, "webhook "+hook.Name+" fails closed")
	}
	r.Report(problem, about, n.TargetObject(pod.Namespace, pod.Name), check.NoStart, evidence...)
}

func fateOf(c *state.Cluster, pod *state.Pod, hooks []*state.Webhook) finding.Cause {
	replaced := pod.Controller != "" && pod.Controller != daemonSet
	switch {
	case replaced && wouldRefuse(c, hooks, pod):
		return blocksItself
	case len(c.Kube.Nodes.Data) == 1:
		return singleNode
	case !replaced:
		return notRecreated
	case !fitsElsewhere(c, pod):
		return nowhereToGo
	}
	return willMove
}

// wouldRefuse reports that the webhooks, with no backend, are sure to refuse a pod like this one.
func wouldRefuse(c *state.Cluster, hooks []*state.Webhook, pod *state.Pod) bool {
	if len(hooks) == 0 || !c.Fresh(state.Policies) {
		return false
	}
	policies := admission.Policies{Namespaces: c.Kube.Policies.Data.Namespaces}
	for _, hook := range hooks {
		down := hook.ForAdmission()
		down.NoBackend = true
		policies.Webhooks = append(policies.Webhooks, down)
	}
	verdict := admission.NewJudge(policies).Judge(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}}, nil)
	return slices.ContainsFunc(verdict.Refusals, func(refusal admission.Refusal) bool {
		return refusal.Cause == cause.AdmissionWebhook && refusal.Certain
	})
}
