package preflight

import (
	"context"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

const apps = cluster.ApplicationNamespace

type testCase struct {
	name string
	run  func(*testing.T, lab)
}

// shared are the cases that need no particular cluster.
var shared = []testCase{{"healthy", testHealthy}, {"budget", testBudget}, {"webhook", testWebhook}, {"DNS", testDNS}, {"maintenance", testMaintenance}, {"skew", testSkew}}

func play(t *testing.T, shape cluster.Shape, own ...testCase) {
	t.Parallel()
	l := start(t, shape)
	for _, c := range slices.Concat(shared, own) {
		t.Run(c.name, func(t *testing.T) { c.run(t, l) })
	}
}

func TestTalos(t *testing.T) {
	play(t, cluster.TalosShape, []testCase{
		{"order", testOrder}, {"latent", testLatent}, {"Talos versions", testTalosVersions}, {"room", testRoom}, {"RBAC", testRBAC},
		{"quorum", testQuorum}, {"learner", testLearner}, {"alarm", testAlarm},
	}...)
}

func TestKubeadm(t *testing.T) {
	shape := cluster.KubeadmShape
	shape.APIServerFlags = []string{"--runtime-config=networking.k8s.io/v1beta1=true"}
	play(t, shape, []testCase{{"removed API", testRemovedAPI}, {"quorum", testKubeadmQuorum}, {"evictions", testEvictions}, {"one control plane", testOneControlPlane}}...)
}

func testHealthy(t *testing.T, l lab) {
	flags := "--to-kubernetes=" + l.kubernetes(t, 1)
	if l.Talos != nil {
		flags += " --to-talos=v1.13.9"
	}
	l.withTalos().expect(t, flags, "go")

	// The exporter's own role has no budgets.
	limited := l.views[0]
	limited.Kubeconfig = l.Exporter.Kubeconfig
	if a := ask(t, limited, "--node=w1"); a.Verdict != "unknown" || !strings.Contains(a.result.Stdout, "list poddisruptionbudgets") {
		t.Errorf("with the exporter's role: %s", a.result)
	}
	result, err := l.views[0].Preflight(t.Context(), "--node=w9", "--wait=2m", "--kube.metrics-interval=1s")
	if must(t, err); result.ExitCode != 2 || !strings.Contains(result.Stderr, `no node is called "w9"`) || strings.Contains(result.Stderr, "Waiting") {
		t.Errorf("with a wrong name: %s", result)
	}
	if a := ask(t, l.views[0], "--no-collector.rbac"); !strings.Contains(a.result.Stdout, "turned off: rbac") {
		t.Errorf("with a collector turned off: %s", a.result)
	}
}

func testOrder(t *testing.T, l lab) {
	a := l.expect(t, "", "go")
	if len(a.Order) != 5 || a.Order[2] != a.Leader || a.Order[3] != "w1" {
		t.Fatalf("the order is %v, and the leader %q", a.Order, a.Leader)
	}
	member := l.Node(a.Leader).Etcd
	status, err := member.Client.Status(t.Context(), member.ClientURL())
	if must(t, err); status.Leader != member.ID() {
		t.Errorf("%s is not the leader", a.Leader)
	}
}

func testBudget(t *testing.T, l lab) {
	labels := map[string]string{"app": "db"}
	l.runPod(t, newPod(apps, "db-0", "w2", "StatefulSet", labels))
	l.createBudget(t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		Status: policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, ExpectedPods: 1, CurrentHealthy: 1, DesiredHealthy: 1},
	})
	undo(t, func(ctx context.Context) error {
		return l.Client.PolicyV1().PodDisruptionBudgets(apps).Delete(ctx, "db", metav1.DeleteOptions{})
	})
	l.expect(t, "--node=w2", "no-go", "drain_blocked/budget_too_strict")
	l.expect(t, "--node=w1", "go")

	result, err := l.views[0].Preflight(t.Context())
	must(t, err)
	t.Log(result.Stdout)
	for _, text := range []string{"Culprit   PodDisruptionBudget/apps/db", "describe poddisruptionbudget db", "Not looked at", "Order, one at a time: cp", "\nNO-GO for every node"} {
		if !strings.Contains(result.Stdout, text) || result.ExitCode != 1 {
			t.Errorf("the text lacks %q, or the exit code is %d", text, result.ExitCode)
		}
	}
}

