package collector

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestAPIServers(t *testing.T) {
	eachInstance := func(w *world, change func(*state.Probe)) {
		for i := range w.kube.APIServers.Data.Instances {
			change(&w.kube.APIServers.Data.Instances[i])
		}
	}
	neverAnswer := func(probe *state.Probe) { probe.Err, probe.EverAnswered, probe.Ready = errLost, false, false }
	tell(t, []story{{
		name:     "one is down",
		change:   func(w *world) { neverAnswer(&w.kube.APIServers.Data.Instances[1]) },
		findings: []string{"warning apiserver_down unknown cp2 192.0.2.2:6443"}, series: series{"apiserver_ready{cp2,192.0.2.2:6443}": 0},
	}, {
		name: "one runs behind a firewall",
		change: func(w *world) {
			neverAnswer(&w.kube.APIServers.Data.Instances[1])
			w.kube.APIServers.Data.Instances[1].Advertised = true
		},
		series: series{"apiserver_up{cp2,192.0.2.2:6443}": absent, "apiserver_up{cp1,192.0.2.1:6443}": 1},
	}, {
		name:   "none can be dialled from a laptop",
		change: func(w *world) { eachInstance(w, neverAnswer); neverAnswer(w.kube.APIServers.Data.Endpoint) },
		series: series{"apiserver_up{cp2,192.0.2.2:6443}": absent, "apiserver_ready{,192.0.2.100:6443}": 1, "cluster_endpoint_up{192.0.2.100:6443}": absent},
	}, {
		name: "none is ready",
		change: func(w *world) {
			unready := func(probe *state.Probe) { probe.Ready, probe.FailingChecks = false, []string{"etcd-readiness"} }
			eachInstance(w, unready)
			unready(&w.kube.APIServers.Data.Configured)
			unready(w.kube.APIServers.Data.Endpoint)
		},
		findings: []string{
			"critical apiserver_not_ready etcd_check_failing cp1 192.0.2.1:6443", "critical apiserver_not_ready etcd_check_failing cp2 192.0.2.2:6443",
			"critical apiserver_not_ready etcd_check_failing cp3 192.0.2.3:6443",
		},
		series: series{"apiserver_check_failing{cp1,192.0.2.1:6443,etcd-readiness}": 1, "cluster_endpoint_up{192.0.2.100:6443}": 1},
	}, {
		name: "one that throttles gives no verdict",
		change: func(w *world) {
			probe := &w.kube.APIServers.Data.Instances[0]
			probe.Ready, probe.Undecided = false, errors.New("429")
		},
		series: series{"apiserver_ready{cp1,192.0.2.1:6443}": absent}, unchecked: "apiserver cp1",
	}, {
		name: "the VIP is dead",
		change: func(w *world) {
			neverAnswer(w.kube.APIServers.Data.Endpoint)
			neverAnswer(&w.kube.APIServers.Data.Configured)
		},
		findings: []string{"critical cluster_endpoint_down unknown 192.0.2.100:6443"}, says: []string{"kubectl --server https://192.0.2.1:6443"},
	}, {
		name: "only the in-cluster address is dead",
		change: func(w *world) {
			w.kube.APIServers.Data.Configured = state.Probe{Address: "198.51.100.1:443", Err: errors.New("connection refused")}
		},
		findings: []string{"warning apiserver_down route_broken 198.51.100.1:443"}, says: []string{"kube-proxy"},
	}, {
		name:     "a certificate runs out",
		change:   func(w *world) { w.kube.APIServers.Data.Instances[2].CertificateExpiry = now.AddDate(0, 0, 3) },
		findings: []string{"warning certificate_expiring unknown cp3 192.0.2.3:6443"},
	}, {
		name: "an endpoint whose name only the nodes can resolve",
		change: func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "kind-control-plane:6443", Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}
		},
		series: series{"cluster_endpoint_up{kind-control-plane:6443}": absent},
	}, {
		name: "the same, with a resolver that fails such a name",
		change: func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "kind-control-plane:6443", Err: &net.DNSError{IsTemporary: true}}
		},
		series: series{"cluster_endpoint_up{kind-control-plane:6443}": absent}, checked: "apiserver",
	}, {
		name: "an endpoint that the user named, while the resolver is silent",
		change: func(w *world) {
			w.kube.APIServers.Data.EndpointGiven = true
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "api.example.com:6443", Err: &net.DNSError{IsTimeout: true}}
		},
		series: series{"cluster_endpoint_up{api.example.com:6443}": absent}, unchecked: "apiserver",
	}, {
		name: "an endpoint that the user named, and that has no address",
		change: func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "api.example.com:6443", Err: &net.DNSError{IsNotFound: true}}
			w.kube.APIServers.Data.EndpointGiven = true
		},
		findings: []string{"critical cluster_endpoint_down name_not_found api.example.com:6443"},
	}, {
		name: "an endpoint that is a proxy on each node",
		change: func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "127.0.0.1:6443", Err: errLost}
		},
		series: series{"cluster_endpoint_up{127.0.0.1:6443}": absent},
	}, {
		name: "an endpoint whose name has stopped resolving",
		change: func(w *world) {
			w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "api.example.com:6443", EverAnswered: true, Err: &net.DNSError{IsNotFound: true}}
		},
		findings: []string{"critical cluster_endpoint_down name_not_found api.example.com:6443"},
	}})
}

