package collector

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The faults that alerts' stories are made of.

var controlPlanes = []string{"cp1", "cp2", "cp3"}

func each(nodes []string, fault func(*scene, string)) func(*scene) {
	return func(s *scene) {
		for _, node := range nodes {
			fault(s, node)
		}
	}
}

func onReplica(replica int, fault func(*scene)) func(*scene) {
	return func(s *scene) {
		if s.replica == replica {
			fault(s)
		}
	}
}

func exporterAway(s *scene) { s.away = true }

func kubeadm(s *scene) { s.becomeKubeadm() }

func talosBlind(s *scene) {
	if s.talos != nil {
		s.talos.SetErr(errLost)
	}
}

// kubeBlind leaves the probes, which go on while Kubernetes is down.
func kubeBlind(s *scene) {
	for _, input := range state.KubeInputs {
		if input != state.APIServers {
			s.kube.Freshness(input).SetErr(errLost)
		}
	}
	s.kube.Nodes.FreshAt = s.began
}

func (s *scene) probe(node string) *state.Probe {
	instances := s.kube.APIServers.Data.Instances
	return &instances[slices.IndexFunc(instances, func(p state.Probe) bool { return p.Node == node })]
}

func (s *scene) eachProbe(change func(*state.Probe)) {
	probes := &s.kube.APIServers.Data
	for _, probe := range []*state.Probe{&probes.Configured, probes.Endpoint, s.probe("cp1"), s.probe("cp2"), s.probe("cp3")} {
		change(probe)
	}
	kubeBlind(s)
}

func refuse(p *state.Probe) { p.Err, p.Ready = errLost, false }

func noAPIServerAnswers(s *scene) { s.eachProbe(refuse) }

func noAPIServerIsReady(s *scene) {
	s.eachProbe(func(p *state.Probe) { p.Ready, p.FailingChecks = false, []string{"etcd"} })
}

func apiServerDown(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) { refuse(s.probe(node)) })
}

func endpointDown(s *scene) { refuse(s.kube.APIServers.Data.Endpoint) }

func quorumLost(s *scene) {
	s.loseLeader("cp1")
	s.stopEtcd("cp2")
	s.stopEtcd("cp3")
	noAPIServerIsReady(s)
}

func etcdFull(s *scene) {
	s.eachControlPlane(func(n *state.TalosNode) {
		n.Etcd.Status.Data.SizeBytes, n.Etcd.Alarms.Data = n.Etcd.QuotaBytes, []state.EtcdAlarm{{MemberID: 1, Name: "NOSPACE"}}
	})
}

func etcdStopped(node string) func(*scene) { return func(s *scene) { s.stopEtcd(node) } }

func etcdLearner(s *scene) {
	s.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data[2].Learner = true })
	s.machine("cp3").Etcd.Status.Data.Learner = true
}

func etcdLags(entries uint64) func(*scene) {
	return func(s *scene) { s.machine("cp3").Etcd.Status.Data.AppliedIndex = 8900 - entries }
}

func etcdSize(share float64) func(*scene) {
	return func(s *scene) {
		etcd := &s.machine("cp1").Etcd
		etcd.Status.Data.SizeBytes = int64(share * float64(etcd.QuotaBytes))
	}
}

func strayMember(s *scene) { s.addMember(state.EtcdMember{ID: 0xabc, Hostname: "gone"}) }

func notInEtcd(s *scene) {
	s.eachControlPlane(func(n *state.TalosNode) { n.Etcd.Members.Data = n.Etcd.Members.Data[:2] })
	s.prepareEtcd("cp3", longAgo)
}

func membersDiffer(s *scene) {
	members := &s.machine("cp3").Etcd.Members.Data
	*members = (*members)[1:]
}

var keepsRising = state.Activity{Recent: 40, Intervals: 5}

func writesSlow(s *scene)    { s.kube.APIServerCounts.Data[0].SlowEtcdWrites = keepsRising }
func writesFailing(s *scene) { s.kube.APIServerCounts.Data[0].FailedEtcdWrites = keepsRising }

func webhookDown(failClosed bool) func(*scene) {
	return func(s *scene) {
		s.addWebhook(state.NoReadyEndpoint, failClosed, "secrets").Name = fmt.Sprintf("%t.example.com", failClosed)
	}
}

func apiServiceDown(s *scene) {
	s.kube.APIServices.Data = []*state.APIService{{Name: "v1beta1.metrics.k8s.io", Reason: "MissingEndpoints"}}
}

func leaseLapsed(s *scene) { s.kube.Leases.Data[1].Silence = minute }
func leaseFlaps(s *scene)  { s.kube.Leases.Data[1].RecentTransitions = 9 }

func roleDeleted(s *scene) { s.uninstall(stock.TalosNodes...) }

func limitRange(s *scene) { s.addLimitRange() }

