package collector

import (
	"fmt"
	"slices"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestTalos114(t *testing.T) {
	without := func(version string, ready bool) func(*world) {
		return func(w *world) {
			w.setTalosVersion(version, everyNode...)
			n := w.machine("w2")
			n.Services.Data, n.Machine.Data.Ready = n.Services.Data[1:], ready
		}
	}
	unsynced := func(version string) func(*world) {
		return func(w *world) { w.setTalosVersion(version, everyNode...); w.machine("w1").TimeSynced.Data = false }
	}
	tell(t, []story{{
		name: "a machine that does without a kubelet", change: without("v1.14.0", true), series: series{"check_passing{kubelet_healthy}": 1},
	}, {
		name: "a cluster with no Kubernetes and no etcd",
		change: func(w *world) {
			w.setTalosVersion("v1.14.0", everyNode...)
			w.kube = nil
			for _, n := range w.talos.Nodes {
				n.Services.Data, n.StaticPods.Data, n.Bootstrap.Data = []state.Service{{ID: "apid", State: state.ServiceRunning, Healthy: true}}, nil, nil
				n.Etcd, n.Network.Data.NodeIPs = state.Etcd{}, nil
			}
		},
		series: series{"check_passing{kubelet_healthy}": absent, "check_passing{etcd_healthy}": absent, "check_passing{etcd_members_control_plane}": absent}, checked: "etcd",
	}, {
		name: "NTS", change: unsynced("v1.14.0"), findings: []string{"warning time_not_synced unknown w1 time"},
		says: []string{"TCP port 4460", "time query error", "TimeSyncConfig for machine.time.servers"}, omits: []string{"192.0.2.4 time\n"},
	}, {
		name: "no NTS before", change: unsynced("v1.13.9"), findings: []string{"warning time_not_synced unknown w1 time"}, omits: []string{"4460", "1.14"},
	}})
	for name, change := range map[string]func(*world){"before 1.14": without("v1.13.9", true), "not ready": without("v1.14.0", false)} {
		w := healthyWorld()
		change(w)
		if passing, there := w.judge(t).series["check_passing{kubelet_healthy}"]; passing != 0 || !there {
			t.Errorf("%s: a missing kubelet does not fail", name)
		}
	}
}

func TestOmni(t *testing.T) {
	const tunnel = "[fdae:41e4:649b:9303::1]:10000"
	lostRole := []string{"warning rbac_object_missing not_found ClusterRole/system:talos-nodes"}
	tell(t, []story{{
		name:   "its endpoint is only for the nodes",
		change: func(w *world) { w.kube.APIServers.Data.Endpoint = &state.Probe{Address: tunnel, Err: errLost} },
		series: series{"cluster_endpoint_up{" + tunnel + "}": absent},
	}, {
		name: "by its context", change: func(w *world) { w.talos.ThroughOmni = true; w.uninstall(stock.TalosNodes[0]) },
		findings: lostRole, says: []string{"\nkubectl apply -f - <<'EOF'\n", "Sync the manifests"},
	}, {
		name: "by its endpoint", change: func(w *world) { w.talos.ClusterEndpoint = tunnel; w.uninstall(stock.TalosNodes[0]) },
		findings: lostRole, says: []string{"Sync the manifests"},
	}})
}

func TestAnEndpointThatWasNeverReached(t *testing.T) {
	silent := func(everAnswered, given bool) func(*world) {
		return func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "198.51.100.7:6443", Err: errLost, EverAnswered: everAnswered}
			w.kube.APIServers.Data.EndpointGiven = given
		}
	}
	down := []string{"critical cluster_endpoint_down unknown 198.51.100.7:6443"}
	tell(t, []story{
		{name: "learned", change: silent(false, false), findings: []string{"warning cluster_endpoint_down never_reached 198.51.100.7:6443"}, says: []string{"--kube.cluster-endpoint"}},
		{name: "given", change: silent(false, true), findings: down, says: []string{"200 on /readyz"}},
		{name: "lost", change: silent(true, false), findings: down},
	})
}

