package collector

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// upgrade has a node away for five minutes, and booting for two. Its pods need three more.
func upgrade(node string, at time.Duration) []change {
	changes := []change{
		during(at, at+7*minute, inStage("upgrading", node)), during(at+2*minute, at+7*minute, poweredOff(node)),
		from(at+7*minute, booted(node)), during(at+7*minute, at+9*minute, inStage("booting", node), notReady(node)),
		during(at+9*minute, at+12*minute, podsStuck(node)),
		// The drain moves a webhook's only pod.
		during(at, at+30*second, webhookDown(true)),
	}
	if slices.Contains(controlPlanes, node) {
		changes = append(changes, during(at+minute, at+9*minute, etcdStopped(node), apiServerDown(node)), during(at+9*minute, at+11*minute, mirrorGone(node)))
	}
	return changes
}

func TestAlertsSparePlannedWork(t *testing.T) {
	allOff := all(noAPIServerAnswers, talosBlind)
	// From the first boot, quorum takes five minutes, and all is well after seven.
	startUp := func(at time.Duration) []change {
		return []change{
			during(at, at+5*minute, quorumLost, noAPIServerAnswers, inStage("booting", "cp1")), from(at, booted("cp1")),
			during(at, at+2*minute, apidDown("cp2")), from(at+2*minute, booted("cp2")), during(at+2*minute, at+5*minute, inStage("booting", "cp2")),
			during(at, at+4*minute, apidDown("cp3")), from(at+4*minute, booted("cp3")), during(at+4*minute, at+5*minute, inStage("booting", "cp3")),
			during(at+5*minute, at+7*minute, podsStuck("cp1", "cp2", "w1"), leaseLapsed),
		}
	}
	slowPods := func(at time.Duration) change {
		return during(at, at+6*minute, podsStuck("cp3", "w1", "w2"), webhookDown(true))
	}
	shuttingDown := each(controlPlanes, func(s *scene, node string) {
		s.node(node).Ready, s.node(node).ReadyMessage = corev1.ConditionFalse, "node is shutting down"
	})
	tellAlerts(t, []alertStory{{
		name: "a rolling upgrade", lasts: 50 * minute,
		changes: slices.Concat(upgrade("cp1", minute), upgrade("cp2", 12*minute), upgrade("cp3", 23*minute), upgrade("w2", 34*minute)),
	}, {
		name: "drains that move a webhook again and again", lasts: 20 * minute,
		changes: []change{
			during(minute, 3*minute, cordoned("cp1")), during(5*minute, 7*minute, cordoned("w1")), during(9*minute, 11*minute, cordoned("w2")),
			during(minute, 90*second, webhookDown(true)), during(5*minute, 330*second, webhookDown(true)), during(9*minute, 570*second, webhookDown(true)),
		},
	}, {
		name: "a planned reboot of the node with the only CoreDNS pod", lasts: 14 * minute,
		changes: []change{during(minute, 8*minute, inStage("rebooting", "w1")), during(2*minute, 8*minute, poweredOff("w1"), podCrashes("coredns-w1"))},
	}, {
		name: "a reboot of three minutes whose stage was missed", lasts: 14 * minute,
		changes: []change{
			during(2*minute, 5*minute, poweredOff("cp2")), from(5*minute, booted("cp2")),
			during(5*minute, 7*minute, inStage("booting", "cp2"), notReady("cp2"), etcdStopped("cp2"), apiServerDown("cp2")), during(7*minute, 10*minute, podsStuck("cp2")),
		},
	}, {
		name: "a drained node reboots, without Talos", lasts: 14 * minute,
		changes: []change{always(kubeadm), during(minute, 9*minute, cordoned("cp2")), during(2*minute, 8*minute, poweredOff("cp2")), during(8*minute, 11*minute, podsStuck("cp2"))},
	}, {
		name: "a short reboot, without Talos", lasts: 14 * minute,
		changes: []change{always(kubeadm), during(2*minute, 5*minute, poweredOff("cp2")), during(5*minute, 8*minute, podsStuck("cp2"))},
	}, {
		name: "a cluster is shut down, and started again", lasts: 24 * minute,
		changes: append(startUp(8*minute), during(minute, 8*minute, inStage("shutting down", controlPlanes...)), during(2*minute, 8*minute, allOff...)),
	}, {
		name: "the power is back within two minutes", lasts: 20 * minute,
		changes: append(startUp(225*second), during(2*minute, 225*second, allOff...)),
	}, {
		name: "a cluster is shut down, and started again, without Talos", lasts: 24 * minute,
		changes: []change{always(kubeadm), during(minute, 2*minute, shuttingDown), during(2*minute, 10*minute, poweredOff(controlPlanes...), noAPIServerAnswers),
			from(10*minute, booted(controlPlanes...)), slowPods(10 * minute)},
	}, {
		name: "the exporter starts with the cluster", lasts: 12 * minute,
		changes: []change{from(-3*minute, booted(controlPlanes...)), slowPods(0), during(0, 5*minute, apidDown("w2"))},
	}, {
		name: "the exporter starts with the cluster, without Talos", lasts: 12 * minute,
		changes: []change{always(kubeadm), from(-3*minute, booted(controlPlanes...)), slowPods(0)},
	}, {
		name: "new nodes that outnumber the old pull their CNI for four minutes", lasts: 12 * minute,
		changes: []change{always(taintedControlPlanes), from(minute, newNodes("w3", "w4", "w5")), during(minute, 5*minute, noCNI("w3", "w4", "w5"), podsStuck("w3"))},
	}})
}

