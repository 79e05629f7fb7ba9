package apiserver

import (
	"fmt"
	"slices"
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
	Uses:      []state.Input{state.Policies, state.Workloads},
	Gauges:    []*metric.Desc{webhookFailing, webhookBackendReady, webhookFailedCalls},
	Problems:  []*check.Problem{WebhookFailing},
	Judge:     judgeWebhooks,

	Alerts: []check.Alert{{
		// The wait outlasts an install.
		Name:        "TalosWebhookFailingClosed",
		Severity:    finding.Critical,
		Summary:     "An admission webhook is failing and blocks requests.",
		Description: "Admission webhooks of {configuration} are failing. Every request that they match is refused.",
		Labels:      []check.Label{byConfiguration},
		Lists:       check.BySubject("Webhooks"),
		When:        check.IsCritical,
		For:         5 * time.Minute,
		MutedBy:     check.ClusterMutes,
		Judged:      counts.Sampled,
		Guide: check.Guide{
			Meaning: "A webhook with `failurePolicy: Fail` has no backend, or calls to it keep failing, for longer than an install takes. The webhooks of one configuration share an alert.",
			Names:   serviceNames,
			Fix:     "Bring the backend up, or delete the configuration if its application was removed. A webhook that matches pods can block its own backend. Then save the configuration, set its `failurePolicy` to `Ignore` until the backend runs, and know that its policy is off meanwhile.",
			Proof:   finding.Step{Say: "No finding names the webhook, and a request that it matches succeeds.", Run: "talos-health-exporter check"},
		},
	}, {
		Name:        "TalosWebhookFailingOpen",
		Summary:     "An admission webhook is failing and is skipped.",
		Description: "Admission webhooks of {configuration} are failing. Requests pass unchecked and unchanged.",
		Labels:      []check.Label{byConfiguration},
		Lists:       check.BySubject("Webhooks"),
		When:        func(c *state.Cluster, f *finding.Finding) bool { return !failsClosed(c, f) },
		For:         5 * time.Minute,
		MutedBy:     check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosWebhookFailingClosed"}},
		Judged:      counts.Sampled,
		Guide: check.Guide{
			Meaning: "A webhook with `failurePolicy: Ignore` has no backend, or calls to it keep failing, for longer than an install takes. No client sees an error. The webhooks of one configuration share an alert.",
			Names:   serviceNames,
			Fix:     "Bring the backend up, or delete the configuration if its application was removed. Objects admitted meanwhile were neither checked nor changed, so recreate the pods that should have had a sidecar or a default.",
			Proof:   finding.Step{Say: "No finding names the webhook.", Run: "talos-health-exporter check"},
		},
	}, {
		Name:        "TalosWebhookFailingSometimes",
		Summary:     "An admission webhook fails a few requests.",
		Description: "Admission webhooks of {configuration} fail now and then, and those requests are refused.",
		Labels:      []check.Label{byConfiguration},
		Lists:       check.BySubject("Webhooks"),
		When:        failsClosed,
		For:         15 * time.Minute,
		MutedBy:     check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosWebhookFailingClosed"}},
		Judged:      counts.Sampled,
		Guide: check.Guide{
			Meaning: "A webhook with `failurePolicy: Fail` keeps failing a small share of its calls.",
			Names:   serviceNames,
			Fix:     "Look for one bad pod among its backends, or a timeout that is too tight.",
		},
	}},
}

const serviceNames = "NAMESPACE and NAME are those of the Service behind it."

// The webhooks of one configuration mostly share a backend.
var byConfiguration = check.Label{Name: "configuration", Value: func(_ *state.Cluster, f *finding.Finding) string { return f.Culprit }}

// webhookOf returns the webhook that a finding is about, or one that matches nothing.
func webhookOf(c *state.Cluster, f *finding.Finding) *state.Webhook {
	for _, webhook := range c.Kube.Webhooks.Data {
		if webhook.Name == f.Subject && webhook.Object().String() == f.Culprit {
			return webhook
		}
	}
	return &state.Webhook{}
}

func failsClosed(c *state.Cluster, f *finding.Finding) bool { return webhookOf(c, f).FailClosed }

