package state

import (
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
)

// RBACKey names a role, a binding, or a ServiceAccount in kube-system.
type RBACKey struct {
	Kind, Namespace, Name string
}

// RBACObject holds the fields that its kind has.
type RBACObject struct {
	RBACKey
	Created  time.Time
	Edit     Edit
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
	// Labels and Aggregation are kept only from a manifest, to restore it from.
	Labels      map[string]string
	Aggregation *rbacv1.AggregationRule
	// Stock is set on what the API server creates by itself.
	Stock bool
	// Frozen is set when an annotation keeps the API server from repairing it.
	Frozen bool
}

// Backend is the state of a webhook's Service.
type Backend int

// The states of a backend.
const (
	// BackendUnread means that the Service's watches have not answered yet.
	BackendUnread Backend = iota
	// BackendOpaque is a URL or an ExternalName, which the API cannot judge.
	BackendOpaque
	BackendReady
	ServiceMissing
	PortMissing
	NoReadyEndpoint
)

// Webhook is one admission webhook.
type Webhook struct {
	Name string
	// Configuration has its name, its labels, and the annotations that name a
	// Flux, Argo CD or Helm owner.
	Configuration                     metav1.ObjectMeta
	Mutating                          bool
	FailClosed                        bool
	HasMatchConditions                bool
	Rules                             []admissionregistrationv1.RuleWithOperations
	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	// The Service is empty for a URL, which is not kept: it may hold credentials.
	ServiceNamespace, ServiceName string
	ServicePort                   int32
	Backend                       Backend
	// Endpoints are those that make the backend ready.
	Endpoints []ServiceEndpoint
}

// AdmissionPolicies are the objects that can make the API server refuse a pod.
// Of their annotations, only those that name a Flux, Argo CD or Helm owner are
// kept.
type AdmissionPolicies struct {
	Namespaces      []*corev1.Namespace
	LimitRanges     []*corev1.LimitRange
	ResourceQuotas  []*corev1.ResourceQuota
	PriorityClasses []*schedulingv1.PriorityClass
	// CELPolicies and CELBindings are empty on a server that has no such API.
	CELPolicies []*admissionregistrationv1.ValidatingAdmissionPolicy
	CELBindings []*admissionregistrationv1.ValidatingAdmissionPolicyBinding
}

// HasNoBackend reports that its Service is known to lead nowhere.
func (w *Webhook) HasNoBackend() bool {
	return w.Backend == ServiceMissing || w.Backend == PortMissing || w.Backend == NoReadyEndpoint
}

// ForAdmission is what predicting a pod's admission takes of it.
func (w *Webhook) ForAdmission() admission.Webhook {
	return admission.Webhook{
		Name: w.Name, Configuration: w.Object(), Mutating: w.Mutating, FailClosed: w.FailClosed, HasMatchConditions: w.HasMatchConditions,
		Rules: w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, NoBackend: w.HasNoBackend(),
	}
}

// Object names the configuration that holds it.
func (w *Webhook) Object() admission.Object {
	kind := "ValidatingWebhookConfiguration"
	if w.Mutating {
		kind = "MutatingWebhookConfiguration"
	}
	meta := &w.Configuration
	return admission.Object{Kind: kind, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
}

// OnlyCallsTell reports a webhook that blocks requests when it fails, and has no pods that would show it.
func (w *Webhook) OnlyCallsTell() bool {
	return w.FailClosed && w.Backend == BackendOpaque && len(w.Rules) > 0
}

// Namespace returns nil if it does not exist, or the policies are not fresh.
func (c *Cluster) Namespace(name string) *corev1.Namespace {
	for _, namespace := range c.Kube.Policies.Current().Namespaces {
		if namespace.Name == name {
			return namespace
		}
	}
	return nil
}