func mirrorGone(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) { s.deleteMirror(node, state.KubeAPIServer) })
}

func mirrorStale(node string) func(*scene) {
	return func(s *scene) { s.machine(node).StaticPods.Data[0].Pod.Annotations["talos.dev/config-version"] = "2" }
}

func mirrorOrphaned(s *scene) { s.addMirror("w1", "cache", &corev1.Pod{}) }

func staticPodCrashes(node, name string) func(*scene) {
	return func(s *scene) { s.machine(node).StaticPods.Data[slices.Index(state.CorePods, name)].Status = &crashing }
}

func podCrashes(names ...string) func(*scene) {
	return each(names, func(s *scene, name string) { s.pod(name).Health = crashing })
}

// podsStuck are those that have already waited for long enough to count.
func podsStuck(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) { s.stick(node, noSubnetEnv) })
}

func noCNI(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		s.node(node).Ready, s.node(node).ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
	})
}

func newNodes(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		s.addNode(node, uint64(len(s.kube.Nodes.Data)+1))
		s.node(node).Created = s.began
	})
}

func taintedControlPlanes(s *scene) {
	for _, node := range controlPlanes {
		s.node(node).Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	}
}

func notReady(node string) func(*scene) {
	return func(s *scene) { s.node(node).Ready = corev1.ConditionFalse }
}

func apidDown(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		if s.talos != nil {
			s.machine(node).Liveness, s.machine(node).DownSince = state.Down, s.began
		}
	})
}

func poweredOff(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		apidDown(node)(s)
		s.node(node).Ready = corev1.ConditionUnknown
		s.pod("kube-proxy-" + node).Health.Ready = false
		if s.node(node).ControlPlane {
			apiServerDown(node)(s)
		}
	})
}

func cordoned(node string) func(*scene) {
	return func(s *scene) { s.node(node).Cordoned, s.node(node).CordonedSince = true, s.began }
}

func inStage(stage string, nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		machine := &s.machine(node).Machine.Data
		machine.Stage, machine.StageSince = stage, s.began
	})
}

// clockOut shifts the times that the node has given so far.
func clockOut(node string, by time.Duration) func(*scene) {
	return func(s *scene) {
		machine := &s.machine(node).Machine.Data
		machine.StageSince, machine.Booted = machine.StageSince.Add(by), machine.Booted.Add(by)
	}
}

func booted(nodes ...string) func(*scene) {
	return each(nodes, func(s *scene, node string) {
		s.node(node).BootID = fmt.Sprint(node, s.began.Unix())
		for _, mirror := range s.kube.MirrorPods.Data {
			if mirror.Node == node {
				mirror.Health.Since = s.began
			}
		}
		if s.talos != nil {
			s.machine(node).Machine.Data.Booted = s.began
		}
	})
}

func serviceDown(node, id string) func(*scene) {
	return func(s *scene) { s.service(node, id).State = "Waiting" }
}

func clockNotSynced(s *scene) { s.machine("w2").TimeSynced.Data = false }

func conditionUnmet(name string) func(*scene) {
	return func(s *scene) { s.machine("w2").Machine.Data.Unmet = []state.Condition{{Name: name}} }
}

func unregistered(s *scene) {
	s.kube.Nodes.Data = slices.DeleteFunc(s.kube.Nodes.Data, func(n *state.KubeNode) bool { return n.Name == "w2" })
}

func csrPending(s *scene) {
	s.kube.ServingCSRs.Data = []*state.ServingCSR{{Name: "csr-a", Node: "w2", Created: s.now.Add(-10 * minute), Pending: true}}
}

func diagnosticRaised(s *scene) {
	s.machine("w2").Diagnostics.Data = []state.Diagnostic{{ID: state.KubeletCSRDiagnostic}}
}

func controllerFails(node, controller string) func(*scene) {
	return func(s *scene) { s.failController(node, controller, "other", ago(hour), s.now) }
}

func manifestFails(s *scene) {
	for _, node := range controlPlanes {
		bootstrap := s.machine(node).Bootstrap.Data
		bootstrap.Manifests = append(bootstrap.Manifests, state.Manifest{ID: "99-monitors"})
		controllerFails(node, "k8s.ManifestApplyController")(s)
	}
}

func credential(issued, expiry time.Duration) func(*scene) {
	return func(s *scene) { s.talos.CredentialIssued, s.talos.CredentialExpiry = now.Add(issued), now.Add(expiry) }
}

func webhookFailsRarely(s *scene) {
	webhook := s.addWebhook(state.BackendOpaque, true, "secrets")
	webhook.Name = "rare.example.com"
	s.kube.APIServerCounts.Data[0].Webhooks = map[state.WebhookKey]state.WebhookCalls{
		{Name: webhook.Name}: {All: state.Activity{Recent: 2550, Intervals: 5}, FailedClosed: state.Activity{Recent: 17, Intervals: 5}},
	}
}
