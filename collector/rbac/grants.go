package rbac

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// grantedAnyway reports that everyone who depends on a missing or broken object
// has its permissions by way of others.
func (j rbacJudge) grantedAnyway(expected *expectation) bool {
	if isBinding(expected.RBACObject) {
		return j.grantHolds(expected.RBACObject)
	}
	// Too little is known of a partial role to say that anything replaces it.
	if expected.partial || expected.Kind == stock.ServiceAccountKind {
		return false
	}
	var bindings []*state.RBACObject
	for _, other := range j.expected.list {
		if isBinding(other.RBACObject) && roleOf(other.RBACObject) == expected.RBACKey {
			bindings = append(bindings, other.RBACObject)
		}
	}
	for _, live := range j.live {
		if isBinding(live) && roleOf(live) == expected.RBACKey {
			bindings = append(bindings, live)
		}
	}
	return len(bindings) > 0 && !slices.ContainsFunc(bindings, func(binding *state.RBACObject) bool { return !j.grantHolds(binding) })
}

// grantHolds reports that each of a binding's subjects has, in the cluster as
// it is, what the binding is meant to give.
func (j rbacJudge) grantHolds(binding *state.RBACObject) bool {
	var needed []rbacv1.PolicyRule
	if role := j.expected.byKey[roleOf(binding)]; role != nil && !role.partial {
		needed = role.Rules
	} else if role := j.live[roleOf(binding)]; role != nil {
		needed = role.Rules
	}
	if len(needed) == 0 || len(binding.Subjects) == 0 {
		return false
	}
	return !slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		covered, _ := validation.Covers(j.rulesOf(identity(subject, binding), binding.Namespace), needed)
		return !covered
	})
}

// rulesOf collects what a subject may do in a namespace, or everywhere if that
// is empty.
func (j rbacJudge) rulesOf(subject rbacv1.Subject, namespace string) []rbacv1.PolicyRule {
	names := []rbacv1.Subject{subject}
	if subject.Name != "system:anonymous" {
		names = append(names, stock.Authenticated)
	}
	if subject.Kind == stock.ServiceAccountKind {
		names = append(names, stock.Group("system:serviceaccounts"), stock.Group("system:serviceaccounts:"+subject.Namespace),
			stock.User("system:serviceaccount:"+subject.Namespace+":"+subject.Name))
	}
	var rules []rbacv1.PolicyRule
	for _, binding := range j.live {
		if !isBinding(binding) || (binding.Namespace != "" && binding.Namespace != namespace) {
			continue
		}
		role := j.live[roleOf(binding)]
		if role != nil && slices.ContainsFunc(binding.Subjects, func(bound rbacv1.Subject) bool { return slices.Contains(names, identity(bound, binding)) }) {
			rules = append(rules, role.Rules...)
		}
	}
	return rules
}

// identity fills in what the API server defaults, so that subjects compare equal.
func identity(subject rbacv1.Subject, binding *state.RBACObject) rbacv1.Subject {
	if subject.Kind == stock.ServiceAccountKind {
		return rbacv1.Subject{Kind: subject.Kind, Namespace: cmp.Or(subject.Namespace, binding.Namespace), Name: subject.Name}
	}
	return rbacv1.Subject{Kind: subject.Kind, APIGroup: rbacv1.GroupName, Name: subject.Name}
}
