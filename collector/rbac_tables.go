package collector

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	clusterRoleKind        = "ClusterRole"
	clusterRoleBindingKind = "ClusterRoleBinding"
	roleKind               = "Role"
	roleBindingKind        = "RoleBinding"
	serviceAccountKind     = "ServiceAccount"

	csrRolePrefix = "system:certificates.k8s.io:certificatesigningrequests:"
	readVerbs     = "get list watch"
)

var (
	nodesGroup       = group("system:nodes")
	authenticated    = group("system:authenticated")
	talosJoiners     = group("system:bootstrappers:nodes")
	kubeadmJoiners   = group("system:bootstrappers:kubeadm:default-node-token")
	controllerUser   = user("system:kube-controller-manager")
	schedulerUser    = user("system:kube-scheduler")
	kubeProxyAccount = serviceAccount("kube-proxy")
)

// builtInRBAC is what every API server creates, with all of its rules.
var builtInRBAC = slices.Concat(
	boundClusterRole("cluster-admin", group("system:masters"), rule("*", "*", "*"), urlRule("*", "*")),
	boundClusterRole("system:discovery", authenticated,
		urlRule("get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")),
	boundClusterRole("system:public-info-viewer", authenticated, urlRule("get", "/healthz /livez /readyz /version /version/")),
	boundClusterRole("system:basic-user", authenticated,
		rule("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"), rule("create", "authentication.k8s.io", "selfsubjectreviews")),
	[]*state.RBACObject{
		clusterRole("system:auth-delegator", rule("create", "authentication.k8s.io", "tokenreviews"), rule("create", "authorization.k8s.io", "subjectaccessreviews")),
		clusterRole("system:node-bootstrapper", rule("create "+readVerbs, "certificates.k8s.io", "certificatesigningrequests")),
		clusterRole(csrRolePrefix+"nodeclient", rule("create", "certificates.k8s.io", "certificatesigningrequests/nodeclient")),
		clusterRole(csrRolePrefix+"selfnodeclient", rule("create", "certificates.k8s.io", "certificatesigningrequests/selfnodeclient")),
		role(metav1.NamespaceSystem, "extension-apiserver-authentication-reader", configMapRule(readVerbs, "extension-apiserver-authentication")),
	},
)

// versionedBuiltInRBAC holds built-in roles whose rules change from release to
// release, each with only the rules that no version can do without.
var versionedBuiltInRBAC = slices.Concat(
	boundClusterRole("system:kube-controller-manager", controllerUser, rule("list watch", "*", "*"), rule("create", "", "serviceaccounts/token")),
	boundClusterRole("system:kube-scheduler", schedulerUser, rule(readVerbs, "", "nodes pods"), rule("create", "", "pods/binding")),
	boundClusterRole("system:volume-scheduler", schedulerUser, rule(readVerbs+" update", "", "persistentvolumes persistentvolumeclaims")),
	boundRole(metav1.NamespaceSystem, "system::leader-locking-kube-controller-manager", []rbacv1.Subject{controllerUser}),
	boundRole(metav1.NamespaceSystem, "system::leader-locking-kube-scheduler", []rbacv1.Subject{schedulerUser}),
	[]*state.RBACObject{clusterRole("system:node-proxier", rule("list watch", "", "services"), rule("list watch", "discovery.k8s.io", "endpointslices"))},
	controllerRole("attachdetach-controller", rule("create delete", "storage.k8s.io", "volumeattachments")),
	controllerRole("certificate-controller", rule("update", "certificates.k8s.io", "certificatesigningrequests/approval certificatesigningrequests/status")),
	controllerRole("cronjob-controller", rule("create", "batch", "jobs")),
	controllerRole("daemon-set-controller", rule("create delete", "", "pods")),
	controllerRole("deployment-controller", rule("create update", "apps", "replicasets")),
	controllerRole("endpointslice-controller", rule("create update delete", "discovery.k8s.io", "endpointslices")),
	controllerRole("generic-garbage-collector", rule("delete", "*", "*")),
	controllerRole("job-controller", rule("create", "", "pods")),
	controllerRole("namespace-controller", rule("update", "", "namespaces/finalize")),
	controllerRole("node-controller", rule("update", "", "nodes/status")),
	controllerRole("persistent-volume-binder", rule("update", "", "persistentvolumes persistentvolumeclaims")),
	controllerRole("replicaset-controller", rule("create delete", "", "pods")),
	controllerRole("root-ca-cert-publisher", rule("create", "", "configmaps")),
	controllerRole("service-account-controller", rule("create", "", "serviceaccounts")),
	controllerRole("statefulset-controller", rule("create delete", "", "pods")),
)

