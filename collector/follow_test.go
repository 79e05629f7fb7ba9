package collector

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func kubeletError(age time.Duration, message, err string) string {
	return fmt.Sprintf(`{"ts":%d.5,"caller":"app/server.go:1","msg":%q,"err":%q}`, ago(age).UnixMilli(), message, err)
}

func etcdLine(age time.Duration, level, message, err string) string {
	return fmt.Sprintf(`{"level":%q,"ts":%q,"caller":"etcdserver/server.go:1","msg":%q,"error":%q}`, level, ago(age).Format(time.RFC3339Nano), message, err)
}

func machinedLine(age time.Duration, text string) string {
	at := ago(age)
	return at.Format("2006/01/02 15:04:05.000000") + " [talos] " + at.Format("2006/01/02 15:04:05 ") + text
}

func containerLine(age time.Duration, text string) string {
	return ago(age).Format(time.RFC3339Nano) + " stderr F " + text
}

// forMinutes repeats a line over the last three.
func forMinutes(line func(age time.Duration) string) (lines []string) {
	for age := 3 * time.Minute; age > 0; age -= 15 * time.Second {
		lines = append(lines, line(age))
	}
	return lines
}

func (w *world) setService(node string, service state.Service) {
	if service.EventAt.IsZero() {
		service.EventAt = ago(time.Minute)
	}
	service.Since = service.EventAt
	services := &w.machine(node).Services.Data
	*services = append(slices.DeleteFunc(*services, func(s state.Service) bool { return s.ID == service.ID }), service)
	if service.ID == state.EtcdService && service.State != state.ServiceRunning {
		w.machine(node).Etcd.Status.SetErr(state.ErrEtcdUnable)
		w.machine(node).Etcd.Members.SetErr(state.ErrEtcdUnable)
	}
}

func (w *world) crashService(node, id string, log ...string) {
	event := fmt.Sprintf(`Error running Containerd(%s), going to restart forever: task %[1]q failed: exit code 1`, id)
	w.setService(node, state.Service{ID: id, State: "Waiting", Unhealthy: true, LastEvent: event, LastExit: event, Exited: ago(time.Second)})
	w.log(node, state.ServiceLog(id), log...)
}

const pullError = `retrying error: failed to pull image "example.test/%s:v9": failed to resolve reference "example.test/%[1]s:v9": %s`

