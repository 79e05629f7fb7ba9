package kube

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	clusterRoles        = client.NewResource[rbacv1.ClusterRole](rbacv1.GroupName, "clusterroles")
	roles               = client.NewResource[rbacv1.Role](rbacv1.GroupName, "roles")
	clusterRoleBindings = client.NewResource[rbacv1.ClusterRoleBinding](rbacv1.GroupName, "clusterrolebindings")
	roleBindings        = client.NewResource[rbacv1.RoleBinding](rbacv1.GroupName, "rolebindings")
	serviceAccounts     = client.NewResource[corev1.ServiceAccount]("", "serviceaccounts")
)

func readRBAC(in *input) {
	table := newTable(in, client.Query{Resource: clusterRoles}, func(role *rbacv1.ClusterRole) *state.RBACObject {
		return roleOf("ClusterRole", &role.ObjectMeta, role.Rules)
	})
	in.watch(client.Query{Resource: roles}, store.Into(table, func(role *rbacv1.Role) *state.RBACObject {
		return roleOf("Role", &role.ObjectMeta, role.Rules)
	}))
	in.watch(client.Query{Resource: clusterRoleBindings}, store.Into(table, func(binding *rbacv1.ClusterRoleBinding) *state.RBACObject {
		return bindingOf("ClusterRoleBinding", &binding.ObjectMeta, binding.RoleRef, binding.Subjects)
	}))
	in.watch(client.Query{Resource: roleBindings}, store.Into(table, func(binding *rbacv1.RoleBinding) *state.RBACObject {
		return bindingOf("RoleBinding", &binding.ObjectMeta, binding.RoleRef, binding.Subjects)
	}))
	in.watch(client.Query{Resource: serviceAccounts, Namespace: metav1.NamespaceSystem}, store.Into(table, func(account *corev1.ServiceAccount) *state.RBACObject {
		return rbacObjectOf(rbacv1.ServiceAccountKind, &account.ObjectMeta)
	}))

	var byKey map[state.RBACKey]*state.RBACObject
	var built uint64
	in.fill = func(k *state.Kubernetes) {
		if revision := table.Revision(); revision != built {
			byKey, built = map[state.RBACKey]*state.RBACObject{}, revision
			for _, object := range table.Rows() {
				byKey[object.RBACKey] = object
			}
		}
		k.RBAC.Data = byKey
	}
}

func rbacObjectOf(kind string, meta *metav1.ObjectMeta) *state.RBACObject {
	return &state.RBACObject{
		RBACKey: state.RBACKey{Kind: kind, Namespace: meta.Namespace, Name: meta.Name},
		Created: meta.CreationTimestamp.Time,
		Edit:    lastEdit(meta),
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
