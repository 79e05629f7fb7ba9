package staticpod

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/owner"
	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// predictor judges mirrors against the cluster's admission policies. A nil one,
// for when they cannot be read, predicts nothing.
type predictor struct {
	judge    *admission.Judge
	webhooks []admission.Webhook
	// complete is false while the webhooks cannot be read: a refusal still
	// holds then, but its absence proves nothing.
	complete bool
}

func newPredictor(c *state.Cluster) *predictor {
	if !c.Fresh(state.Policies) {
		return nil
	}
	p := &predictor{complete: c.Fresh(state.Webhooks)}
	if p.complete {
		for _, webhook := range c.Kube.Webhooks.Data {
			p.webhooks = append(p.webhooks, webhook.ForAdmission())
		}
	}
	stored := c.Kube.Policies.Data
	policies := admission.Policies{
		Namespaces: stored.Namespaces, LimitRanges: stored.LimitRanges, ResourceQuotas: stored.ResourceQuotas,
		PriorityClasses: stored.PriorityClasses, Webhooks: p.webhooks, CELPolicies: denyingPolicies(stored),
		KubernetesMinor: c.Kube.Minor,
	}
	for _, n := range c.ControlPlanes {
		if bootstrap := n.Bootstrap(); bootstrap != nil && bootstrap.PodSecurity != nil {
			policies.PodSecurity = bootstrap.PodSecurity
		}
	}
	p.judge = admission.NewJudge(policies)
	return p
}

func denyingPolicies(stored state.AdmissionPolicies) []admission.CELPolicy {
	var denying []admission.CELPolicy
	for _, policy := range stored.CELPolicies {
		for _, binding := range stored.CELBindings {
			if binding.Spec.PolicyName == policy.Name && slices.Contains(binding.Spec.ValidationActions, admissionregistrationv1.Deny) {
				denying = append(denying, admission.CELPolicy{
					Object: admission.Object{Kind: "ValidatingAdmissionPolicy", Name: policy.Name},
					Policy: policy.Spec.MatchConstraints, Binding: binding.Spec.MatchResources,
				})
			}
		}
	}
	return denying
}

// prediction is what admission would make of one mirror.
type prediction struct {
	admission.Verdict
	webhooks []admission.Webhook
	// complete means that no refusal is to be read as admitted.
	complete bool
}

func (p *predictor) predict(pod *state.NodePod) prediction {
	if p == nil {
		return prediction{}
	}
	var spec, existing *corev1.Pod
	if pod.Mirror != nil {
		existing = pod.Mirror.Pod
	}
	switch {
	case pod.Wanted != nil:
		spec = pod.Wanted.Pod
	case existing != nil:
		spec = admission.BeforeAdmission(existing)
	case pod.Core() && pod.Node.RunsTalos():
		spec = admission.TalosDefault(pod.Name)
		if node := pod.Node.Kube; spec != nil && node != nil && node.TalosEdition != "" {
			spec.Labels["app.kubernetes.io/managed-by"] = strings.ReplaceAll(node.TalosEdition, " ", "-")
		}
	case pod.Core():
		spec = admission.KubeadmDefault(pod.Name)
	default:
		return prediction{webhooks: p.webhooks}
	}
	placed := *spec
	placed.Namespace, placed.Name, placed.Spec.NodeName = pod.Namespace, pod.MirrorName(), pod.Node.Name
	return prediction{Verdict: p.judge.Judge(&placed, existing), webhooks: p.webhooks, complete: p.complete}
}

func describeRefusal(refusal admission.Refusal) string {
	if refusal.Certain {
		return "will be refused: " + refusal.Reason
	}
	return "may be refused: " + refusal.Reason
}

// blame is why a mirror is missing.
type blame struct {
	cause    finding.Cause
	refusal  *admission.Refusal
	evidence []string
}

// blame weighs the kubelet's log, which says what happened and rarely who did
// it, against the prediction, which names an object. Whatever is not certain
// from either is only listed as a suspect.
func (p prediction) blame(logged *cause.Line) blame {
	b := blame{cause: finding.Unknown}
	predicted, refused := p.Blame()
	if logged != nil {
		b.cause, b.evidence = logged.Cause, []string{"kubelet: " + logged.Message}
		b.refusal = p.confirmedBy(logged)
	}
	// Start-up noise in the log says less than a refusal that is sure to follow.
	noise := b.cause == cause.AlreadyExists || b.cause == cause.APIServerUnavailable
	if (logged == nil || noise) && refused && predicted.Certain {
		b.cause, b.refusal = predicted.Cause, &predicted
	}
	if b.refusal != nil {
		b.evidence = append(b.evidence, b.refusal.Reason)
	}

	for _, refusal := range p.Refusals {
		if b.refusal == nil || refusal.Culprit.String() != b.refusal.Culprit.String() {
			b.evidence = append(b.evidence, "suspect: "+refusal.Culprit.String()+", by which it "+describeRefusal(refusal))
		}
	}
	if b.refusal == nil {
		for _, suspect := range p.Suspects {
			b.evidence = append(b.evidence, "suspect: "+suspect.String()+" applies to the pod, and cannot be judged offline")
		}
	}
	return b
}

// confirmedBy finds the object behind a logged refusal.
func (p prediction) confirmedBy(logged *cause.Line) *admission.Refusal {
	if logged.Cause == cause.AdmissionWebhook {
		for _, webhook := range p.webhooks {
			if strings.Contains(logged.Message, `webhook "`+webhook.Name+`"`) {
				return &admission.Refusal{Cause: logged.Cause, Culprit: webhook.Configuration, Reason: "it holds the webhook that the kubelet names"}
			}
		}
		return nil
	}
	sameCause := admission.Verdict{Refusals: slices.DeleteFunc(slices.Clone(p.Refusals), func(refusal admission.Refusal) bool {
		return refusal.Cause != logged.Cause
	})}
	if refusal, found := sameCause.Blame(); found {
		return &refusal
	}
	return nil
}

// blameCulprit names the culprit in a finding, and aims the fix at it.
func blameCulprit(f *finding.Finding, refusal admission.Refusal, pod *state.NodePod) {
	culprit := refusal.Culprit
	if culprit.Kind == "Pod" {
		return
	}
	f.Culprit = culprit.String()
	if owner.Add(f, culprit) {
		f.Fix += "\n" + pod.Target().Script(MirrorReturns)
	} else if refusal.Cause == cause.LimitRange && refusal.Certain {
		f.Fix = owner.Target(culprit).Script(removeLimitRange...) + "\n" + pod.Target().Script(MirrorReturns)
	}
}

var (
	// MirrorReturns closes a fix that lifts a refusal.
	MirrorReturns = finding.Step{
		Say: "The kubelet on {node} tries again within 90 seconds. Nothing needs a restart.",
		Run: "kubectl -n {namespace} get pod {name}",
	}
	// removeLimitRange is the fix for a LimitRange that surely refuses a mirror pod
	// and that no tool manages. The first get keeps a second run from emptying the copy.
	removeLimitRange = []finding.Step{{
		Say: "Keep a copy of the LimitRange, and delete it. To have it back, widen the copy until it fits the static pod.",
		Run: "kubectl -n {namespace} get limitrange {name} && kubectl -n {namespace} get limitrange {name} -o yaml > limitrange-{name}.yaml && kubectl -n {namespace} delete limitrange {name}",
	}}
)