func TestServicesAreFollowed(t *testing.T) {
	preparing := state.Service{ID: "kubelet", State: "Preparing", LastEvent: "Running pre state"}
	looping := state.Service{ID: "kubelet", State: "Running", Healthy: true, Started: ago(20 * time.Second), Cycle: time.Minute}
	tell(t, []story{{
		name: "a stale checkpoint, and a run that has not got there yet",
		change: func(w *world) {
			w.crashService("w1", "kubelet",
				kubeletError(8*time.Second, "Failed to start ContainerManager", "start cpu manager error: could not restore state from checkpoint: checkpoint is corrupted"),
				fmt.Sprintf(`{"ts":%d.5,"msg":"Kubelet version","v":0}`, ago(time.Second).UnixMilli()),
				kubeletError(time.Second, "Failed to set rlimit on max file handles", "operation not permitted"))
		},
		findings: []string{"warning service_unhealthy cpu_manager_checkpoint w1 kubelet"}, says: []string{"checkpoint is corrupted", "cpu_manager_state"}, logs: []string{"w1"},
	}, {
		name:     "an empty binary",
		change:   func(w *world) { w.crashService("w1", "kubelet", "exec /usr/local/bin/kubelet: exec format error") },
		findings: []string{"warning service_unhealthy exec_format_error w1 kubelet"},
	}, {
		name: "the last fatal error is quoted, not the last line",
		change: func(w *world) {
			w.crashService("w1", "ext-backup", "panic: the widget is upside down, password=hunter2hunter2", "goroutine 1 [running]:", "shutting down")
		},
		findings: []string{"warning service_unhealthy other w1 ext-backup"}, says: []string{"ext-backup: panic: the widget is upside down"}, omits: []string{"shutting down", "hunter2"},
	}, {
		name: "the log of a kubelet that was told to stop says nothing",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Finished", LastEvent: "Service finished successfully"})
			w.log("w1", state.KubeletLog, kubeletError(time.Minute, "command failed", "unknown flag: --old"))
		},
		findings: []string{"warning service_unhealthy not_running w1 kubelet"}, logs: []string{},
	}, {
		name: "an old crash is not why a health check fails",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "udevd", State: "Running", Unhealthy: true, HealthMessage: "context deadline exceeded"})
			w.log("w1", state.ServiceLog("udevd"), etcdLine(time.Hour, "fatal", "cannot start", "listen tcp :80: bind: address already in use"))
		},
		findings: []string{"warning service_unhealthy health_check_failing w1 udevd"},
	}, {
		name: "a pull that only machined tells of",
		change: func(w *world) {
			w.setService("w1", preparing)
			w.log("w1", state.ServiceLog("machined"), machinedLine(59*time.Second, fmt.Sprintf(pullError, "kubelet", "example.test/kubelet:v9: not found")),
				machinedLine(50*time.Second, fmt.Sprintf(pullError, "kubelet-team/installer", "403 Forbidden")))
		},
		findings: []string{"warning service_unhealthy image_not_found w1 kubelet"}, says: []string{"example.test/kubelet:v9"},
	}, {
		name: "and one from before the service last started",
		change: func(w *world) {
			w.setService("w1", preparing)
			w.log("w1", state.ServiceLog("machined"), machinedLine(time.Hour, fmt.Sprintf(pullError, "kubelet", "example.test/kubelet:v9: not found")))
		},
		findings: []string{"warning service_unhealthy not_running w1 kubelet"},
	}, {
		name: "a pull that neither fails nor ends",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Preparing", LastEvent: "Running pre state", EventAt: ago(9 * time.Minute)})
		},
		findings: []string{"warning service_unhealthy image_pull_pending w1 kubelet"},
	}, {
		name: "a pull that Talos has given up",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Failed", LastEvent: `Failed to run pre stage: 1 error(s) occurred: failed to pull image "example.test/kubelet:v9": 429 Too Many Requests`})
		},
		findings: []string{"warning service_unhealthy registry_rate_limited w1 kubelet"}, logs: []string{},
	}, {
		name: "a start condition that failed",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Failed", LastEvent: "Condition failed: 1 error occurred: * resource HostnameStatuses.net.talos.dev(network/hostname@undefined) doesn't exist"})
		},
		findings: []string{"warning service_unhealthy network_not_ready w1 kubelet"}, says: []string{"HostnameStatuses"},
	}, {
		name: "an extension that waits for a device",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "ext-agent", State: "Waiting", LastEvent: `Waiting for file "/dev/virtio-ports/agent.0" to exist`})
		},
		findings: []string{"warning service_unhealthy device_missing w1 ext-agent"},
	}, {
		name: "an extension's one error, with no level",
		change: func(w *world) {
			const event = "Failed running service: exit code 1"
			w.setService("w1", state.Service{ID: "ext-vpn", State: "Failed", LastEvent: event, LastExit: event})
			w.log("w1", state.ServiceLog("ext-vpn"), "login failed for this machine", "bye")
		},
		findings: []string{"warning service_unhealthy other w1 ext-vpn"}, says: []string{"login failed"},
	}, {
		name: "one that has no health check, and exits after a minute each time",
		change: func(w *world) {
			w.setService("w1", state.Service{
				ID: "ext-vpn", State: "Running", Started: ago(58 * time.Second), Cycle: 65 * time.Second, LastExit: "going to restart forever: task failed", Exited: ago(63 * time.Second),
			})
			w.log("w1", state.ServiceLog("ext-vpn"), ago(64*time.Second).Format("2006/01/02 15:04:05")+" failed to log in: no answer")
		},
		findings: []string{"warning service_unhealthy other w1 ext-vpn"}, says: []string{"failed to log in"},
	}, {
		name: "the runtime takes the kubelet with it",
		change: func(w *world) {
			w.crashService("w1", "cri", "containerd: failed to load TOML: /etc/cri/conf.d/cri.toml: (9, 1): unterminated table")
			w.crashService("w1", "kubelet", kubeletError(time.Second, "command failed", "failed to run Kubelet: validate service connection: validate CRI v1 runtime API for endpoint"))
		},
		findings: []string{"warning service_unhealthy config_invalid w1 cri", "warning service_unhealthy runtime_down w1 kubelet"},
		links:    []string{"service_unhealthy w1 < service_unhealthy w1"},
	}, {
		name: "a controller keeps the kubelet from ever starting, among those that fail in any boot",
		change: func(w *world) {
			w.machine("w1").Machine.Data = state.Machine{Stage: "booting", StageSince: ago(10 * time.Minute), Booted: ago(10 * time.Minute)}
			w.setService("w1", state.Service{ID: "kubelet", State: "Initialized"})
			w.failController("w1", "k8s.KubeletSpecController", "other", ago(9*time.Minute), ago(time.Second))
			w.failController("w1", "k8s.NodeApplyController", "other", ago(9*time.Minute), ago(time.Second))
		},
		findings: []string{
			"warning controller_failing other w1 k8s.KubeletSpecController", "warning service_unhealthy not_running w1 kubelet", "warning node_in_maintenance booting w1",
		},
		links: []string{"service_unhealthy w1 < controller_failing w1"},
	}, {
		name: "a wait that every start has",
		change: func(w *world) {
			w.setService("w1", state.Service{ID: "kubelet", State: "Waiting", LastEvent: "Waiting for time sync, network", EventAt: ago(2 * time.Second)})
			w.setService("w2", state.Service{ID: "kubelet", State: "Waiting", LastEvent: "Waiting for time sync, network"})
		},
		findings: []string{"warning service_unhealthy not_running w1 kubelet", "warning service_unhealthy network_not_ready w2 kubelet"},
	}, {
		name: "a kubelet that Talos keeps restarting",
		change: func(w *world) {
			w.setService("w1", looping)
			w.log("w1", state.ServiceLog("controller-runtime"), ago(25*time.Second).Format(time.RFC3339Nano)+
				` WARN node IP skipped, please name a subnet {"component": "controller-runtime", "controller": "k8s.NodeIPController", "address": "192.0.2.200"}`)
		},
		findings: []string{"warning service_unhealthy node_ip_changing w1 kubelet"}, says: []string{"every 1m0s", "192.0.2.200", "validSubnets"}, series: series{"service_healthy{w1,kubelet}": 1},
	}, {
		name: "for no reason that is logged", change: func(w *world) { w.setService("w1", looping) },
		findings: []string{"warning service_unhealthy restart_loop w1 kubelet"},
	}, {
		name:   "and has left alone since",
		change: func(w *world) { w.setService("w1", looping); w.service("w1", "kubelet").Started = ago(2 * time.Minute) },
	}})
}

