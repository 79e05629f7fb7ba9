package collector

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// only is a story in which faults that last give these alerts and no other.
func only(name string, faults []func(*scene), fires ...firing) alertStory {
	return alertStory{name: name, lasts: 17 * minute, changes: []change{always(faults...)}, fires: fires}
}

func all(faults ...func(*scene)) []func(*scene) { return faults }

func after(wait time.Duration, alert string) firing { return firing{alert, wait, never} }

var noPauseImage = &state.SandboxFailure{Cause: cause.SandboxImagePull, Message: "failed to get sandbox image"}

func TestAlertsLeadWithTheRoot(t *testing.T) {
	memberDown := after(5*minute, "EtcdMemberUnhealthy node=cp1")
	tellAlerts(t, []alertStory{
		only("a dead control-plane node", all(poweredOff("cp2")), after(210*second, "NodeDown node=cp2")),
		only("a dead worker, with a pending request", all(poweredOff("w2"), csrPending), after(210*second, "NodeDown node=w2")),
		only("a dead etcd member", all(etcdStopped("cp1"), staticPodCrashes("cp1", state.KubeAPIServer), staticPodCrashes("cp1", "kube-scheduler"),
			apiServerDown("cp1"), writesFailing), memberDown),
		only("lost quorum", all(quorumLost, endpointDown), after(90*second, "EtcdQuorumLost")),
		only("a full etcd", all(etcdFull, leaseLapsed, writesFailing, manifestFails), after(minute, "EtcdAlarm alarm=NOSPACE")),
		only("no ready server behind the endpoint", all(noAPIServerIsReady, endpointDown), after(2*minute, "APIServerNoneReady")),
		only("a clock that holds back the kubelet", all(clockNotSynced, serviceDown("w2", "kubelet"), notReady("w2"), conditionUnmet("nodeReady")),
			after(10*minute, "ClockNotSynced node=w2")),
		only("a kubelet that is down", all(serviceDown("w2", "kubelet"), notReady("w2"), conditionUnmet("services")),
			after(5*minute, "ServiceUnhealthy node=w2 talos_service=kubelet")),
		only("a machine whose Node is not Ready", all(notReady("w2"), conditionUnmet("nodeReady")), after(210*second, "NodeNotReady node=w2")),
		only("an API server whose static pod crashes", all(apiServerDown("cp1"), staticPodCrashes("cp1", state.KubeAPIServer), mirrorGone("cp1")),
			after(5*minute, "StaticPodNotRunning"+apiServerMirror)),
		only("a configuration that fails both open and closed", all(webhookDown(true), webhookDown(false)), after(5*minute, "WebhookFailingClosed"+policyWebhooks)),
		only("a learner that lags", all(etcdLearner, etcdLags(5000)), after(10*minute, "EtcdLearnerStuck node=cp3")),
		only("a dead member that keeps a node out", all(notInEtcd, strayMember), after(15*minute, "EtcdMemberWithoutNode member_id=0000000000000abc")),
		only("the binding of a role that is missing", all(func(s *scene) {
			s.uninstall(stock.TalosNodes[0])
			s.live(stock.TalosNodes[1]).Subjects = nil
		}), after(2*minute, missingRole)),
		only("two faults", all(podsStuck("w2"), roleDeleted), after(105*second, "SandboxFailing node=w2"), after(2*minute, missingRole)),
		only("the configured thresholds", all(etcdSize(0.9), etcdLags(200), func(s *scene) {
			s.config.Thresholds.EtcdSpaceRatio, s.config.Thresholds.EtcdRaftLag = 0.95, 100
		}), after(10*minute, "EtcdMemberLagging node=cp3")),
		only("a dead agent, and pods that are stuck for another reason", all(podCrashes("flannel-w2"), func(s *scene) { s.stick("w2", noPauseImage) }),
			after(105*second, "SandboxFailing node=w2"), after(5*minute, "CNIAgentDown node=w2 agent=flannel")),
		only("a silenced finding, and another", all(roleDeleted, poweredOff("cp2"), func(s *scene) {
			s.config.Silences = config.Silences{{Problem: "apid_down", Reason: "on loan"}}
		}), after(2*minute, missingRole)),
		only("a full database with no alarm", all(etcdSize(0.99)), after(10*minute, "EtcdSpaceLow")),
	})
}

