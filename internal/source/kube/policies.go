package kube

import (
	"bytes"
	"strings"
	"unique"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type (
	celPolicy  = admissionv1.ValidatingAdmissionPolicy
	celBinding = admissionv1.ValidatingAdmissionPolicyBinding
)

var (
	namespaces      = client.NewResource[corev1.Namespace]("", "namespaces")
	limitRanges     = client.NewResource[corev1.LimitRange]("", "limitranges")
	resourceQuotas  = client.NewResource[corev1.ResourceQuota]("", "resourcequotas")
	priorityClasses = client.NewResource[schedulingv1.PriorityClass](schedulingv1.GroupName, "priorityclasses")
	celPolicies     = client.NewResource[celPolicy](admissionv1.GroupName, "validatingadmissionpolicies")
	celBindings     = client.NewResource[celBinding](admissionv1.GroupName, "validatingadmissionpolicybindings")
)

func readPolicies(in *input) {
	spaces := newTable(in, client.Query{Resource: namespaces}, slimNamespace)
	ranges := newTable(in, client.Query{Resource: limitRanges}, withSlimMeta[corev1.LimitRange])
	quotas := newTable(in, client.Query{Resource: resourceQuotas}, withSlimMeta[corev1.ResourceQuota])
	classes := newTable(in, client.Query{Resource: priorityClasses}, func(class *schedulingv1.PriorityClass) *schedulingv1.PriorityClass {
		class.Description = ""
		return withSlimMeta(class)
	})
	policies := newTable(in, client.Query{Resource: celPolicies, Optional: true}, slimCELPolicy)
	bindings := newTable(in, client.Query{Resource: celBindings, Optional: true}, withSlimMeta[celBinding])
	in.fill = func(k *state.Kubernetes) {
		k.Policies.Data = state.AdmissionPolicies{
			Namespaces: spaces.Rows(), LimitRanges: ranges.Rows(), ResourceQuotas: quotas.Rows(),
			PriorityClasses: classes.Rows(), CELPolicies: policies.Rows(), CELBindings: bindings.Rows(),
		}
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
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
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

// slimMeta keeps what names an object, and what shows who deploys it and last wrote it.
func slimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	slim := metav1.ObjectMeta{
		Namespace:         meta.Namespace,
		Name:              meta.Name,
		CreationTimestamp: meta.CreationTimestamp,
		DeletionTimestamp: meta.DeletionTimestamp,
		Labels:            meta.Labels,
	}
	if edit := lastEdit(meta); edit.Manager != "" {
		slim.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: edit.Manager, Time: &metav1.Time{Time: edit.At}}}
	}
	for key, value := range meta.Annotations {
		if namesOwner(key) {
			metav1.SetMetaDataAnnotation(&slim, key, redact.Name(value))
		}
	}
	return slim
}

func lastEdit(meta *metav1.ObjectMeta) state.Edit {
	edit := state.LastEdit(meta)
	edit.Manager = unique.Make(redact.Name(edit.Manager)).Value()
	return edit
}

// namesOwner recognises the labels and annotations that Helm, Flux and Argo CD leave.
func namesOwner(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "meta.helm.sh" || strings.HasSuffix(domain, ".fluxcd.io") ||
		key == "argocd.argoproj.io/tracking-id" || key == "argocd.argoproj.io/instance"
}
