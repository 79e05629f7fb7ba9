package kube

import (
	"cmp"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxBackends bounds the watches. Further Services stay BackendUnread.
const maxBackends = 200

type webhookTables struct {
	configurations union[[]state.Webhook]
	backends       map[objectKey]*backend
	// revision rises when any table changes, or a backend comes or goes.
	revision uint64
	judged   memo[[]*state.Webhook]
}

// A backend is the watches on one Service that webhooks call.
type backend struct {
	service *table[backendService]
	slices  *table[readyPorts]
}

type backendService struct {
	external bool
	// ports holds the name of each TCP port.
	ports map[int32]string
}

// readyPorts are the port names of an EndpointSlice that has a ready endpoint.
type readyPorts []string

func (s *Source) watchWebhooks() []*feed {
	t := &s.webhooks
	t.backends = map[objectKey]*backend{}
	t.configurations.tables = []*table[[]state.Webhook]{
		watchTable(s, state.Webhooks, query{resource: mutatingWebhooksResource}, slimMutatingWebhooks),
		watchTable(s, state.Webhooks, query{resource: validatingWebhooksResource}, slimValidatingWebhooks),
	}
	for _, configurations := range t.configurations.tables {
		configurations.changed = s.followBackends
	}
	return t.configurations.feeds()
}

func slimMutatingWebhooks(configuration *admissionregistrationv1.MutatingWebhookConfiguration) *[]state.Webhook {
	var hooks []state.Webhook
	for _, hook := range configuration.Webhooks {
		slim := webhookOf(&configuration.ObjectMeta, &admissionregistrationv1.ValidatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
			NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector, MatchConditions: hook.MatchConditions,
		})
		slim.Mutating = true
		hooks = append(hooks, slim)
	}
	return &hooks
}

func slimValidatingWebhooks(configuration *admissionregistrationv1.ValidatingWebhookConfiguration) *[]state.Webhook {
	var hooks []state.Webhook
	for i := range configuration.Webhooks {
		hooks = append(hooks, webhookOf(&configuration.ObjectMeta, &configuration.Webhooks[i]))
	}
	return &hooks
}

func webhookOf(configuration *metav1.ObjectMeta, hook *admissionregistrationv1.ValidatingWebhook) state.Webhook {
	slim := state.Webhook{
		Name:               hook.Name,
		Configuration:      slimMeta(configuration),
		FailClosed:         ptr.Deref(hook.FailurePolicy, admissionregistrationv1.Fail) == admissionregistrationv1.Fail,
		HasMatchConditions: len(hook.MatchConditions) > 0,
		Rules:              hook.Rules,
		NamespaceSelector:  hook.NamespaceSelector,
		ObjectSelector:     hook.ObjectSelector,
		Backend:            state.BackendOpaque,
	}
	if service := hook.ClientConfig.Service; service != nil {
		slim.ServiceNamespace, slim.ServiceName = redact.Name(service.Namespace), redact.Name(service.Name)
		slim.ServicePort = ptr.Deref(service.Port, 443)
		slim.Backend = state.BackendUnread
		// The API accepts any text here, and would refuse it in a selector.
		if len(validation.IsDNS1123Label(service.Namespace))+len(validation.IsDNS1123Label(service.Name)) > 0 {
			slim.Backend = state.ServiceMissing
		}
	}
	return slim
}

// followBackends watches each Service that a webhook names, and no other.
func (s *Source) followBackends() {
	t := &s.webhooks
	t.revision++
	wanted := map[objectKey]bool{}
	for _, hooks := range t.configurations.sorted() {
		for _, hook := range *hooks {
			if hook.Backend == state.BackendUnread && len(wanted) < maxBackends {
				wanted[objectKey{hook.ServiceNamespace, hook.ServiceName}] = true
			}
		}
	}
	for key, b := range t.backends {
		if !wanted[key] {
			b.service.stop()
			b.slices.stop()
			delete(t.backends, key)
		}
	}
	for key := range wanted {
		if t.backends[key] != nil {
			continue
		}
		b := &backend{
			service: watchTable(s, state.Webhooks, named(servicesResource, key.namespace, key.name), slimService),
			slices: watchTable(s, state.Webhooks,
				query{resource: endpointSlicesResource, namespace: key.namespace, labels: discoveryv1.LabelServiceName + "=" + key.name}, slimSlice),
		}
		b.service.changed = func() { t.revision++ }
		b.slices.changed = b.service.changed
		t.backends[key] = b
	}
}

func slimService(service *corev1.Service) *backendService {
	slim := &backendService{external: service.Spec.Type == corev1.ServiceTypeExternalName, ports: map[int32]string{}}
	for _, port := range service.Spec.Ports {
		if cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			slim.ports[port.Port] = port.Name
		}
	}
	return slim
}

func slimSlice(slice *discoveryv1.EndpointSlice) *readyPorts {
	if !slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }) {
		return nil
	}
	var names readyPorts
	for _, port := range slice.Ports {
		names = append(names, ptr.Deref(port.Name, ""))
	}
	return &names
}

func (b *backend) judge(port int32) state.Backend {
	if b == nil || b.service.revision == 0 || b.slices.revision == 0 {
		return state.BackendUnread
	}
	services := b.service.sorted()
	if len(services) == 0 {
		return state.ServiceMissing
	}
	name, exists := services[0].ports[port]
	switch {
	case services[0].external:
		return state.BackendOpaque
	case !exists:
		return state.PortMissing
	case slices.ContainsFunc(b.slices.sorted(), func(ports *readyPorts) bool { return slices.Contains(*ports, name) }):
		return state.BackendReady
	}
	return state.NoReadyEndpoint
}

func (t *webhookTables) backendFeeds() []*feed {
	var all []*feed
	for _, b := range t.backends {
		all = append(all, b.service.feed, b.slices.feed)
	}
	// A steady order keeps the view's error from changing between snapshots.
	slices.SortFunc(all, func(a, b *feed) int { return a.started.Compare(b.started) })
	return all
}

func (s *Source) webhooksView(now time.Time) state.View[[]*state.Webhook] {
	t := &s.webhooks
	data := t.judged.get(t.revision, func() (all []*state.Webhook) {
		for _, hooks := range t.configurations.sorted() {
			for _, hook := range *hooks {
				if hook.Backend == state.BackendUnread {
					hook.Backend = t.backends[objectKey{hook.ServiceNamespace, hook.ServiceName}].judge(hook.ServicePort)
				}
				all = append(all, &hook)
			}
		}
		return all
	})
	// A backend that is new leaves the view fresh. One that stays unreadable does not.
	backends := slices.DeleteFunc(t.backendFeeds(), func(f *feed) bool {
		refused := statusCode(f.err) != 0 && s.allSettled([]*feed{f})
		return !f.established && !refused && now.Sub(f.started) < s.options.patience()
	})
	return viewOf(data, s.freshness(append(backends, s.feeds[state.Webhooks]...), now))
}
