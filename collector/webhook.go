package collector

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var webhookCollector = Collector{
	Name:    "webhook",
	Summary: "Admission webhooks: their backends, and calls that fail open or closed",
	Kube:    []state.Input{state.Webhooks, state.Nodes, state.APIServers, state.APIServerCounts},
	Metrics: []*metric.Desc{webhookFailing, webhookBackendReady, webhookFailedCalls},
	collect: collectWebhooks,
}

func collectWebhooks(c *Cluster, r *Result) {
	if !r.needKube(c, state.Webhooks) {
		return
	}
	servers := comparedMetrics(c, r, "failed calls to webhooks")
	callsKnown := c.kubeFresh(state.APIServerCounts)
	counted := map[string]bool{}
	for _, webhook := range c.Kube.Webhooks.Data {
		// A webhook with no rules is never called.
		if len(webhook.Rules) == 0 || c.Config.Ignore.Webhooks.Match(webhook.Name) {
			continue
		}
		var calls failedCalls
		for _, server := range servers {
			if seen, failed := server.Webhooks[webhook.Name]; failed {
				calls.add(seen.FailedOpen, "open")
				calls.add(seen.FailedClosed, "closed")
				// The server counts by name, which two configurations can share.
				if !counted[webhook.Name] {
					r.set(webhookFailedCalls, seen.FailedOpen.Total, webhook.Name, "open", server.Node, server.Address)
					r.set(webhookFailedCalls, seen.FailedClosed.Total, webhook.Name, "closed", server.Node, server.Address)
				}
			}
		}
		counted[webhook.Name] = true
		judgeWebhook(r, webhook, calls, callsKnown)
	}
}

// failedCalls sums a webhook's current failures over the API servers.
type failedCalls struct {
	count   int
	mode    string
	lasting bool
	since   time.Time
}

func (f *failedCalls) add(activity state.Activity, mode string) {
	if activity.Recent == 0 || activity.Quiet >= quietIntervals {
		return
	}
	f.count, f.mode = f.count+activity.Recent, mode
	f.lasting = f.lasting || lasting(activity)
	if f.since.IsZero() || activity.Since.Before(f.since) {
		f.since = activity.Since
	}
}

func judgeWebhook(r *Result, webhook *state.Webhook, calls failedCalls, callsKnown bool) {
	if webhook.Backend == state.BackendUnread {
		r.uncheck("", "webhook "+webhook.Name+": its Service has not been read")
		return
	}
	configuration := configurationOf(webhook)
	policy, effect := "Ignore", "it fails open, so the requests that it matches go through without it"
	if webhook.FailClosed {
		policy, effect = "Fail", "it fails closed, so the requests that it matches are refused"
	}
	series := []string{webhook.Name, configuration.String(), policy}
	noBackend := hasNoBackend(webhook)
	if webhook.Backend != state.BackendOpaque {
		r.setBool(webhookBackendReady, !noBackend, series...)
	}
	if noBackend || callsKnown {
		r.setBool(webhookFailing, noBackend || calls.lasting, series...)
	}
	if !noBackend && calls.count == 0 {
		return
	}

	about := labels{Problem: finding.WebhookFailing, Severity: finding.Info, Subject: webhook.Name, Culprit: configuration.String()}
	if noBackend || calls.lasting {
		about.Severity = criticalIf(webhook.FailClosed)
	}
	var evidence []string
	switch service := "Service " + webhook.ServiceNamespace + "/" + webhook.ServiceName; webhook.Backend {
	case state.ServiceMissing:
		about.Cause, evidence = finding.ServiceNotFound, []string{service + " does not exist"}
	case state.PortMissing:
		about.Cause, evidence = finding.ServiceNotFound, []string{fmt.Sprintf("%s has no port %d", service, webhook.ServicePort)}
	case state.NoReadyEndpoint:
		about.Cause, evidence = finding.BackendDown, []string{service + " has no ready endpoint"}
	default:
	}
	if calls.count > 0 {
		evidence = append(evidence, fmt.Sprintf("%d recent calls failed %s", calls.count, calls.mode))
	}
	evidence = append(evidence, effect)
	if o, managed := ownerOf(configuration); managed {
		evidence = append(evidence, describeOwner(configuration, o))
	}
	target := finding.Target{Kind: configuration.Kind, Namespace: webhook.ServiceNamespace, Name: webhook.ServiceName}
	r.report(about, target, calls.since, evidence...).Count = max(calls.count, 1)
}

func hasNoBackend(webhook *state.Webhook) bool {
	return webhook.Backend == state.ServiceMissing || webhook.Backend == state.PortMissing || webhook.Backend == state.NoReadyEndpoint
}

func configurationOf(webhook *state.Webhook) admission.Object {
	kind := "ValidatingWebhookConfiguration"
	if webhook.Mutating {
		kind = "MutatingWebhookConfiguration"
	}
	meta := &webhook.Configuration
	return admission.Object{Kind: kind, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
}
