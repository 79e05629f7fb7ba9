package kubesource

import (
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// addWebhook intercepts new ConfigMaps in the test's namespace.
func addWebhook(t *testing.T, name string, policy admissionregistrationv1.FailurePolicyType) {
	t.Helper()
	must(cp.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:              name,
			ClientConfig:      admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: userOf(t), Name: "hook"}},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: userOf(t)}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			FailurePolicy: &policy, SideEffects: new(admissionregistrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}},
	}, create))(t)
}

func TestWebhookBackend(t *testing.T) {
	t.Parallel()
	const name = "backend.example.com"
	ctx, namespace := t.Context(), addNamespace(t)
	addWebhook(t, name, admissionregistrationv1.Ignore)
	s := start(t, cp.APIServer.URL(), quick(state.Webhooks))
	backendIs := func(want state.Backend) func(*state.Kubernetes) bool {
		return func(snapshot *state.Kubernetes) bool {
			return find(snapshot.Webhooks.Data, func(hook *state.Webhook) bool { return hook.Name == name && hook.Backend == want }) != nil
		}
	}
	if !backendIs(state.ServiceMissing)(s.Snapshot()) {
		t.Fatal("the missing Service was not known once settled")
	}

	service := must(cp.Client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "hook"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "https", Port: 8443}}},
	}, create))(t)
	s.await("the port is missing", backendIs(state.PortMissing))
	service.Spec.Ports[0].Port = 443
	must(cp.Client.CoreV1().Services(namespace).Update(ctx, service, update))(t)
	s.await("no endpoint is ready", backendIs(state.NoReadyEndpoint))
	check(t, cp.StoreEndpointSlice(ctx, discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "hook-1", Labels: map[string]string{discoveryv1.LabelServiceName: "hook"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(9443))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{cp.Network.Addr(120).String()}}},
	}))
	s.await("the backend is ready", backendIs(state.BackendReady))
}

func TestServerMetrics(t *testing.T) {
	t.Parallel()
	namespace := addNamespace(t)
	options := quick(state.APIServerCounts)
	options.SlowWrite = 700 * time.Millisecond
	s := start(t, cp.APIServer.URL(), options)
	addWebhook(t, "open.example.com", admissionregistrationv1.Ignore)
	addWebhook(t, "closed.example.com", admissionregistrationv1.Fail)
	open, closed := state.WebhookKey{Name: "open.example.com"}, state.WebhookKey{Name: "closed.example.com"}
	got := s.await("failed calls are counted", func(snapshot *state.Kubernetes) bool {
		// Once the webhooks are in force, this is refused.
		_, _ = cp.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c"}}, create)
		hooks := snapshot.APIServerCounts.Data[0].Webhooks
		return hooks[open].FailedOpen.Recent > 0 && hooks[closed].FailedClosed.Recent > 0 && hooks[closed].All.Recent > 0
	}).APIServerCounts.Data[0]
	if !got.Compared || got.SlowWrite != 600*time.Millisecond || got.EtcdWrites.Recent == 0 || got.FailedEtcdWrites.Recent != 0 ||
		got.Webhooks[open].FailedClosed.Total != 0 || got.Webhooks[closed].FailedOpen.Total != 0 ||
		got.EtcdSizeBytes == 0 {
		t.Errorf("got %+v", got)
	}
}
