package admission

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// Judge predicts admission under one set of policies. It is safe for
// concurrent use.
type Judge struct {
	namespaces           map[string]*corev1.Namespace
	limitRanges          map[string][]*corev1.LimitRange
	quotas               map[string][]*corev1.ResourceQuota
	priorities           priorities
	mutating, validating []podWebhook
	celPolicies          []podPolicy
	podSecurity          *PodSecurityDefaults
	minor                int
}

// newestMinor stands in for an unknown version.
const newestMinor = math.MaxInt32

// NewJudge indexes policies, which must not change afterwards.
func NewJudge(policies Policies) *Judge {
	j := &Judge{
		namespaces:  make(map[string]*corev1.Namespace, len(policies.Namespaces)),
		limitRanges: byNamespace(policies.LimitRanges),
		quotas:      byNamespace(policies.ResourceQuotas),
		priorities:  indexPriorities(policies.PriorityClasses),
		celPolicies: podPolicies(policies.CELPolicies),
		podSecurity: policies.PodSecurity,
		minor:       cmp.Or(policies.KubernetesMinor, newestMinor),
	}
	j.mutating, j.validating = podWebhooks(policies.Webhooks)
	for _, namespace := range policies.Namespaces {
		j.namespaces[namespace.Name] = namespace
	}
	return j
}

// byNamespace sorts by name too, so that a verdict does not depend on the
// order in which objects were listed.
func byNamespace[T metav1.Object](objects []T) map[string][]T {
	index := map[string][]T{}
	for _, object := range objects {
		index[object.GetNamespace()] = append(index[object.GetNamespace()], object)
	}
	for _, group := range index {
		slices.SortFunc(group, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	}
	return index
}

// request is one attempt to create a mirror.
type request struct {
	pod, existing *corev1.Pod
	namespace     *corev1.Namespace
}

// Judge says whether the mirror of pod would be refused. pod is the spec before
// admission, with Spec.NodeName set. existing is the live mirror that the new
// one would replace, or nil. Neither is changed.
func (j *Judge) Judge(pod, existing *corev1.Pod) Verdict {
	var v Verdict
	name := cmp.Or(pod.Namespace, metav1.NamespaceDefault)
	r := request{pod: pod, existing: existing, namespace: j.namespaces[name]}
	switch {
	case len(j.namespaces) == 0:
		r.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{corev1.LabelMetadataName: name},
		}}
	case r.namespace == nil:
		v.refuse(Refusal{cause.NamespaceMissing, Object{Kind: "Namespace", Name: name},
			fmt.Sprintf("namespace %s does not exist", name), true})
		return v
	case r.namespace.Status.Phase == corev1.NamespaceTerminating || r.namespace.DeletionTimestamp != nil:
		v.refuse(Refusal{cause.NamespaceMissing, objectOf("Namespace", &r.namespace.ObjectMeta),
			fmt.Sprintf("namespace %s is being deleted and accepts no new pods", name), true})
		return v
	}

	byLimitRanges, byQuotas := j.judgeResources(r)
	j.judgeReferences(&v, r)
	j.priorities.judge(&v, r)
	judgeWebhooks(&v, r, j.mutating)
	v.refuse(byLimitRanges...)
	j.judgePodSecurity(&v, r)
	suspectPolicies(&v, r, j.celPolicies)
	judgeWebhooks(&v, r, j.validating)
	v.refuse(byQuotas...)
	return v
}

// podObject is the culprit when only the static pod itself can be fixed.
func (r request) podObject() Object {
	return Object{Kind: "Pod", Namespace: r.namespace.Name, Name: r.pod.Name}
}

func (o Object) is(other Object) bool {
	return o.Kind == other.Kind && o.Namespace == other.Namespace && o.Name == other.Name
}

// refuse keeps one refusal for each culprit: its first certain one, or else its first.
func (v *Verdict) refuse(refusals ...Refusal) {
	for _, refusal := range refusals {
		i := slices.IndexFunc(v.Refusals, refusal.repeats)
		switch {
		case i < 0:
			v.Refusals = append(v.Refusals, refusal)
		case refusal.Certain && !v.Refusals[i].Certain:
			v.Refusals[i] = refusal
		}
	}
}

func (r Refusal) repeats(other Refusal) bool {
	return r.Cause == other.Cause && r.Culprit.is(other.Culprit)
}

func (v *Verdict) suspect(object Object) {
	if !slices.ContainsFunc(v.Suspects, object.is) {
		v.Suspects = append(v.Suspects, object)
	}
}