func TestAlertsOfTheFoundingIncidents(t *testing.T) {
	tellAlerts(t, []alertStory{{
		name: "flannel, and then its stuck pods", lasts: 7 * minute,
		changes: []change{always(podCrashes("flannel-w2")), from(30*second, podsStuck("w2"))},
		fires:   []firing{after(135*second, "SandboxFailing node=w2")},
	}, {
		name: "each mirror is stale for 90 seconds in a Kubernetes upgrade", lasts: 10 * minute,
		changes: []change{
			during(15*second, 105*second, mirrorStale("cp1")), during(45*second, 90*second, apiServerDown("cp1"), endpointDown),
			during(105*second, 195*second, mirrorStale("cp2")), during(135*second, 180*second, apiServerDown("cp2")),
			during(195*second, 285*second, mirrorStale("cp3")), during(225*second, 270*second, apiServerDown("cp3")),
		},
	}, {
		name: "an install registers its webhook two minutes before the backend", lasts: 8 * minute,
		changes: []change{during(30*second, 150*second, webhookDown(true))},
	}, {
		name: "the webhook stays down, and writes stay slow", lasts: 8 * minute,
		changes: []change{from(30*second, webhookDown(true)), from(90*second, writesSlow)},
		fires:   []firing{after(330*second, "WebhookFailingClosed"+policyWebhooks), after(390*second, "EtcdSlow")},
	}, {
		name: "a renewal is missed", lasts: 22 * minute, changes: []change{always(credential(-5*hour, hour))},
		fires: []firing{after(20*minute+15*second, "HealthCredentialExpiring credential=talos")},
	}})
}

// With a scrape and an evaluation to add, each of these is within its time.
func TestAlertsOfTheWorstOutages(t *testing.T) {
	threeWorkers := always(newNodes("w3"), taintedControlPlanes)
	tellAlerts(t, []alertStory{{
		name: "no API server answers, and neither does Talos", lasts: 35 * minute, changes: []change{from(minute, noAPIServerAnswers, talosBlind)},
		fires: []firing{after(3*minute, "APIServerNoneReady"), after(11*minute, "HealthCollectorBlind")},
	}, {
		name: "no API server answers, without Talos", lasts: 45 * minute, changes: []change{always(kubeadm), from(minute, noAPIServerAnswers)},
		fires: []firing{after(3*minute, "APIServerNoneReady")},
	}, {
		name: "every API server crashes", lasts: 7 * minute, says: "Cause: static_pod_not_running (crash_loop) on cp1; ",
		changes: []change{always(noAPIServerAnswers, each(controlPlanes, func(s *scene, node string) { staticPodCrashes(node, state.KubeAPIServer)(s) }))},
		fires:   []firing{after(2*minute, "APIServerNoneReady")},
	}, {
		name: "quorum is lost, and the Talos API keeps dropping out", lasts: 9 * minute,
		changes: []change{from(minute, quorumLost), during(75*second, 2*minute, talosBlind).every(minute)},
		fires:   []firing{after(150*second, "EtcdQuorumLost")},
	}, {
		name: "quorum is lost for longer than any mute lasts", lasts: 45 * minute, changes: []change{from(minute, quorumLost)},
		fires: []firing{after(150*second, "EtcdQuorumLost")},
	}, {
		name: "a second member goes down on purpose", lasts: 6 * minute,
		changes: []change{from(minute, inStage("rebooting", "cp2"), quorumLost)}, fires: []firing{after(150*second, "EtcdQuorumLost")},
	}, {
		name: "the CNI is dead on three tainted control planes and three workers", lasts: 9 * minute,
		changes: []change{
			threeWorkers, from(minute, podCrashes("flannel-cp1", "flannel-cp2", "flannel-cp3", "flannel-w1", "flannel-w2", "flannel-w3")),
			from(90*second, podsStuck("w1", "w2", "w3")),
		},
		fires: []firing{after(3*minute, mostNodes)},
	}, {
		name: "the CNI is dead everywhere, and there is one worker", lasts: 4 * minute,
		changes: []change{always(taintedControlPlanes, func(s *scene) { s.node("w1").Taints = s.node("cp1").Taints }, podCrashes("flannel-cp1", "flannel-w2"), podsStuck("w2"))},
		fires:   []firing{after(90*second, mostNodes)},
	}, {
		name: "exactly half of the workers", lasts: 4 * minute, changes: []change{always(newNodes("w3", "w4"), taintedControlPlanes, podsStuck("w1", "w2", "cp1"))},
		fires: []firing{after(105*second, "SandboxFailing node=w1"), after(105*second, "SandboxFailing node=w2"), after(105*second, "SandboxFailing node=cp1")},
	}, {
		name: "a node loses power, which Kubernetes takes 45 seconds to notice", lasts: 45 * minute,
		changes: []change{from(minute, apidDown("cp2"), apiServerDown("cp2")), from(105*second, poweredOff("cp2"))},
		fires:   []firing{after(315*second, "NodeDown node=cp2")},
	}, {
		name: "a node loses power, without Talos", lasts: 45 * minute,
		changes: []change{always(kubeadm), from(minute, apiServerDown("cp2")), from(105*second, poweredOff("cp2"))},
		fires:   []firing{after(315*second, "NodeNotReady node=cp2")},
	}, {
		name: "the only CoreDNS pod was on a node that lost power", lasts: 13 * minute,
		changes: []change{from(minute, poweredOff("w1"), podCrashes("coredns-w1"))},
		fires:   []firing{after(3*minute, "CoreDNSDown addon=coredns"), after(270*second, "NodeDown node=w1")},
	}, {
		name: "one CoreDNS pod of two was", lasts: 13 * minute,
		changes: []change{always(func(s *scene) { s.addPod(state.CoreDNS, "w2") }), from(minute, poweredOff("w1"), podCrashes("coredns-w1"))},
		fires:   []firing{after(270*second, "NodeDown node=w1")},
	}})
}

