package collector

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestServices(t *testing.T) {
	tell(t, []story{{
		name: "no health check, and an extension that is done",
		change: func(w *world) {
			services := &w.machine("w1").Services.Data
			*services = append(*services, state.Service{ID: "ext-once", State: "Finished"})
		},
		series: series{"service_healthy{w1,dashboard}": 1, "service_healthy{w1,ext-once}": absent, "service_state{w1,ext-once,finished}": 1},
	}, {
		name: "a worker's kubelet has stopped",
		change: func(w *world) {
			w.service("w1", state.KubeletService).State, w.node("w1").Ready = "Finished", "Unknown"
		},
		findings: []string{"warning service_unhealthy not_running w1 kubelet"},
		series:   series{"service_healthy{w1,kubelet}": 0, "node_check_failing{kubelet_healthy,w1}": 1}, says: []string{"talosctl -n 192.0.2.4 logs kubelet"},
	}, {
		name:      "a node that may not be asked is not down",
		change:    func(w *world) { w.machine("w1").Liveness, w.machine("w1").Err = state.Unchecked, state.ErrDenied },
		series:    series{"apid_up{w1}": absent, "service_healthy{w1,kubelet}": absent, "check_passing{apid_ready}": absent},
		unchecked: "apid w1",
	}})
}

func TestMachines(t *testing.T) {
	upgrade := func(w *world) {
		w.machine("w1").Machine.Data = state.Machine{Stage: "upgrading", StageSince: ago(time.Minute)}
		w.node("w1").Cordoned, w.node("w1").CordonedSince = true, ago(time.Hour)
	}
	tell(t, []story{{
		name: "upgrading", change: upgrade,
		findings: []string{"warning node_in_maintenance upgrading w1"},
		series: series{
			"node_maintenance_start_timestamp_seconds{w1,cordoned}": float64(ago(time.Hour).Unix()), "check_passing{boot_finished}": 0, "check_passing{nodes_schedulable}": 0,
		},
	}, {
		name:     "still upgrading while it is away",
		change:   func(w *world) { upgrade(w); w.powerOff("w1") },
		findings: []string{"warning apid_down node_down w1 apid", "warning node_in_maintenance cordoned w1"},
		series:   series{"node_maintenance_start_timestamp_seconds{w1,upgrading}": float64(ago(time.Minute).Unix()), "machine_stage{w1,upgrading}": absent},
	}, {
		name: "time and network",
		change: func(w *world) {
			w.machine("w1").TimeSynced.Data = false
			w.machine("w1").Machine.Data.Unmet = []state.Condition{{Name: "time"}, {Name: "network"}}
		},
		findings: []string{"warning time_not_synced unknown w1 time", "warning machine_not_ready unknown w1 network"},
	}, {
		name: "sizes, by role and platform",
		change: func(w *world) {
			for _, name := range []string{"cp1", "cp2", "w1"} {
				w.machine(name).MemoryBytes.Data = 1 << 30
			}
			w.machine("cp2").Version.Data.Container = true
			w.machine("w2").Disk.Data = state.Disk{Bytes: 4000 << 20, Filesystem: true}
		},
		findings: []string{"warning node_undersized unknown cp1 memory", "warning node_undersized unknown w2 disk"},
		series:   series{"node_check_failing{memory_sizes,cp1}": 1, "node_check_failing{disk_sizes,w2}": 1},
	}, {
		name: "a Talos with no diagnostics",
		change: func(w *world) {
			for _, n := range w.talos.Nodes {
				n.Diagnostics.SetErr(state.ErrUnavailable)
			}
		},
		series: series{"check_passing{no_diagnostics}": absent},
	}, {
		name:     "not in Kubernetes",
		change:   func(w *world) { w.kube.Nodes.Data = w.kube.Nodes.Data[:4] },
		findings: []string{"warning node_unregistered unknown w2 w2"}, series: series{"node_check_failing{nodes_reported,w2}": 1},
	}, {
		name:   "and not meant to be",
		change: func(w *world) { w.kube.Nodes.Data, w.machine("w2").SkipsRegistration = w.kube.Nodes.Data[:4], true },
	}, {
		name:   "a worker that someone has labelled as a control plane",
		change: func(w *world) { w.node("w1").ControlPlane = true },
		series: series{"etcd_node_without_member{w1}": absent, "check_passing{etcd_healthy}": 1, "check_passing{control_plane_ready}": 1},
	}})
}

