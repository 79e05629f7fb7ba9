package collector

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// startWithoutQuorum leaves what a new exporter knows with only cp1 running.
func (w *world) startWithoutQuorum() {
	w.loseLeader("cp1")
	w.kube, w.talos.Nodes = nil, w.talos.Nodes[:1]
	w.machine("cp1").Etcd.Members = state.Outcome[[]state.EtcdMember](nil, state.ErrEtcdUnable)
}

func (w *world) logUnreachablePeer(at time.Time, id int, err string) {
	w.log("cp1", state.ServiceLog("etcd"),
		fmt.Sprintf(`{"level":"warn","ts":%q,"msg":"prober detected unhealthy status","remote-peer-id":"%x","error":%q}`, at.Format(time.RFC3339Nano), id, err))
}

func TestQuorumLostBeforeTheExporterStarted(t *testing.T) {
	const lost = "critical etcd_quorum_lost members_down etcd"
	cp1 := []string{"cp1"}
	bothDead := func(w *world) {
		w.startWithoutQuorum()
		w.logUnreachablePeer(ago(time.Hour), 9, "dial tcp 192.0.2.9:2380: connect: connection refused")
		w.logUnreachablePeer(now, 3, "context deadline exceeded")
		w.logUnreachablePeer(now, 2, "dial tcp 192.0.2.2:2380: connect: no route to host")
	}
	tell(t, []story{{
		name: "the survivor's log counts the others", change: bothDead, findings: []string{lost}, logs: cp1,
		says:  []string{"2 of 3 voters", "member 0000000000000002 at 192.0.2.2", "talosctl -n 192.0.2.2 service etcd"},
		omits: []string{"-n 192.0.2.1 ", "192.0.2.9"},
	}, {
		name: "one that Talos still knows is counted once",
		change: func(w *world) {
			bothDead(w)
			w.talos.Nodes = append(w.talos.Nodes, &state.TalosNode{Name: "192.0.2.33", Address: "192.0.2.33", ControlPlane: true, Liveness: state.Down})
		},
		findings: []string{lost, "warning apid_down unknown 192.0.2.33 apid"}, logs: cp1,
		says: []string{"2 of 3 voters"}, omits: []string{"-n 192.0.2.1 "},
	}, {
		name: "nothing tells of the others", change: (*world).startWithoutQuorum, logs: cp1,
		findings: []string{"critical etcd_quorum_lost unknown etcd"}, says: []string{"the other voters are not known"}, omits: []string{"1 of 1"},
	}})
}

func TestABadCertificateIsNotAMachineThatIsOff(t *testing.T) {
	for bad, why := range map[state.BadCertificate]string{
		state.ErrCertificateTime: "clock_wrong", state.ErrCertificateAddress: "address_changed", state.ErrCertificateAuthority: "ca_mismatch",
	} {
		tell(t, []story{{
			name: why, change: func(w *world) { w.powerOff("w2"); w.machine("w2").Err = fmt.Errorf("%w: x509", bad) },
			findings: []string{"warning apid_down " + why + " w2 apid", "warning node_not_ready kubelet_silent w2 kubelet"},
			omits:    []string{"Check the power"},
		}})
	}
}

func TestARenamedMachineIsNotOff(t *testing.T) {
	// w2 falls silent, and w3 registers.
	follow := func(oldUUID, newUUID, address string, joined time.Time) func(*world) {
		return func(w *world) {
			w.powerOff("w2")
			w.addNode("w3", 6)
			old, now := w.node("w2"), w.node("w3")
			old.SystemUUID, old.ReadySince, old.Created = oldUUID, ago(time.Hour), longAgo
			now.SystemUUID, now.Addresses, now.Created, w.machine("w3").Address = newUUID, []string{address}, joined, address
			setAddress(w.machine("w3"), address+"/24")
		}
	}
	then := ago(61 * time.Minute)
	isRenamed, isOff := []string{"warning apid_down node_renamed w2 apid"}, []string{"warning apid_down node_down w2 apid"}
	both := []string{"Node w2 is now named w3"}
	tell(t, []story{
		{name: "by its UUID", change: follow("a", "a", "192.0.2.6", then), findings: isRenamed, says: both},
		{name: "by its address", change: follow("", "", "192.0.2.5", then), findings: isRenamed, says: both},
		{name: "another machine has its address", change: follow("a", "b", "192.0.2.5", then), findings: isOff},
		{name: "a clone that ran beside it", change: follow("a", "a", "192.0.2.6", ago(24*time.Hour)), findings: isOff},
		{
			name: "a UUID that all have", findings: isOff,
			change: func(w *world) { follow("a", "a", "192.0.2.6", then)(w); w.node("w1").SystemUUID = "a" },
		},
		{
			name: "without Talos", findings: []string{"warning node_not_ready node_renamed w2 kubelet"}, says: both,
			change: func(w *world) { follow("a", "a", "192.0.2.6", then)(w); w.talos = nil },
		},
		{
			name: "and cannot register", findings: append([]string{"warning node_unregistered node_renamed w3 w3"}, isRenamed...), says: both,
			change: func(w *world) { follow("", "", "192.0.2.5", then)(w); w.kube.Nodes.Data = w.kube.Nodes.Data[:5] },
		},
	})
}

func TestAMachineThatWasNeverReachedIsNotDatedByTheFirstCall(t *testing.T) {
	for ready, want := range map[corev1.ConditionStatus]time.Time{corev1.ConditionTrue: {}, corev1.ConditionUnknown: longAgo} {
		w := healthyWorld()
		w.node("w2").Ready, w.node("w2").ReadySince = ready, longAgo
		*w.machine("w2") = state.TalosNode{Name: "w2", Liveness: state.Down, DownSince: now}
		findings := check.Run(w.cluster(), Of(Collector{Name: "apid"})).Findings
		if len(findings) != 1 || !findings[0].Since.Equal(want) {
			t.Errorf("with Ready %s: %+v", ready, findings)
		}
	}
}