var (
	once    = state.Activity{Total: 1, Recent: 1, Intervals: 1}
	ongoing = state.Activity{Total: 40, Recent: 12, Intervals: 4}
	over    = state.Activity{Total: 40, Recent: 12, Intervals: 4, Quiet: 3}
)

func TestEtcdWrites(t *testing.T) {
	writes := func(slow, failed state.Activity) func(*world) {
		return func(w *world) {
			w.kube.APIServerCounts.Data[0].SlowEtcdWrites, w.kube.APIServerCounts.Data[0].FailedEtcdWrites = slow, failed
		}
	}
	const slow = "apiserver_etcd_slow{cp1,192.0.2.1:6443}"
	noted := []string{"info etcd_slow unknown cp1 192.0.2.1:6443"}
	tell(t, []story{
		{name: "once", change: writes(once, once), findings: noted, series: series{slow: 0}},
		{name: "over", change: writes(over, over), findings: noted, series: series{slow: 0}},
		{
			name: "lasting", change: writes(ongoing, ongoing), series: series{slow: 1},
			findings: []string{"warning etcd_slow unknown cp1 192.0.2.1:6443", "warning etcd_writes_failing unknown cp1 192.0.2.1:6443"},
		},
	})
}

func (w *world) addWebhook(backend state.Backend, failClosed bool, resource string) *state.Webhook {
	webhook := &state.Webhook{
		Name: "check.example.com", Backend: backend, FailClosed: failClosed, ServiceNamespace: "policy", ServiceName: "checker", ServicePort: 8443,
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
	}
	webhook.Configuration.Name = "policy"
	w.kube.Webhooks.Data = append(w.kube.Webhooks.Data, webhook)
	return webhook
}

func TestWebhooks(t *testing.T) {
	const (
		about = " check.example.com ValidatingWebhookConfiguration/policy"
		open  = "webhook_failing{check.example.com,ValidatingWebhookConfiguration/policy,Ignore}"
	)
	failingOpen := func(calls state.Activity) func(*world) {
		return func(w *world) {
			w.addWebhook(state.BackendOpaque, false, "secrets")
			w.kube.APIServerCounts.Data[0].Webhooks = map[state.WebhookKey]state.WebhookCalls{{Name: "check.example.com"}: {FailedOpen: calls}}
		}
	}
	tell(t, []story{{
		name: "dead and closed", change: func(w *world) { w.addWebhook(state.NoReadyEndpoint, true, "secrets") },
		findings: []string{"critical webhook_failing backend_down" + about},
	}, {
		name: "wrong port and open", change: func(w *world) { w.addWebhook(state.PortMissing, false, "pods") },
		findings: []string{"warning webhook_failing service_not_found" + about}, series: series{open: 1}, says: []string{"has no port 8443"},
	}, {
		name: "never called", change: func(w *world) { w.addWebhook(state.ServiceMissing, true, "pods").Rules = nil },
	}, {
		name: "not yet read", change: func(w *world) { w.addWebhook(state.BackendUnread, false, "secrets") }, series: series{open: absent}, unchecked: "webhook",
	},
		{name: "one failed call", change: failingOpen(once), findings: []string{"info webhook_failing unknown" + about}, series: series{open: 0}},
		{name: "calls keep failing", change: failingOpen(ongoing), findings: []string{"warning webhook_failing unknown" + about}, series: series{open: 1}},
		{name: "calls have recovered", change: failingOpen(over), series: series{open: 0, "webhook_failed_calls_total{check.example.com,open,cp1,192.0.2.1:6443}": 40}},
	})
}

