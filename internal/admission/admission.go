// Package admission predicts, without asking it, whether the API server would
// refuse the mirror of a static pod, and because of which object.
package admission

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Policies are the objects that admission consults, as the API server stores
// them. A Judge reads them and changes nothing.
type Policies struct {
	// Namespaces is every namespace. No cluster has none, so an empty list
	// means unknown, and then no namespace is reported missing.
	Namespaces     []*corev1.Namespace
	LimitRanges    []*corev1.LimitRange
	ResourceQuotas []*corev1.ResourceQuota
	// PriorityClasses is every class. An empty list likewise means unknown.
	PriorityClasses []*schedulingv1.PriorityClass
	Webhooks        []Webhook
	CELPolicies     []CELPolicy
	// PodSecurity is nil when the server's configuration is unknown.
	PodSecurity *PodSecurityDefaults
	// KubernetesMinor is the API server's minor version, or 0 when unknown.
	KubernetesMinor int
}

// Webhook is one webhook of a mutating or validating configuration.
type Webhook struct {
	Name                                     string
	Configuration                            Object
	Mutating, FailClosed, HasMatchConditions bool
	Rules                                    []admissionregistrationv1.RuleWithOperations
	// A nil selector matches everything.
	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	// NoBackend is set when every call is known to fail.
	NoBackend bool
}

// CELPolicy is an admission policy with one binding under which it can deny.
type CELPolicy struct {
	Object Object
	// Policy is the policy's matchConstraints, and Binding the binding's
	// matchResources, which is nil when it narrows nothing.
	Policy, Binding *admissionregistrationv1.MatchResources
}

// Object names a Kubernetes object, with the metadata that shows its owner.
type Object struct {
	Kind, Namespace, Name string
	Labels, Annotations   map[string]string
}

// String returns the object's name in the form that findings use.
func (o Object) String() string { return finding.ObjectRef(o.Kind, o.Namespace, o.Name) }

func objectOf(kind string, meta *metav1.ObjectMeta) Object {
	return Object{Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
}

// PodSecurityDefaults is the API server's PodSecurityConfiguration. The zero
// value is that of a server which has none.
type PodSecurityDefaults struct {
	Enforce, EnforceVersion                             string
	ExemptNamespaces, ExemptUsers, ExemptRuntimeClasses []string
}

// Verdict is what would happen if the kubelet created a mirror now.
type Verdict struct {
	// Refusals are in the API server's order of evaluation, one for each
	// culprit, and empty when the pod would be admitted. The server stops at
	// the first; the rest would follow once that one is fixed.
	Refusals []Refusal
	// Suspects apply to the pod, but what they would say cannot be known offline.
	Suspects []Object
}

// Blame returns the refusal to report: the first certain one, or else the
// first. It returns false when the pod would be admitted.
func (v Verdict) Blame() (Refusal, bool) {
	for _, r := range v.Refusals {
		if r.Certain {
			return r, true
		}
	}
	if len(v.Refusals) == 0 {
		return Refusal{}, false
	}
	return v.Refusals[0], true
}

// Refusal is one object's part in refusing a mirror.
type Refusal struct {
	Cause finding.Cause
	// Culprit has the kind Pod when the fault is in the static pod itself.
	Culprit Object
	// Reason is one sentence, without a full stop.
	Reason string
	// Certain is false for "may be refused". The reason then says what decides.
	Certain bool
}
