package collector

import (
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) stopEtcd(name string) {
	*w.service(name, state.EtcdService) = state.Service{ID: state.EtcdService, State: "Waiting", LastEvent: "exit code 1"}
	etcd := &w.machine(name).Etcd
	etcd.Status.SetErr(errLost)
	etcd.Members.SetErr(errLost)
	etcd.Alarms.SetErr(errLost)
}

func (w *world) prepareEtcd(name string, since time.Time) {
	w.stopEtcd(name)
	*w.service(name, state.EtcdService) = state.Service{ID: state.EtcdService, State: "Preparing", Since: since}
}

func (w *world) loseLeader(name string) {
	*w.service(name, state.EtcdService) = state.Service{ID: state.EtcdService, State: state.ServiceRunning, Unhealthy: true}
	etcd := &w.machine(name).Etcd
	etcd.Status.Data.Leader = 0
	etcd.Members.SetErr(errLost)
}

func (w *world) addMember(member state.EtcdMember) {
	w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data = append(n.Etcd.Members.Data, member) })
}

const (
	cp2Member = " cp2 0000000000000002"
	cp3Member = " cp3 0000000000000003"
)

func TestQuorum(t *testing.T) {
	tell(t, []story{{
		name: "healthy", change: func(*world) {},
		series: series{"etcd_has_quorum{}": 1, "etcd_failure_tolerance{}": 1, "etcd_member_leader{cp1,0000000000000001}": 1, "etcd_member_leader{cp2,0000000000000002}": 0},
	}, {
		name: "a member is down", change: func(w *world) { w.stopEtcd("cp3") },
		findings: []string{"warning etcd_member_unhealthy not_running" + cp3Member},
		series:   series{"etcd_failure_tolerance{}": 0, "etcd_member_healthy{cp3,0000000000000003}": 0, "service_healthy{cp3,etcd}": 0, "node_check_failing{etcd_healthy,cp3}": 1},
	}, {
		name: "a member is cut off", change: func(w *world) { w.loseLeader("cp3") },
		findings: []string{"warning etcd_member_unhealthy no_leader" + cp3Member}, series: series{"etcd_has_quorum{}": 1},
	}, {
		name: "a silent apid says nothing about its member", change: func(w *world) { w.machine("cp3").Liveness = state.Down },
		findings: []string{"warning apid_down apid_unreachable cp3 apid"}, unchecked: "etcd cp3",
		series: series{"etcd_member_healthy{cp3,0000000000000003}": absent, "etcd_failure_tolerance{}": 0, "check_passing{etcd_healthy}": absent, "check_passing{apid_ready}": 0},
	}, {
		name: "a dead node does", change: func(w *world) { w.powerOff("cp3") },
		findings: []string{"warning apid_down node_down cp3 apid", "warning etcd_member_unhealthy node_down" + cp3Member},
	}, {
		name:   "lost, with Kubernetes gone too",
		change: func(w *world) { w.loseLeader("cp1"); w.stopEtcd("cp2"); w.stopEtcd("cp3"); w.kube = nil },
		findings: []string{
			"critical etcd_quorum_lost members_down etcd", "warning etcd_member_unhealthy not_running" + cp2Member, "warning etcd_member_unhealthy not_running" + cp3Member,
		},
		series: series{"etcd_has_quorum{}": 0, "etcd_failure_tolerance{}": -2}, says: []string{"talosctl -n 192.0.2.2 service etcd"},
	}, {
		name:     "lost, with every member running",
		change:   func(w *world) { w.eachControlPlane(func(n *state.TalosNode) { w.loseLeader(n.Name) }) },
		findings: []string{"critical etcd_quorum_lost unknown etcd"},
	}, {
		name: "too few answer to tell",
		change: func(w *world) {
			w.stopEtcd("cp1")
			w.machine("cp2").Liveness, w.machine("cp3").Liveness = state.Unchecked, state.Unchecked
		},
		findings: []string{"warning etcd_member_unhealthy not_running cp1 0000000000000001"}, series: series{"etcd_has_quorum{}": absent}, unchecked: "etcd",
	}, {
		name: "an older Talos keeps the status from readers",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Status.SetErr(state.ErrUnavailable) })
		},
		series: series{"etcd_has_quorum{}": 1, "etcd_failure_tolerance{}": 1, "etcd_member_healthy{cp1,0000000000000001}": 1, "etcd_db_size_bytes{cp1,0000000000000001}": absent},
	}, {
		name: "and there, the last member fails its check",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Status.SetErr(state.ErrUnavailable) })
			w.machine("cp2").Liveness, w.machine("cp3").Liveness, w.kube = state.Down, state.Down, nil
			etcd := w.service("cp1", state.EtcdService)
			etcd.Healthy, etcd.Unhealthy = false, true
		},
		findings: []string{"critical etcd_quorum_lost members_down etcd", "warning apid_down unknown cp2 apid", "warning apid_down unknown cp3 apid"},
		series:   series{"etcd_has_quorum{}": 0},
	}, {
		name: "never bootstrapped",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) {
				n.Etcd = state.Etcd{}
				w.prepareEtcd(n.Name, longAgo)
			})
		},
		findings: []string{
			"warning etcd_member_unhealthy not_bootstrapped cp1", "warning etcd_member_unhealthy not_bootstrapped cp2", "warning etcd_member_unhealthy not_bootstrapped cp3",
		},
		series: series{"etcd_has_quorum{}": absent},
	}, {
		name: "only a cut-off member is in reach, and Kubernetes works",
		change: func(w *world) {
			w.loseLeader("cp1")
			w.machine("cp2").Liveness, w.machine("cp3").Liveness = state.Unchecked, state.Unchecked
		},
		findings: []string{"warning etcd_member_unhealthy no_leader cp1 0000000000000001"}, series: series{"etcd_has_quorum{}": absent}, unchecked: "etcd",
	}, {
		name: "the same, and Kubernetes is gone",
		change: func(w *world) {
			w.loseLeader("cp1")
			w.machine("cp2").Liveness, w.machine("cp3").Liveness = state.Down, state.Down
			w.kube.Nodes.SetErr(errLost)
		},
		findings: []string{"critical etcd_quorum_lost members_down etcd", "warning apid_down unknown cp2 apid", "warning apid_down unknown cp3 apid"},
	}})
}

