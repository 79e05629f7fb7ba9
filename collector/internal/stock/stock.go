// Package stock holds the RBAC objects that Kubernetes, Talos and kubeadm create.
package stock

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	ClusterRoleKind        = "ClusterRole"
	ClusterRoleBindingKind = "ClusterRoleBinding"
	RoleKind               = "Role"
	RoleBindingKind        = "RoleBinding"
	ServiceAccountKind     = "ServiceAccount"

	csrRolePrefix = "system:certificates.k8s.io:certificatesigningrequests:"
	readVerbs     = "get list watch"
)

var (
	NodesGroup       = Group("system:nodes")
	Authenticated    = Group("system:authenticated")
	talosJoiners     = Group("system:bootstrappers:nodes")
	kubeadmJoiners   = Group("system:bootstrappers:kubeadm:default-node-token")
	controllerUser   = User("system:kube-controller-manager")
	schedulerUser    = User("system:kube-scheduler")
	kubeProxyAccount = ServiceAccount("kube-proxy")
)

// BuiltIn is what every API server creates, with all of its rules.
var BuiltIn = slices.Concat(
	BoundClusterRole("cluster-admin", Group("system:masters"), Rule("*", "*", "*"), urlRule("*", "*")),
	BoundClusterRole("system:discovery", Authenticated,
		urlRule("get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")),
	BoundClusterRole("system:public-info-viewer", Authenticated, urlRule("get", "/healthz /livez /readyz /version /version/")),
	BoundClusterRole("system:basic-user", Authenticated,
		Rule("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"), Rule("create", "authentication.k8s.io", "selfsubjectreviews")),
	[]*state.RBACObject{
		ClusterRole("system:auth-delegator", Rule("create", "authentication.k8s.io", "tokenreviews"), Rule("create", "authorization.k8s.io", "subjectaccessreviews")),
		ClusterRole("system:node-bootstrapper", Rule("create "+readVerbs, "certificates.k8s.io", "certificatesigningrequests")),
		ClusterRole(csrRolePrefix+"nodeclient", Rule("create", "certificates.k8s.io", "certificatesigningrequests/nodeclient")),
		ClusterRole(csrRolePrefix+"selfnodeclient", Rule("create", "certificates.k8s.io", "certificatesigningrequests/selfnodeclient")),
		role(metav1.NamespaceSystem, "extension-apiserver-authentication-reader", ConfigMapRule(readVerbs, "extension-apiserver-authentication")),
	},
)

// VersionedBuiltIn holds built-in roles whose rules change from release to
// release, each with only the rules that no version can do without.
var VersionedBuiltIn = slices.Concat(
	BoundClusterRole("system:kube-controller-manager", controllerUser, Rule("list watch", "*", "*"), Rule("create", "", "serviceaccounts/token")),
	BoundClusterRole("system:kube-scheduler", schedulerUser, Rule(readVerbs, "", "nodes pods"), Rule("create", "", "pods/binding")),
	BoundClusterRole("system:volume-scheduler", schedulerUser, Rule(readVerbs+" update", "", "persistentvolumes persistentvolumeclaims")),
	BoundRole(metav1.NamespaceSystem, "system::leader-locking-kube-controller-manager", []rbacv1.Subject{controllerUser}),
	BoundRole(metav1.NamespaceSystem, "system::leader-locking-kube-scheduler", []rbacv1.Subject{schedulerUser}),
	[]*state.RBACObject{ClusterRole("system:node-proxier", Rule("list watch", "", "services"), Rule("list watch", "discovery.k8s.io", "endpointslices"))},
	controllerRole("attachdetach-controller", Rule("create delete", "storage.k8s.io", "volumeattachments")),
	controllerRole("certificate-controller", Rule("update", "certificates.k8s.io", "certificatesigningrequests/approval certificatesigningrequests/status")),
	controllerRole("cronjob-controller", Rule("create", "batch", "jobs")),
	controllerRole("daemon-set-controller", Rule("create delete", "", "pods")),
	controllerRole("deployment-controller", Rule("create update", "apps", "replicasets")),
	controllerRole("endpointslice-controller", Rule("create update delete", "discovery.k8s.io", "endpointslices")),
	controllerRole("generic-garbage-collector", Rule("delete", "*", "*")),
	controllerRole("job-controller", Rule("create", "", "pods")),
	controllerRole("namespace-controller", Rule("update", "", "namespaces/finalize")),
	controllerRole("node-controller", Rule("update", "", "nodes/status")),
	controllerRole("persistent-volume-binder", Rule("update", "", "persistentvolumes persistentvolumeclaims")),
	controllerRole("replicaset-controller", Rule("create delete", "", "pods")),
	controllerRole("root-ca-cert-publisher", Rule("create", "", "configmaps")),
	controllerRole("service-account-controller", Rule("create", "", "serviceaccounts")),
	controllerRole("statefulset-controller", Rule("create delete", "", "pods")),
)

