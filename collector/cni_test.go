package collector

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	noSubnetEnv = &state.SandboxFailure{Cause: cause.FlannelSubnetEnvMissing, Plugin: "flannel", Message: "no subnet.env"}
	crashing    = state.PodHealth{Phase: corev1.PodRunning, Waiting: "CrashLoopBackOff", Restarts: 9}
)

func (w *world) stick(node string, failure *state.SandboxFailure) *state.StuckPod {
	pod := &state.StuckPod{Namespace: "shop", Name: fmt.Sprint("web-", len(w.kube.StuckPods.Data)), Node: node, Since: ago(time.Minute), Failure: failure}
	w.kube.StuckPods.Data = append(w.kube.StuckPods.Data, pod)
	return pod
}

func (w *world) deletePod(name string) {
	w.kube.AddonPods.Data = slices.DeleteFunc(w.kube.AddonPods.Data, func(pod *state.AddonPod) bool { return pod.Name == name })
}

func TestSandboxes(t *testing.T) {
	w1 := []string{"w1"}
	tell(t, []story{{
		name: "flannel, whose agent crashes and takes CoreDNS with it",
		change: func(w *world) {
			for range 7 {
				w.stick("w1", noSubnetEnv)
			}
			dns := w.stick("w1", noSubnetEnv)
			dns.Namespace, dns.Name, w.pod("coredns-w1").Health.Ready = "kube-system", "coredns-w1", false
			w.pod("flannel-w1").Health = crashing
		},
		findings: []string{"warning sandbox_failing flannel_subnet_env_missing w1 DaemonSet/kube-system/kube-flannel flannel", "warning cni_agent_down crash_loop w1 flannel"},
		series:   series{"cni_sandbox_failing_pods{w1,flannel,flannel_subnet_env_missing}": 8, "cni_agent_ready{w1,flannel}": 0, "check_passing{coredns_ready}": 0},
		says:     []string{"shop/web-4 and 3 more", "spec.nodeName=w1"},
	}, {
		name: "the agent is not blamed for the runtime",
		change: func(w *world) {
			w.stick("w1", &state.SandboxFailure{Cause: cause.RuntimeHandlerMissing})
			w.pod("flannel-w1").Health = crashing
		},
		findings: []string{"warning sandbox_failing runtime_handler_missing w1", "warning cni_agent_down crash_loop w1 flannel"},
	}, {
		name: "most nodes",
		change: func(w *world) {
			for _, node := range []string{"cp1", "w1", "w2"} {
				w.stick(node, noSubnetEnv)
			}
		},
		findings: []string{
			"critical sandbox_failing flannel_subnet_env_missing cp1 flannel", "critical sandbox_failing flannel_subnet_env_missing w1 flannel",
			"critical sandbox_failing flannel_subnet_env_missing w2 flannel",
		},
	}, {
		name:   "too young",
		change: func(w *world) { w.stick("w1", noSubnetEnv).Since = ago(29 * time.Second) },
	}, {
		name: "age is by the cluster's clock",
		change: func(w *world) {
			w.kube.ClockOffset = -5 * time.Minute
			w.stick("w1", noSubnetEnv).Since = ago(5*time.Minute + 10*time.Second)
		},
	}, {
		name: "waiting for a volume or an image, even beside a failure",
		change: func(w *world) {
			w.stick("w1", nil).Wait = state.WaitsForVolume
			w.stick("w1", nil).Wait = state.WaitsForImage
			w.stick("w1", noSubnetEnv)
		},
		findings: []string{"warning sandbox_failing flannel_subnet_env_missing w1 flannel"},
	}, {
		name:   "perhaps waiting for a volume",
		change: func(w *world) { w.stick("w1", nil).MayWaitForVolume = true },
		logs:   w1,
	}, {
		name: "a CoreDNS pod that has only just been made",
		change: func(w *world) {
			dns := w.stick("w1", nil)
			dns.Namespace, dns.Name, dns.Since, w.pod("coredns-w1").Health.Ready = "kube-system", "coredns-w1", ago(5*time.Second), false
		},
	}, {
		name:     "silent events",
		change:   func(w *world) { w.stick("w1", nil).Wait = state.NothingShown },
		findings: []string{"warning sandbox_failing unknown w1"}, logs: w1,
	}, {
		name: "silent events, and a kubelet log",
		change: func(w *world) {
			w.stick("w1", nil).Wait = state.WaitsForSandbox
			w.logKubelet("w1", now, "Failed to create sandbox for pod", "shop/web-0", `plugin type="calico" failed (add): failed to allocate for range 0: no IP addresses available in range set`)
		},
		findings: []string{"warning sandbox_failing ip_exhausted w1 calico"}, logs: w1,
	}, {
		name: "a node with no CNI and no pod",
		change: func(w *world) {
			w.node("w2").Ready, w.node("w2").ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
		},
		findings: []string{"warning sandbox_failing cni_not_initialized w2"},
		series:   series{"cni_not_initialized{w2}": 1, "node_check_failing{nodes_ready,w2}": 1},
	}, {
		name: "pods of a dead node",
		change: func(w *world) {
			w.stick("w2", noSubnetEnv)
			w.powerOff("w2")
			w.pod("kube-proxy-w2").Health.Ready = false
		},
		findings: []string{"warning apid_down node_down w2 apid"}, unchecked: "cni w2",
	}, {
		name: "the agent is not blamed for another plugin",
		change: func(w *world) {
			w.stick("w1", &state.SandboxFailure{Cause: cause.IPExhausted, Plugin: "aws-cni"})
			w.pod("flannel-w1").Health = crashing
		},
		findings: []string{"warning sandbox_failing ip_exhausted w1 aws-cni", "warning cni_agent_down crash_loop w1 flannel"},
	}})
}

