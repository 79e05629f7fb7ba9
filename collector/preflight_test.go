package collector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/collector/preflight"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) runPod(name, node string) *state.Pod {
	pod := &state.Pod{Namespace: "apps", Name: name, Node: node, Labels: map[string]string{"app": "db"}, Controller: "ReplicaSet", Ready: true, Placement: &corev1.PodSpec{}}
	w.kube.Pods.Data = append(w.kube.Pods.Data, pod)
	return pod
}

func (w *world) protect(name string, expected, healthy, desired int32) *state.Budget {
	budget := &state.Budget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}},
		Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, CurrentHealthy: healthy, DesiredHealthy: desired, DisruptionsAllowed: max(healthy-desired, 0)},
	}
	w.kube.Budgets.Data = append(w.kube.Budgets.Data, budget)
	return budget
}

func (w *world) serveWebhook(resource string, pods ...*state.Pod) *state.Webhook {
	hook := &state.Webhook{
		Name: "policy.example.com", Configuration: metav1.ObjectMeta{Name: "policy"}, FailClosed: true, ServiceNamespace: "apps", ServiceName: "policy", Backend: state.BackendReady,
		NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
	}
	for _, pod := range pods {
		hook.Endpoints = append(hook.Endpoints, state.ServiceEndpoint{Pod: "apps/" + pod.Name})
	}
	w.kube.Webhooks.Data = append(w.kube.Webhooks.Data, hook)
	return hook
}

func pinned(pod *state.Pod) *state.Pod {
	pod.Placement.NodeSelector = map[string]string{"disk": "fast"}
	return pod
}

func (w *world) runVersions(talos string, kubernetes int) {
	w.kube.Minor = kubernetes
	for _, n := range w.kube.Nodes.Data {
		n.TalosVersion, n.KubeletVersion, w.machine(n.Name).Version.Data.Tag = talos, fmt.Sprintf("v1.%d.0", kubernetes), talos
	}
}

func (w *world) keepControlPlanes(count int) {
	w.kube.Nodes.Data, w.talos.Nodes = slices.Delete(w.kube.Nodes.Data, count, 3), slices.Delete(w.talos.Nodes, count, 3)
	for _, n := range w.talos.Nodes[:count] {
		n.Etcd.Members.Data = n.Etcd.Members.Data[:count]
	}
}

func (w *world) beforeUpgrade(step state.Upgrade) *state.Cluster {
	c := w.cluster()
	c.Upgrade = step
	return c
}

