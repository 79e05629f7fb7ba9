package collector

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func klogError(text string) string { return "E0301 11:59:40.000000       1 run.go:1] " + text }

func (w *world) crashCorePod(node, name string, log ...string) {
	w.staticPod(node, name).Status = new(crashed(name, state.Exit{Code: 1}))
	for _, line := range log {
		w.log(node, state.ExitedContainerLog("kube-system", name+"-"+node, name), containerLine(20*time.Second, line))
	}
}

func (w *world) crashAddonPod(pod, container string, log ...string) {
	w.pod(pod).Health = crashed(container, state.Exit{Code: 1})
	for _, line := range log {
		w.log(w.pod(pod).Node, state.ExitedContainerLog("kube-system", pod, container), containerLine(20*time.Second, line))
	}
}

func (w *world) failControllerWith(node, controller, message string) {
	failures := &w.machine(node).Controllers.Data
	*failures = append(*failures, state.ControllerFailure{
		Controller: controller, Cause: cause.Classify(cause.ControllerMessage, message), Count: 30, First: ago(time.Hour), Last: ago(time.Second), Message: message,
	})
}

// loseKubernetes is what a check sees that starts with no API server, and what every node logs meanwhile.
func (w *world) loseKubernetes() {
	for _, input := range state.KubeInputs {
		if input != state.APIServers {
			w.kube.Freshness(input).SetErr(errLost)
		}
	}
	probes := &w.kube.APIServers.Data
	probes.Configured, probes.Endpoint, probes.Instances = state.Probe{Address: "192.0.2.100:6443", Err: errLost}, nil, nil
	for _, n := range w.talos.Nodes {
		w.failControllerWith(n.Name, "k8s.NodeApplyController", "1 error(s) occurred:\n\ttimeout")
		w.failControllerWith(n.Name, "k8s.EndpointController", `failed to list *v1.Endpoints: Get "https://127.0.0.1:7445/api/v1/endpoints": EOF`)
	}
}