func TestSandboxesOfOneWorkload(t *testing.T) {
	noHandler := &state.SandboxFailure{Cause: cause.RuntimeHandlerMissing, Message: `no runtime for "gvsior" is configured`}
	badSysctl := &state.SandboxFailure{Cause: cause.RuntimeCreateFailed}
	everywhere := func(w *world, daemonSet, class string, failure *state.SandboxFailure) {
		for _, n := range w.kube.Nodes.Data {
			pod := w.stick(n.Name, failure)
			pod.Owner, pod.RuntimeClass = state.Owner{Kind: "DaemonSet", Name: daemonSet}, class
		}
	}
	onEach := func(format string) (findings []string) {
		for _, n := range healthyWorld().kube.Nodes.Data {
			findings = append(findings, fmt.Sprintf(format, n.Name))
		}
		return findings
	}
	const scanner = "warning sandbox_failing runtime_handler_missing scanner DaemonSet/shop/scanner"
	tell(t, []story{{
		name:     "a bad runtimeClassName",
		change:   func(w *world) { everywhere(w, "scanner", "gvsior", noHandler) },
		findings: []string{scanner}, series: series{"cni_sandbox_failing_pods{w1,,runtime_handler_missing}": 1},
		says: []string{"runtimeClassName gvsior", "kubectl -n shop get DaemonSet scanner", "cp1, cp2"},
	}, {
		name: "two such workloads, and a fault of one node",
		change: func(w *world) {
			everywhere(w, "scanner", "gvsior", noHandler)
			everywhere(w, "tracer", "kata", noHandler)
			w.stick("w1", noSubnetEnv)
		},
		findings: []string{
			scanner, "warning sandbox_failing runtime_handler_missing tracer DaemonSet/shop/tracer", "warning sandbox_failing flannel_subnet_env_missing w1 flannel",
		},
	}, {
		name: "pods with no owner",
		change: func(w *world) {
			for _, n := range w.kube.Nodes.Data {
				w.stick(n.Name, noHandler)
			}
		},
		findings: onEach("warning sandbox_failing runtime_handler_missing %s"),
	}, {
		name:     "a sysctl that the runtime refuses",
		change:   func(w *world) { everywhere(w, "tuner", "", badSysctl) },
		findings: []string{"warning sandbox_failing runtime_create_failed tuner DaemonSet/shop/tuner"},
	}, {
		name:     "a runtime that refuses every workload",
		change:   func(w *world) { everywhere(w, "tuner", "", badSysctl); everywhere(w, "logs", "", badSysctl) },
		findings: onEach("critical sandbox_failing runtime_create_failed %s"),
	}, {
		name:     "a dead CNI that only one workload has met",
		change:   func(w *world) { everywhere(w, "scanner", "gvisor", noSubnetEnv) },
		findings: onEach("critical sandbox_failing flannel_subnet_env_missing %s flannel"),
	}})
}

func TestAWorkloadsFaultIsOneWarningThatNamesIt(t *testing.T) {
	tellAlerts(t, []alertStory{{
		name: "on every node", lasts: 5 * minute, fires: []firing{after(105*second, "SandboxFailing")}, says: "DaemonSet/shop/scanner",
		changes: []change{always(func(s *scene) {
			for _, n := range s.kube.Nodes.Data {
				s.stick(n.Name, &state.SandboxFailure{Cause: cause.RuntimeHandlerMissing}).Owner = state.Owner{Kind: "DaemonSet", Name: "scanner"}
			}
		})},
	}})
}

