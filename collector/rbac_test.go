package collector

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) setTalosVersion(version string, nodes ...string) {
	for _, name := range nodes {
		w.node(name).TalosVersion, w.machine(name).Version.Data.Tag = version, version
	}
}

func (w *world) live(object *state.RBACObject) *state.RBACObject {
	return w.kube.RBAC.Data[object.RBACKey]
}

var everyNode = []string{"cp1", "cp2", "cp3", "w1", "w2"}

func TestExpectedRBAC(t *testing.T) {
	lostRole := []string{"warning rbac_object_missing not_found ClusterRole/system:talos-nodes"}
	onTalos110 := func(w *world) {
		w.setTalosVersion("v1.10.7", everyNode...)
		w.uninstall(stock.TalosNodes...)
		w.eachControlPlane(func(n *state.TalosNode) { n.Bootstrap.Data.Manifests = n.Bootstrap.Data.Manifests[:2] })
	}
	onCilium := func(w *world) {
		w.uninstall(stock.Flannel...)
		w.kube.Workloads.Data[0].Addon = state.Cilium
		for _, name := range everyNode {
			w.pod("flannel-" + name).Addon = state.Cilium
		}
	}
	tell(t, []story{{
		name: "deleted, on 1.12", change: func(w *world) { w.uninstall(stock.TalosNodes[0]) }, findings: lostRole,
		series: series{"rbac_object_missing{ClusterRole,,system:talos-nodes}": 1, "rbac_object_missing{ClusterRoleBinding,,system:talos-nodes}": 0},
		says:   []string{"kubectl apply -f - <<'EOF'\n", "- endpointslices\n", "would also recreate it", "upgrade-k8s --to v1.34.3 --manifests-no-prune"},
		omits:  []string{"\ntalosctl", "Fix the missing mirror"},
	}, {
		name: "deleted, on 1.13, with a mirror missing",
		change: func(w *world) {
			w.setTalosVersion("v1.13.2", everyNode...)
			w.uninstall(stock.TalosNodes[0])
			w.deleteMirror("cp2", state.KubeAPIServer)
			w.talos = nil
		},
		findings: append([]string{"warning mirror_pod_missing unknown cp2 kube-apiserver"}, lostRole...),
		says:     []string{"a reboot does not bring back", "Fix the missing mirror pod kube-apiserver-cp2 first"},
	}, {
		name:     "upgrade-k8s is not offered amid a Kubernetes upgrade",
		change:   func(w *world) { w.uninstall(stock.TalosNodes[0]); w.node("cp3").KubeletVersion = "v1.34.4" },
		findings: lostRole, omits: []string{"upgrade-k8s"},
	}, {
		name: "not due before 1.11", change: onTalos110,
		series: series{"rbac_object_missing{ClusterRole,,system:talos-nodes}": absent},
	}, {
		name:   "due once one worker has 1.11",
		change: func(w *world) { onTalos110(w); w.setTalosVersion("v1.11.1", "w2") },
		findings: []string{
			"warning rbac_object_missing control_plane_behind ClusterRole/system:talos-nodes",
			"warning rbac_object_missing control_plane_behind ClusterRoleBinding/system:talos-nodes", "info version_skew unknown talos",
		},
		omits: []string{"reboot"},
	}, {
		name: "flannel's are not due on Cilium, although Talos renders them", change: onCilium,
		series: series{"rbac_object_missing{ClusterRole,,flannel}": absent},
	}, {
		name: "nor without Talos", change: func(w *world) { onCilium(w); w.talos = nil },
	}, {
		name: "a chart's CoreDNS brings its own",
		change: func(w *world) {
			w.talos, w.kube.Workloads.Data[2].Packaged = nil, true
			w.uninstall(stock.CoreDNS...)
		},
	}, {
		name: "kubeadm's",
		change: func(w *world) {
			w.becomeKubeadm()
			w.uninstall(stock.KubeadmAdminsBinding)
		},
		findings: []string{"warning rbac_object_missing not_found ClusterRoleBinding/kubeadm:cluster-admins"}, omits: []string{"Talos"},
	}, {
		name: "a half-upgraded kubeadm cluster",
		change: func(w *world) {
			w.becomeKubeadm()
			w.uninstall(stock.KubeadmAdminsBinding)
			w.kube.Kubeadm.Data.KubernetesVersion = "v1.29.4"
			for _, n := range w.kube.Nodes.Data {
				n.KubeletVersion = "v1.28.13"
			}
			w.node("cp1").KubeletVersion = "v1.29.4"
		},
		findings: []string{"info version_skew unknown kubelet"},
	}, {
		name:     "a built-in role that only the API server can restore",
		change:   func(w *world) { w.uninstall(stock.ClusterRole("system:kube-scheduler")) },
		findings: []string{"warning rbac_object_missing not_found ClusterRole/system:kube-scheduler"},
		says:     []string{"talosctl -n 192.0.2.1 restart -k"}, omits: []string{"kubectl apply"},
	}, {
		name: "the configuration's",
		change: func(w *world) {
			w.config.Expect.RBAC = []config.RBACObject{{Kind: "Role", Namespace: "ops", Name: "deployer"}}
		},
		findings: []string{"warning rbac_object_missing not_found Role/ops/deployer"},
	}, {
		name: "nor amid one that has stalled before the kubelets, which it would undo",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes[0])
			wanted := &w.machine("cp1").StaticPods.Data[0]
			wanted.Pod.Spec.Containers[0].Image = "registry.k8s.io/kube-apiserver:v1.35.2"
			wanted.Pod = kube.SlimStaticPod(wanted.Pod)
		},
		findings: lostRole, omits: []string{"upgrade-k8s"},
	}, {
		name: "nor for an image from a mirror, which it would replace",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes[0])
			w.machine("cp1").StaticPods.Data[0].Pod.Spec.Containers[0].Image = "mirror.example.com:5000/kube-apiserver:v1.34.3"
		},
		findings: lostRole, omits: []string{"upgrade-k8s"},
	}, {
		name: "nor for one pinned by digest",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes[0])
			w.machine("cp1").StaticPods.Data[0].Pod.Spec.Containers[0].Image = "registry.k8s.io/kube-apiserver:v1.34.3@sha256:0a1b"
		},
		findings: lostRole, omits: []string{"upgrade-k8s"},
	}, {
		name: "on stock images it is, with a warning about those that cannot be seen",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes[0])
			w.machine("cp1").StaticPods.Data[0].Pod.Spec.Containers[0].Image = "registry.k8s.io/kube-apiserver:v1.34.3"
		},
		findings: lostRole, says: []string{"upgrade-k8s --to v1.34.3 --manifests-no-prune --dry-run", "--kubelet-image"},
	}})
}