func TestMembership(t *testing.T) {
	tell(t, []story{{
		name: "a learner has no vote",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data[2].Learner = true })
			w.machine("cp3").Etcd.Status.Data.Learner, w.service("cp3", state.EtcdService).Unhealthy = true, true
		},
		findings: []string{"warning etcd_learner unknown" + cp3Member}, series: series{"etcd_failure_tolerance{}": 0, "etcd_member_learner{cp3,0000000000000003}": 1},
	}, {
		name:     "a replaced node has joined, and left its old member",
		change:   func(w *world) { w.addMember(state.EtcdMember{ID: 0xabc, Hostname: "cp3"}) },
		findings: []string{"warning etcd_member_without_node node_replaced cp3 0000000000000abc"},
		series:   series{"etcd_failure_tolerance{}": 0, "etcd_member_healthy{,0000000000000abc}": 0, "check_passing{etcd_members_control_plane}": 0},
		says:     []string{"\ntalosctl -n 192.0.2.1 etcd remove-member 0000000000000abc"},
	}, {
		name:     "a replaced node cannot join",
		change:   func(w *world) { w.prepareEtcd("cp3", ago(10*time.Minute)) },
		findings: []string{"warning etcd_member_without_node unknown" + cp3Member, "warning etcd_node_without_member unknown cp3 etcd"},
		series:   series{"etcd_member_healthy{cp3,}": 0}, omits: []string{"\ntalosctl -n 192.0.2.1 etcd remove-member"},
	}, {
		name:     "a rebooted node only looks like that for a moment",
		change:   func(w *world) { w.prepareEtcd("cp3", ago(10*time.Second)); w.machine("cp3").Etcd.MemberID = 0 },
		findings: []string{"warning etcd_member_unhealthy not_running" + cp3Member},
	}, {
		name: "a member on another network is its node's all the same",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) {
				n.Etcd.Members.Data[1] = state.EtcdMember{ID: 2, Hostname: "other", PeerHosts: []string{"198.51.100.2"}}
			})
			w.machine("cp2").Held = []string{"192.0.2.2", "198.51.100.2"}
		},
	}, {
		name:      "a stranger is not judged while Kubernetes is blind",
		change:    func(w *world) { w.addMember(state.EtcdMember{ID: 9, Hostname: "cp9"}); w.kube.Nodes.SetErr(errLost) },
		series:    series{"etcd_member_without_node{0000000000000009,cp9}": absent, "check_passing{etcd_members_control_plane}": absent},
		unchecked: "etcd",
	}, {
		name: "a node was bootstrapped apart",
		change: func(w *world) {
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data = n.Etcd.Members.Data[:2] })
			w.machine("cp3").Etcd.Members.Data = []state.EtcdMember{{ID: 3, Hostname: "cp3"}}
		},
		findings: []string{"warning etcd_members_differ etcd_cluster_id_mismatch etcd"},
		series:   series{"etcd_members_consistent{}": 0, "check_passing{etcd_members_consistent}": 0},
	}, {
		name: "a renamed node takes its member along",
		change: func(w *world) {
			w.addNode("cp9", 3)
			w.kube.APIServers.Data.Instances = w.kube.APIServers.Data.Instances[:3]
			w.powerOff("cp3")
		},
		findings: []string{"warning apid_down node_down cp3 apid"},
		series:   series{"etcd_member_healthy{cp9,0000000000000003}": 1, "etcd_failure_tolerance{}": 1},
	}, {
		name: "a dead node whose member has been removed",
		change: func(w *world) {
			w.powerOff("cp3")
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data = n.Etcd.Members.Data[:2] })
		},
		findings: []string{"warning apid_down node_down cp3 apid"}, series: series{"etcd_member_healthy{cp3,}": absent},
	}, {
		name: "a namesake that leads is alive",
		change: func(w *world) {
			w.addMember(state.EtcdMember{ID: 0xabc, Hostname: "cp3"})
			w.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Status.Data.Leader = 0xabc })
		},
		findings: []string{"warning etcd_member_without_node unknown cp3 0000000000000abc"},
		says:     []string{"it is the leader"}, omits: []string{"remove-member", "has not joined"},
	}, {
		name: "a member on a node that does not run Talos, as during a migration",
		change: func(w *world) {
			w.node("cp3").TalosVersion, w.talos.Nodes = "", slices.Delete(w.talos.Nodes, 2, 3)
		},
		series: series{"check_passing{etcd_members_control_plane}": 1, "etcd_member_healthy{,0000000000000003}": absent},
	}})
}