func TestKubeletsThatDoNotGetThroughAreFollowed(t *testing.T) {
	refused := func(age time.Duration) string {
		return kubeletError(age, "Failed while requesting a signed certificate from the control plane", "cannot create certificate signing request: Unauthorized")
	}
	unregister := func(w *world) { w.kube.Nodes.Data = w.kube.Nodes.Data[:4] }
	tell(t, []story{{
		name:     "a refused token",
		change:   func(w *world) { unregister(w); w.log("w2", state.KubeletLog, forMinutes(refused)...) },
		findings: []string{"warning node_unregistered bootstrap_token_refused w2 w2"},
	}, {
		name: "the first seconds of any kubelet",
		change: func(w *world) {
			unregister(w)
			w.log("w2", state.KubeletLog, refused(9*time.Second), refused(5*time.Second))
		},
		findings: []string{"warning node_unregistered unknown w2 w2"},
	}, {
		name: "or all that a busy log still holds of one that has run for long",
		change: func(w *world) {
			unregister(w)
			w.service("w2", "kubelet").Started = ago(time.Hour)
			w.log("w2", state.KubeletLog, refused(40*time.Second), refused(8*time.Second))
		},
		findings: []string{"warning node_unregistered bootstrap_token_refused w2 w2"},
	}, {
		name: "with Talos alone",
		change: func(w *world) {
			w.kube, w.machine("w2").Machine.Data.Unmet = nil, []state.Condition{{Name: "nodeReady"}}
			w.log("w2", state.KubeletLog, forMinutes(refused)...)
		},
		findings: []string{"warning machine_not_ready bootstrap_token_refused w2 nodeReady"},
	}, {
		name: "silent, since the endpoint has a certificate for other names",
		change: func(w *world) {
			w.node("w2").Ready = corev1.ConditionUnknown
			w.log("w2", state.KubeletLog, forMinutes(func(age time.Duration) string {
				return kubeletError(age, "Failed to ensure lease exists, will retry", `Get "https://k8s.example.test:6443/apis": tls: failed to verify certificate: x509: certificate is valid for kubernetes, not k8s.example.test`)
			})...)
		},
		findings: []string{"warning node_not_ready certificate_name_mismatch w2 kubelet"},
	}, {
		name: "not ready, in its own words",
		change: func(w *world) {
			w.node("w2").Ready, w.node("w2").ReadyMessage = corev1.ConditionFalse, "PLEG is not healthy: pleg was last seen active 4m ago; threshold is 3m0s"
		},
		findings: []string{"warning node_not_ready runtime_down w2 kubelet"}, logs: []string{},
	}})
}