// What Talos's manifests hold, for when they cannot be read.
var (
	talosBootstrapRBAC = []*state.RBACObject{
		clusterRoleBinding("system-bootstrap-node-bootstrapper", "system:node-bootstrapper", talosJoiners, nodesGroup),
		clusterRoleBinding("system-bootstrap-approve-node-client-csr", csrRolePrefix+"nodeclient", talosJoiners),
		clusterRoleBinding("system-bootstrap-node-renewal", csrRolePrefix+"selfnodeclient", nodesGroup),
	}
	// talosNodesRBAC is needed by every node from Talos 1.11.
	talosNodesRBAC = boundClusterRole("system:talos-nodes", nodesGroup, rule(readVerbs, "discovery.k8s.io", "endpointslices"))

	// flannelRBAC is as of Talos 1.12, and flannelRBAC113 as of 1.13.
	flannelRBAC    = addonRBAC("flannel", "flannel", rule("get", "", "pods"), rule(readVerbs, "", "nodes"), rule("patch", "", "nodes/status"))
	flannelRBAC113 = addonRBAC("flannel", "flannel", rule(readVerbs, "", "pods nodes namespaces"), rule("patch", "", "nodes/status"))

	talosKubeProxyRBAC = []*state.RBACObject{account("kube-proxy"), clusterRoleBinding("kube-proxy", "system:node-proxier", kubeProxyAccount)}

	// coreDNSRBAC is the same under Talos and kubeadm.
	coreDNSRBAC = addonRBAC("system:coredns", "coredns",
		rule("list watch", "", "endpoints services pods namespaces"), rule("list watch", "discovery.k8s.io", "endpointslices"))
)

// What kubeadm creates.
var (
	kubeadmRBAC = slices.Concat(
		[]*state.RBACObject{
			clusterRoleBinding("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", kubeadmJoiners),
			clusterRoleBinding("kubeadm:node-autoapprove-bootstrap", csrRolePrefix+"nodeclient", kubeadmJoiners),
			clusterRoleBinding("kubeadm:node-autoapprove-certificate-rotation", csrRolePrefix+"selfnodeclient", nodesGroup),
		},
		boundClusterRole("kubeadm:get-nodes", kubeadmJoiners, rule("get", "", "nodes")),
		boundRole(metav1.NamespaceSystem, "kubeadm:kubelet-config", []rbacv1.Subject{nodesGroup, kubeadmJoiners}, configMapRule("get", "kubelet-config")),
		boundRole(metav1.NamespaceSystem, "kubeadm:nodes-kubeadm-config", []rbacv1.Subject{nodesGroup, kubeadmJoiners}, configMapRule("get", "kubeadm-config")),
		boundRole(metav1.NamespacePublic, "kubeadm:bootstrap-signer-clusterinfo", []rbacv1.Subject{user("system:anonymous")}, configMapRule("get", "cluster-info")),
	)
	kubeadmKubeProxyRBAC = append(
		boundRole(metav1.NamespaceSystem, "kube-proxy", []rbacv1.Subject{kubeadmJoiners}, configMapRule("get", "kube-proxy")),
		account("kube-proxy"), clusterRoleBinding("kubeadm:node-proxier", "system:node-proxier", kubeProxyAccount),
	)
	kubeadmAdminsBinding        = clusterRoleBinding("kubeadm:cluster-admins", "cluster-admin", group("kubeadm:cluster-admins"))
	kubeadmKubeletClientBinding = clusterRoleBinding("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", user("kube-apiserver-kubelet-client"))
)

// rule takes its verbs and resources separated by spaces.
func rule(verbs, apiGroup, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{apiGroup}, Resources: strings.Fields(resources)}
}

func urlRule(verbs, urls string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(urls)}
}

func configMapRule(verbs, name string) rbacv1.PolicyRule {
	named := rule(verbs, "", "configmaps")
	named.ResourceNames = []string{name}
	return named
}

func group(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.GroupKind, APIGroup: rbacv1.GroupName, Name: name}
}

func user(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: name}
}

func serviceAccount(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: serviceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}
}

func account(name string) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: serviceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: clusterRoleKind, Name: name}, Rules: rules}
}

func role(namespace, name string, rules ...rbacv1.PolicyRule) *state.RBACObject {
	return &state.RBACObject{RBACKey: state.RBACKey{Kind: roleKind, Namespace: namespace, Name: name}, Rules: rules}
}

func clusterRoleBinding(name, roleName string, subjects ...rbacv1.Subject) *state.RBACObject {
	return &state.RBACObject{
		RBACKey: state.RBACKey{Kind: clusterRoleBindingKind, Name: name}, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: clusterRoleKind, Name: roleName},
	}
}

func boundClusterRole(name string, subject rbacv1.Subject, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return []*state.RBACObject{clusterRole(name, rules...), clusterRoleBinding(name, name, subject)}
}

func boundRole(namespace, name string, subjects []rbacv1.Subject, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return []*state.RBACObject{role(namespace, name, rules...), {
		RBACKey: state.RBACKey{Kind: roleBindingKind, Namespace: namespace, Name: name}, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: name},
	}}
}

func controllerRole(name string, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return boundClusterRole("system:controller:"+name, serviceAccount(name), rules...)
}

func addonRBAC(roleName, accountName string, rules ...rbacv1.PolicyRule) []*state.RBACObject {
	return append(boundClusterRole(roleName, serviceAccount(accountName), rules...), account(accountName))
}
