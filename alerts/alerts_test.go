package alerts

import (
	"slices"
	"strings"
	"testing"
)

func load(t *testing.T) File {
	t.Helper()
	rules, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestAlertsAreRegular(t *testing.T) {
	seen := map[string]bool{}
	for _, alert := range load(t).Alerts() {
		name := alert.Alert
		if seen[name] || !strings.HasPrefix(name, "Talos") {
			t.Errorf("%s: a name must be unique and begin with Talos", name)
		}
		seen[name] = true
		if alert.For == "" || !slices.Contains([]string{"critical", "warning"}, alert.Labels["severity"]) {
			t.Errorf("%s lacks a wait or a severity", name)
		}
		for label, value := range alert.Labels {
			if strings.Contains(value, "{{") {
				t.Errorf("%s: label %s is a template, and could change while the fault lasts", name, label)
			}
		}
		if strings.Contains(alert.Expr, "talos_health_finding") {
			t.Errorf("%s depends on the findings, which are capped", name)
		}
		if summary := alert.Annotations["summary"]; summary == "" || strings.Contains(summary, "{{") {
			t.Errorf("%s needs a fixed summary", name)
		}
		if !strings.Contains(alert.Annotations["description"], "\nNext: ") {
			t.Errorf("%s does not give the next command", name)
		}
		if got, want := alert.Annotations["runbook_url"], RunbookBase+name+".md"; got != want {
			t.Errorf("%s links to %s, want %s", name, got, want)
		}
	}
}

func TestRulesArePlain(t *testing.T) {
	rules := load(t)
	for _, alert := range rules.Alerts() {
		if strings.Contains(alert.Expr, "\n") || strings.Contains(alert.Expr, "ALERTS") {
			t.Errorf("%s is not one line without state: %s", alert.Alert, alert.Expr)
		}
	}
	if shared := len(rules.Groups[0].Rules) - len(rules.Alerts()); len(rules.Groups) != 1 || shared > 8 {
		t.Errorf("%d groups and %d shared rules, want one and at most eight", len(rules.Groups), shared)
	}
}

func TestWithClusterLabel(t *testing.T) {
	const description = `The cluster: {{ printf "x{cluster=%q}" $labels.cluster | query }}, a cluster {{ end }}`
	rule := Rule{
		Expr:        "max by (cluster) (talos_health_cluster_endpoint_up)",
		Annotations: map[string]string{"description": description},
	}
	renamed := rule.WithClusterLabel("site")
	if want := "max by (site) (talos_health_cluster_endpoint_up)"; renamed.Expr != want {
		t.Errorf("got %s, want %s", renamed.Expr, want)
	}
	if got, want := renamed.Annotations["description"], `The cluster: {{ printf "x{site=%q}" $labels.site | query }}, a cluster {{ end }}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if rule.Annotations["description"] != description {
		t.Error("the original was changed")
	}
}
