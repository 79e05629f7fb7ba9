package collector

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	apiServerMirror = " node=cp1 object_namespace=kube-system static_pod=kube-apiserver"
	schedulerPod    = "StaticPodNotRunning node=cp1 object_namespace=kube-system static_pod=kube-scheduler"
	schedulerLease  = " object_namespace=kube-system lease=kube-scheduler"
	policyWebhooks  = " configuration=ValidatingWebhookConfiguration/policy"
	missingRole     = "RBACObjectMissing name=system:talos-nodes"
	mostNodes       = "SandboxesFailingOnMostNodes"
)

// alertFaults are faults that give one alert and no other, with its wait, and part of its description.
var alertFaults = []struct {
	alert string
	wait  time.Duration
	fault func(*scene)
	says  string
}{
	{"EtcdQuorumLost", 90 * second, quorumLost, "Unhealthy members: cp1 cp2 cp3.\nCause: members_down.\nNext: talosctl -n 192.0.2.2 service etcd"},
	{"EtcdAlarm alarm=NOSPACE", minute, etcdFull, "Nodes: cp1.\nCause: etcd_no_space.\nNext: talosctl -n 192.0.2.1 etcd status"},
	{"EtcdMemberUnhealthy node=cp2", 5 * minute, etcdStopped("cp2"), "Next: talosctl -n 192.0.2.2 service etcd"},
	{"EtcdMemberWithoutNode member_id=0000000000000abc", 15 * minute, strayMember, "Next: talosctl -n 192.0.2.1 etcd members"},
	{"EtcdNodeWithoutMember node=cp3", 10 * minute, notInEtcd, "Next: talosctl -n 192.0.2.3 service etcd"},
	{"EtcdMembersDiffer", 10 * minute, membersDiffer, "Next: talos-health-exporter check"},
	{"EtcdLearnerStuck node=cp3", 10 * minute, etcdLearner, "Next: talosctl -n 192.0.2.3 etcd status"},
	{"EtcdMemberLagging node=cp3", 10 * minute, etcdLags(1001), "Next: talosctl -n 192.0.2.3 etcd status"},
	{"EtcdSpaceLow", 10 * minute, etcdSize(0.81), "Nodes: cp1.\nCause: fragmented."},
	{"EtcdWritesFailing", 5 * minute, writesFailing, "API servers: 192.0.2.1:6443."},
	{"EtcdSlow", 5 * minute, writesSlow, "API servers: 192.0.2.1:6443."},

	{"APIServerNoneReady", 2 * minute, noAPIServerAnswers, "Addresses: 192.0.2.1:6443 192.0.2.2:6443 192.0.2.3:6443."},
	{"APIServerUnhealthy node=cp2 address=192.0.2.2:6443", 5 * minute, func(s *scene) {
		s.probe("cp2").Ready, s.probe("cp2").FailingChecks = false, []string{"etcd", "log"}
	}, "at 192.0.2.2:6443 on cp2 is down or not ready.\nFailing checks: etcd log.\nCause: etcd_check_failing."},
	{"ClusterEndpointDown address=192.0.2.100:6443", 3 * minute, endpointDown, "Next: kubectl --server https://192.0.2.1:6443 "},
	{"APIServerCertificateExpiring", 15 * minute, func(s *scene) { s.probe("cp1").CertificateExpiry = now.AddDate(0, 0, 10) }, "Addresses: 192.0.2.1:6443."},
	{"WebhookFailingClosed" + policyWebhooks, 5 * minute, webhookDown(true), "Next: kubectl describe ValidatingWebhookConfiguration policy"},
	{"WebhookFailingOpen" + policyWebhooks, 5 * minute, webhookDown(false), "Webhooks: false.example.com.\nCause: backend_down"},
	{"WebhookFailingSometimes" + policyWebhooks, 15 * minute, webhookFailsRarely, "Webhooks: rare.example.com."},
	{"APIServiceUnavailable apiservice=v1beta1.metrics.k8s.io", 10 * minute, apiServiceDown, "Next: kubectl describe apiservice v1beta1.metrics.k8s.io"},
	{"LeaseNotRenewed" + schedulerLease, 5 * minute, leaseLapsed, "Cause: holder_silent.\nNext: kubectl -n kube-system get lease kube-scheduler -o yaml"},
	{"LeaseFlapping" + schedulerLease, 15 * minute, leaseFlaps, "lease kube-system/kube-scheduler keeps changing"},
	{"HealthCredentialExpiring credential=talos", 5 * minute, credential(-6*hour, 30*minute), "Expiry: 2026-03-01T12:30:00Z."},
	{"HealthCollectorBlind", 10 * minute, func(s *scene) { s.kube.APIServices.SetErr(state.ErrDenied) }, "Collectors: apiservice."},

	{"NodeDown node=w2", 210 * second, poweredOff("w2"), "Cause: node_down.\nNext: kubectl describe node w2"},
	{"ApidDown node=w2", 5 * minute, apidDown("w2"), "Next: talosctl -e 192.0.2.5 -n 192.0.2.5 version"},
	{"NodeNotReady node=w2", 210 * second, notReady("w2"), "Next: kubectl describe node w2"},
	{"NodeUnderPressure node=w2", 10 * minute, func(s *scene) { s.node("w2").Conditions = []state.NodeCondition{{Type: "DiskPressure"}} }, "Cause: disk_pressure."},
	{"NodeUnregistered node=w2", 15 * minute, unregistered, "Next: talosctl -n 192.0.2.5 logs kubelet"},
	{"NodeMaintenanceStuck node=w2", minute, func(s *scene) { s.node("w2").Cordoned, s.node("w2").CordonedSince = true, ago(hour) }, "Cause: cordoned."},
	{"KubeletCSRPending node=w2", 10 * minute, csrPending, "Next: kubectl get csr"},
	{"ServiceUnhealthy node=w2 talos_service=kubelet", 5 * minute, serviceDown("w2", "kubelet"), "Next: talosctl -n 192.0.2.5 service kubelet"},
	{"ClockNotSynced node=w2", 10 * minute, clockNotSynced, "Next: talosctl -n 192.0.2.5 logs controller-runtime"},
	{"MachineNotReady node=w2", 15 * minute, conditionUnmet("network"), "Unmet conditions: network."},
	{"DiagnosticRaised node=w2 diagnostic=kubelet-csr", 10 * minute, diagnosticRaised, "Cause: kubelet_serving_cert."},
	{"ManifestNotApplied", 10 * minute, manifestFails, "Manifests: 99-monitors. Nodes: cp1 cp2 cp3."},
	{"ControllerFailing node=w2 controller=network.Odd", 10 * minute, controllerFails("w2", "network.Odd"), "grep -F -e network.Odd | tail"},

	{"MirrorPodMissing" + apiServerMirror, 2 * minute, func(s *scene) { limitRange(s); mirrorGone("cp1")(s) },
		"Cause: limit_range, culprit LimitRange/kube-system/small.\nNext: kubectl -n kube-system describe LimitRange small"},
	{"MirrorPodAtRisk object_namespace=kube-system static_pod=kube-apiserver", 2 * minute, limitRange, "Nodes: cp1 cp2 cp3.\nCause: limit_range"},
	{"MirrorPodOrphaned node=w1 object_namespace=kube-system static_pod=cache", 15 * minute, mirrorOrphaned, "Next: talosctl -n 192.0.2.4 get staticpods"},
	{schedulerPod, 5 * minute, staticPodCrashes("cp1", "kube-scheduler"), "Cause: crash_loop."},
	{missingRole, 2 * minute, roleDeleted, "Objects: ClusterRole/system:talos-nodes ClusterRoleBinding/system:talos-nodes.\nCause: not_found."},
	{"RBACObjectBroken name=system:talos-nodes", 2 * minute, func(s *scene) { s.live(stock.TalosNodes[0]).Rules = nil }, "Cause: modified."},

	{mostNodes, 90 * second, podsStuck("cp1", "w1", "w2"), "Nodes: cp1 w1 w2.\nCause: flannel_subnet_env_missing, plugin flannel."},
	{"SandboxFailing node=w2", 105 * second, func(s *scene) { podCrashes("flannel-w2")(s); podsStuck("w2")(s) }, "culprit DaemonSet/kube-system/kube-flannel."},
	{"CNINotInitialized node=w2", 5 * minute, noCNI("w2"), "Cause: cni_not_initialized."},
	{"CNIAgentDown node=w2 agent=flannel", 5 * minute, podCrashes("flannel-w2"), "Cause: crash_loop."},
	{"CoreDNSDown addon=coredns", 2 * minute, podCrashes("coredns-w1"), "Next: kubectl -n kube-system get pods -l k8s-app=coredns -o wide"},
	{"AddonNotReady addon=kube-proxy", 10 * minute, podCrashes("kube-proxy-w2"), "Nodes: w2.\nCause: crash_loop."},
}