func TestAWebhookWithAURLInOneLook(t *testing.T) {
	counted := func(failed, all float64) func(*world) {
		return func(w *world) {
			w.addWebhook(state.BackendOpaque, true, "secrets")
			server := w.kube.APIServerCounts.Data[0]
			server.Compared = false
			server.Webhooks = map[state.WebhookKey]state.WebhookCalls{{Name: "check.example.com"}: {All: state.Activity{Total: all}, FailedClosed: state.Activity{Total: failed}}}
		}
	}
	tell(t, []story{
		{name: "nothing has ever listened", change: counted(3, 3), findings: []string{"critical webhook_failing unknown check.example.com ValidatingWebhookConfiguration/policy"}, says: []string{"3 in all"}},
		{name: "it has failed often", change: counted(30, 100), unchecked: "webhook"},
		{name: "it has failed once", change: counted(1, 100), checked: "webhook"},
		{name: "it has not been called", change: counted(0, 0), checked: "webhook"},
	})
}

func TestARefusedServingCertificate(t *testing.T) {
	denied := &state.ServingCSR{Name: "csr-b", Node: "w1", Created: ago(2 * time.Minute), Refusal: "Denied the name is not allowed"}
	requests := func(csrs ...*state.ServingCSR) func(*world) { return func(w *world) { w.kube.ServingCSRs.Data = csrs } }
	refused := []string{"warning kubelet_csr_pending csr_refused w1 kubelet"}
	tell(t, []story{
		{name: "denied", change: requests(denied), findings: refused, says: []string{"the name is not allowed", "describe csr csr-b"}},
		{name: "and asked again", change: requests(denied, &state.ServingCSR{Node: "w1", Created: now, Pending: true}), findings: refused},
		{name: "and then approved", change: requests(denied, &state.ServingCSR{Node: "w1", Created: now})},
	})
}

func TestAKernelParameterFailsHarmlesslyOnlyInAContainer(t *testing.T) {
	fail := func(w *world) {
		w.failController("w1", "runtime.KernelParamSpecController", finding.Other, ago(time.Hour), now)
	}
	tell(t, []story{
		{name: "machine", change: fail, findings: []string{"warning controller_failing other w1 runtime.KernelParamSpecController"}},
		{name: "container", change: func(w *world) { fail(w); w.machine("w1").Version.Data.Container = true }},
	})
}

func TestBindingsWithoutARoleAreCapped(t *testing.T) {
	w := healthyWorld()
	before := len(w.judge(t).series)
	for i := range 500 {
		w.install(&state.RBACObject{
			RBACKey: state.RBACKey{Kind: stock.ClusterRoleBindingKind, Name: fmt.Sprint("left-", i)}, Stock: i == 499,
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "gone"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "someone"}},
		})
	}
	got := w.judge(t)
	if len(got.findings) != 21 || len(got.series) > before+40 || !slices.Contains(got.findings, "info rbac_role_ref_broken not_found others") ||
		got.findings[0] != "warning rbac_role_ref_broken not_found ClusterRoleBinding/left-499" {
		t.Errorf("%d more series, and findings %q", len(got.series)-before, got.findings)
	}
}

func TestKubeadmsKubeletClientBindingIsDueByPatchRelease(t *testing.T) {
	on := func(version string) func(*world) {
		return func(w *world) {
			w.becomeKubeadm()
			w.kube.Kubeadm.Data.KubernetesVersion = version
			for _, n := range w.kube.Nodes.Data {
				n.KubeletVersion = version
			}
		}
	}
	tell(t, []story{
		{name: "before", change: on("v1.34.7")},
		{name: "from", change: on("v1.34.8"), findings: []string{"warning rbac_object_missing not_found ClusterRoleBinding/kubeadm:apiserver-kubelet-client"}},
	})
}