func TestPreflight(t *testing.T) {
	type step = state.Upgrade
	cp1, w2 := step{Node: "cp1"}, step{Node: "w2"}
	const db = " w2 PodDisruptionBudget/apps/db"
	oldTalos := func(w *world) { w.runVersions("v1.10.7", 33); w.uninstall(stock.TalosNodes...) }
	deprecated := func(w *world) {
		w.kube.APIServerCounts.Data[0].Deprecated = []state.DeprecatedAPI{{Group: "example.k8s.io", Version: "v1beta1", Resource: "things", RemovedIn: 35}}
	}
	kubeadmEtcd := func(w *world) {
		w.becomeKubeadm()
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			w.addMirror(name, "etcd", &corev1.Pod{})
		}
	}
	for _, test := range []struct {
		name   string
		step   step
		change func(*world)
		// want has the findings, and "unchecked" if anything is.
		want string
	}{
		{"healthy", step{Talos: "1.13.9", Kubernetes: "1.35.0"}, func(*world) {}, ""},

		{"a strict budget", w2, func(w *world) { w.runPod("a", "w2"); w.protect("db", 1, 1, 1) }, "critical drain_blocked budget_too_strict" + db},
		{"a budget of another node", cp1, func(w *world) { w.runPod("a", "w2"); w.protect("db", 1, 1, 1) }, ""},
		{"a budget with no drain", step{Kubernetes: "1.35"}, func(w *world) { w.runPod("a", "w2"); w.protect("db", 1, 1, 1) }, ""},
		{"a budget on a node with no Talos to upgrade", step{Talos: "1.13.9"}, func(w *world) {
			w.node("w2").TalosVersion, w.talos.Nodes = "", slices.DeleteFunc(w.talos.Nodes, func(n *state.TalosNode) bool { return n.Name == "w2" })
			w.runPod("a", "w2")
			w.protect("db", 1, 1, 1)
		}, ""},
		{"a budget on a virtual node", step{}, func(w *world) { w.node("w2").Virtual = true; w.runPod("a", "w2"); w.protect("db", 1, 1, 1) }, ""},
		{"a budget of a DaemonSet", w2, func(w *world) { w.runPod("a", "w2").Controller = "DaemonSet"; w.protect("db", 1, 1, 1) }, ""},
		{"a spent budget", w2, func(w *world) { w.runPod("a", "w2"); w.protect("db", 3, 2, 2) }, "critical drain_blocked pods_unhealthy" + db},
		{"the pod that spent it", w2, func(w *world) { w.runPod("a", "w2").Ready = false; w.protect("db", 3, 2, 2) }, ""},
		{"two budgets", w2, func(w *world) { w.runPod("a", "w2"); w.protect("db", 3, 3, 1); w.protect("all", 3, 3, 1) }, "critical drain_blocked budgets_overlap" + db},
		{"a changed budget", w2, func(w *world) { w.runPod("a", "w2"); w.protect("db", 3, 3, 1).Generation = 2 }, "critical drain_blocked budget_stale" + db},
		{"one pod after another", w2, func(w *world) { w.runPod("a", "w2"); w.runPod("b", "w2"); w.protect("db", 2, 2, 1) }, ""},
		{"with no place for the first", w2, func(w *world) { pinned(w.runPod("a", "w2")); pinned(w.runPod("b", "w2")); w.protect("db", 2, 2, 1) },
			"critical drain_blocked no_replacement" + db},
		{"budgets out of sight", w2, func(w *world) { w.kube.Budgets.SetErr(state.ErrDenied) }, "unchecked"},
		{"no Kubernetes", w2, func(w *world) { w.kube = nil }, "unchecked"},

		{"a pinned backend", w2, func(w *world) { w.serveWebhook("secrets", pinned(w.runPod("a", "w2"))) }, "critical only_webhook_backend nowhere_to_go w2 Service/apps/policy"},
		{"one that can move", w2, func(w *world) { w.serveWebhook("secrets", w.runPod("a", "w2")) }, "info only_webhook_backend will_move w2 Service/apps/policy"},
		{"one that refuses itself", w2, func(w *world) { w.serveWebhook("pods", w.runPod("a", "w2")) }, "critical only_webhook_backend blocks_itself w2 Service/apps/policy"},
		{"one of two", w2, func(w *world) { w.serveWebhook("pods", pinned(w.runPod("a", "w2")), w.runPod("b", "w1")) }, ""},
		{"one that fails open", w2, func(w *world) { w.serveWebhook("pods", pinned(w.runPod("a", "w2"))).FailClosed = false }, ""},
		{"CoreDNS with the other nodes closed", step{Node: "w1"}, func(w *world) {
			w.runPod("coredns-w1", "w1").Namespace = "kube-system"
			w.node("w2").Cordoned = true
			for _, n := range w.kube.Nodes.Data[:3] {
				n.Taints = []corev1.Taint{{Key: "control-plane", Effect: corev1.TaintEffectNoSchedule}}
			}
		}, "critical only_dns_pod nowhere_to_go w1 coredns"},

		{"another member is down", cp1, func(w *world) { w.powerOff("cp3") }, "critical etcd_quorum_at_risk members_down cp1 etcd"},
		{"and a worker goes", w2, func(w *world) { w.powerOff("cp3") }, ""},
		{"a member out of reach", cp1, func(w *world) { w.machine("cp3").Liveness = state.Down }, "unchecked"},
		{"two members", cp1, func(w *world) { w.keepControlPlanes(2) }, "critical etcd_quorum_at_risk two_members cp1 etcd"},
		{"one member", cp1, func(w *world) { w.keepControlPlanes(1) }, "info control_plane_downtime single_control_plane cp1"},
		{"a member is down, without Talos", cp1, func(w *world) { w.powerOff("cp3"); w.talos = nil }, "critical etcd_quorum_at_risk members_down cp1 etcd"},
		{"kubeadm", cp1, kubeadmEtcd, ""},
		{"kubeadm with a member down", cp1, func(w *world) {
			kubeadmEtcd(w)
			w.kube.MirrorPods.Data[len(w.kube.MirrorPods.Data)-1].Health.Ready = false
		},
			"critical etcd_quorum_at_risk members_down cp1 etcd"},
		{"kubeadm with one mirror of etcd missing", cp1, func(w *world) {
			kubeadmEtcd(w)
			w.kube.MirrorPods.Data = w.kube.MirrorPods.Data[:len(w.kube.MirrorPods.Data)-1]
		}, "unchecked"},
		{"and the step is on that node, with another down", step{Node: "cp3"}, func(w *world) {
			kubeadmEtcd(w)
			w.kube.MirrorPods.Data = w.kube.MirrorPods.Data[:len(w.kube.MirrorPods.Data)-1]
			w.node("cp2").Ready = corev1.ConditionUnknown
		}, "critical etcd_quorum_at_risk members_down cp3 etcd"},
		{"kubeadm with etcd elsewhere", cp1, func(w *world) { w.keepControlPlanes(2); w.becomeKubeadm() }, ""},

		{"a skipped minor", step{Node: "cp1", Kubernetes: "1.36"}, kubeadmEtcd, "critical version_unsupported minor_skipped kube-apiserver"},
		{"an upgrade that is half done", step{Node: "cp1", Kubernetes: "1.35"}, func(w *world) {
			kubeadmEtcd(w)
			w.kube.MirrorPods.Data[0].Pod.Spec.Containers[0].Image = "registry.example.com:5000/kube-apiserver:v1.33.1"
		}, "critical version_unsupported minor_skipped kube-apiserver"},
		{"a downgrade", step{Kubernetes: "1.33"}, func(*world) {}, "critical version_unsupported downgrade kube-apiserver"},
		{"a kubelet at the limit", w2, func(w *world) { w.node("w1").KubeletVersion = "v1.31.9" }, ""},
		{"and the next minor", step{Kubernetes: "1.35"}, func(w *world) { w.node("w1").KubeletVersion = "v1.31.9" }, "critical version_unsupported kubelet_skew w1 kubelet"},
		{"a kubelet past the limit", w2, func(w *world) { w.node("w1").KubeletVersion = "v1.30.0" }, "critical version_unsupported kubelet_skew w1 kubelet"},
		{"the step that mends it", step{Node: "w2", Kubernetes: "1.34"}, func(w *world) { w.becomeKubeadm(); w.node("w2").KubeletVersion = "v1.30.0" }, ""},
		{"a worker first", step{Node: "w2", Kubernetes: "1.35"}, (*world).becomeKubeadm, "critical version_unsupported kubelet_ahead w2 kubelet"},
		{"too long a step of Talos", step{Node: "w2", Talos: "1.13.9"}, func(w *world) { w.runVersions("v1.10.7", 33) }, "critical version_unsupported talos_path w2 talos"},
		{"a Talos too new for Kubernetes", step{Node: "w2", Talos: "1.13.9"}, func(w *world) { w.runVersions("v1.12.6", 30) }, "critical version_unsupported talos_kubernetes_pair w2 talos"},
		{"a Kubernetes too new for one Talos", step{Kubernetes: "1.35"}, func(w *world) { w.machine("w1").Version.Data.Tag = "v1.11.5" }, "critical version_unsupported talos_kubernetes_pair w1 talos"},
		{"a pair that the step leaves alone", w2, func(w *world) { w.runVersions("v1.10.7", 34) }, "info version_unsupported talos_kubernetes_pair w2 talos"},
		{"a Talos from the future", step{Node: "w2", Talos: "1.99.0"}, func(*world) {}, "unchecked"},
		{"Talos on kubeadm", step{Node: "w2", Talos: "1.13.9"}, (*world).becomeKubeadm, "unchecked"},
		{"and for every node", step{Talos: "1.13.9"}, (*world).becomeKubeadm, "unchecked"},

		{"a removed API", step{Kubernetes: "1.35"}, deprecated, "critical removed_api_in_use still_requested example.k8s.io/v1beta1/things"},
		{"one that goes later", step{Kubernetes: "1.34.9"}, deprecated, ""},
		{"a server with no metrics", step{Kubernetes: "1.35"}, func(w *world) { w.kube.APIServerCounts.Data[0].Err = errors.New("403") }, "unchecked"},

		{"a worker ahead of its RBAC", step{Node: "w2", Talos: "1.11.5"}, oldTalos,
			"critical rbac_not_ready not_created w2 ClusterRole/system:talos-nodes, critical rbac_not_ready not_created w2 ClusterRoleBinding/system:talos-nodes"},
		{"control planes first", step{Talos: "1.11.5"}, oldTalos, ""},
		{"RBAC made beforehand", step{Node: "w2", Talos: "1.11.5"}, func(w *world) { w.runVersions("v1.10.7", 33) }, ""},

		{"a tight disk", w2, func(w *world) {
			w.machine("w2").Filesystems.Data = []state.Filesystem{{Volume: state.EphemeralVolume, Path: "/var", Size: 10 << 30, Available: 3 << 29}}
		}, "critical no_room_for_images no_space w2 EPHEMERAL"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := healthyWorld()
			w.kube.Pods.SetErr(nil)
			w.kube.Budgets.SetErr(nil)
			if test.step.Node != "w1" {
				w.addPod(state.CoreDNS, "cp2")
			}
			test.change(w)
			report := check.Run(w.beforeUpgrade(test.step), preflight.Checks)
			var got []string
			for _, f := range report.Findings {
				got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Severity, f.Problem, f.Cause, f.Node, f.Subject)), " "))
				if _, listed := Catalogue.Find(f.Problem).Cause(f.Cause); !listed || f.Fix == "" {
					t.Errorf("%s is not declared, or has no fix", f.Cause)
				}
				expectInertComments(t, f.Fix)
			}
			if len(got) == 0 && slices.ContainsFunc(report.Unchecked, func(u finding.Unchecked) bool { return !u.Skipped }) {
				got = append(got, "unchecked")
			}
			if strings.Join(got, ", ") != test.want {
				t.Errorf("got %q, want %q; unchecked: %v", got, test.want, report.Unchecked)
			}
		})
	}
}

