package notify

import (
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// told returns the start and the end of an incident.
func told(cluster string, firing []alerting.Instance) (start, end *message) {
	l := ledger{incidents: map[string]*incident{}}
	m := moment{
		now: time.Now(), report: &check.Report{Cluster: cluster}, alerts: &alerting.Status{Instances: firing},
		config: config.Default().Notify, speed: 1, active: true, unscrapedSince: time.Now(),
	}
	start = l.update(m)[0]
	m.alerts = &alerting.Status{}
	return start, l.update(m)[0]
}

func at(path string) *url.URL { return &url.URL{Scheme: "https", Host: "example.test", Path: path} }

func decode[T any](t *testing.T, r request) (body T) {
	t.Helper()
	if err := json.Unmarshal(r.body, &body); err != nil {
		t.Fatal(err)
	}
	return body
}

func says(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("does not say %q:\n%s", want, text)
		}
	}
}

func TestWebhookBody(t *testing.T) {
	start, end := told("attic", instances("w1! w2!"))
	keys := func(object any) string { return strings.Join(slices.Sorted(maps.Keys(object.(map[string]any))), " ") }
	body := decode[map[string]any](t, forWebhook(start, at("/"), "hook"))
	if got := keys(body) + "; " + keys(body["alerts"].([]any)[0]); got != "alerts commonAnnotations commonLabels externalURL groupKey groupLabels receiver status truncatedAlerts version; "+
		"annotations endsAt fingerprint generatorURL labels startsAt status" {
		t.Errorf("keys: %s", got)
	}
	first, last := decode[webhookBody](t, forWebhook(start, at("/"), "hook")), decode[webhookBody](t, forWebhook(end, at("/"), "hook"))
	if first.Status != "firing" || last.Status != "resolved" || first.GroupKey != last.GroupKey || first.Alerts[1].Fingerprint != last.Alerts[1].Fingerprint ||
		!first.Alerts[1].EndsAt.IsZero() || last.Alerts[1].EndsAt.IsZero() || keys(body["commonLabels"]) != "alertname cluster collector severity" {
		t.Errorf("start: %+v\nend: %+v", first, last)
	}
	says(t, first.Alerts[1].Annotations.String(), "nobody has scraped", "Where: w2", "no subnet file", "kubectl get pods", "Broken.md")
}

func TestAlertmanagerAlertsExpire(t *testing.T) {
	start, end := told("attic", instances("w1"))
	for _, path := range []string{"/am", "/am/", "/am/api/v2/alerts"} {
		if got := forAlertmanager(start, at(path), "").url.Path; got != "/am/api/v2/alerts" {
			t.Errorf("%s became %s", path, got)
		}
	}
	first, last := decode[[]apiAlert](t, forAlertmanager(start, at(""), "")), decode[[]apiAlert](t, forAlertmanager(end, at(""), ""))
	if time.Until(first[0].EndsAt) < 3*time.Minute || last[0].EndsAt.After(time.Now()) {
		t.Errorf("the start ends at %s, and the end at %s", first[0].EndsAt, last[0].EndsAt)
	}
}

func TestChatSaysWhatAndWhy(t *testing.T) {
	start, end := told("ättic", instances("w1! w2!"))
	wants := []string{"nobody has scraped", "Root cause: ", "2 nodes: w1, w2", "Culprit: DaemonSet/kube-system/net", "no subnet file", "Runbook: https://"}
	says(t, decode[struct{ Text string }](t, forSlack(start, at("/services/x"), "")).Text, append(wants, "CRITICAL in `ättic`", "pods &amp;&amp; true")...)
	says(t, decode[struct{ Text string }](t, forSlack(start, at("/hooks/"+strings.Repeat("a", 26)), "")).Text, "pods && true")
	says(t, decode[struct{ Text string }](t, forSlack(end, at("/services/x"), "")).Text, "RESOLVED", "has ended")
	r := forNtfy(start, at("/topic"), "")
	says(t, string(r.body), append(wants, "pods && true")...)
	title, err := new(mime.WordDecoder).DecodeHeader(r.header.Get("X-Title"))
	if err != nil || title != "CRITICAL in ättic: Pods do not start." || strings.Contains(r.header.Get("X-Title"), "ä") || r.header.Get("X-Priority") != "urgent" {
		t.Errorf("headers: %v", r.header)
	}
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	const markup = "````` <!channel> <@U1> @everyone @here ``` [a](b) *bold*"
	firing := instances("w1")
	firing[0].Findings[0].Evidence = []string{markup}
	start, _ := told("a` @all", firing)
	for _, path := range []string{"/services/x", "/api/webhooks/1/x/slack", "/hooks/" + strings.Repeat("a", 26)} {
		text := decode[struct{ Text string }](t, forSlack(start, at(path), "")).Text
		if parts := strings.Split(text, "```"); len(parts) != 3 || !strings.Contains(parts[1], "*bold*") || strings.Count(parts[0], "`") != 2 {
			t.Errorf("%s: it left its code block:\n%s", path, text)
		}
		for _, mention := range []string{"<!", "<@", "@everyone", "@here", "@all"} {
			if strings.Contains(text, mention) {
				t.Errorf("%s: %s is in:\n%s", path, mention, text)
			}
		}
	}
}

func TestLargeIncidentsFitAndNoFixIsCut(t *testing.T) {
	var words string
	for i := range 1000 {
		words += fmt.Sprintf("worker%d ", i)
	}
	firing := instances(words)
	for _, i := range firing {
		i.Findings[0].Evidence = []string{strings.Repeat("<é> ", 100)}
		i.Findings[0].Fix = "BEGIN\n" + strings.Repeat("a && b\n", 200) + "END"
	}
	start, _ := told("attic", firing)
	for limit, text := range map[int]string{
		4000: decode[struct{ Text string }](t, forSlack(start, at("/services/x"), "")).Text,
		2000: decode[struct{ Text string }](t, forSlack(start, at("/api/webhooks/1/x/slack"), "")).Text,
		4095: string(forNtfy(start, at("/topic"), "").body),
	} {
		says(t, text, "1000 nodes", "Runbook")
		if len(text) > limit || strings.Contains(text, "BEGIN") != strings.Contains(text, "END") || !strings.Contains(text, "END") && !strings.Contains(text, "did not fit") {
			t.Errorf("%d bytes for a limit of %d:\n%s", len(text), limit, text)
		}
	}
}

func TestBlindnessGivesItsReason(t *testing.T) {
	blind := alerting.Define(nil)[0]
	start, _ := told("", []alerting.Instance{{Alert: blind, Due: true, Firing: true, Findings: []*finding.Finding{{}}}})
	start.unchecked = []finding.Unchecked{{Collector: "etcd", Reason: "the certificate expired"}}
	says(t, string(forNtfy(start, at("/topic"), "").body), "the certificate expired")
}
