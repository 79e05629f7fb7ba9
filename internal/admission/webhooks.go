package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// podWebhook is a webhook whose rules cover the creation of pods.
type podWebhook struct {
	Webhook
	selectors selectors
}

// podWebhooks keeps the webhooks that could refuse a pod, in the order of
// their calls: by configuration, and within one as listed.
func podWebhooks(webhooks []Webhook) (mutating, validating []podWebhook) {
	for _, webhook := range webhooks {
		if (webhook.NoBackend && !webhook.FailClosed) || !slices.ContainsFunc(webhook.Rules, coversPodCreation) {
			continue
		}
		compiled := podWebhook{webhook, compileSelectors(webhook.NamespaceSelector, webhook.ObjectSelector)}
		if webhook.Mutating {
			mutating = append(mutating, compiled)
		} else {
			validating = append(validating, compiled)
		}
	}
	byConfiguration := func(a, b podWebhook) int { return cmp.Compare(a.Configuration.Name, b.Configuration.Name) }
	slices.SortStableFunc(mutating, byConfiguration)
	slices.SortStableFunc(validating, byConfiguration)
	return mutating, validating
}

// Covers reports that the webhook is surely called for a new pod with these labels.
func (w Webhook) Covers(namespace *corev1.Namespace, podLabels map[string]string) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: podLabels}}
	return !w.HasMatchConditions && slices.ContainsFunc(w.Rules, coversPodCreation) &&
		compileSelectors(w.NamespaceSelector, w.ObjectSelector).match(request{namespace: namespace, pod: pod})
}

func judgeWebhooks(v *Verdict, r request, webhooks []podWebhook) {
	for i := range webhooks {
		switch webhook := &webhooks[i]; {
		case !webhook.selectors.match(r):
		case webhook.NoBackend:
			reason := fmt.Sprintf("webhook %s fails closed, has no backend and matches the pod", webhook.Name)
			if webhook.HasMatchConditions {
				reason += ", unless its matchConditions leave the pod out"
			}
			v.refuse(Refusal{cause.AdmissionWebhook, webhook.Configuration, reason, !webhook.HasMatchConditions})
		default:
			v.suspect(webhook.Configuration)
		}
	}
}

// mayPatch reports whether a mutating webhook or policy can change the pod.
func (j *Judge) mayPatch(r request) bool {
	return slices.ContainsFunc(j.mutating, func(w podWebhook) bool { return !w.NoBackend && w.selectors.match(r) }) ||
		slices.ContainsFunc(j.celPolicies, func(p podPolicy) bool { return p.object.Kind == "MutatingAdmissionPolicy" && p.match(r) })
}

// podPolicy is a CEL policy with its selectors compiled.
type podPolicy struct {
	object          Object
	policy, binding resourceMatch
}

func (p *podPolicy) match(r request) bool { return p.policy.match(r) && p.binding.match(r) }

func podPolicies(policies []CELPolicy) []podPolicy {
	var compiled []podPolicy
	for _, policy := range policies {
		// Unlike a binding, a policy without rules matches nothing.
		if policy.Policy != nil && len(policy.Policy.ResourceRules) > 0 {
			compiled = append(compiled, podPolicy{policy.Object, compileMatch(policy.Policy), compileMatch(policy.Binding)})
		}
	}
	slices.SortFunc(compiled, func(a, b podPolicy) int {
		return cmp.Or(cmp.Compare(a.object.Kind, b.object.Kind), cmp.Compare(a.object.Name, b.object.Name))
	})
	return compiled
}

func suspectPolicies(v *Verdict, r request, policies []podPolicy) {
	for i := range policies {
		if policy := &policies[i]; policy.match(r) {
			v.suspect(policy.object)
		}
	}
}

type resourceMatch struct {
	selectors        selectors
	include, exclude []admissionregistrationv1.NamedRuleWithOperations
}

func compileMatch(match *admissionregistrationv1.MatchResources) resourceMatch {
	if match == nil {
		match = &admissionregistrationv1.MatchResources{}
	}
	return resourceMatch{compileSelectors(match.NamespaceSelector, match.ObjectSelector), match.ResourceRules, match.ExcludeResourceRules}
}

func (m resourceMatch) match(r request) bool {
	covers := func(rule admissionregistrationv1.NamedRuleWithOperations) bool {
		return coversPodCreation(rule.RuleWithOperations) &&
			(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.mirrorName()))
	}
	return (len(m.include) == 0 || slices.ContainsFunc(m.include, covers)) &&
		!slices.ContainsFunc(m.exclude, covers) && m.selectors.match(r)
}

// mirrorName allows for a pod that is named like the manifest or like the mirror.
func (r request) mirrorName() string {
	suffix := "-" + strings.ToLower(r.pod.Spec.NodeName)
	return strings.TrimSuffix(r.pod.Name, suffix) + suffix
}

func coversPodCreation(rule admissionregistrationv1.RuleWithOperations) bool {
	return containsAny(rule.Operations, admissionregistrationv1.Create, admissionregistrationv1.OperationAll) &&
		containsAny(rule.APIGroups, "", "*") &&
		containsAny(rule.APIVersions, "v1", "*") &&
		containsAny(rule.Resources, "pods", "*", "pods/*", "*/*") &&
		(rule.Scope == nil || *rule.Scope != admissionregistrationv1.ClusterScope)
}

func containsAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

type selectors struct{ namespace, object labels.Selector }

func compileSelectors(namespace, object *metav1.LabelSelector) selectors {
	return selectors{compileSelector(namespace), compileSelector(object)}
}

func compileSelector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		// Old servers stored such selectors. Nothing is claimed about them.
		return labels.Nothing()
	}
	return compiled
}

func (s selectors) match(r request) bool {
	return s.namespace.Matches(labels.Set(r.namespace.Labels)) && s.object.Matches(labels.Set(r.pod.Labels))
}