func TestWhatStopsAStep(t *testing.T) {
	for _, test := range []struct {
		node string
		finding.Labels
		stops bool
	}{
		{"w1", finding.Labels{Problem: "sandbox_failing", Severity: finding.Critical}, true},
		{"w1", finding.Labels{Problem: "sandbox_failing", Severity: finding.Warning}, false},
		{"cp1", finding.Labels{Problem: "mirror_pod_at_risk", Severity: finding.Warning, Node: "cp1"}, true},
		{"w1", finding.Labels{Problem: "mirror_pod_at_risk", Severity: finding.Warning, Node: "cp1"}, false},
		{"", finding.Labels{Problem: "certificate_expiring", Severity: finding.Warning, Node: "cp2"}, true},
		{"cp1", finding.Labels{Problem: "etcd_learner", Severity: finding.Warning, Node: "cp2"}, true},
		{"cp1", finding.Labels{Problem: "etcd_space_low", Severity: finding.Warning, Node: "cp2"}, true},
		{"cp1", finding.Labels{Problem: "etcd_member_lagging", Severity: finding.Warning, Node: "cp2"}, true},
		{"cp1", finding.Labels{Problem: "etcd_members_differ", Severity: finding.Warning}, true},
		{"w1", finding.Labels{Problem: "rbac_object_missing", Severity: finding.Warning}, true},
		{"w1", finding.Labels{Problem: "rbac_object_missing", Severity: finding.Info}, false},
		{"w1", finding.Labels{Problem: "node_in_maintenance", Severity: finding.Warning, Cause: "cordoned", Node: "w2"}, true},
		{"w1", finding.Labels{Problem: "node_in_maintenance", Severity: finding.Warning, Cause: "cordoned", Node: "w1"}, false},
		{"w1", finding.Labels{Problem: "node_in_maintenance", Severity: finding.Warning, Cause: "upgrading", Node: "w1"}, true},
	} {
		c, f := healthyWorld().beforeUpgrade(state.Upgrade{Node: test.node}), &finding.Finding{Labels: test.Labels}
		if preflight.Stops(c, f, finding.Critical) != test.stops {
			t.Errorf("%+v is not so", test)
		}
		if f.Silenced = (&finding.Silence{}); preflight.Stops(c, f, finding.Info) {
			t.Errorf("%+v stops the step though it is silenced", test)
		}
	}
}

func TestTheLeaderGoesLastOfTheControlPlanes(t *testing.T) {
	w := healthyWorld()
	w.node("w2").Cordoned = true
	nodes, _ := preflight.Order(w.beforeUpgrade(state.Upgrade{}))
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	if got := strings.Join(names, " "); got != "cp2 cp3 cp1 w2 w1" {
		t.Error(got)
	}
}