func TestEtcdIsFollowed(t *testing.T) {
	dropMember := func(w *world) {
		w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data = n.Etcd.Members.Data[:2] })
	}
	cleanExit := state.Service{ID: "etcd", State: "Waiting", LastEvent: "Runner Containerd(etcd) exited without error, going to restart it"}
	probing := func(err string) []string {
		return forMinutes(func(age time.Duration) string { return etcdLine(age, "warn", "prober detected unhealthy status", err) })
	}
	leaderless := func(w *world, log []string) {
		w.eachControlPlane(func(n *state.TalosNode) {
			n.Etcd.Status.Data.Leader, n.Etcd.Members = 0, state.Outcome[[]state.EtcdMember](nil, state.ErrEtcdUnable)
			w.log(n.Name, state.ServiceLog("etcd"), log...)
		})
		w.kube = nil
	}
	joining := func(w *world, log ...string) {
		dropMember(w)
		w.setService("cp3", state.Service{ID: "etcd", State: "Preparing", LastEvent: "Running pre state"})
		w.machine("cp3").Etcd.MemberID = 0
		w.log("cp3", state.ServiceLog("machined"), log...)
	}
	pulling := machinedLine(58*time.Second, fmt.Sprintf(pullError, "etcd", "dial tcp: lookup example.test on 127.0.0.53:53: server misbehaving"))
	waiting := machinedLine(20*time.Second, "etcd is waiting to join the cluster, if this node is the first")
	tell(t, []story{{
		name: "a member that was removed",
		change: func(w *world) {
			dropMember(w)
			w.setService("cp3", cleanExit)
			w.log("cp3", state.ServiceLog("etcd"), etcdLine(2*time.Second, "warn", "server error", "the member has been permanently removed from the cluster"))
		},
		findings: []string{"warning etcd_node_without_member etcd_member_removed cp3 etcd"}, says: []string{"talosctl -n 192.0.2.1 etcd members", "talosctl -n 192.0.2.3 reset"},
	}, {
		name: "and one that only exits alike", change: func(w *world) { w.setService("cp3", cleanExit) },
		findings: []string{"warning etcd_member_unhealthy not_running cp3 0000000000000003"}, omits: []string{"reset"},
	}, {
		name: "a damaged log",
		change: func(w *world) {
			w.crashService("cp3", "etcd", etcdLine(2*time.Second, "fatal", "failed to read WAL, cannot be repaired", "walpb: crc mismatch"))
		},
		findings: []string{"warning etcd_member_unhealthy etcd_corrupt cp3 0000000000000003"},
	}, {
		name: "a bad argument",
		change: func(w *world) {
			w.crashService("cp3", "etcd", "flag provided but not defined: -quota", "Usage:", "  etcd [flags]")
		},
		findings: []string{"warning etcd_member_unhealthy bad_flag cp3 0000000000000003"},
	}, {
		name: "a learner whose certificate lacks its address",
		change: func(w *world) {
			w.machine("cp3").Etcd.Status.Data.Learner = true
			w.setService("cp3", state.Service{ID: "etcd", State: "Running", Unhealthy: true, HealthMessage: "etcdserver: rpc not supported for learner"})
			w.log("cp3", state.ServiceLog("etcd"), probing("x509: certificate is valid for 198.51.100.1, not 192.0.2.1")...)
		},
		findings: []string{"warning etcd_learner etcd_peer_tls cp3 0000000000000003"}, says: []string{"advertisedSubnets"},
	}, {
		name:     "all have moved to another network",
		change:   func(w *world) { leaderless(w, probing("dial tcp 198.51.100.2:2380: connect: no route to host")) },
		findings: []string{"critical etcd_quorum_lost etcd_peer_url_stale etcd"}, says: []string{"198.51.100.2:2380"},
	}, {
		name:     "or are only kept apart",
		change:   func(w *world) { leaderless(w, probing("dial tcp 192.0.2.2:2380: i/o timeout")) },
		findings: []string{"critical etcd_quorum_lost etcd_peer_unreachable etcd"},
	}, {
		name: "a dead member keeps a new one out",
		change: func(w *world) {
			joining(w, pulling, machinedLine(40*time.Second, "retrying error: error adding member: etcdserver: unhealthy cluster"), waiting)
		},
		findings: []string{"warning etcd_node_without_member etcd_join_blocked cp3 etcd"},
	}, {
		name: "its image cannot be pulled", change: func(w *world) { joining(w, pulling) },
		findings: []string{"warning etcd_node_without_member registry_dns cp3 etcd"},
	}, {
		name: "or could, in the end", change: func(w *world) { joining(w, pulling, waiting) },
		findings: []string{"warning etcd_node_without_member unknown cp3 etcd"},
	}, {
		name:     "a list that is merely behind is no other cluster's",
		change:   func(w *world) { w.machine("cp1").Etcd.Members.Data = w.machine("cp1").Etcd.Members.Data[:2] },
		findings: []string{"warning etcd_members_differ unknown etcd"},
	}, {
		name: "slow writes, and a member that says why",
		change: func(w *world) {
			w.kube.APIServerCounts.Data[0].SlowEtcdWrites = state.Activity{Recent: 9, Intervals: 4}
			w.log("cp2", state.ServiceLog("etcd"), etcdLine(time.Minute, "warn", "slow fdatasync", ""), etcdLine(time.Second, "warn", "slow fdatasync", ""))
		},
		findings: []string{"warning etcd_slow etcd_disk_slow cp1 192.0.2.1:6443"}, says: []string{"etcd on cp2: slow fdatasync"},
	}, {
		name: "or has had one slow sync",
		change: func(w *world) {
			w.kube.APIServerCounts.Data[0].SlowEtcdWrites = state.Activity{Recent: 9, Intervals: 4}
			w.log("cp2", state.ServiceLog("etcd"), etcdLine(time.Second, "warn", "slow fdatasync", ""))
		},
		findings: []string{"warning etcd_slow unknown cp1 192.0.2.1:6443"},
	}, {
		name: "every full member is defragmented, the leader last",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 1, Name: "NOSPACE"}} })
			w.machine("cp1").Etcd.Status.Data.SizeBytes, w.machine("cp3").Etcd.Status.Data.SizeBytes = 3<<30, 3<<30
		},
		findings: []string{"critical etcd_alarm etcd_no_space cp1 0000000000000001"},
		says:     []string{"talosctl -n 192.0.2.3 etcd defrag\n# Defragment the member on cp1", "talosctl -n 192.0.2.1 etcd defrag"}, omits: []string{"192.0.2.2 etcd defrag"},
	}, {
		name: "and so is one whose size is not known",
		change: func(w *world) {
			w.machine("cp1").Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 1, Name: "NOSPACE"}}
			w.machine("cp2").Etcd.Status.SetErr(state.ErrUnavailable)
		},
		findings: []string{"critical etcd_alarm etcd_no_space cp1 0000000000000001"}, says: []string{"192.0.2.2 etcd defrag"}, omits: []string{"192.0.2.3 etcd defrag"},
	}})
}

