package collector

import (
	"slices"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestAlertsAreHeldWhileBlind(t *testing.T) {
	const (
		kubelet  = "ServiceUnhealthy node=w1 talos_service=kubelet"
		sandbox  = "SandboxFailing node=w2"
		endpoint = "ClusterEndpointDown address=192.0.2.100:6443"
		mirror   = "MirrorPodMissing" + apiServerMirror
		// lastHeld is when an alert ends, if its fault went out of sight at time zero.
		lastHeld = hour - evaluation
	)
	unreadable := func(s *scene) { s.machine("w1").Services.SetErr(errLost) }
	tellAlerts(t, []alertStory{{
		name: "quorum is lost, and then the certificate expires", lasts: 70 * minute,
		changes: []change{always(quorumLost, credential(-355*minute, 5*minute)), from(5*minute, talosBlind)},
		fires: []firing{
			{"EtcdQuorumLost", 90 * second, 5*minute + lastHeld}, after(5*minute, "HealthCredentialExpiring credential=talos"),
			after(15*minute, "HealthCollectorBlind"), after(7*minute+lastHeld, "APIServerNoneReady"),
		},
	}, {
		name: "quorum stays lost while too few members answer to tell", lasts: 16 * minute,
		changes: []change{during(0, 5*minute, quorumLost), during(5*minute, 15*minute, noAPIServerIsReady, func(s *scene) {
			s.eachControlPlane(func(n *state.TalosNode) { n.Services.SetErr(errLost) })
		})},
		fires: []firing{{"EtcdQuorumLost", 90 * second, 15 * minute}},
	}, {
		name: "an alert is held while its node is unchecked, and no other is", lasts: 70 * minute,
		changes: []change{during(0, 7*minute, serviceDown("w1", "kubelet"), serviceDown("w2", "kubelet")), from(7*minute, unreadable)},
		fires:   []firing{{kubelet, 5 * minute, 7*minute + lastHeld}, {"ServiceUnhealthy node=w2 talos_service=kubelet", 5 * minute, 465 * second}},
	}, {
		name: "blindness does not bring back an alert that had resolved", lasts: 10 * minute,
		changes: []change{during(0, 4*minute, podsStuck("w2")), from(7*minute, kubeBlind)}, fires: []firing{{sandbox, 105 * second, 285 * second}},
	}, {
		name: "a node that is removed is not held", lasts: 7 * minute,
		changes: []change{always(poweredOff("w2")), from(5*minute, unregistered, func(s *scene) {
			s.talos.Nodes = slices.DeleteFunc(s.talos.Nodes, func(n *state.TalosNode) bool { return n.Name == "w2" })
		})},
		fires: []firing{{"NodeDown node=w2", 210 * second, 5 * minute}},
	}, {
		name: "a node that lost only apid is not called down when Kubernetes goes out of sight", lasts: 16 * minute,
		changes: []change{always(apidDown("w2")), from(7*minute, kubeBlind)}, fires: []firing{after(5*minute, "ApidDown node=w2")},
	}, {
		name: "a node that is down does not become NotReady when Talos goes out of sight", lasts: 14 * minute,
		changes: []change{always(poweredOff("w2")), from(5*minute, talosBlind)}, fires: []firing{after(210*second, "NodeDown node=w2")},
	}, {
		name: "a cordon does not resolve an alert, and a recovery during it does", lasts: 10 * minute,
		changes: []change{during(0, 8*minute, podsStuck("w2")), from(4*minute, cordoned("w2"))}, fires: []firing{{sandbox, 105 * second, 525 * second}},
	}, {
		name: "nor does a finding that says more", lasts: 12 * minute,
		changes: []change{always(notReady("w2")), from(5*minute, serviceDown("w2", "kubelet"))},
		fires:   []firing{after(210*second, "NodeNotReady node=w2"), after(10*minute, "ServiceUnhealthy node=w2 talos_service=kubelet")},
	}, {
		name: "a passing fault does not fire for being the last thing seen", lasts: 5 * minute,
		changes: []change{during(0, 30*second, mirrorStale("cp1")), during(30*second, 3*minute, kubeBlind)},
	}, {
		name: "a mirror that is repaired while Talos is blind resolves", lasts: 9 * minute,
		changes: []change{during(0, 5*minute, mirrorGone("cp1")), from(3*minute, talosBlind)}, fires: []firing{{mirror, 2 * minute, 5 * minute}},
	}, {
		name: "one that is still stale does not", lasts: 9 * minute,
		changes: []change{always(mirrorStale("cp1")), from(3*minute, talosBlind)}, fires: []firing{after(2*minute, mirror)},
	}, {
		name: "a silence ends an alert", lasts: 9 * minute,
		changes: []change{always(mirrorGone("cp1")), from(3*minute, func(s *scene) {
			s.config.Silences = config.Silences{{Problem: "mirror_pod_*", Reason: "known"}}
		})},
		fires: []firing{{mirror, 2 * minute, 3 * minute}},
	}, {
		name: "a dead endpoint stays firing for an hour once it is skipped", lasts: 68 * minute,
		changes: []change{during(0, 5*minute, endpointDown), from(5*minute, func(s *scene) { s.kube.APIServers.Data.Endpoint = nil })},
		fires:   []firing{{endpoint, 3 * minute, 5*minute + lastHeld}},
	}, {
		name: "it resolves once the cluster has another", lasts: 7 * minute,
		changes: []change{during(0, 5*minute, endpointDown), from(5*minute, func(s *scene) { s.kube.APIServers.Data.Endpoint.Address = "192.0.2.101:6443" })},
		fires:   []firing{{endpoint, 3 * minute, 5 * minute}},
	}})
}

func TestAlertsOutliveTheExporter(t *testing.T) {
	const mirror = "MirrorPodMissing" + apiServerMirror
	blind := all(kubeBlind, talosBlind)
	tellAlerts(t, []alertStory{{
		name: "a restart does not reset the wait", lasts: 3 * minute,
		changes: []change{always(mirrorGone("cp1")), during(30*second, 90*second, exporterAway), during(90*second, 105*second, blind...)},
		fires:   []firing{after(2*minute, mirror)},
	}, {
		name: "a restart does not resolve an alert, and a recovery after it does", lasts: 7 * minute,
		changes: []change{during(0, 6*minute, mirrorGone("cp1")), during(150*second, 330*second, exporterAway)}, fires: []firing{{mirror, 2 * minute, 6 * minute}},
	}, {
		name: "a new process holds an alert on a node that it cannot check", lasts: 12 * minute,
		changes: []change{during(0, 7*minute, serviceDown("w1", "kubelet")), during(7*minute, 8*minute, exporterAway),
			during(8*minute, 11*minute, func(s *scene) { s.machine("w1").Services.SetErr(errLost) })},
		fires: []firing{{"ServiceUnhealthy node=w1 talos_service=kubelet", 5 * minute, 11 * minute}},
	}, {
		name: "slow writes are held while a new process takes its first samples", lasts: 16 * minute,
		changes: []change{during(0, 7*minute, writesSlow), during(7*minute, 8*minute, exporterAway), during(10*minute, 14*minute, writesSlow)},
		fires:   []firing{{"EtcdSlow", 5 * minute, 14 * minute}},
	}, {
		name: "a missed scrape does not end an alert that could never be judged in full", lasts: 8 * minute,
		changes: []change{
			always(webhookDown(true), func(s *scene) { s.kube.APIServerCounts.SetErr(errLost) }), during(6*minute, 390*second, exporterAway),
		},
		fires: []firing{after(5*minute, "WebhookFailingClosed"+policyWebhooks)},
	}, {
		name: "an absent exporter", lasts: 20 * minute, changes: []change{during(2*minute, 18*minute, exporterAway)},
		fires: []firing{{"HealthExporterAbsent", 17 * minute, 18 * minute}},
	}, {
		name: "a crash loop", lasts: 20 * minute, scrape: 30 * second, changes: []change{during(minute, 160*second, exporterAway).every(140 * second)},
		fires: []firing{after(510*second, "HealthExporterCrashLooping")},
	}, {
		name: "two restarts", lasts: 12 * minute, changes: []change{during(minute, 2*minute, exporterAway), during(4*minute, 5*minute, exporterAway)},
	}, {
		name: "the cluster is given another name", lasts: 20 * minute, replicas: 1,
		changes: []change{always(roleDeleted), from(3*minute, func(s *scene) { s.renamed = true })}, fires: []firing{{missingRole, 2 * minute, 3 * minute}},
	}})
}

func TestAlertsOfTwoReplicas(t *testing.T) {
	unreadable := func(s *scene) { s.machine("w1").Services.SetErr(errLost) }
	stories := []alertStory{{
		name: "they give one alert", changes: []change{always(limitRange, mirrorGone("cp1"))}, fires: []firing{after(2*minute, "MirrorPodMissing"+apiServerMirror)},
	}, {
		name: "one is lost", changes: []change{from(minute, onReplica(1, exporterAway))},
	}, {
		name: "one is blind", changes: []change{always(onReplica(1, talosBlind))},
	}, {
		name: "one is cut off", changes: []change{always(onReplica(1, noAPIServerAnswers), onReplica(1, apidDown("w2")))},
	}, {
		name: "one that cannot tell overrules nothing", changes: []change{always(poweredOff("w2"), onReplica(1, talosBlind))},
		fires: []firing{after(210*second, "NodeDown node=w2"), after(210*second, "NodeNotReady node=w2")},
	}, {
		name: "a blind one holds nothing that the other sees fixed", changes: []change{during(0, 4*minute, etcdFull), from(2*minute, onReplica(1, talosBlind))},
		fires: []firing{{"EtcdAlarm alarm=NOSPACE", minute, 4 * minute}},
	}, {
		name:    "an alert is held only while both leave its node unchecked",
		changes: []change{during(0, 7*minute, serviceDown("w1", "kubelet")), during(7*minute, 11*minute, unreadable), from(7*minute, onReplica(1, unreadable))},
		fires:   []firing{{"ServiceUnhealthy node=w1 talos_service=kubelet", 5 * minute, 11 * minute}},
	}}
	for i := range stories {
		stories[i].lasts, stories[i].replicas = 18*minute, 2
	}
	tellAlerts(t, stories)
}
