package kube

import (
	"bytes"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type (
	celPolicy  = admissionregistrationv1.ValidatingAdmissionPolicy
	celBinding = admissionregistrationv1.ValidatingAdmissionPolicyBinding
)

type policyTables struct {
	namespaces      *table[corev1.Namespace]
	limitRanges     *table[corev1.LimitRange]
	resourceQuotas  *table[corev1.ResourceQuota]
	priorityClasses *table[schedulingv1.PriorityClass]
	celPolicies     *table[celPolicy]
	celBindings     *table[celBinding]
}

func (s *Source) watchPolicies() []*feed {
	t := &s.policies
	t.namespaces = watchTable(s, state.Policies, query{resource: namespacesResource}, slimNamespace)
	t.limitRanges = watchTable(s, state.Policies, query{resource: limitRangesResource}, withSlimMeta[corev1.LimitRange])
	t.resourceQuotas = watchTable(s, state.Policies, query{resource: resourceQuotasResource}, withSlimMeta[corev1.ResourceQuota])
	t.priorityClasses = watchTable(s, state.Policies, query{resource: priorityClassesResource}, func(class *schedulingv1.PriorityClass) *schedulingv1.PriorityClass {
		class.Description = ""
		return withSlimMeta(class)
	})
	t.celPolicies = watchTable(s, state.Policies, query{resource: celPoliciesResource, optional: true}, slimCELPolicy)
	t.celBindings = watchTable(s, state.Policies, query{resource: celBindingsResource, optional: true}, withSlimMeta[celBinding])
	return feeds(t.namespaces, t.limitRanges, t.resourceQuotas, t.priorityClasses, t.celPolicies, t.celBindings)
}

func (t *policyTables) data() state.AdmissionPolicies {
	return state.AdmissionPolicies{
		Namespaces:      t.namespaces.sorted(),
		LimitRanges:     t.limitRanges.sorted(),
		ResourceQuotas:  t.resourceQuotas.sorted(),
		PriorityClasses: t.priorityClasses.sorted(),
		CELPolicies:     t.celPolicies.sorted(),
		CELBindings:     t.celBindings.sorted(),
	}
}

func slimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	slim := &corev1.Namespace{ObjectMeta: slimMeta(&namespace.ObjectMeta), Status: corev1.NamespaceStatus{Phase: namespace.Status.Phase}}
	// These tell whether Pod Security was tightened after a mirror was admitted.
	for _, entry := range namespace.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:pod-security.kubernetes.io/`)) {
			slim.ManagedFields = append(slim.ManagedFields, entry)
		}
	}
	return slim
}

// slimCELPolicy drops the validations, which nothing here evaluates.
func slimCELPolicy(policy *celPolicy) *celPolicy {
	return &celPolicy{
		ObjectMeta: slimMeta(&policy.ObjectMeta),
		Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
			ParamKind:        policy.Spec.ParamKind,
			MatchConstraints: policy.Spec.MatchConstraints,
			MatchConditions:  policy.Spec.MatchConditions,
			FailurePolicy:    policy.Spec.FailurePolicy,
		},
	}
}

func withSlimMeta[O any, P interface {
	*O
	metav1.ObjectMetaAccessor
}](o *O) *O {
	if meta, ok := P(o).GetObjectMeta().(*metav1.ObjectMeta); ok {
		*meta = slimMeta(meta)
	}
	return o
}

// slimMeta keeps what names an object, and what shows who deploys it.
func slimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	slim := metav1.ObjectMeta{
		Namespace:         meta.Namespace,
		Name:              meta.Name,
		CreationTimestamp: meta.CreationTimestamp,
		DeletionTimestamp: meta.DeletionTimestamp,
		Labels:            meta.Labels,
	}
	for key, value := range meta.Annotations {
		if namesOwner(key) {
			metav1.SetMetaDataAnnotation(&slim, key, redact.Name(value))
		}
	}
	return slim
}

// namesOwner recognises the labels and annotations that Helm, Flux and Argo CD leave.
func namesOwner(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "meta.helm.sh" || strings.HasSuffix(domain, ".fluxcd.io") ||
		key == "argocd.argoproj.io/tracking-id" || key == "argocd.argoproj.io/instance"
}