// What Talos's manifests hold, for when they cannot be read.
var (
	TalosBootstrap = []*state.RBACObject{
		ClusterRoleBinding("system-bootstrap-node-bootstrapper", "system:node-bootstrapper", talosJoiners, NodesGroup),
		ClusterRoleBinding("system-bootstrap-approve-node-client-csr", csrRolePrefix+"nodeclient", talosJoiners),
		ClusterRoleBinding("system-bootstrap-node-renewal", csrRolePrefix+"selfnodeclient", NodesGroup),
	}
	// TalosNodes is needed by every node from Talos 1.11.
	TalosNodes = BoundClusterRole("system:talos-nodes", NodesGroup, Rule(readVerbs, "discovery.k8s.io", "endpointslices"))

	// Flannel is as of Talos 1.12, and Flannel113 as of 1.13.
	Flannel    = addonRBAC("flannel", "flannel", Rule("get", "", "pods"), Rule(readVerbs, "", "nodes"), Rule("patch", "", "nodes/status"))
	Flannel113 = addonRBAC("flannel", "flannel", Rule(readVerbs, "", "pods nodes namespaces"), Rule("patch", "", "nodes/status"))

	TalosKubeProxy = []*state.RBACObject{account("kube-proxy"), ClusterRoleBinding("kube-proxy", "system:node-proxier", kubeProxyAccount)}

	// CoreDNS is the same under Talos and kubeadm.
	CoreDNS = addonRBAC("system:coredns", "coredns",
		Rule("list watch", "", "endpoints services pods namespaces"), Rule("list watch", "discovery.k8s.io", "endpointslices"))
)

// What kubeadm creates.
var (
	Kubeadm = slices.Concat(
		[]*state.RBACObject{
			ClusterRoleBinding("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", kubeadmJoiners),
			ClusterRoleBinding("kubeadm:node-autoapprove-bootstrap", csrRolePrefix+"nodeclient", kubeadmJoiners),
			ClusterRoleBinding("kubeadm:node-autoapprove-certificate-rotation", csrRolePrefix+"selfnodeclient", NodesGroup),
		},
		BoundClusterRole("kubeadm:get-nodes", kubeadmJoiners, Rule("get", "", "nodes")),
		BoundRole(metav1.NamespaceSystem, "kubeadm:kubelet-config", []rbacv1.Subject{NodesGroup, kubeadmJoiners}, ConfigMapRule("get", "kubelet-config")),
		BoundRole(metav1.NamespaceSystem, "kubeadm:nodes-kubeadm-config", []rbacv1.Subject{NodesGroup, kubeadmJoiners}, ConfigMapRule("get", "kubeadm-config")),
		BoundRole(metav1.NamespacePublic, "kubeadm:bootstrap-signer-clusterinfo", []rbacv1.Subject{User("system:anonymous")}, ConfigMapRule("get", "cluster-info")),
	)
	KubeadmKubeProxy = append(
		BoundRole(metav1.NamespaceSystem, "kube-proxy", []rbacv1.Subject{kubeadmJoiners}, ConfigMapRule("get", "kube-proxy")),
		account("kube-proxy"), ClusterRoleBinding("kubeadm:node-proxier", "system:node-proxier", kubeProxyAccount),
	)
	KubeadmAdminsBinding        = ClusterRoleBinding("kubeadm:cluster-admins", "cluster-admin", Group("kubeadm:cluster-admins"))
	KubeadmKubeletClientBinding = ClusterRoleBinding("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", User("kube-apiserver-kubelet-client"))
)

// rule takes its verbs and resources separated by spaces.
func Rule(verbs, apiGroup, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{apiGroup}, Resources: strings.Fields(resources)}
}

func urlRule(verbs, urls string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(urls)}
}

func ConfigMapRule(verbs, name string) rbacv1.PolicyRule {
	named := Rule(verbs, "", "configmaps")
	named.ResourceNames = []string{name}
	return named
}

func Group(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.GroupKind, APIGroup: rbacv1.GroupName, Name: name}
}

func User(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: name}
}

func ServiceAccount(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}
}

func account(name string) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}}
}

func ClusterRole(name string, rules ...rbacv1.PolicyRule) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: ClusterRoleKind, Name: name}, Rules: rules}
}

func role(namespace, name string, rules ...rbacv1.PolicyRule) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: RoleKind, Namespace: namespace, Name: name}, Rules: rules}
}

func ClusterRoleBinding(name, roleName string, subjects ...rbacv1.Subject) *state.RBACObject {
	return &state.RBACObject{
		RBACKey: state.RBACKey{Kind: ClusterRoleBindingKind, Name: name}, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: ClusterRoleKind, Name: roleName},
	}
}

func BoundClusterRole(name string, subject rbacv1.Subject, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return []*state.RBACObject{ClusterRole(name, rules...), ClusterRoleBinding(name, name, subject)}
}

func BoundRole(namespace, name string, subjects []rbacv1.Subject, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return []*state.RBACObject{role(namespace, name, rules...), {
		RBACKey: state.RBACKey{Kind: RoleBindingKind, Namespace: namespace, Name: name}, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: RoleKind, Name: name},
	}}
}

func controllerRole(name string, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return BoundClusterRole("system:controller:"+name, ServiceAccount(name), rules...)
}

func addonRBAC(roleName, accountName string, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return append(BoundClusterRole(roleName, ServiceAccount(accountName), rules...), account(accountName))
}