func TestWebhookThatRefusesAnAddonsPods(t *testing.T) {
	const (
		dead   = "critical webhook_failing backend_down check.example.com ValidatingWebhookConfiguration/policy"
		agent  = "warning cni_agent_down pod_absent w2 flannel"
		proxy  = "warning addon_not_ready pod_absent kube-proxy"
		system = "kubernetes.io/metadata.name"
	)
	with := func(change func(*state.Webhook)) func(*world) {
		return func(w *world) {
			w.kube.Policies.Data.Namespaces = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", Labels: map[string]string{system: "kube-system"}}}}
			w.kube.AddonPods.Data = slices.DeleteFunc(w.kube.AddonPods.Data, func(pod *state.AddonPod) bool { return pod.Node == "w2" })
			for _, workload := range w.kube.Workloads.Data {
				workload.PodLabels = map[string]string{"k8s-app": string(workload.Addon)}
			}
			webhook := w.addWebhook(state.NoReadyEndpoint, true, "pods")
			webhook.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k8s-app", Operator: metav1.LabelSelectorOpIn, Values: []string{"flannel", "kube-proxy"}}}}
			change(webhook)
		}
	}
	all, none := []string{dead, agent, proxy}, []string{}
	tell(t, []story{
		{name: "both", change: with(func(*state.Webhook) {}), findings: all, links: []string{"cni_agent_down w2 < webhook_failing", "addon_not_ready < webhook_failing"}},
		{name: "one, by its labels", findings: all, links: []string{"cni_agent_down w2 < webhook_failing"}, change: with(func(w *state.Webhook) {
			w.ObjectSelector.MatchExpressions[0].Values = []string{"flannel"}
		})},
		{
			name: "on a node that has never had its agent",
			change: func(w *world) {
				with(func(*state.Webhook) {})(w)
				w.node("w2").Ready, w.node("w2").ReadyMessage = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false"
			},
			findings: []string{dead, proxy, "warning sandbox_failing cni_not_initialized w2 DaemonSet/kube-system/kube-flannel"},
			links:    []string{"sandbox_failing w2 < webhook_failing", "addon_not_ready < webhook_failing"},
		},
		{name: "another namespace", findings: all, links: none, change: with(func(w *state.Webhook) {
			w.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{system: "apps"}}
		})},
		{name: "another resource", findings: all, links: none, change: with(func(w *state.Webhook) { w.Rules[0].Resources = []string{"secrets"} })},
		{name: "conditions that cannot be judged", findings: all, links: none, change: with(func(w *state.Webhook) { w.HasMatchConditions = true })},
		{name: "failing open", findings: []string{strings.Replace(dead, "critical", "warning", 1), agent, proxy}, links: none, change: with(func(w *state.Webhook) { w.FailClosed = false })},
	})
}

func TestAPIServicesAndLeases(t *testing.T) {
	addVIPLease := func(w *world, silence time.Duration) {
		w.kube.Leases.Data = append(w.kube.Leases.Data, &state.Lease{
			LeaseKey: state.LeaseKey{Namespace: "kube-system", Name: "plndr-cp-lock"}, Holder: "cp1", Duration: 5 * time.Second, Silence: silence,
		})
	}
	tell(t, []story{{
		name: "an aggregated API",
		change: func(w *world) {
			w.kube.APIServices.Data = []*state.APIService{{Name: "v1beta1.metrics.k8s.io", Reason: "MissingEndpoints"}}
		},
		findings: []string{"warning apiservice_unavailable backend_down v1beta1.metrics.k8s.io"},
	}, {
		name: "each lease has its own duration",
		change: func(w *world) {
			addVIPLease(w, 12*time.Second)
			w.kube.Leases.Data[0].Silence = 12 * time.Second
		},
		findings: []string{"warning lease_not_renewed holder_silent kube-system/plndr-cp-lock"},
	}, {
		name: "left over from kube-vip", change: func(w *world) { addVIPLease(w, 90*24*time.Hour) },
	}, {
		name: "released, absent and flapping",
		change: func(w *world) {
			w.kube.Leases.Data[0].Holder, w.kube.Leases.Data[1].RecentTransitions = "", 4
			w.config.Expect.Leases = []config.Lease{{Namespace: "ops", Name: "operator"}}
		},
		findings: []string{
			"warning lease_not_renewed lease_unheld kube-system/kube-controller-manager", "warning lease_flapping unknown kube-system/kube-scheduler",
			"warning lease_not_renewed lease_unheld ops/operator",
		},
	}, {
		name: "no lease without an election, as on minikube",
		change: func(w *world) {
			w.becomeKubeadm()
			w.kube.Leases.Data = nil
			for _, mirror := range w.kube.MirrorPods.Data {
				mirror.Pod.Spec.Containers[0].Command = []string{mirror.StaticPod, "--leader-elect=false"}
				mirror.Pod = kube.SlimStaticPod(mirror.Pod)
			}
		},
	}, {
		name: "nor for a scheduler that Talos is told not to run",
		change: func(w *world) {
			w.kube.Leases.Data[1].Holder = ""
			w.eachControlPlane(func(n *state.TalosNode) {
				n.StaticPods.Data = n.StaticPods.Data[:2]
				w.deleteMirror(n.Name, "kube-scheduler")
			})
		},
	}, {
		name: "but for one whose mirrors are merely missing",
		change: func(w *world) {
			w.kube.Leases.Data[1].Holder = ""
			w.eachControlPlane(func(n *state.TalosNode) { w.deleteMirror(n.Name, "kube-scheduler") })
			w.talos = nil
		},
		findings: []string{
			"warning lease_not_renewed lease_unheld kube-system/kube-scheduler", "warning mirror_pod_missing unknown cp1 kube-scheduler",
			"warning mirror_pod_missing unknown cp2 kube-scheduler", "warning mirror_pod_missing unknown cp3 kube-scheduler",
		},
	}})
}