func TestWhichPodsAndNodesCount(t *testing.T) {
	workers := func(w *world) { w.stick("w1", noSubnetEnv); w.stick("w2", noSubnetEnv) }
	const w1, w2 = " sandbox_failing flannel_subnet_env_missing w1 flannel", " sandbox_failing flannel_subnet_env_missing w2 flannel"
	tell(t, []story{{
		name: "every node that takes workloads",
		change: func(w *world) {
			workers(w)
			for _, n := range w.kube.Nodes.Data[:3] {
				n.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
			}
			w.node("w1").Taints = []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}}
		},
		findings: []string{"critical" + w1, "critical" + w2},
	}, {
		name: "the same nodes, where control planes take them too", change: workers, findings: []string{"warning" + w1, "warning" + w2},
	}, {
		name: "a virtual node, which runs no sandbox and no agent",
		change: func(w *world) {
			w.node("w2").Virtual = true
			w.stick("w2", nil)
			w.pod("flannel-w2").Health, w.pod("kube-proxy-w2").Health = state.PodHealth{Phase: corev1.PodPending}, state.PodHealth{Phase: corev1.PodPending}
		},
	}, {
		name: "between two pods of a CronJob, with a dead agent",
		change: func(w *world) {
			w.stick("w1", noSubnetEnv).Gone = true
			w.stick("w1", noSubnetEnv).Gone = true
			w.pod("flannel-w1").Health = crashing
		},
		findings: []string{"warning sandbox_failing flannel_subnet_env_missing w1 DaemonSet/kube-system/kube-flannel flannel", "warning cni_agent_down crash_loop w1 flannel"},
		series:   series{"cni_sandbox_failing_pods{w1,flannel,flannel_subnet_env_missing}": 1},
		says:     []string{"keep being replaced"},
	}, {
		name:     "the fix is aimed at a pod that exists",
		change:   func(w *world) { w.stick("w1", noSubnetEnv).Gone = true; w.stick("w1", noSubnetEnv) },
		findings: []string{"warning" + w1}, says: []string{"shop/web-1"}, omits: []string{"web-0"},
	}})
}

func TestAgentsAndAddons(t *testing.T) {
	tell(t, []story{{
		name:     "absent agent",
		change:   func(w *world) { w.deletePod("flannel-w2") },
		findings: []string{"warning cni_agent_down pod_absent w2 flannel"},
	}, {
		name: "a node that the agent does not select",
		change: func(w *world) {
			w.deletePod("flannel-w2")
			w.kube.Workloads.Data[0].Placement.NodeSelector = map[string]string{"kubernetes.io/os": "linux"}
		},
		series: series{"cni_agent_ready{w2,flannel}": absent},
	}, {
		name: "a taint that it does not tolerate, and one that needs no toleration",
		change: func(w *world) {
			w.deletePod("flannel-w1")
			w.deletePod("flannel-w2")
			w.kube.Workloads.Data[0].Placement.Tolerations = nil
			w.node("w1").Taints = []corev1.Taint{{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule}}
			w.node("w2").Taints = []corev1.Taint{{Key: "virtual", Effect: corev1.TaintEffectNoSchedule}}
		},
		findings: []string{"warning cni_agent_down pod_absent w1 flannel"},
	}, {
		name:     "the last CoreDNS",
		change:   func(w *world) { w.pod("coredns-w1").Health = state.PodHealth{Waiting: "ImagePullBackOff"} },
		findings: []string{"critical addon_not_ready image_pull w1 coredns"},
	}, {
		name:     "a kube-proxy left over from a shutdown",
		change:   func(w *world) { w.pod("kube-proxy-w1").Health = state.PodHealth{Phase: corev1.PodFailed} },
		findings: []string{"warning addon_not_ready pod_absent kube-proxy"},
		series:   series{"addon_failing_pods{kube-proxy}": 1, "check_passing{kube_proxy_ready}": 0},
	}, {
		name: "a namesake in a tenant's namespace, as a virtual cluster makes",
		change: func(w *world) {
			w.kube.AddonPods.Data = append(w.kube.AddonPods.Data, &state.AddonPod{Addon: state.CoreDNS, Namespace: "tenant", Name: "coredns-x", Node: "w2", Health: crashing})
		},
		series: series{"check_passing{coredns_ready}": 1},
	}, {
		name:     "which does not stand in for the real one either",
		change:   func(w *world) { w.pod("coredns-w1").Namespace = "tenant" },
		findings: []string{"critical addon_not_ready pod_absent coredns"},
	}})
}