func TestRBACBeyondPresence(t *testing.T) {
	renderNewFlannel := func(w *world) {
		w.eachControlPlane(func(n *state.TalosNode) { n.Bootstrap.Data.Manifests[1].Objects = stock.Flannel113 })
	}
	tell(t, []story{{
		name: "behind a newer manifest", change: renderNewFlannel,
		findings: []string{"info rbac_rules_missing behind_manifest ClusterRole/flannel"},
		series:   series{"rbac_object_broken{ClusterRole,,flannel}": 1, "rbac_object_harmless{ClusterRole,,flannel}": 1},
	}, {
		name:     "lost a rule that every version needs",
		change:   func(w *world) { renderNewFlannel(w); w.live(stock.Flannel[0]).Rules = stock.Flannel113[0].Rules[:1] },
		findings: []string{"warning rbac_rules_missing modified ClusterRole/flannel"},
		series:   series{"rbac_object_harmless{ClusterRole,,flannel}": absent},
		says:     []string{"it does not allow: patch nodes/status", "kubectl auth reconcile"},
	}, {
		name:     "lost a subject",
		change:   func(w *world) { w.live(stock.TalosBootstrap[0]).Subjects = stock.TalosBootstrap[0].Subjects[:1] },
		findings: []string{"warning rbac_subject_missing modified ClusterRoleBinding/system-bootstrap-node-bootstrapper"},
		says:     []string{"it lacks Group/system:nodes"},
	}, {
		name:     "refers to another role",
		change:   func(w *world) { w.live(stock.TalosNodes[1]).RoleRef.Name = "system:discovery" },
		findings: []string{"warning rbac_role_ref_broken modified ClusterRoleBinding/system:talos-nodes"},
		says:     []string{"loses any other subjects"}, omits: []string{"is kept"},
	}, {
		name: "granted under another name",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes...)
			w.install(stock.BoundClusterRole("workaround", stock.NodesGroup, stock.Rule("*", "discovery.k8s.io", "*"))...)
		},
		findings: []string{"info rbac_object_missing not_found ClusterRole/system:talos-nodes", "info rbac_object_missing not_found ClusterRoleBinding/system:talos-nodes"},
	}, {
		name: "a grant in one namespace, or of fewer verbs, is no equivalent",
		change: func(w *world) {
			w.uninstall(stock.TalosNodes[1])
			w.install(slices.Concat(
				stock.BoundClusterRole("too-few", stock.NodesGroup, stock.Rule("get", "discovery.k8s.io", "*")),
				stock.BoundRole("kube-system", "too-narrow", stock.TalosNodes[1].Subjects, stock.Rule("*", "*", "*")),
			)...)
		},
		findings: []string{"warning rbac_object_missing not_found ClusterRoleBinding/system:talos-nodes"},
	}, {
		name: "bindings whose role is gone",
		change: func(w *world) {
			builtIn := stock.ClusterRoleBinding("system:controller:ttl-controller", "gone", stock.ServiceAccount("ttl-controller"))
			builtIn.Stock = true
			w.install(builtIn, stock.ClusterRoleBinding("leftover", "gone", stock.User("ci")), stock.ClusterRoleBinding("system:node", "gone"))
		},
		findings: []string{"warning rbac_role_ref_broken not_found ClusterRoleBinding/system:controller:ttl-controller", "info rbac_role_ref_broken not_found ClusterRoleBinding/leftover"},
	}, {
		name: "a name cannot end the here-document",
		change: func(w *world) {
			hostile := stock.ClusterRole("x", stock.ConfigMapRule("get", "a\nEOF\nreboot\n"))
			manifests := &w.machine("cp1").Bootstrap.Data.Manifests
			*manifests = append(*manifests, state.Manifest{ID: "99-inline", Extra: true, Applied: true, Objects: []*state.RBACObject{hostile}})
		},
		findings: []string{"warning rbac_object_missing not_found ClusterRole/x"}, omits: []string{"\nEOF\nreboot"},
	}, {
		name: "an aggregated role is restored as one",
		change: func(w *world) {
			role := stock.ClusterRole("operator")
			role.Labels = map[string]string{"rbac.authorization.k8s.io/aggregate-to-admin": "true"}
			role.Aggregation = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"part-of": "operator"}}}}
			manifests := &w.machine("cp1").Bootstrap.Data.Manifests
			*manifests = append(*manifests, state.Manifest{ID: "99-inline", Extra: true, Applied: true, Objects: []*state.RBACObject{role}})
		},
		findings: []string{"warning rbac_object_missing not_found ClusterRole/operator"},
		says:     []string{"aggregationRule:", "part-of: operator", `aggregate-to-admin: "true"`},
	}})
}
