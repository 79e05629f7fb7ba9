package kube

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	mutatingWebhooks   = client.NewResource[admissionv1.MutatingWebhookConfiguration](admissionv1.GroupName, "mutatingwebhookconfigurations")
	validatingWebhooks = client.NewResource[admissionv1.ValidatingWebhookConfiguration](admissionv1.GroupName, "validatingwebhookconfigurations")
)

func readWebhooks(in *input) {
	configurations := newTable(in, client.Query{Resource: mutatingWebhooks}, slimMutatingWebhooks)
	in.watch(client.Query{Resource: validatingWebhooks}, store.Into(configurations, slimValidatingWebhooks))
	var backends backends
	configurations.Changed = func() { backends.follow(in, configurations) }
	in.onlyCallsTell = func() bool {
		return slices.ContainsFunc(backends.judged(configurations), (*state.Webhook).OnlyCallsTell)
	}
	in.rules = append(in.rules, watchRule(client.Query{Resource: services}), watchRule(client.Query{Resource: endpointSlices}))
	in.settled = func() bool { return store.Settled(backends.feeds()...) }
	in.fill = func(k *state.Kubernetes) {
		// A backend that is new leaves the view fresh. One that stays unreadable does not.
		k.Webhooks.Freshness = store.Freshness(append(slices.DeleteFunc(backends.feeds(), (*store.Feed).Starting), in.feeds...)...)
		k.Webhooks.Data = backends.judged(configurations)
	}
}

func (bs *backends) judged(configurations *store.Table[[]state.Webhook]) []*state.Webhook {
	hooks := webhooksIn(configurations)
	for _, hook := range hooks {
		if hook.Backend == state.BackendUnread {
			hook.Backend, hook.Endpoints = bs.judge(hook)
		}
	}
	return hooks
}

// webhooksIn returns copies.
func webhooksIn(configurations *store.Table[[]state.Webhook]) (all []*state.Webhook) {
	for _, hooks := range configurations.Rows() {
		for _, hook := range *hooks {
			all = append(all, &hook)
		}
	}
	return all
}

func slimMutatingWebhooks(configuration *admissionv1.MutatingWebhookConfiguration) *[]state.Webhook {
	var hooks []state.Webhook
	for _, hook := range configuration.Webhooks {
		slim := webhookOf(&configuration.ObjectMeta, &admissionv1.ValidatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
			NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector, MatchConditions: hook.MatchConditions,
		})
		slim.Mutating = true
		hooks = append(hooks, slim)
	}
	return &hooks
}

func slimValidatingWebhooks(configuration *admissionv1.ValidatingWebhookConfiguration) *[]state.Webhook {
	var hooks []state.Webhook
	for i := range configuration.Webhooks {
		hooks = append(hooks, webhookOf(&configuration.ObjectMeta, &configuration.Webhooks[i]))
	}
	return &hooks
}

func webhookOf(configuration *metav1.ObjectMeta, hook *admissionv1.ValidatingWebhook) state.Webhook {
	slim := state.Webhook{
		Name:               hook.Name,
		Configuration:      slimMeta(configuration),
		FailClosed:         ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail,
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
