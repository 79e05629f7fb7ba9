package collector

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func runtimeLine(age time.Duration, level, message, err string) string {
	return fmt.Sprintf(`{"error":%q,"level":%q,"msg":%q,"time":%q}`, err, level, message, ago(age).Format(time.RFC3339Nano))
}

func TestARuntimeThatRunsIsFollowed(t *testing.T) {
	runs := func(w *world, log ...string) {
		w.setService("w1", state.Service{ID: "cri", State: state.ServiceRunning, Healthy: true, Started: ago(time.Hour)})
		w.log("w1", state.ServiceLog("cri"), log...)
	}
	unserved := func(log string) func(*world) {
		return func(w *world) {
			runs(w, log)
			w.crashService("w1", "kubelet", kubeletError(time.Second, "command failed", "failed to run Kubelet: unknown service runtime.v1.RuntimeService"))
		}
	}
	stalled := func(message, err string) func(*world) {
		return func(w *world) {
			runs(w, forMinutes(func(age time.Duration) string { return runtimeLine(age, "error", message, err) })...)
			n := w.node("w1")
			n.Ready, n.ReadySince, n.ReadyMessage = corev1.ConditionFalse, ago(time.Hour), "container runtime is down"
		}
	}
	const badConfig = `invalid plugin config: no corresponding runtime configured for default_runtime_name = "gpu"`
	tell(t, []story{{
		name: "its CRI plugin did not load, an hour ago", change: unserved(runtimeLine(time.Hour, "warning", "failed to load plugin", badConfig)),
		findings: []string{"warning service_unhealthy config_invalid w1 kubelet"}, says: []string{"unknown service runtime.v1", "cri: failed to load plugin: invalid plugin config"},
	}, {
		name: "that was in an earlier run", change: unserved(runtimeLine(2*time.Hour, "warning", "failed to load plugin", badConfig)),
		findings: []string{"warning service_unhealthy runtime_down w1 kubelet"},
	}, {
		name: "a plugin that nothing needs", change: unserved(runtimeLine(time.Hour, "warning", "failed to load plugin", "devmapper not configured")),
		findings: []string{"warning service_unhealthy runtime_down w1 kubelet"},
	}, {
		name: "it has no files left", change: stalled("accept on the socket", "accept4: too many open files"),
		findings: []string{"warning node_not_ready too_many_open_files w1 kubelet"},
	}, {
		name: "the error of a container is only quoted", change: stalled("copy of the output", "open /var/log/pods/a/0.log: permission denied"),
		findings: []string{"warning node_not_ready runtime_down w1 kubelet"}, says: []string{"cri: copy of the output"},
	}})
}

func (w *world) removeAddon(addon state.Addon) {
	w.kube.Workloads.Data = slices.DeleteFunc(w.kube.Workloads.Data, func(workload *state.Workload) bool { return workload.Addon == addon })
	w.kube.AddonPods.Data = slices.DeleteFunc(w.kube.AddonPods.Data, func(pod *state.AddonPod) bool { return pod.Addon == addon })
}

