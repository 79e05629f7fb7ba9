package kube

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type rbacTables struct {
	union[state.RBACObject]
	byKey memo[map[state.RBACKey]*state.RBACObject]
}

func (s *Source) watchRBAC() []*feed {
	s.rbac.tables = []*table[state.RBACObject]{
		watchTable(s, state.RBAC, query{resource: clusterRolesResource}, func(role *rbacv1.ClusterRole) *state.RBACObject {
			return roleOf("ClusterRole", &role.ObjectMeta, role.Rules)
		}),
		watchTable(s, state.RBAC, query{resource: rolesResource}, func(role *rbacv1.Role) *state.RBACObject {
			return roleOf("Role", &role.ObjectMeta, role.Rules)
		}),
		watchTable(s, state.RBAC, query{resource: clusterRoleBindingsResource}, func(binding *rbacv1.ClusterRoleBinding) *state.RBACObject {
			return bindingOf("ClusterRoleBinding", &binding.ObjectMeta, binding.RoleRef, binding.Subjects)
		}),
		watchTable(s, state.RBAC, query{resource: roleBindingsResource}, func(binding *rbacv1.RoleBinding) *state.RBACObject {
			return bindingOf("RoleBinding", &binding.ObjectMeta, binding.RoleRef, binding.Subjects)
		}),
		watchTable(s, state.RBAC, query{resource: serviceAccountsResource, namespace: metav1.NamespaceSystem}, func(account *corev1.ServiceAccount) *state.RBACObject {
			return rbacObjectOf(rbacv1.ServiceAccountKind, &account.ObjectMeta)
		}),
	}
	return s.rbac.feeds()
}

func (t *rbacTables) data() map[state.RBACKey]*state.RBACObject {
	return t.byKey.get(revisionOf(t.feeds()), func() map[state.RBACKey]*state.RBACObject {
		objects := map[state.RBACKey]*state.RBACObject{}
		for _, table := range t.tables {
			for _, object := range table.rows {
				objects[object.RBACKey] = object
			}
		}
		return objects
	})
}

func rbacObjectOf(kind string, meta *metav1.ObjectMeta) *state.RBACObject {
	return &state.RBACObject{
		RBACKey: state.RBACKey{Kind: kind, Namespace: meta.Namespace, Name: meta.Name},
		Created: meta.CreationTimestamp.Time,
		// CoreDNS's manifests borrow the label, but the API server does not know them.
		Stock:  meta.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults" && meta.Name != "system:coredns",
		Frozen: meta.Annotations[rbacv1.AutoUpdateAnnotationKey] == "false",
	}
}

func roleOf(kind string, meta *metav1.ObjectMeta, rules []rbacv1.PolicyRule) *state.RBACObject {
	role := rbacObjectOf(kind, meta)
	role.Rules = rules
	return role
}

func bindingOf(kind string, meta *metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject) *state.RBACObject {
	binding := rbacObjectOf(kind, meta)
	binding.RoleRef, binding.Subjects = role, subjects
	return binding
}