func TestAlertsOfFaultsThatComeAndGo(t *testing.T) {
	const agent = "CNIAgentDown node=w2 agent=flannel"
	crashLoop := func(fault func(*scene)) change { return during(5*second, 50*second, fault).every(70 * second) }
	shortOutages := during(minute, 90*second, noAPIServerAnswers).every(3 * minute)
	stories := []alertStory{{
		name: "a CNI agent is ready for 25 seconds in each 70", changes: []change{crashLoop(podCrashes("flannel-w2"))}, fires: []firing{after(445*second, agent)},
	}, {
		name: "so is the scheduler", changes: []change{crashLoop(staticPodCrashes("cp1", "kube-scheduler"))}, fires: []firing{after(445*second, schedulerPod)},
	}, {
		name:    "a node is NotReady for 20 seconds every two minutes",
		changes: []change{during(5*second, 25*second, notReady("w2")).every(2 * minute)}, fires: []firing{after(455*second, "NodeNotReady node=w2")},
	}, {
		name: "its kubelet came and went too, until Talos was lost",
		changes: []change{
			during(0, 20*second, serviceDown("w2", "kubelet")).every(minute), from(150*second, talosBlind),
			during(125*second, 145*second, notReady("w2")).every(2 * minute),
		},
		fires: []firing{after(575*second, "NodeNotReady node=w2"), after(750*second, "HealthCollectorBlind")},
	}, {
		name:    "that begins as maintenance ends",
		changes: []change{during(-3*minute, 5*second, cordoned("w2")), during(150*second, 170*second, notReady("w2")).every(2 * minute)},
		fires:   []firing{after(10*minute, "NodeNotReady node=w2")},
	}, {
		name:    "the only stuck pods are replaced each minute, and the agent is dead",
		changes: []change{always(podCrashes("flannel-w2")), during(35*second, 65*second, podsStuck("w2")).every(minute)},
		fires:   []firing{after(260*second, "SandboxFailing node=w2")},
	}, {
		name: "a sandbox failure moves from node to node",
		changes: []change{
			during(0, 80*second, podsStuck("w1")).every(270 * second), during(90*second, 170*second, podsStuck("w2")).every(270 * second),
			during(180*second, 260*second, podsStuck("cp1")).every(270 * second),
		},
		fires: []firing{after(330*second, "SandboxFailureMoving")},
	}, {
		name:    "it moves to and fro",
		changes: []change{during(0, minute, podsStuck("w1")).every(2 * minute), during(minute, 2*minute, podsStuck("w2")).every(2 * minute)},
		fires:   []firing{after(4*minute, "SandboxFailureMoving")},
	}, {
		name: "short API outages hide neither themselves nor another fault", changes: []change{shortOutages, from(30*second, webhookDown(true))},
		fires: []firing{after(12*minute, "APIServerNoneReady"), after(570*second, "WebhookFailingClosed"+policyWebhooks)},
	}, {
		name:    "nor does what follows from each of them alert",
		changes: []change{shortOutages, during(90*second, 110*second, leaseLapsed).every(3 * minute)}, fires: []firing{after(12*minute, "APIServerNoneReady")},
	}, {
		name: "the crash loop is fixed", changes: []change{crashLoop(podCrashes("flannel-w2")), from(10*minute, func(s *scene) { s.pod("flannel-w2").Health = isReady })},
		fires: []firing{{agent, 445 * second, 690 * second}},
	}, {
		name:    "one blip of 40 seconds",
		changes: []change{during(minute, 100*second, podCrashes("flannel-cp1", "coredns-w1"), notReady("w2"), podsStuck("w1"), staticPodCrashes("cp1", "kube-scheduler"), endpointDown)},
	}, {
		name: "the endpoint blinks as each of three control planes is upgraded", changes: []change{
			during(minute, 90*second, endpointDown), during(5*minute, 330*second, endpointDown), during(9*minute, 570*second, endpointDown),
		},
	}, {
		name: "a blip every ten minutes", changes: []change{during(minute, 100*second, notReady("w2")).every(10 * minute)},
	}}
	for i := range stories {
		stories[i].lasts, stories[i].scrape = 25*minute, 30*second
	}
	tellAlerts(t, stories)
}

// This also has the rules run with no cluster label.
func TestAlertsKeepNamesAsText(t *testing.T) {
	const odd = `a"}or(vector(1))#\$(id){{.}}'`
	tellAlerts(t, []alertStory{{
		name: "a controller named like a query and a command", lasts: 11 * minute, changes: []change{always(controllerFails("w2", odd))},
		fires: []firing{after(10*minute, "ControllerFailing node=w2 controller="+odd)},
		says:  `grep -F -e 'a"}or(vector(1))#\$(id){{.}}'\''' | tail`,
	}})
}