func crashed(container string, exit state.Exit) state.PodHealth {
	exit.At = ago(20 * time.Second)
	return state.PodHealth{
		Phase: corev1.PodRunning, Since: ago(time.Hour), Started: longAgo, Waiting: "CrashLoopBackOff", Restarts: 9,
		Container: container, LastExitCode: exit.Code, LastExit: exit,
	}
}

func (w *world) staticPod(node, name string) *state.StaticPod {
	pods := w.machine(node).StaticPods.Data
	return &pods[slices.IndexFunc(pods, func(pod state.StaticPod) bool { return pod.Name == name })]
}

func TestStaticPodsAreFollowed(t *testing.T) {
	lastRun := state.ExitedContainerLog("kube-system", "kube-scheduler-cp2", "kube-scheduler")
	crash := func(exit state.Exit, log ...string) func(*world) {
		return func(w *world) {
			w.staticPod("cp2", "kube-scheduler").Status = new(crashed("kube-scheduler", exit))
			for _, line := range log {
				w.log("cp2", lastRun, containerLine(20*time.Second, line))
			}
		}
	}
	const strange = `E0301 11:59:40.000000       1 sync.go:9] "Could not turn the widget" err="it is stuck"`
	crashMirror := func(w *world) {
		w.becomeKubeadm()
		find(w.kube.MirrorPods.Data, func(m *state.MirrorPod) bool { return m.Node == "cp2" && m.StaticPod == "kube-scheduler" }).Health = crashed("kube-scheduler", state.Exit{Code: 1})
	}
	tell(t, []story{{
		name:     "a bad flag, after the usage",
		change:   crash(state.Exit{Code: 1}, "Usage:", "      --config string   Fails if it is invalid.", "Error: unknown flag: --policy"),
		findings: []string{"warning static_pod_not_running bad_flag cp2 kube-scheduler"}, says: []string{"kube-scheduler: Error: unknown flag: --policy"},
	}, {
		name: "an error that is not known", change: crash(state.Exit{Code: 1}, strange),
		findings: []string{"warning static_pod_not_running other cp2 kube-scheduler"}, says: []string{"it is stuck"},
	}, {
		name: "is not why it was killed", change: crash(state.Exit{Code: 137}, strange),
		findings: []string{"warning static_pod_not_running crash_loop cp2 kube-scheduler"},
	}, {
		name: "a cause that only an add-on can have", change: crash(state.Exit{Code: 1}, "Error: pod cidr not assigned"),
		findings: []string{"warning static_pod_not_running other cp2 kube-scheduler"},
	}, {
		name: "out of memory", change: crash(state.Exit{Code: 137, Reason: "OOMKilled"}, strange),
		findings: []string{"warning static_pod_not_running oom_killed cp2 kube-scheduler"}, logs: []string{},
	}, {
		name: "the kubelet has restarted, and shows an exit from long ago",
		change: func(w *world) {
			crash(state.Exit{Code: 1}, "Error: unknown flag: --policy")(w)
			health := w.staticPod("cp2", "kube-scheduler").Status
			health.Waiting, health.Since, health.Started, health.LastExit.At = "", ago(10*time.Second), ago(10*time.Second), longAgo
		},
		findings: []string{"warning static_pod_not_running not_ready cp2 kube-scheduler"},
	}, {
		name: "with no API server, only the runtime tells",
		change: func(w *world) {
			pod := w.staticPod("cp2", "kube-apiserver")
			w.kube, pod.Status, pod.Containers = nil, nil, state.ContainersStopped
			w.log("cp2", state.ExitedContainerLog("kube-system", "kube-apiserver-cp2", "kube-apiserver"), containerLine(time.Minute,
				`E0301 11:59:00.000000       1 run.go:72] "command failed" err="failed to apply admission: couldn't init admission plugin \"PodSecurity\": Duplicate value"`))
		},
		findings: []string{"warning static_pod_not_running admission_config_invalid cp2 kube-apiserver"},
	}, {
		name: "an API server that runs, and cannot decrypt",
		change: func(w *world) {
			probe := &w.kube.APIServers.Data.Instances[1]
			probe.Ready, probe.FailingChecks = false, []string{"informer-sync"}
			w.log("cp2", state.ContainerLog("kube-system", "kube-apiserver-cp2", "kube-apiserver"), containerLine(time.Second,
				`E0301 11:59:59.000000       1 cacher.go:1] cacher (secrets): unexpected ListAndWatch error: unable to transform key "/registry/secrets/a/b": no matching prefix found`))
		},
		findings: []string{"warning apiserver_not_ready encryption_key_missing cp2 192.0.2.2:6443"},
	}, {
		name: "schedulers that run, and may not take their lease",
		change: func(w *world) {
			find(w.kube.Leases.Data, func(l *state.Lease) bool { return l.Name == "kube-scheduler" }).Silence = time.Hour
			w.log("cp2", state.ContainerLog("kube-system", "kube-scheduler-cp2", "kube-scheduler"), forMinutes(func(age time.Duration) string {
				return containerLine(age, `E0301 11:59:59.000000       1 leaderelection.go:1] error retrieving resource lock: leases.coordination.k8s.io "kube-scheduler" is forbidden: User "system:kube-scheduler" cannot get resource "leases"`)
			})...)
		},
		findings: []string{"warning lease_not_renewed forbidden kube-system/kube-scheduler"}, says: []string{"cp2: kube-scheduler: error retrieving"},
	}, {
		name: "no sandbox, for want of the pause image",
		change: func(w *world) {
			pod := w.staticPod("cp2", "kube-scheduler")
			pod.Status, pod.Containers = nil, state.NoSandbox
			w.logKubelet("cp2", ago(time.Second), "Error syncing pod, skipping", "kube-system/kube-scheduler-cp2",
				`failed to get sandbox image "example.test/pause:3": failed to pull image "example.test/pause:3": dial tcp 198.51.100.7:443: i/o timeout`)
		},
		findings: []string{"warning static_pod_not_running registry_unreachable cp2 kube-scheduler"},
	}, {
		name: "gone since etcd was killed",
		change: func(w *world) {
			w.kube, w.machine("cp2").StaticPods.Data = nil, nil
			w.service("cp2", "etcd").LastExit = `Error running Containerd(etcd), going to restart forever: task "etcd" failed: exit code 255`
		},
		findings: []string{"warning static_pod_not_running not_rendered cp2 kube-apiserver"}, says: []string{"etcd has been restarted", "Reboot cp2"},
	}, {
		name: "never rendered, since a controller fails",
		change: func(w *world) {
			w.kube, w.machine("cp2").StaticPods.Data = nil, nil
			w.failController("cp2", "k8s.RenderConfigsStaticPodController", "other", ago(time.Hour), ago(time.Second))
		},
		findings: []string{"warning static_pod_not_running not_rendered cp2 kube-apiserver", "warning controller_failing other cp2 k8s.RenderConfigsStaticPodController"},
		links:    []string{"static_pod_not_running cp2 < controller_failing cp2"},
	}, {
		name: "a workload's log and last words are not read",
		change: func(w *world) {
			pod := admission.TalosDefault("kube-scheduler")
			w.machine("w1").StaticPods.Data = []state.StaticPod{{
				Namespace: "kube-system", Name: "billing", Pod: pod, Status: new(crashed("billing", state.Exit{Code: 1, Message: "Error: no such customer"})),
			}}
			w.addMirror("w1", "billing", pod)
		},
		findings: []string{"warning static_pod_not_running crash_loop w1 billing"}, omits: []string{"customer"}, logs: []string{},
	}, {
		name: "without Talos, Kubernetes gives the log",
		change: func(w *world) {
			crashMirror(w)
			w.log("", lastRun, ago(time.Minute).Format(time.RFC3339Nano)+" Error: unknown flag: --policy")
		},
		findings: []string{"warning static_pod_not_running bad_flag cp2 kube-scheduler"}, omits: []string{"talosctl"},
	}, {
		name: "or does not", change: crashMirror,
		findings: []string{"warning static_pod_not_running crash_loop cp2 kube-scheduler"}, checked: "mirror_pod",
	}})
}

