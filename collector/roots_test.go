package collector

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// linkStory has two changes that both give the root and the effect. Only the first links them.
type linkStory struct {
	root, effect  finding.Problem
	linked, apart func(*world)
}

func tellLinks(t *testing.T, stories map[string]linkStory) {
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			for want, change := range map[bool]func(*world){true: s.linked, false: s.apart} {
				w := healthyWorld()
				change(w)
				got := w.judge(t)
				findings := check.Run(w.cluster(), Checks).Findings
				root := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.Problem == s.root })
				effect := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.Problem == s.effect })
				if root < 0 || effect < 0 || (findings[effect].CausedBy == findings[root].ID) != want {
					t.Errorf("want them linked: %t\nfindings %q\nlinks %q", want, got.findings, got.links)
				}
			}
		})
	}
}

func (w *world) awaitCNI(nodes ...string) {
	for _, node := range nodes {
		w.node(node).Ready, w.node(node).ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
	}
}

func (w *world) unscheduleCoreDNS(message string) {
	dns := w.pod("coredns-w1")
	dns.Node, dns.Health = "", state.PodHealth{Phase: corev1.PodPending, Message: message}
	if message != "" {
		dns.Health.Waiting = corev1.PodReasonUnschedulable
	}
}

func TestWhatAFailingControllerHoldsUp(t *testing.T) {
	holdUp := func(controller, message, service, event string) func(*world) {
		return func(w *world) {
			w.setStage("w1", "booting", 10*time.Minute)
			w.failControllerWith("w1", controller, message)
			w.setService("w1", state.Service{ID: service, State: "Waiting", LastEvent: event})
		}
	}
	noModule := func(module, file string) func(*world) {
		return holdUp("runtime.KernelModuleSpecController", `error loading module "`+module+`": module not found`, "ext-agent", `Waiting for file "`+file+`" to exist`)
	}
	const noMount, awaitsVolume = `failed to mount "u-db": invalid argument`, `Waiting for volume "/var/lib" to be mounted`
	refuseLink := func(message string) func(*world) {
		return func(w *world) {
			w.network("w1").Links[1].Master = "bond0"
			w.failControllerWith("w1", "network.LinkSpecController", message)
		}
	}
	withoutEtcd := func(controller string) func(*world) {
		return func(w *world) {
			w.keepControlPlanes(1)
			w.setService("cp1", state.Service{ID: "etcd", State: "Waiting", LastEvent: "Waiting for etcd spec"})
			w.failControllerWith("cp1", controller, "the widget is stuck")
		}
	}
	download := func(url string) func(*world) {
		return func(w *world) {
			w.removeAddon(state.Flannel)
			w.awaitCNI(everyNode...)
			w.failControllerWith("cp1", "k8s.ExtraManifestController", `error downloading "`+url+`": bad response code: 404`)
		}
	}
	inline := func(id string) func(*world) {
		return func(w *world) {
			w.removeAddon(state.Flannel)
			w.awaitCNI(everyNode...)
			bootstrap := w.machine("cp1").Bootstrap.Data
			bootstrap.Manifests = append(bootstrap.Manifests, state.Manifest{ID: id})
			w.failControllerWith("cp1", "k8s.ManifestApplyController", `no matches for kind "Monitor" in version "example.test/v1"`)
		}
	}
	tellLinks(t, map[string]linkStory{
		"the device of a module": {"controller_failing", "service_unhealthy", noModule("zfs", "/dev/zfs"), noModule("virtio_balloon", "/dev/virtio-ports/agent.0")},
		"a mount": {
			"controller_failing", "service_unhealthy", holdUp("block.MountController", noMount, "cri", awaitsVolume), holdUp("network.AddressSpecController", "no", "cri", awaitsVolume),
		},
		"a port of a bond": {
			"controller_failing", "link_down",
			refuseLink(`error enslaving/unslaving link "enp2s0" under "bond0": operation not permitted`), refuseLink(`error setting MTU for "enp2s0": invalid argument`),
		},
		"etcd":                  {"controller_failing", "etcd_member_unhealthy", withoutEtcd("etcd.SpecController"), withoutEtcd("runtime.KernelParamSpecController")},
		"its quorum":            {"controller_failing", "etcd_quorum_lost", withoutEtcd("etcd.SpecController"), withoutEtcd("runtime.KernelParamSpecController")},
		"the download of a CNI": {"controller_failing", "sandbox_failing", download("https://example.test/cilium.yaml"), download("https://example.test/metrics.yaml")},
		"the manifest of a CNI": {"manifest_not_applied", "sandbox_failing", inline("99-cilium"), inline("99-monitors")},
	})
}