var (
	webhookLabels       = []string{"webhook", "configuration", "failure_policy"}
	webhookFailing      = metric.Gauge("webhook_failing", "1 when the admission webhook has no backend, or calls to it keep failing: 5% of them or more, if they fail closed. The failure policy is Fail or Ignore.", webhookLabels...)
	webhookBackendReady = metric.Gauge("webhook_backend_ready", "1 when the webhook's Service has its port and a ready endpoint. Absent for a URL.", webhookLabels...)
	webhookFailedCalls  = metric.Counter("webhook_failed_calls_total", "Calls from that API server that failed, open or closed, as of the last read of its metrics.", "webhook", "mode", "node", "address")
)

var WebhookFailing = &check.Problem{
	ID:     "webhook_failing",
	Title:  "An admission webhook is failing",
	Impact: "Failing closed, it blocks every request that it matches. Failing open, it lets them through unchecked and unchanged.",
	Steps: []finding.Step{
		{Say: "The API server logs why each call failed.", Run: "kubectl -n kube-system logs -l tier=control-plane --tail 2000 | grep -i 'failed calling webhook' | talos-health-exporter explain -"},
	},
	Family: cause.WebhookMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"mirror_pod_missing", "mirror_pod_at_risk"}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Severity == finding.Critical && effect.Culprit == root.Culprit
		},
	}, {
		Effects: []finding.Problem{"cni_agent_down", "addon_not_ready"}, Causes: []finding.Cause{"pod_absent"}, Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return refusesPodsOf(c, root, finding.ObjectRef(effect.Target.Kind, effect.Target.Namespace, effect.Target.Name))
		},
	}, {
		// A new node, which never gets its agent.
		Effects: []finding.Problem{"sandbox_failing"}, Causes: []finding.Cause{cause.CNINotInitialized}, Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Says("has no pod on the node") && refusesPodsOf(c, root, effect.Culprit)
		},
	}},
}

// refusesPodsOf reports that a failing webhook keeps an add-on's DaemonSet or Deployment from making pods.
func refusesPodsOf(c *state.Cluster, failing *finding.Finding, workload string) bool {
	return failing.Severity == finding.Critical && slices.ContainsFunc(c.Kube.Workloads.Current(), func(w *state.Workload) bool {
		if finding.ObjectRef(w.Kind, w.Namespace, w.Name) != workload {
			return false
		}
		namespace := c.Namespace(w.Namespace)
		return namespace != nil && webhookOf(c, failing).ForAdmission().Covers(namespace, w.PodLabels)
	})
}

// blockingShare is the share of a fail-closed webhook's calls from one API server
// that must fail for it to block requests. Below that, a client's retry gets through.
const blockingShare = 0.05

func judgeWebhooks(c *state.Cluster, r *check.Result) {
	servers := counts.Compared(c, r, "failed calls to webhooks")
	var webhooks []*state.Webhook
	byName := map[string][]*state.Webhook{}
	for _, webhook := range c.Kube.Webhooks.Data {
		// A webhook with no rules is never called.
		if len(webhook.Rules) > 0 && !c.Config.Ignore.Webhooks.Match(webhook.Name) {
			webhooks, byName[webhook.Name] = append(webhooks, webhook), append(byName[webhook.Name], webhook)
		}
	}
	for _, webhook := range webhooks {
		var calls failedCalls
		namesakes := byName[webhook.Name]
		for _, server := range servers {
			if webhook == namesakes[0] {
				countFailedCalls(r, server, webhook.Name)
			}
			seen := server.Webhooks[state.WebhookKey{Name: webhook.Name, Mutating: webhook.Mutating}]
			if !webhook.FailClosed && isLikeliest(webhook, namesakes, false) {
				calls.add(seen.FailedOpen, 0, "open")
			}
			if isLikeliest(webhook, namesakes, true) {
				calls.add(seen.FailedClosed, seen.All.Recent-seen.FailedOpen.Recent, "closed")
			}
		}
		if webhook.OnlyCallsTell() && isLikeliest(webhook, namesakes, true) && !calls.lasting {
			calls.addTotals(c, r, webhook)
		}
		judgeWebhook(r, webhook, calls, c.Fresh(state.APIServerCounts))
	}
}

func countFailedCalls(r *check.Result, server *state.APIServerMetrics, name string) {
	validating, mutating := server.Webhooks[state.WebhookKey{Name: name}], server.Webhooks[state.WebhookKey{Name: name, Mutating: true}]
	if validating.FailedOpen.Total+validating.FailedClosed.Total+mutating.FailedOpen.Total+mutating.FailedClosed.Total > 0 {
		r.Set(webhookFailedCalls, validating.FailedOpen.Total+mutating.FailedOpen.Total, name, "open", server.Node, server.Address)
		r.Set(webhookFailedCalls, validating.FailedClosed.Total+mutating.FailedClosed.Total, name, "closed", server.Node, server.Address)
	}
}