func TestAddonsAreFollowed(t *testing.T) {
	crash := func(w *world, pod, container string, log string) {
		w.pod(pod).Health = crashed(container, state.Exit{Code: 1})
		w.log(w.pod(pod).Node, state.ExitedContainerLog("kube-system", pod, container), containerLine(20*time.Second, log))
	}
	noAPIServer := func(w *world, address string) {
		crash(w, "flannel-w2", "kube-flannel", `E0301 11:59:40.000000       1 main.go:1] Failed to create SubnetManager: error retrieving pod spec: `+
			fmt.Sprintf(`Get "https://%s/api/v1/namespaces/kube-system/pods/a": dial tcp %[1]s: i/o timeout`, address))
	}
	noIptables := func(w *world) {
		crash(w, "kube-proxy-w2", "kube-proxy", `E0301 11:59:40.000000       1 server.go:1] "Error running ProxyServer" err="iptables is not available on this host"`)
	}
	awaitCNI := func(w *world) {
		w.node("w2").Ready, w.node("w2").ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
	}
	pull := func(waiting, message string) func(*world) {
		return func(w *world) {
			w.pod("flannel-w2").Health = state.PodHealth{Phase: corev1.PodPending, Waiting: waiting, Message: message, Container: "kube-flannel"}
		}
	}
	withoutPod := func(namespace string, labels map[string]string) func(*world) {
		return func(w *world) {
			flannel := w.kube.Workloads.Data[0]
			flannel.Namespace, flannel.Placement.HostNetwork = namespace, true
			w.pod("flannel-w2").Deleting = true
			for _, pod := range w.kube.AddonPods.Data {
				if pod.Addon == state.Flannel {
					pod.Namespace = namespace
				}
			}
			w.off = []string{"rbac", "mirror_pod"}
			w.kube.Policies.Data.Namespaces = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: labels}}}
			w.machine("cp1").Bootstrap.Data.PodSecurity = &admission.PodSecurityDefaults{Enforce: "baseline", ExemptNamespaces: []string{"kube-system"}}
		}
	}
	timeouts := func(names ...string) func(*world) {
		return func(w *world) {
			for _, name := range slices.Repeat(names, 4) {
				w.log("w1", state.ContainerLog("kube-system", "coredns-w1", "coredns"),
					containerLine(30*time.Second, "[ERROR] plugin/errors: 2 "+name+". A: read udp 10.244.0.2:4000->169.254.116.108:53: i/o timeout"))
			}
		}
	}
	tell(t, []story{{
		name:     "flannel cannot reach the API server, whatever else is wrong",
		change:   func(w *world) { noAPIServer(w, "192.0.2.100:6443"); noIptables(w) },
		findings: []string{"warning cni_agent_down apiserver_unreachable w2 flannel", "warning addon_not_ready iptables_unavailable w2 kube-proxy"}, links: []string{},
	}, {
		name:   "on a new node, since kube-proxy fails",
		change: func(w *world) { noAPIServer(w, "10.96.0.1:443"); noIptables(w); awaitCNI(w) },
		findings: []string{
			"warning addon_not_ready iptables_unavailable w2 kube-proxy", "warning cni_agent_down apiserver_unreachable w2 flannel",
			"warning sandbox_failing cni_not_initialized w2 DaemonSet/kube-system/kube-flannel",
		},
		links: []string{"cni_agent_down w2 < addon_not_ready w2", "sandbox_failing w2 < addon_not_ready w2"}, series: series{"cni_agent_ready{w2,flannel}": absent},
	}, {
		name: "a container that never ran says why in its status",
		change: func(w *world) {
			w.pod("flannel-w2").Health = crashed("init", state.Exit{Code: 128, Reason: "StartError", Message: "runc create failed: unable to start container process: unable to apply caps: operation not permitted"})
		},
		findings: []string{"warning cni_agent_down capabilities_denied w2 flannel"}, logs: []string{},
	}, {
		name: "an image that is refused", change: pull("ErrImagePull", `failed to pull and unpack image "example.test/cni:1": 401 Unauthorized`),
		findings: []string{"warning cni_agent_down registry_denied w2 flannel"},
	}, {
		name: "has no log to read", change: pull("ImagePullBackOff", `Back-off pulling image "example.test/cni:1"`),
		findings: []string{"warning cni_agent_down image_pull w2 flannel"}, omits: []string{"kube-system logs"},
	}, {
		name: "an agent outside kube-system, under the default of Talos", change: withoutPod("kube-flannel", nil),
		findings: []string{"warning cni_agent_down pod_security w2 flannel"}, says: []string{"kubectl label namespace kube-flannel"},
	}, {
		name: "and in a namespace that allows it", change: withoutPod("kube-flannel", map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}),
		findings: []string{"warning cni_agent_down pod_absent w2 flannel"},
	}, {
		name: "CoreDNS forwards to itself",
		change: func(w *world) {
			crash(w, "coredns-w1", "coredns", `[FATAL] plugin/loop: Loop (127.0.0.1:4000 -> :53) detected for zone "."`)
		},
		findings: []string{"critical addon_not_ready dns_loop w1 coredns"},
	}, {
		name: "CoreDNS waits for Kubernetes, and says why as information",
		change: func(w *world) {
			w.pod("coredns-w1").Health = state.PodHealth{Phase: corev1.PodRunning, Container: "coredns", Since: ago(time.Hour)}
			w.log("w1", state.ContainerLog("kube-system", "coredns-w1", "coredns"), forMinutes(func(age time.Duration) string {
				return containerLine(age, `[INFO] plugin/kubernetes: reflector.go:1: failed to list *v1.Service: Get "https://10.96.0.1:443/api/v1/services": dial tcp 10.96.0.1:443: i/o timeout`)
			})...)
		},
		findings: []string{"critical addon_not_ready apiserver_unreachable w1 coredns"},
	}, {
		name: "CoreDNS is ready, and gets no answers", change: timeouts("a.example.org", "example.net", "b.example.com"),
		findings: []string{"warning dns_forwarding_failing dns_upstream_unreachable w1 coredns"}, says: []string{"hostLegacyRouting"},
	}, {
		name: "for one domain", change: timeouts("a.example.org", "b.example.org", "c.example.org"),
	}})
}