func TestAlertsWaitFireAndRecover(t *testing.T) {
	var stories []alertStory
	definitions := alerting.Define(Checks)
	for _, f := range alertFaults {
		d := find(definitions, func(d *alerting.Definition) bool { return d.Name == "Talos"+strings.Fields(f.alert)[0] })
		fires := minute + f.wait
		fixed := fires + minute
		stories = append(stories, alertStory{
			name: d.Name, lasts: fixed + 2*minute, changes: []change{during(minute, fixed, f.fault)},
			fires: []firing{{f.alert, fires, fixed + max(d.Linger-evaluation, 0)}}, says: f.says,
		})
	}
	tellAlerts(t, stories)
}

func TestAlertsIgnoreLookAlikes(t *testing.T) {
	quiet := func(name string, lasts time.Duration, changes ...change) alertStory {
		return alertStory{name: name, lasts: lasts, changes: changes}
	}
	tellAlerts(t, []alertStory{
		quiet("a server that answers and gives no verdict", 4*minute, always(apiServerDown("cp1", "cp3"), func(s *scene) {
			s.probe("cp2").Ready, s.probe("cp2").Undecided = false, errLost
		})),
		quiet("one slow write", 8*minute, always(func(s *scene) {
			s.kube.APIServerCounts.Data[0].SlowEtcdWrites = state.Activity{Recent: 1, Intervals: 1}
		})),
		quiet("the short-lived certificate of a proxy", 18*minute, always(func(s *scene) { s.kube.APIServers.Data.Endpoint.CertificateExpiry = now.Add(hour) })),
		quiet("elections that end within a minute", 7*minute, during(minute, 2*minute, quorumLost), during(4*minute, 5*minute, quorumLost)),
		quiet("a member that is removed ten minutes after its node", 18*minute, during(0, 10*minute, strayMember)),
		quiet("a new control plane that is still booting", 13*minute, always(notInEtcd, inStage("booting", "cp3"))),
		quiet("a change of members that is still spreading", 13*minute, during(11*minute, 12*minute, membersDiffer)),
		quiet("a learner that catches up, and is promoted in two minutes", 13*minute, during(0, 2*minute, etcdLearner, etcdLags(5000))),
		quiet("a database below the threshold", 13*minute, always(etcdSize(0.2))),
		quiet("a backend that moves off a dead node in seven minutes", 13*minute, during(0, 7*minute, apiServiceDown)),
		quiet("one burst of changes of leader", 19*minute, during(7*minute, 18*minute, leaseFlaps)),
		quiet("the clock of a node that is still booting", 13*minute, always(clockNotSynced, inStage("booting", "w2"))),
		quiet("a request that is approved in five minutes", 13*minute, during(0, 5*minute, diagnosticRaised)),
		quiet("stuck pods on a node that is being upgraded", 5*minute, always(podsStuck("w2"), inStage("upgrading", "w2"))),
		quiet("a node that pulls its agent in four minutes", 8*minute, during(0, 4*minute, noCNI("w2"))),
		quiet("a node that is being reset", 18*minute, always(unregistered, inStage("resetting", "w2"))),
		quiet("two maintenances of 20 minutes each", 47*minute, during(0, 20*minute, cordoned("w2")), during(25*minute, 45*minute, cordoned("w2"))),
		quiet("a mirror that the kubelet removes in three minutes", 18*minute, during(0, 3*minute, mirrorOrphaned)),
		quiet("a certificate of a week with three days left", 8*minute, always(credential(-96*hour, 72*hour))),
		quiet("a six-hour certificate that is renewed on time", 15*minute, always(credential(-295*minute, 65*minute)), from(10*minute, credential(5*minute, 365*minute))),
		quiet("a role that another grant covers", 5*minute, always(func(s *scene) {
			for _, object := range stock.TalosNodes {
				other := *object
				if other.Name += "-copy"; other.RoleRef.Name != "" {
					other.RoleRef.Name += "-copy"
				}
				s.install(&other)
			}
		}, roleDeleted)),
	})
}

// The text does not come from the finding metric, which is capped.
func TestAlertsOfManyFindings(t *testing.T) {
	s := alertStory{lasts: 0, changes: []change{always(func(s *scene) {
		for i := range 300 {
			s.failController("w2", fmt.Sprint("odd.C", i), "other", ago(hour), s.now)
		}
	})}}
	named := 0
	alerting.NewSeries(Checks).Expose(s.play(0)[0].status, func(desc *metric.Desc, _ float64, labels ...string) {
		if desc.Name == "talos_health_alert_info" && labels[slices.Index(desc.Labels, "why")] == "other" {
			named++
		}
	})
	if named != 300 {
		t.Errorf("%d alerts of 300 have their cause", named)
	}
}