func TestControllersThatCountInABoot(t *testing.T) {
	fail := func(controller string, booted time.Duration) func(*world) {
		return func(w *world) {
			w.setStage("w1", "booting", booted)
			w.failController("w1", controller, finding.Other, ago(booted), ago(time.Second))
		}
	}
	const booting = "warning node_in_maintenance booting w1"
	tell(t, []story{
		{name: "one of the machine", change: fail("network.LinkSpecController", 10*time.Minute), findings: []string{booting, "warning controller_failing other w1 network.LinkSpecController"}},
		{name: "but not in the first minutes", change: fail("network.LinkSpecController", 3*time.Minute), findings: []string{booting}},
		{name: "one that waits for Kubernetes", change: fail("k8s.EndpointController", 10*time.Minute), findings: []string{booting}},
	})
}

func TestWhatAMachineTakesDown(t *testing.T) {
	stopAt := func(task string) func(*world) {
		return func(w *world) {
			w.keepControlPlanes(1)
			w.setStage("cp1", "booting", time.Hour)
			w.logKernel("cp1", ago(50*time.Minute), "[talos] task "+task+" (1/1): starting")
			w.setService("cp1", state.Service{ID: "kubelet", State: "Initialized"})
			w.setService("cp1", state.Service{ID: "etcd", State: "Initialized"})
		}
	}
	withoutQuorum := func(service string) func(*world) {
		return func(w *world) {
			w.keepControlPlanes(1)
			w.crashService("cp1", service, "containerd: failed to load TOML: unterminated table")
			w.setService("cp1", state.Service{ID: "etcd", State: "Waiting", LastEvent: `Waiting for service "cri" to be "up"`})
		}
	}
	kill := func(process string) func(*world) {
		return func(w *world) {
			w.logKernel("w1", ago(time.Minute), "Out of memory: Killed process 90 ("+process+") total-vm:900kB")
			w.pod("flannel-w1").Health = crashing
		}
	}
	shrink := func(memory, disk uint64) func(*world) {
		return func(w *world) {
			kill("java")(w)
			w.machine("w1").MemoryBytes.Data, w.machine("w1").Disk.Data.Bytes = memory, disk
		}
	}
	fill := func(message string) func(*world) {
		return func(w *world) {
			w.machine("w1").Filesystems.Data[0].Available = 0
			w.node("w1").Ready, w.node("w1").ReadyMessage = corev1.ConditionFalse, message
		}
	}
	hang := func(stage string) func(*world) {
		return func(w *world) {
			w.setStage("w1", stage, 12*time.Minute)
			w.logKernel("w1", ago(time.Minute), "[talos] task stopAllPods (1/1): failed: failed stopping pod shop/db-0: context deadline exceeded")
			w.repeatKernel("w1", 15*time.Second, "libceph: mon1 (2)10.96.4.4:3300 connect error")
		}
	}
	bind := func(message string) func(*world) {
		return func(w *world) {
			setAddress(w.machine("cp2"), "192.0.2.22/24")
			w.crashService("cp2", "etcd", etcdLine(time.Second, "fatal", "discovery failed", message))
		}
	}
	split := func(members int) func(*world) {
		return func(w *world) {
			w.network("cp1").VIPs, w.network("cp3").VIPs = []string{"192.0.2.100"}, []string{"192.0.2.100"}
			w.eachControlPlane(func(n *state.TalosNode) {
				if list := &n.Etcd.Members.Data; n.Name == "cp3" {
					*list = (*list)[3-members:]
				} else {
					*list = (*list)[:2]
				}
			})
		}
	}
	unregister := func(message string) func(*world) {
		return func(w *world) {
			w.kube.Nodes.Data = w.kube.Nodes.Data[:4]
			w.machine("w2").Controllers.Data = []state.ControllerFailure{{Controller: "k8s.NodeApplyController", Cause: finding.Cause(message), Count: 9, First: ago(time.Hour), Last: now}}
		}
	}
	tellLinks(t, map[string]linkStory{
		"a boot that stops before the services": {"machine_stuck", "service_unhealthy", stopAt("writeUserFiles"), stopAt("startAllServices")},
		"and so before etcd":                    {"machine_stuck", "etcd_quorum_lost", stopAt("writeUserFiles"), stopAt("startAllServices")},
		"no runtime, no quorum":                 {"service_unhealthy", "etcd_quorum_lost", withoutQuorum("cri"), withoutQuorum("ext-agent")},
		"a victim by the name of its program":   {"out_of_memory", "cni_agent_down", kill("flanneld"), kill("java")},
		"too little memory":                     {"node_undersized", "out_of_memory", shrink(512<<20, 20<<30), shrink(4<<30, 1<<30)},
		"a full disk":                           {"volume_full", "node_not_ready", fill("write /var/lib/a: no space left on device"), fill("PLEG is not healthy")},
		"pods that do not stop":                 {"storage_stalled", "machine_stuck", hang("rebooting"), hang("booting")},
		"an address that etcd cannot bind": {
			"etcd_address_wrong", "etcd_member_unhealthy", bind("listen tcp 192.0.2.2:2380: bind: cannot assign requested address"), bind("walpb: crc mismatch"),
		},
		"two clusters, one VIP":        {"etcd_members_differ", "vip_held_twice", split(1), split(3)},
		"a kubelet with no credential": {"node_unregistered", "controller_failing", unregister("kubelet_unauthorized"), unregister("other")},
	})
}