func testWebhook(t *testing.T, l lab) {
	pinned, free := newPod(apps, "certificates-a", "w2", "ReplicaSet", nil), newPod(apps, "certificates-b", "w1", "ReplicaSet", nil)
	pinned.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "w2"}
	l.runPod(t, pinned)
	l.runPod(t, free)
	address := l.Network.Addr(99).String()
	undo(t, func(ctx context.Context) error {
		return l.SetEndpoints(ctx, apps, "certificates", 10250, true, address)
	})
	serveFrom := func(pods ...*corev1.Pod) {
		slice := discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: apps, Name: "certificates", Labels: map[string]string{discoveryv1.LabelServiceName: "certificates"}},
			AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(10250))}},
		}
		for _, pod := range pods {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{address}, NodeName: &pod.Spec.NodeName, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: apps, Name: pod.Name},
			})
		}
		must(t, l.StoreEndpointSlice(t.Context(), slice))
	}
	serveFrom(pinned)
	l.expect(t, "--node=w2", "no-go", "only_webhook_backend/nowhere_to_go")
	serveFrom(pinned, free)
	l.expect(t, "--node=w2", "go")
	serveFrom(free)
	l.expect(t, "--node=w1", "go", "only_webhook_backend/will_move")
}

func testDNS(t *testing.T, l lab) {
	pods := l.Client.CoreV1().Pods(metav1.NamespaceSystem)
	list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	must(t, err)
	// Both replicas move to w2: first free to leave it, then not.
	place := func(ctx context.Context, change func(*corev1.PodSpec)) error {
		for _, old := range list.Items {
			if err := pods.Delete(ctx, old.Name, *metav1.NewDeleteOptions(0)); err != nil {
				return err
			}
			pod := old.DeepCopy()
			pod.ResourceVersion = ""
			change(&pod.Spec)
			created, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			created.Status = old.Status
			if _, err := pods.UpdateStatus(ctx, created, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		return nil
	}
	undo(t, func(ctx context.Context) error { return place(ctx, func(*corev1.PodSpec) {}) })
	must(t, place(t.Context(), func(spec *corev1.PodSpec) { spec.NodeName = "w2" }))
	l.expect(t, "--node=w2", "go", "only_dns_pod/will_move")
	must(t, place(t.Context(), func(spec *corev1.PodSpec) {
		spec.NodeName, spec.NodeSelector = "w2", map[string]string{corev1.LabelHostname: "w2"}
	}))
	l.expect(t, "--node=w2", "no-go", "only_dns_pod/nowhere_to_go")
}

func testMaintenance(t *testing.T, l lab) {
	l.cordon(t, "w1")
	l.expect(t, "--node=w2 --fail-on=critical", "no-go", "node_in_maintenance/cordoned")
	l.expect(t, "--node=w1", "go")
}

func testSkew(t *testing.T, l lab) {
	setKubelet := func(ctx context.Context, version string) error {
		return l.Node("w1").UpdateStatus(ctx, func(status *corev1.NodeStatus) { status.NodeInfo.KubeletVersion = version })
	}
	node, err := l.Client.CoreV1().Nodes().Get(t.Context(), "w1", metav1.GetOptions{})
	must(t, err)
	undo(t, func(ctx context.Context) error { return setKubelet(ctx, node.Status.NodeInfo.KubeletVersion) })
	l.expect(t, "--to-kubernetes="+l.kubernetes(t, 2), "no-go", "version_unsupported/minor_skipped")
	must(t, setKubelet(t.Context(), l.kubernetes(t, -3)))
	l.expect(t, "", "go")
	l.expect(t, "--to-kubernetes="+l.kubernetes(t, 1), "no-go", "version_unsupported/kubelet_skew")
}

func testLatent(t *testing.T, l lab) {
	const onlyCritical = "--fail-on=critical"
	strict := l.config(t, "thresholds: {certificate_expiry: 36500d, etcd_space_ratio: 0.001}")
	l.inject(t, scenario.LimitRangeAtRisk)
	l.expect(t, "--node=cp1 "+onlyCritical+strict, "no-go", "mirror_pod_at_risk/limit_range", "certificate_expiring")
	l.withTalos().expect(t, "--node=cp1 "+onlyCritical+strict, "no-go", "etcd_space_low")
	l.expect(t, "--node=w1 "+onlyCritical, "go", "mirror_pod_at_risk")
	l.expect(t, "--node=w1", "no-go", "mirror_pod_at_risk")
}

// runTalos has every node run that version for the length of a case.
func (l lab) runTalos(t *testing.T, version string) {
	set := func(ctx context.Context, version string) error {
		for _, n := range l.Nodes() {
			if err := n.Talos.SetVersion(version); err != nil {
				return err
			}
			if err := n.UpdateStatus(ctx, func(status *corev1.NodeStatus) { status.NodeInfo.OSImage = "Talos (" + version + ")" }); err != nil {
				return err
			}
		}
		return nil
	}
	before := l.Node("cp1").Talos.Version()
	undo(t, func(ctx context.Context) error { return set(ctx, before) })
	must(t, set(t.Context(), version))
}

func testTalosVersions(t *testing.T, l lab) {
	l.expect(t, "--to-talos=v1.99.0", "unknown")
	l.expect(t, "--node=w1 --to-talos=v1.10.7", "no-go", "version_unsupported/talos_path", "version_unsupported/talos_kubernetes_pair")
}

func testRoom(t *testing.T, l lab) {
	undo(t, func(context.Context) error { l.Node("w1").Talos.SetDiskUsed(0); return nil })
	l.Node("w1").Talos.SetDiskUsed(0.85)
	l.withTalos().expect(t, "--node=w1 --to-talos=v1.13.9", "go")
	l.Node("w1").Talos.SetDiskUsed(0.89)
	l.withTalos().expect(t, "--node=w1 --to-talos=v1.13.9", "no-go", "no_room_for_images")
}

func testRBAC(t *testing.T, l lab) {
	undo(t, l.ApplyTalosManifests)
	l.runTalos(t, "v1.10.7")
	must(t, l.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), "system:talos-nodes", metav1.DeleteOptions{}))
	l.expect(t, "--node=w1 --to-talos=v1.11.5", "no-go", "rbac_not_ready")
	l.expect(t, "--node=cp1 --to-talos=v1.11.5", "go")
}