func TestWhoseCallsFail(t *testing.T) {
	const (
		policy = " check.example.com ValidatingWebhookConfiguration/policy"
		audit  = " check.example.com ValidatingWebhookConfiguration/audit"
		closed = "webhook_failing{check.example.com,ValidatingWebhookConfiguration/policy,Fail}"
	)
	of := func(calls int) state.Activity {
		return state.Activity{Total: float64(calls), Recent: calls, Intervals: 8}
	}
	// Each story has a fail-closed webhook with a ready backend, and perhaps a namesake.
	with := func(calls state.WebhookCalls, namesake func(*state.Webhook)) func(*world) {
		return func(w *world) {
			w.addWebhook(state.BackendReady, true, "secrets")
			key := state.WebhookKey{Name: "check.example.com"}
			if namesake != nil {
				other := w.addWebhook(state.BackendOpaque, true, "secrets")
				other.Configuration.Name = "audit"
				namesake(other)
				key.Mutating = other.Mutating
			}
			w.kube.APIServerCounts.Data[0].Webhooks = map[state.WebhookKey]state.WebhookCalls{key: calls}
		}
	}
	half := state.WebhookCalls{All: of(200), FailedClosed: of(100)}
	tell(t, []story{{
		name:     "a dead namesake that fails open",
		change:   with(state.WebhookCalls{All: of(200), FailedOpen: of(100)}, func(other *state.Webhook) { other.FailClosed = false }),
		findings: []string{"warning webhook_failing unknown" + audit}, series: series{closed: 0},
	}, {
		name:     "a sound namesake that would fail open",
		change:   with(half, func(other *state.Webhook) { other.FailClosed = false }),
		findings: []string{"critical webhook_failing unknown" + policy},
	}, {
		name:     "a namesake with no backend",
		change:   with(half, func(other *state.Webhook) { other.Backend = state.NoReadyEndpoint }),
		findings: []string{"critical webhook_failing backend_down" + audit}, series: series{closed: 0},
	}, {
		name:     "a namesake that mutates",
		change:   with(half, func(other *state.Webhook) { other.Mutating = true }),
		findings: []string{"critical webhook_failing unknown check.example.com MutatingWebhookConfiguration/audit"},
		series:   series{"webhook_failed_calls_total{check.example.com,closed,cp1,192.0.2.1:6443}": 100},
	}, {
		name:     "a few calls of many",
		change:   with(state.WebhookCalls{All: of(2550), FailedClosed: of(17)}, nil),
		findings: []string{"warning webhook_failing unknown" + policy}, series: series{closed: 0}, says: []string{"17 of 2550 recent calls"},
	}, {
		name:     "all of a few calls",
		change:   with(state.WebhookCalls{All: of(17), FailedClosed: of(17)}, nil),
		findings: []string{"critical webhook_failing unknown" + policy}, series: series{closed: 1},
	}})
}