func TestAlertsFollowEveryMute(t *testing.T) {
	stuck := after(31*minute, "NodeMaintenanceStuck node=w2")
	tellAlerts(t, []alertStory{{
		name: "a node never returns from its upgrade", lasts: 42 * minute,
		changes: []change{always(inStage("upgrading", "cp2")), from(2*minute, poweredOff("cp2"))}, fires: []firing{after(30*minute, "NodeDown node=cp2")},
	}, {
		name: "an upgrade stalls on a refused mirror", lasts: 33 * minute, changes: []change{always(cordoned("cp1")), from(5*minute, mirrorGone("cp1"))},
		fires: []firing{after(31*minute, "NodeMaintenanceStuck node=cp1"), after(32*minute, "MirrorPodMissing"+apiServerMirror)},
	}, {
		name: "the control plane boots over and over", lasts: 35 * minute,
		changes: []change{always(roleDeleted), during(0, 5*minute, booted(controlPlanes...), inStage("booting", "cp1")).every(5 * minute)},
		fires:   []firing{after(31*minute, "NodeMaintenanceStuck node=cp1"), after(32*minute, missingRole)},
	}, {
		name: "a cluster is shut down for good", lasts: 15 * minute,
		changes: []change{from(minute, inStage("shutting down", controlPlanes...)), from(2*minute, noAPIServerAnswers, talosBlind)},
		fires:   []firing{after(13*minute, "APIServerNoneReady")},
	}, {
		name: "a node is cordoned again and again", lasts: 36 * minute,
		changes: []change{always(podCrashes("flannel-w2")), during(0, 9*minute, cordoned("w2")).every(11*minute + 15*second)},
		fires:   []firing{after(34*minute+45*second, "NodeMaintenanceStuck node=w2")},
	}, {
		name: "a node's clock is hours ahead", lasts: 38 * minute,
		changes: []change{always(inStage("booting", "w2"), clockOut("w2", 7*hour), podCrashes("flannel-w2"))},
		fires:   []firing{stuck, after(35*minute, "CNIAgentDown node=w2 agent=flannel")},
	}, {
		name: "a node boots with its clock years behind", lasts: 12 * minute,
		changes: []change{during(2*minute, 8*minute, booted("w2"), inStage("booting", "w2"), clockOut("w2", -50000*hour), serviceDown("w2", "kubelet"))},
	}, {
		name: "the control planes' clocks are hours ahead", lasts: 4 * minute,
		changes: []change{always(roleDeleted, booted(controlPlanes...), clockOut("cp1", 7*hour), clockOut("cp2", 7*hour), clockOut("cp3", 7*hour))},
		fires:   []firing{after(2*minute, missingRole)},
	}, {
		name: "a restart of the exporter does not renew a mute", lasts: 32 * minute,
		changes: []change{always(inStage("booting", "w2")), during(20*minute, 21*minute, exporterAway)}, fires: []firing{stuck},
	}, {
		name: "a gap in the scrapes is no cold start", lasts: 12 * minute,
		changes: []change{always(kubeadm), during(3*minute, 8*minute, exporterAway), from(8*minute, podsStuck(controlPlanes...))},
		fires:   []firing{after(570*second, mostNodes)},
	}, {
		name: "new nodes never get a CNI", lasts: 12 * minute,
		changes: []change{always(taintedControlPlanes), from(minute, newNodes("w3", "w4", "w5"), noCNI("w3", "w4", "w5"), podsStuck("w3"))},
		fires:   []firing{after(450*second, mostNodes)},
	}, {
		name: "old nodes lose their CNI", lasts: 8 * minute, changes: []change{always(taintedControlPlanes), from(minute, noCNI("w1", "w2"), podsStuck("w1"))},
		fires: []firing{after(150*second, mostNodes)},
	}})
}