func TestEtcdStorage(t *testing.T) {
	size := func(w *world, size, inUse int64) {
		status := &w.machine("cp2").Etcd.Status.Data
		status.SizeBytes, status.InUseBytes = size<<20, inUse<<20
	}
	tell(t, []story{{
		name: "NOSPACE, seen only in a status",
		change: func(w *world) {
			size(w, 2050, 900)
			w.machine("cp1").Etcd.Status.Data.Errors = []string{"memberID:2 alarm:NOSPACE "}
		},
		findings: []string{"critical etcd_alarm etcd_no_space" + cp2Member},
		series:   series{"etcd_member_alarm{cp2,0000000000000002,NOSPACE}": 1, "etcd_member_alarm{cp1,0000000000000001,NOSPACE}": 0, "etcd_member_healthy{cp2,0000000000000002}": 1},
	}, {
		name:     "CORRUPT",
		change:   func(w *world) { w.machine("cp1").Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 3, Name: "CORRUPT"}} },
		findings: []string{"critical etcd_alarm etcd_corrupt" + cp3Member},
	}, {
		name: "fragmented", change: func(w *world) { size(w, 1800, 400) }, findings: []string{"warning etcd_space_low fragmented" + cp2Member},
	}, {
		name: "full", change: func(w *world) { size(w, 1800, 1700) }, findings: []string{"warning etcd_space_low data_growth" + cp2Member},
	}, {
		name: "roomy under a raised quota", change: func(w *world) { size(w, 1800, 1700); w.machine("cp2").Etcd.QuotaBytes = 8 << 30 },
	}, {
		name: "lagging", change: func(w *world) { w.machine("cp2").Etcd.Status.Data.AppliedIndex = 5000 },
		findings: []string{"warning etcd_member_lagging unknown" + cp2Member}, series: series{"etcd_member_raft_lag_entries{cp2,0000000000000002}": 3900},
	}, {
		name: "an alarm outlives the member that raised it",
		change: func(w *world) {
			w.machine("cp1").Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 0xabc, Name: "NOSPACE"}}
		},
		findings: []string{"critical etcd_alarm etcd_no_space 0000000000000abc"},
		series:   series{"etcd_member_alarm{,0000000000000abc,NOSPACE}": 1}, says: []string{"talosctl -n 192.0.2.1 etcd alarm disarm"},
	}, {
		name:     "corruption that etcd can pin on no member",
		change:   func(w *world) { w.machine("cp1").Etcd.Status.Data.Errors = []string{"alarm:CORRUPT "} },
		findings: []string{"critical etcd_alarm etcd_corrupt etcd"},
		series:   series{"etcd_member_alarm{,,CORRUPT}": 1}, omits: []string{"EPHEMERAL"},
	}, {
		name: "the alarm of an ignored node stops the whole cluster",
		change: func(w *world) {
			w.config.Ignore.Nodes = config.Patterns{"cp3"}
			w.machine("cp1").Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 3, Name: "NOSPACE"}}
		},
		findings: []string{"critical etcd_alarm etcd_no_space 0000000000000003"},
	}})
}