func (w *world) failController(node, controller string, why finding.Cause, first, last time.Time) {
	failures := &w.machine(node).Controllers.Data
	*failures = append(*failures, state.ControllerFailure{Controller: controller, Cause: why, Count: 6, First: first, Last: last, Message: "it failed"})
}

func TestServingCertificates(t *testing.T) {
	pending := &state.ServingCSR{Name: "csr-a", Node: "cp2", Created: ago(20 * time.Minute), Pending: true}
	tell(t, []story{{
		name:     "pending",
		change:   func(w *world) { w.kube.ServingCSRs.Data = []*state.ServingCSR{pending} },
		findings: []string{"warning kubelet_csr_pending kubelet_serving_cert cp2 kubelet"},
	}, {
		name: "a later one was approved",
		change: func(w *world) {
			w.kube.ServingCSRs.Data = []*state.ServingCSR{pending, {Node: "cp2", Created: ago(time.Minute)}}
		},
	}, {
		name: "three signs are one finding",
		change: func(w *world) {
			w.kube.ServingCSRs.Data = []*state.ServingCSR{pending}
			w.machine("cp2").Diagnostics.Data = []state.Diagnostic{{ID: state.KubeletCSRDiagnostic}}
			w.failController("cp2", "k8s.KubeletStaticPodController", cause.KubeletServingCert, ago(time.Hour), now)
		},
		findings: []string{"warning diagnostic_raised kubelet_serving_cert cp2 kubelet-csr"}, series: series{"check_passing{no_diagnostics}": 0},
	}, {
		name: "the approved one has been cleaned up, and the abandoned ones not yet",
		change: func(w *world) {
			w.kube.ServingCSRs.Data = []*state.ServingCSR{{Name: "csr-old", Node: "cp2", Created: ago(2 * time.Hour), Pending: true}}
		},
	}, {
		name: "a kubelet that goes on asking",
		change: func(w *world) {
			w.kube.ServingCSRs.Data = []*state.ServingCSR{
				{Name: "csr-old", Node: "cp2", Created: ago(2 * time.Hour), Pending: true}, {Name: "csr-new", Node: "cp2", Created: ago(time.Minute), Pending: true},
			}
		},
		findings: []string{"warning kubelet_csr_pending kubelet_serving_cert cp2 kubelet"},
	}})
}