// isLikeliest reports whether calls that failed closed, or open, are this webhook's.
// A server counts them by name, which configurations can share. They go to those with
// that failure policy, and among those to any that has no backend.
func isLikeliest(webhook *state.Webhook, namesakes []*state.Webhook, closed bool) bool {
	return !slices.ContainsFunc(namesakes, func(other *state.Webhook) bool {
		if other.FailClosed != webhook.FailClosed {
			return other.Mutating == webhook.Mutating && other.FailClosed == closed
		}
		return other.Mutating == webhook.Mutating && other.HasNoBackend() && !webhook.HasNoBackend()
	})
}

// failedCalls sums a webhook's current failures over the API servers.
type failedCalls struct {
	// count is how many failed, out of all if that is known.
	count, all int
	mode       string
	// lasting is set when they keep failing, and often when they are no rare exception.
	lasting, often bool
	// always is set when no call has ever got through.
	always bool
	since  time.Time
}

func (f *failedCalls) add(failed state.Activity, all int, mode string) {
	if !counts.Ongoing(failed) {
		return
	}
	f.count, f.all, f.mode = f.count+failed.Recent, f.all+all, mode
	if counts.Lasting(failed) {
		f.lasting, f.often = true, f.often || float64(failed.Recent) >= blockingShare*float64(all)
	}
	if f.since.IsZero() || failed.Since.Before(f.since) {
		f.since = failed.Since
	}
}

// addTotals judges a webhook by all its calls since the API servers started, which takes
// only one sample. Those do not say when a call failed, unless every one has.
func (f *failedCalls) addTotals(c *state.Cluster, r *check.Result, webhook *state.Webhook) {
	var failed, all float64
	compared := false
	for _, server := range c.Kube.APIServerCounts.Current() {
		seen := server.Webhooks[state.WebhookKey{Name: webhook.Name, Mutating: webhook.Mutating}]
		failed, all, compared = failed+seen.FailedClosed.Total, all+seen.All.Total, compared || server.Compared
	}
	switch about := "webhook " + webhook.Name + ": "; {
	case all > 0 && failed >= all:
		f.count, f.mode, f.lasting, f.often, f.always = int(failed), "closed", true, true, true
	case compared && all > 0:
	case failed > 0 && failed >= blockingShare*all:
		r.Uncheck("", fmt.Sprintf("%s%.0f of its %.0f calls have failed, and one look cannot tell whether they still do; --wait can", about, failed, all))
	default:
		r.Skip("", about+"it is not checked, since it has no pods in the cluster to look at; the API servers count few failed calls, or none")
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
		r.SetBool(webhookFailing, noBackend || calls.often, series...)
	}
	if !noBackend && calls.count == 0 {
		return
	}

	about := finding.Labels{Severity: finding.Info, Subject: webhook.Name, Culprit: configuration.String()}
	if noBackend || calls.lasting {
		about.Severity = finding.CriticalIf(webhook.FailClosed && (noBackend || calls.often))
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
	if calls.always {
		evidence = append(evidence, fmt.Sprintf("every call since the API servers started has failed, %d in all", calls.count))
	} else if calls.all > calls.count {
		evidence = append(evidence, fmt.Sprintf("%d of %d recent calls failed %s", calls.count, calls.all, calls.mode))
	} else if calls.count > 0 {
		evidence = append(evidence, fmt.Sprintf("%d recent calls failed %s", calls.count, calls.mode))
	}
	if !noBackend && calls.lasting && !calls.often {
		effect = "the requests whose calls fail are refused, and the others go through"
	}
	evidence = append(evidence, effect)
	if managed := owner.Describe(configuration); managed != "" {
		evidence = append(evidence, managed)
	}
	target := finding.Target{Kind: configuration.Kind, Namespace: webhook.ServiceNamespace, Name: webhook.ServiceName}
	f := r.Report(WebhookFailing, about, target, calls.since, evidence...)
	f.Count, f.Undated = max(calls.count, 1), calls.count > 0 && calls.since.IsZero()
}