func TestWhatKeepsAnAddonFromRunning(t *testing.T) {
	press := func(taint string) func(*world) {
		return func(w *world) {
			w.press("w1", corev1.NodeDiskPressure)
			w.unscheduleCoreDNS("0/5 nodes are available: 5 node(s) had untolerated taint {" + taint + ": }")
		}
	}
	cordon := func(nodes ...string) func(*world) {
		return func(w *world) {
			w.unscheduleCoreDNS("0/5 nodes are available")
			for _, node := range nodes {
				w.node(node).Cordoned = true
			}
		}
	}
	crash := func(name string, nodes ...string) func(*world) {
		return func(w *world) {
			for _, node := range nodes {
				w.crashCorePod(node, name, "Error: unknown flag: --policy")
			}
			w.unscheduleCoreDNS("")
			w.awaitCNI("w2")
			w.deletePod("flannel-w2")
		}
	}
	loseAgent := func(node string) func(*world) {
		return func(w *world) { w.pod("flannel-"+node).Health, w.pod("coredns-w1").Health.Ready = crashing, false }
	}
	withoutMetrics := func(w *world) {
		w.kube.APIServices.Data = []*state.APIService{{Name: "v1beta1.metrics.k8s.io", Reason: "MissingEndpoints"}}
	}
	ask := func(nodes ...string) func(*world) {
		return func(w *world) {
			withoutMetrics(w)
			for _, node := range nodes {
				w.kube.ServingCSRs.Data = append(w.kube.ServingCSRs.Data, &state.ServingCSR{Name: "csr-" + node, Node: node, Created: ago(10 * time.Minute), Pending: true})
			}
		}
	}
	diagnose := func(nodes ...string) func(*world) {
		return func(w *world) {
			withoutMetrics(w)
			for _, node := range nodes {
				w.machine(node).Diagnostics.Data = []state.Diagnostic{{ID: state.KubeletCSRDiagnostic}}
			}
		}
	}
	all := everyNode[:3]
	tellLinks(t, map[string]linkStory{
		"pressure":                {"node_under_pressure", "addon_not_ready", press(corev1.TaintNodeDiskPressure), press("dedicated")},
		"cordons":                 {"node_in_maintenance", "addon_not_ready", cordon(everyNode...), cordon("cp1")},
		"no scheduler":            {"static_pod_not_running", "addon_not_ready", crash("kube-scheduler", all...), crash("kube-scheduler", "cp1")},
		"no controller manager":   {"static_pod_not_running", "sandbox_failing", crash("kube-controller-manager", all...), crash("kube-controller-manager", "cp1")},
		"the agent beside it":     {"cni_agent_down", "addon_not_ready", loseAgent("w1"), loseAgent("w2")},
		"no serving certificates": {"kubelet_csr_pending", "apiservice_unavailable", ask(everyNode...), ask("cp1")},
		"as Talos tells":          {"diagnostic_raised", "apiservice_unavailable", diagnose(everyNode...), diagnose("cp1")},
	})
}