func TestControllers(t *testing.T) {
	forbidEndpoints := func(w *world) {
		w.failController("w1", "k8s.EndpointController", cause.Forbidden, ago(time.Hour), ago(20*time.Second))
	}
	tell(t, []story{{
		name: "hidden while a node boots",
		change: func(w *world) {
			forbidEndpoints(w)
			w.machine("w1").Machine.Data.Stage, w.machine("w1").Machine.Data.StageSince = "booting", ago(30*time.Minute-time.Minute)
		},
		findings: []string{"warning node_in_maintenance booting w1"}, unchecked: "controller w1",
	}, {
		name: "but not for good, and nor are its mirror pods",
		change: func(w *world) {
			w.failController("cp1", "k8s.NodeApplyController", cause.Forbidden, ago(time.Hour), now)
			w.deleteMirror("cp1", "kube-scheduler")
			w.machine("cp1").Machine.Data.Stage, w.machine("cp1").Machine.Data.StageSince = "booting", ago(30*time.Minute)
		},
		findings: []string{
			"warning node_in_maintenance booting cp1", "warning controller_failing forbidden cp1 k8s.NodeApplyController",
			"warning mirror_pod_missing unknown cp1 kube-scheduler",
		},
		logs: []string{"cp1"},
	}, {
		name: "brief, or at boot",
		change: func(w *world) {
			w.failController("w1", "k8s.NodeApplyController", cause.APIServerUnreachable, ago(20*time.Second), now)
			w.machine("w2").Machine.Data.Booted = ago(4 * time.Minute)
			w.failController("w2", "k8s.NodeApplyController", cause.APIServerUnreachable, ago(3*time.Minute), now)
		},
	}, {
		name: "forbidden", change: forbidEndpoints,
		findings: []string{"warning controller_failing forbidden w1 k8s.EndpointController"},
	}, {
		name:     "forbidden for want of a role",
		change:   func(w *world) { forbidEndpoints(w); w.uninstall(stock.TalosNodes[0]) },
		findings: []string{"warning rbac_object_missing not_found ClusterRole/system:talos-nodes"},
	}, {
		name:   "which has since been restored",
		change: func(w *world) { forbidEndpoints(w); w.live(stock.TalosNodes[0]).Created = ago(5 * time.Second) },
	}, {
		name: "and stays so when RBAC can no longer be read",
		change: func(w *world) {
			forbidEndpoints(w)
			w.live(stock.TalosNodes[0]).Created = ago(5 * time.Second)
			w.kube.RBAC.SetErr(errLost)
		},
		unchecked: "rbac",
	}, {
		name: "a bad manifest",
		change: func(w *world) {
			bootstrap := w.machine("cp1").Bootstrap.Data
			bootstrap.Manifests = append(bootstrap.Manifests, state.Manifest{ID: "99-mine", Extra: true, Objects: []*state.RBACObject{stock.ClusterRole("mine")}})
			w.failController("cp1", cause.ManifestApplyController, cause.ManifestInvalid, ago(10*time.Second), now)
		},
		findings: []string{"warning manifest_not_applied manifest_invalid cp1 99-mine"},
	}, {
		name: "no pass since boot",
		change: func(w *world) {
			for i := range w.machine("cp1").Bootstrap.Data.Manifests {
				w.machine("cp1").Bootstrap.Data.Manifests[i].Applied = false
			}
		},
		findings: []string{"warning manifest_not_applied unknown cp1 all"},
	}, {
		name: "a bad manifest that lasts is still one finding",
		change: func(w *world) {
			bootstrap := w.machine("cp1").Bootstrap.Data
			bootstrap.Manifests = append(bootstrap.Manifests, state.Manifest{ID: "99-mine", Extra: true})
			w.failController("cp1", cause.ManifestApplyController, cause.ManifestInvalid, ago(time.Hour), now)
		},
		findings: []string{"warning manifest_not_applied manifest_invalid cp1 99-mine"},
	}, {
		name: "one that was applied before it went bad shows only in the log",
		change: func(w *world) {
			w.failController("cp1", cause.ManifestApplyController, cause.ManifestInvalid, ago(time.Hour), now)
		},
		findings: []string{"warning controller_failing manifest_invalid cp1 k8s.ManifestApplyController"},
	}})
}

func TestCredentials(t *testing.T) {
	issue := func(life, left time.Duration) func(*world) {
		return func(w *world) { w.talos.CredentialIssued, w.talos.CredentialExpiry = now.Add(left-life), now.Add(left) }
	}
	expiring := []string{"warning credential_expiring unknown talos"}
	const year = 365 * 24 * time.Hour
	tell(t, []story{
		{name: "six hours, about to be renewed", change: issue(6*time.Hour, 55*time.Minute)},
		{name: "six hours, overdue", change: issue(6*time.Hour, 40*time.Minute), findings: expiring},
		{name: "a day, for Kubernetes", change: func(w *world) {
			w.kube.CredentialIssued, w.kube.CredentialExpiry = ago(time.Hour), now.Add(23*time.Hour)
		}},
		{name: "a year, with a month left", change: issue(year, year/12)},
		{name: "a year, with a week left", change: issue(year, year/52), findings: expiring},
	})
}