// Each incident has all its symptoms at once, and only its causes may stand alone.
func TestTheRootCauseLeads(t *testing.T) {
	damaged := etcdLine(6*time.Second, "panic", "failed to recover v3 backend from snapshot", "failed to find database snapshot file")
	loseLease := func(w *world) {
		w.crashCorePod("cp1", "kube-scheduler",
			klogError(`Failed to update lock: Put "https://127.0.0.1:7445/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler?timeout=5s": context deadline exceeded`),
			klogError(`"Leaderelection lost"`))
	}
	slowDisk := func(w *world) {
		w.log("cp2", state.ServiceLog("etcd"), etcdLine(time.Minute, "warn", "slow fdatasync", ""), etcdLine(time.Second, "warn", "slow fdatasync", ""))
	}
	badAudit := func(w *world, node string) {
		w.crashCorePod(node, "kube-apiserver", klogError(`"command failed" err="loading audit policy file: no rules"`))
	}
	badRange := func(w *world, nodes ...string) {
		for _, node := range nodes {
			w.crashCorePod(node, "kube-controller-manager", klogError(`"Error starting controllers" err="the node CIDR size is too big"`))
		}
		w.crashAddonPod("flannel-w2", "kube-flannel", klogError(`Error registering network: node "w2" pod cidr not assigned`))
	}
	noCapabilities := func(w *world, nodes ...string) {
		for _, node := range nodes {
			w.node(node).Ready, w.node(node).ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
			w.crashAddonPod("flannel-"+node, "kube-flannel", "runc create failed: unable to apply caps: operation not permitted")
		}
		dns := w.pod("coredns-w1")
		dns.Node, dns.Health = "", state.PodHealth{Phase: corev1.PodPending, Waiting: corev1.PodReasonUnschedulable}
	}
	for name, test := range map[string]struct {
		change func(*world)
		roots  []string
	}{
		"the only member's data is damaged": {func(w *world) {
			w.keepControlPlanes(1)
			w.crashService("cp1", "etcd", damaged)
			w.machine("cp1").StaticPods.Data = nil
			w.machine("cp1").Machine.Data = state.Machine{Stage: "booting", StageSince: ago(time.Hour), Unmet: []state.Condition{{Name: "services", Reason: "etcd not healthy"}}}
			w.loseKubernetes()
		}, []string{"etcd_member_unhealthy etcd_corrupt"}},
		"and it has just been started again": {func(w *world) {
			w.keepControlPlanes(1)
			w.crashService("cp1", "etcd", damaged)
			w.service("cp1", "etcd").State, w.service("cp1", "etcd").Unhealthy = state.ServiceRunning, false
			w.machine("cp1").Etcd.Status.SetErr(errLost)
			w.loseKubernetes()
		}, []string{"etcd_member_unhealthy etcd_corrupt"}},
		"a damaged member does not account for two dead ones": {func(w *world) {
			w.crashService("cp1", "etcd", damaged)
			w.powerOff("cp2")
			w.powerOff("cp3")
		}, []string{"etcd_quorum_lost members_down", "etcd_member_unhealthy etcd_corrupt", "apid_down node_down"}},
		"a bad audit policy on every control plane": {func(w *world) {
			for _, node := range []string{"cp1", "cp2", "cp3"} {
				badAudit(w, node)
			}
			loseLease(w)
			w.loseKubernetes()
		}, []string{"static_pod_not_running audit_config_invalid"}},
		"on one, it does not account for a worker": {func(w *world) {
			badAudit(w, "cp1")
			w.failControllerWith("w1", "k8s.EndpointController", `Get "https://127.0.0.1:7445/api/v1/endpoints": EOF`)
		}, []string{"static_pod_not_running audit_config_invalid", "controller_failing apiserver_unreachable"}},
		"the only control plane's kubelet refuses a flag": {func(w *world) {
			w.keepControlPlanes(1)
			w.crashService("cp1", "kubelet", kubeletError(time.Second, "command failed", "unknown flag: --old"))
			w.loseKubernetes()
		}, []string{"service_unhealthy bad_flag"}},
		"a slow disk costs a leader its lease": {func(w *world) { loseLease(w); slowDisk(w) }, []string{"static_pod_not_running etcd_disk_slow"}},
		"and shows in the writes": {func(w *world) {
			loseLease(w)
			slowDisk(w)
			w.kube.APIServerCounts.Data[0].SlowEtcdWrites, w.kube.Leases.Data[1].RecentTransitions = keepsRising, 9
		}, []string{"etcd_slow etcd_disk_slow"}},
		"a lost lease, with a quick disk": {loseLease, []string{"static_pod_not_running apiserver_unreachable"}},
		"no controller manager gives out ranges": {
			func(w *world) { badRange(w, "cp1", "cp2", "cp3") }, []string{"static_pod_not_running cidr_invalid"},
		},
		"or one that runs does not": {
			func(w *world) { badRange(w, "cp1") }, []string{"static_pod_not_running cidr_invalid", "cni_agent_down pod_cidr_missing"},
		},
		"a CNI that starts nowhere": {func(w *world) {
			noCapabilities(w, "cp1", "cp2", "cp3", "w1", "w2")
			w.addWebhook(state.NoReadyEndpoint, true, "configmaps")
		}, []string{"cni_agent_down capabilities_denied"}},
		"or on all nodes but one": {
			func(w *world) { noCapabilities(w, "w2") }, []string{"addon_not_ready unschedulable", "cni_agent_down capabilities_denied"},
		},
		"flannel has lost its role": {func(w *world) {
			w.uninstall(find(stock.Flannel, func(o *state.RBACObject) bool { return o.Kind == "ClusterRoleBinding" }))
			w.crashAddonPod("flannel-w1", "kube-flannel", klogError(`Failed to create SubnetManager: pods "a" is forbidden: User "system:serviceaccount:kube-system:flannel" cannot get resource "pods"`))
			w.crashAddonPod("coredns-w1", "coredns", `[FATAL] plugin/kubernetes: Get "https://10.96.0.1:443/version": dial tcp 10.96.0.1:443: i/o timeout`)
		}, []string{"rbac_object_missing not_found"}},
		"a dead member keeps its replacement out": {func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) {
				n.Etcd.Members.Data[2] = state.EtcdMember{ID: 9, Hostname: "old", PeerHosts: []string{"192.0.2.99"}}
			})
			w.setService("cp3", state.Service{ID: "etcd", State: "Preparing", LastEvent: "Running pre state"})
			w.log("cp3", state.ServiceLog("machined"), machinedLine(40*time.Second, "retrying error: error adding member: etcdserver: unhealthy cluster"))
			refuse(&w.kube.APIServers.Data.Instances[2])
		}, []string{"etcd_member_without_node unknown"}},
		"a control plane's clock is in 1970": {func(w *world) {
			w.loseControlPlane("cp3")
			w.machine("cp3").Err = state.ErrCertificateTime
		}, []string{"apid_down clock_wrong"}},
		"a dead endpoint cuts off the nodes that use it": {func(w *world) {
			refuse(w.kube.APIServers.Data.Endpoint)
			w.failControllerWith("w1", "k8s.EndpointController", `Get "https://192.0.2.100:6443/api/v1/endpoints": dial tcp 192.0.2.100:6443: connect: connection refused`)
		}, []string{"cluster_endpoint_down unknown"}},
		"nothing approves a serving certificate": {func(w *world) {
			w.kube.ServingCSRs.Data = []*state.ServingCSR{{Name: "csr-a", Node: "cp2", Created: ago(10 * time.Minute), Pending: true}}
			w.failControllerWith("cp2", "k8s.KubeletStaticPodController", `Get "https://127.0.0.1:10250/pods/": remote error: tls: internal error`)
		}, []string{"kubelet_csr_pending kubelet_serving_cert"}},
		"a Node was deleted": {func(w *world) {
			w.kube.Nodes.Data = w.kube.Nodes.Data[:4]
			w.failControllerWith("w2", "k8s.NodeApplyController", `error getting node: nodes "w2" not found`)
		}, []string{"node_unregistered unknown"}},
		"an extension that Talos 1.8 calls unhealthy while it runs": {func(w *world) {
			w.setService("w1", state.Service{ID: "ext-bgp", State: state.ServiceRunning, Unhealthy: true, HealthMessage: "service not running"})
		}, nil},
		"a start that a reboot has cut short": {func(w *world) {
			w.setStage("w1", "rebooting", 10*time.Second)
			w.setService("w1", state.Service{ID: "kubelet", State: "Failed", LastEvent: "Condition failed: context canceled"})
		}, []string{"node_in_maintenance rebooting"}},
		"a start that Talos has given up": {func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Failed", LastEvent: "Condition failed: context canceled"})
		}, []string{"service_unhealthy start_abandoned"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthyWorld()
			test.change(w)
			var roots []string
			for _, f := range slices.DeleteFunc(check.Run(w.cluster(), Checks).Findings, func(f finding.Finding) bool { return f.CausedBy != "" }) {
				roots = append(roots, fmt.Sprint(f.Problem, " ", f.Cause))
			}
			if roots = slices.Compact(roots); !slices.Equal(roots, test.roots) {
				t.Errorf("roots are %q, want %q", roots, test.roots)
			}
		})
	}
}
