package apiserver

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/counts"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/owner"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var webhookCheck = &check.Check{
	Collector: "webhook",
	Needs:     []state.Input{state.Webhooks},
	Wants:     []state.Input{state.APIServers, state.APIServerCounts},
	Gauges:    []*metric.Desc{webhookFailing, webhookBackendReady, webhookFailedCalls},
	Problems:  []*check.Problem{WebhookFailing},
	Judge:     judgeWebhooks,
}

var (
	webhookLabels       = []string{"webhook", "configuration", "failure_policy"}
	webhookFailing      = metric.Gauge("webhook_failing", "1 when the admission webhook has no backend, or calls to it keep failing. The failure policy is Fail or Ignore.", webhookLabels...)
	webhookBackendReady = metric.Gauge("webhook_backend_ready", "1 when the webhook's Service has its port and a ready endpoint. Absent for a URL.", webhookLabels...)
	webhookFailedCalls  = metric.Counter("webhook_failed_calls_total", "Calls from that API server that failed, open or closed, as of the last read of its metrics.", "webhook", "mode", "node", "address")
)

var WebhookFailing = &check.Problem{
	ID:     "webhook_failing",
	Title:  "An admission webhook is failing",
	Impact: "Failing closed, it blocks every request that it matches. Failing open, it lets them through unchecked and unchanged.",
	Steps: []finding.Step{
		{"The API server logs why each call failed.", "kubectl -n kube-system logs -l tier=control-plane --tail 2000 | grep -i 'failed calling webhook' | talos-health-exporter explain -"},
	},
	Family: cause.WebhookMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"mirror_pod_missing", "mirror_pod_at_risk"}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Severity == finding.Critical && effect.Culprit == root.Culprit
		},
	}},
}

func judgeWebhooks(c *state.Cluster, r *check.Result) {
	servers := counts.Compared(c, r, "failed calls to webhooks")
	callsKnown := c.Fresh(state.APIServerCounts)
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
					r.Set(webhookFailedCalls, seen.FailedOpen.Total, webhook.Name, "open", server.Node, server.Address)
					r.Set(webhookFailedCalls, seen.FailedClosed.Total, webhook.Name, "closed", server.Node, server.Address)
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
	if !counts.Ongoing(activity) {
		return
	}
	f.count, f.mode = f.count+activity.Recent, mode
	f.lasting = f.lasting || counts.Lasting(activity)
	if f.since.IsZero() || activity.Since.Before(f.since) {
		f.since = activity.Since
	}
}

func judgeWebhook(r *check.Result, webhook *state.Webhook, calls failedCalls, callsKnown bool) {
	if webhook.Backend == state.BackendUnread {
		r.Uncheck("", "webhook "+webhook.Name+": its Service has not been read")
		return
	}
	configuration := webhook.Object()
	policy, effect := "Ignore", "it fails open, so the requests that it matches go through without it"
	if webhook.FailClosed {
		policy, effect = "Fail", "it fails closed, so the requests that it matches are refused"
	}
	series := []string{webhook.Name, configuration.String(), policy}
	noBackend := webhook.HasNoBackend()
	if webhook.Backend != state.BackendOpaque {
		r.SetBool(webhookBackendReady, !noBackend, series...)
	}
	if noBackend || callsKnown {
		r.SetBool(webhookFailing, noBackend || calls.lasting, series...)
	}
	if !noBackend && calls.count == 0 {
		return
	}

	about := finding.Labels{Severity: finding.Info, Subject: webhook.Name, Culprit: configuration.String()}
	if noBackend || calls.lasting {
		about.Severity = finding.CriticalIf(webhook.FailClosed)
	}
	var evidence []string
	switch service := "Service " + webhook.ServiceNamespace + "/" + webhook.ServiceName; webhook.Backend {
	case state.ServiceMissing:
		about.Cause, evidence = cause.ServiceNotFound, []string{service + " does not exist"}
	case state.PortMissing:
		about.Cause, evidence = cause.ServiceNotFound, []string{fmt.Sprintf("%s has no port %d", service, webhook.ServicePort)}
	case state.NoReadyEndpoint:
		about.Cause, evidence = cause.BackendDown, []string{service + " has no ready endpoint"}
	default:
	}
	if calls.count > 0 {
		evidence = append(evidence, fmt.Sprintf("%d recent calls failed %s", calls.count, calls.mode))
	}
	evidence = append(evidence, effect)
	if managed := owner.Describe(configuration); managed != "" {
		evidence = append(evidence, managed)
	}
	target := finding.Target{Kind: configuration.Kind, Namespace: webhook.ServiceNamespace, Name: webhook.ServiceName}
	r.Report(WebhookFailing, about, target, calls.since, evidence...).Count = max(calls.count, 1)
}