func testQuorum(t *testing.T, l lab) {
	l.inject(t, scenario.EtcdMemberDown)
	l.withTalos().expect(t, "--node=cp1 --fail-on=critical", "no-go", "etcd_quorum_at_risk/members_down")
	if a := ask(t, l.views[0], "--node=w1 --fail-on=critical"); len(a.Stops) > 0 {
		t.Errorf("a worker is stopped: %s", a.result)
	}
}

// testLearner has one whose machine never came.
func testLearner(t *testing.T, l lab) {
	learner, err := l.Etcd.AddLearner(t.Context(), "cp4", l.Network.Addr(98))
	must(t, err)
	undo(t, func(ctx context.Context) error { return l.Etcd.Remove(ctx, learner) })
	l.withTalos().expect(t, "--node=cp1 --fail-on=critical", "no-go", "etcd_member_without_node")
}

func testAlarm(t *testing.T, l lab) {
	must(t, scenario.NoSpace.Inject(t.Context(), l.Cluster))
	l.withTalos().expect(t, "--node=cp1 --fail-on=critical", "no-go", "etcd_alarm")
}

func testRemovedAPI(t *testing.T, l lab) {
	// In 1.34, this is announced to go in 1.37.
	must(t, l.Client.Discovery().RESTClient().Get().AbsPath("/apis/networking.k8s.io/v1beta1/servicecidrs").Do(t.Context()).Error())
	a := l.expect(t, "--to-kubernetes=1.37", "no-go", "removed_api_in_use")
	if !strings.Contains(a.result.Stdout, "networking.k8s.io/v1beta1/servicecidrs") {
		t.Errorf("the API is not named: %s", a.result)
	}
	l.expect(t, "--to-kubernetes=1.35", "go")
}

func testKubeadmQuorum(t *testing.T, l lab) {
	must(t, l.Node("cp3").SetKubeletReporting(t.Context(), false))
	undo(t, func(ctx context.Context) error { return l.Node("cp3").SetKubeletReporting(ctx, true) })
	l.expect(t, "--node=cp1", "no-go", "etcd_quorum_at_risk/members_down")
}

// testOneControlPlane spoils the lab.
func testOneControlPlane(t *testing.T, l lab) {
	remove := func(name string) {
		l.Node(name).HoldMirrors(true)
		must(t, l.Client.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	remove("cp3")
	l.expect(t, "--node=cp1", "no-go", "etcd_quorum_at_risk/two_members")
	remove("cp2")
	l.expect(t, "--node=cp1 --fail-on=critical", "go", "control_plane_downtime")
}