func TestNodesThatWait(t *testing.T) {
	taint := func(w *world, age time.Duration) {
		for _, n := range w.kube.Nodes.Data {
			n.Created, n.Taints = ago(age), []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}}
		}
	}
	var uninitialized []string
	for _, n := range healthyWorld().kube.Nodes.Data {
		uninitialized = append(uninitialized, fmt.Sprintf("warning node_uninitialized cloud_controller_silent %s %[1]s", n.Name))
	}
	noStatus := func(readyFor time.Duration) func(*world) {
		return func(w *world) {
			w.node("w1").ReadySince = ago(readyFor)
			w.machine("w1").Machine.Data.Unmet = []state.Condition{{Name: "nodeReady", Reason: `node "w1" status is not available yet`}}
		}
	}
	tell(t, []story{{
		name: "for a cloud controller, and CoreDNS with them",
		change: func(w *world) {
			taint(w, time.Hour)
			pod := w.pod("coredns-w1")
			pod.Node, pod.Health = "", state.HealthOf(&corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/5 nodes are available",
			}}})
		},
		findings: append(uninitialized, "critical addon_not_ready unschedulable coredns"), links: []string{"addon_not_ready < node_uninitialized cp1"}, says: []string{"0/5 nodes"},
	}, {
		name: "as every new one does", change: func(w *world) { taint(w, time.Minute) },
	}, {
		name: "Talos has no status of a Node that is Ready", change: noStatus(time.Hour),
		findings: []string{"warning machine_not_ready node_status_missing w1 nodeReady"},
	}, {
		name: "and has yet to catch up", change: noStatus(time.Minute),
	}})
}

