package collector

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/health"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var errLost = errors.New("connection refused")

func TestHealthyClustersHaveNothingToReport(t *testing.T) {
	for name, change := range map[string]func(*world){
		"both sources":    func(*world) {},
		"Kubernetes only": func(w *world) { w.talos = nil },
		"Talos only":      func(w *world) { w.kube = nil },
		"kubeadm":         (*world).becomeKubeadm,
		"managed": func(w *world) {
			w.becomeKubeadm()
			w.uninstall(stock.Kubeadm...)
			w.kube.Kubeadm.Data, w.kube.MirrorPods.Data, w.kube.Leases.Data = nil, nil, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthyWorld()
			change(w)
			if got := w.judge(t); len(got.findings)+len(got.unchecked)+len(got.blind)+len(got.logs) > 0 {
				t.Errorf("findings %q, unchecked %q, blind %q, logs %q", got.findings, got.unchecked, got.blind, got.logs)
			}
		})
	}
}

func TestEveryHealthCheckPassesWhenHealthy(t *testing.T) {
	got := healthyWorld().judge(t)
	if len(health.Names()) != 16 {
		t.Errorf("%d checks, and talosctl health has 16", len(health.Names()))
	}
	for _, name := range health.Names() {
		if got.series["check_passing{"+name+"}"] != 1 {
			t.Errorf("%s does not pass", name)
		}
	}
}

// An input that was never read is empty, which must not read as everything missing.
func TestABlindInputIsNeitherHealthyNorBroken(t *testing.T) {
	for input, test := range map[string]struct {
		collector, goes, stays string
	}{
		"Nodes":           {"node", "node_ready{w1}", "apid_up{w1}"},
		"MirrorPods":      {"mirror_pod", "mirror_pod_mismatch{cp1,kube-system,kube-apiserver}", "static_pod_running{cp1,kube-system,kube-apiserver}"},
		"Policies":        {"mirror_pod", "mirror_pod_at_risk{cp1,kube-system,kube-apiserver}", "mirror_pod_mismatch{cp1,kube-system,kube-apiserver}"},
		"Webhooks":        {"webhook", "mirror_pod_at_risk{cp1,kube-system,kube-apiserver}", "mirror_pod_mismatch{cp1,kube-system,kube-apiserver}"},
		"StuckPods":       {"cni", "addon_failing_pods{coredns}", "cni_agent_ready{w1,flannel}"},
		"AddonPods":       {"cni", "cni_agent_ready{w1,flannel}", "node_ready{w1}"},
		"Workloads":       {"cni", "check_passing{kube_proxy_ready}", "rbac_object_missing{ClusterRole,,cluster-admin}"},
		"RBAC":            {"rbac", "rbac_object_missing{ClusterRole,,cluster-admin}", "node_ready{w1}"},
		"Leases":          {"lease", "lease_renewed{kube-system,kube-scheduler}", "node_ready{w1}"},
		"APIServers":      {"apiserver", "apiserver_up{cp1,192.0.2.1:6443}", "node_ready{w1}"},
		"APIServerCounts": {"apiserver", "apiserver_etcd_slow{cp1,192.0.2.1:6443}", "apiserver_up{cp1,192.0.2.1:6443}"},
	} {
		t.Run(input, func(t *testing.T) {
			w := healthyWorld()
			if _, present := w.judge(t).series[test.goes]; !present {
				t.Fatalf("%s is not there to begin with", test.goes)
			}
			view := reflect.ValueOf(w.kube).Elem().FieldByName(input)
			view.SetZero()
			got := w.judge(t)
			_, gone := got.series[test.goes]
			_, stayed := got.series[test.stays]
			if len(got.findings) > 0 || !slices.Contains(got.blind, test.collector) || gone || !stayed {
				t.Errorf("findings %q, blind %q, %s present: %v, %s present: %v", got.findings, got.blind, test.goes, gone, test.stays, stayed)
			}
		})
	}
}

func TestWithoutTalosKubernetesIsStillJudged(t *testing.T) {
	w := healthyWorld()
	w.talos.SetErr(errLost)
	got := w.judge(t)
	if want := []string{"apid", "controller", "etcd", "health", "kernel", "machine", "mirror_pod", "network", "node", "rbac", "volume"}; !slices.Equal(got.blind, want) || len(got.findings) > 0 {
		t.Errorf("blind %q, want %q; findings %q", got.blind, want, got.findings)
	}
	for name, want := range map[string]bool{"apid_up{w1}": false, "etcd_has_quorum{}": false, "mirror_pod_mismatch{cp1,kube-system,kube-apiserver}": true} {
		if _, present := got.series[name]; present != want {
			t.Errorf("%s present: %v", name, present)
		}
	}
}