func TestTheServiceOfTheAPIServerIsFollowed(t *testing.T) {
	call := func(w *world, pod, address string) {
		w.crashAddonPod(pod, "main", klogError(fmt.Sprintf(`Unable to contact k8s api-server: Get "https://%s/version": dial tcp %[1]s: i/o timeout`, address)))
	}
	onlyCilium := func(w *world) {
		w.removeAddon(state.KubeProxy)
		w.kube.Workloads.Data[0].Addon = state.Cilium
		for _, node := range everyNode {
			w.pod("flannel-" + node).Addon = state.Cilium
		}
	}
	proxyLogs := func(text string) func(*world) {
		return func(w *world) {
			call(w, "coredns-w1", "10.96.0.1:443")
			w.log("w1", state.ContainerLog("kube-system", "kube-proxy-w1", "kube-proxy"), forMinutes(func(age time.Duration) string { return containerLine(age, klogError(text)) })...)
		}
	}
	const noAPIServer = "critical addon_not_ready apiserver_unreachable w1 coredns"
	tell(t, []story{{
		name: "Cilium was to replace kube-proxy, and calls the Service", change: func(w *world) { onlyCilium(w); call(w, "flannel-w2", "10.96.0.1:443") },
		findings: []string{"warning cni_agent_down no_service_proxy w2 cilium"}, says: []string{"k8sServiceHost"},
	}, {
		name: "or calls the endpoint", change: func(w *world) { onlyCilium(w); call(w, "flannel-w2", "192.0.2.100:443") },
		findings: []string{"warning cni_agent_down apiserver_unreachable w2 cilium"},
	}, {
		name: "or may well lead CoreDNS there", change: func(w *world) { onlyCilium(w); call(w, "coredns-w1", "10.96.0.1:443") }, findings: []string{noAPIServer},
	}, {
		name: "flannel does not", change: func(w *world) { w.removeAddon(state.KubeProxy); call(w, "coredns-w1", "10.96.0.1:443") },
		findings: []string{"critical addon_not_ready no_service_proxy w1 coredns"},
	}, {
		name: "kube-proxy is ready, and writes no rules", change: proxyLogs(`"Failed to execute iptables-restore" err="exit status 2: Extension MARK revision 0 not supported"`),
		findings: []string{"critical addon_not_ready service_proxy_failing w1 coredns"}, says: []string{"10.96.0.1:443: i/o timeout", "kube-proxy: Failed to execute"},
	}, {
		name: "for a reason that is not known", change: proxyLogs(`"nftables sync failed" err="the widget is stuck"`),
		findings: []string{"critical addon_not_ready service_proxy_failing w1 coredns"},
	}, {
		name: "any other error of it is only quoted", change: proxyLogs(`"Could not delete a stale connection" err="it is gone"`),
		findings: []string{noAPIServer}, says: []string{"kube-proxy: Could not delete"},
	}})
}

func TestALeaseThatFlapsIsFollowed(t *testing.T) {
	flap := func(more func(*world)) func(*world) {
		return func(w *world) { w.kube.Leases.Data[1].RecentTransitions = 9; more(w) }
	}
	kill := func(age time.Duration) func(*world) {
		return flap(func(w *world) {
			w.staticPod("cp2", "kube-scheduler").Status.LastExit = state.Exit{Code: 137, Reason: "OOMKilled", At: ago(age)}
		})
	}
	syncs := func(count int) func(*world) {
		return flap(func(w *world) {
			w.log("cp2", state.ServiceLog("etcd"), slices.Repeat([]string{etcdLine(time.Minute, "warn", "slow fdatasync", "")}, count)...)
		})
	}
	found := func(why string) []string {
		return []string{"warning lease_flapping " + why + " kube-system/kube-scheduler"}
	}
	tell(t, []story{
		{name: "a leader runs out of memory", change: kill(time.Minute), findings: found("oom_killed"), says: []string{"on cp2"}},
		{name: "or did, long ago", change: kill(time.Hour), findings: found("unknown")},
		{name: "a slow disk", change: syncs(3), findings: found("etcd_disk_slow"), says: []string{"talosctl -n 192.0.2.2 logs etcd"}},
		{name: "one slow sync", change: syncs(1), findings: found("unknown")},
	})
}

func TestAKubeletThatIsAhead(t *testing.T) {
	upgrade := func(nodes ...string) func(*world) {
		return func(w *world) {
			for _, node := range nodes {
				w.node(node).KubeletVersion = "v1.35.0"
			}
		}
	}
	const differ = "info version_skew unknown kubelet"
	tell(t, []story{{
		name: "of the control plane",
		change: func(w *world) {
			upgrade("w2")(w)
			w.pod("flannel-w2").Health = state.PodHealth{Phase: corev1.PodPending, Waiting: "CreateContainerConfigError", Message: "services have not yet been read at least once"}
		},
		findings: []string{differ, "warning version_skew kubelet_ahead w2 kubelet", "warning cni_agent_down other w2 flannel"}, links: []string{"cni_agent_down w2 < version_skew w2"},
	}, {
		name: "of what was last read of an API server", change: upgrade("cp1", "cp2", "cp3", "w2"), findings: []string{differ},
	}})
}

func TestAKubeletThatIsAheadDoesNotStopTheUpgradeToIt(t *testing.T) {
	w := healthyWorld()
	w.node("w2").KubeletVersion = "v1.35.0"
	for _, f := range check.Run(w.beforeUpgrade(state.Upgrade{Kubernetes: "1.35"}), Checks).Findings {
		if f.Severity != finding.Info {
			t.Errorf("got %v", f.Labels)
		}
	}
}