func TestOnlyTheBadManifestIsBlamed(t *testing.T) {
	add := func(message string) func(*world) {
		return func(w *world) {
			n := w.machine("cp1")
			n.Bootstrap.Data.Manifests = append(n.Bootstrap.Data.Manifests,
				state.Manifest{ID: "99-bad", Contents: []state.ObjectName{{Kind: "Monitor", Name: "app"}}},
				state.Manifest{ID: "99-good", Contents: []state.ObjectName{{Kind: "ConfigMap", Name: "app"}}})
			n.Controllers.Data = []state.ControllerFailure{{Controller: "k8s.ManifestApplyController", Cause: "manifest_invalid", Message: message}}
		}
	}
	bad, good := "warning manifest_not_applied manifest_invalid cp1 99-bad", "warning manifest_not_applied manifest_invalid cp1 99-good"
	tell(t, []story{
		{name: "by group, kind and name", change: add("1 error occurred: * error creating example.test/v1/Monitor/app: it is invalid"), findings: []string{bad}, series: series{"manifest_not_applied{cp1,99-good}": absent}},
		{name: "by kind, namespace and name", change: add("Monitor/default/app dry-run failed (Invalid): spec is required"), findings: []string{bad}},
		{name: "by kind", change: add(`no matches for kind "Monitor" in version "example.test/v1"`), findings: []string{bad}},
		{name: "not at all", change: add("invalid yaml"), findings: []string{bad, good}},
	})
}

func TestLoadBalancers(t *testing.T) {
	exclude := func(heeded bool, nodes int) func(*world) {
		return func(w *world) {
			w.kube.Workloads.Data = append(w.kube.Workloads.Data, &state.Workload{Addon: state.MetalLB, Kind: "DaemonSet", Namespace: "lb", Name: "speaker", HeedsExclusion: heeded})
			for _, n := range w.kube.Nodes.Data[:nodes] {
				n.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
			}
		}
	}
	tell(t, []story{
		{name: "every node is excluded", change: exclude(true, 5), findings: []string{"warning load_balancer_not_announced nodes_excluded metallb"}},
		{name: "and the speaker does not mind", change: exclude(false, 5)},
		{name: "only the control planes are", change: exclude(true, 3)},
	})
}