func TestInputsAreThoseOfTheEnabledCollectors(t *testing.T) {
	kubeInputs, talosInputs := check.Inputs(Of(Collector{Name: "apiservice"}, Collector{Name: "machine"}))
	if !slices.Equal(kubeInputs, []state.Input{state.APIServices, state.Nodes}) || !slices.Equal(talosInputs, []state.Input{state.Machines}) {
		t.Errorf("got %q and %q", kubeInputs, talosInputs)
	}
}

func TestWhatASourceLeavesOutIsUnread(t *testing.T) {
	w := healthyWorld()
	w.kube, w.talos = &state.Kubernetes{}, &state.Talos{}
	if got := w.judge(t); len(got.series)+len(got.findings) > 0 || len(got.blind) != len(All)-1 {
		t.Errorf("series %v, findings %q, and blind only %q", got.series, got.findings, got.blind)
	}
}

func TestAFindingGivesWayOnlyToOneThatIsReported(t *testing.T) {
	noCNI := func(w *world) {
		w.node("w2").Ready, w.node("w2").ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
	}
	noKubelet := func(w *world) {
		w.service("w2", state.KubeletService).State = "Failed"
		w.machine("w2").Machine.Data.Unmet = []state.Condition{{Name: "services"}}
	}
	without := func(change func(*world), collectors ...string) func(*world) {
		return func(w *world) { change(w); w.off = collectors }
	}
	noDNS := func(w *world) { w.node("w1").Ready, w.pod("coredns-w1").Health.Ready = corev1.ConditionUnknown, false }
	tell(t, []story{
		{name: "no CNI", change: noCNI, findings: []string{"warning sandbox_failing cni_not_initialized w2"}},
		{name: "no CNI, unwatched", change: without(noCNI, "cni"), findings: []string{"warning node_not_ready other w2 kubelet"}},
		{name: "no power, unwatched", change: without(func(w *world) { w.powerOff("w2") }, "apid"), findings: []string{"warning node_not_ready kubelet_silent w2 kubelet"}},
		{name: "no etcd, unwatched", change: without(func(w *world) { w.stopEtcd("cp3") }, "etcd"), findings: []string{"warning service_unhealthy not_running cp3 etcd"}},
		{name: "no kubelet", change: noKubelet, findings: []string{"warning service_unhealthy not_running w2 kubelet"}},
		{name: "no kubelet, unwatched", change: without(noKubelet, "apid"), findings: []string{"warning machine_not_ready unknown w2 services"}},
		{name: "CoreDNS on a silent node", change: noDNS, findings: []string{"warning node_not_ready kubelet_silent w1 kubelet"}},
		{name: "CoreDNS on a silent node, unwatched", change: without(noDNS, "node"), findings: []string{"critical addon_not_ready not_ready w1 coredns"}},
	})
}

func TestIgnoring(t *testing.T) {
	tell(t, []story{{
		name: "a node",
		change: func(w *world) {
			w.powerOff("w2")
			w.config.Ignore.Nodes = config.Patterns{"w[2-9]"}
		},
		series: series{"apid_up{w2}": absent, "node_ready{w2}": absent, "check_passing{apid_ready}": 1},
	}, {
		name:   "a control plane, which still votes",
		change: func(w *world) { w.config.Ignore.Nodes = config.Patterns{"cp3"} },
		series: series{"etcd_failure_tolerance{}": 1, "etcd_member_healthy{cp3,0000000000000003}": absent},
	}, {
		name: "a service, a static pod, a role and a check",
		change: func(w *world) {
			w.service("w1", "dashboard").State = "Failed"
			w.deleteMirror("cp1", "kube-scheduler")
			w.uninstall(stock.TalosNodes...)
			w.config.Ignore = config.Ignore{
				Services: config.Patterns{"dash*"}, StaticPods: config.Patterns{"kube-system/kube-scheduler"},
				RBAC: config.Patterns{"*/system:talos-nodes"}, Checks: config.Patterns{"disk_sizes"},
			}
		},
		series: series{"service_healthy{w1,dashboard}": absent, "check_passing{disk_sizes}": absent, "check_passing{control_plane_ready}": 1},
	}})
}
