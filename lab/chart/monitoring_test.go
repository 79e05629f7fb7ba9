package chart

import (
	"encoding/json"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/dashboards"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// expectRules compares the rendered rules with the source, as changed, and has both promtools check them.
func expectRules(t *testing.T, m manifest, change func(alerts.Rule) (changed alerts.Rule, kept bool)) {
	t.Helper()
	spec := only[struct{ Spec json.RawMessage }](t, m, "PrometheusRule").Spec
	for _, promtool := range []programs.Program{programs.Promtool, programs.Promtool2} {
		run(t, promtool, "check", "rules", write(t, "rules.yml", string(spec)))
	}
	var got alerts.File
	noError(t, yaml.Unmarshal(spec, &got))
	want, err := alerts.Load()
	noError(t, err)
	if len(got.Groups) != len(want.Groups) {
		t.Fatalf("got %d groups, want %d: run make generate", len(got.Groups), len(want.Groups))
	}
	for i, group := range want.Groups {
		var rules []alerts.Rule
		for _, rule := range group.Rules {
			if rule.Alert != "" {
				// An AlertmanagerConfig routes only alerts that name its namespace.
				rule.Labels["namespace"] = "kube-system"
			}
			if changed, kept := change(rule); kept {
				rules = append(rules, changed)
			}
		}
		if group.Rules = rules; !reflect.DeepEqual(got.Groups[i], group) {
			t.Errorf("group %s differs from its source: run make generate", group.Name)
		}
	}
}

func TestRulesEqualTheirSource(t *testing.T) {
	expectRules(t, render(t, variant("talos-stack")), func(rule alerts.Rule) (alerts.Rule, bool) { return rule, true })
}

func TestRulesChangeOnlyAsAsked(t *testing.T) {
	expectRules(t, render(t, variant("tuned-alerts")), func(rule alerts.Rule) (alerts.Rule, bool) {
		rule = rule.WithClusterLabel("k8s_cluster")
		if rule.Alert != "" {
			rule.Labels["team"] = "platform"
			rule.Annotations["runbook_url"] = "https://wiki.example/runbooks/" + rule.Alert + ".md"
		}
		if rule.Alert == "TalosMirrorPodMissing" {
			rule.For, rule.Labels["severity"], rule.Labels["team"], rule.Labels["tier"] = "90s", "critical", "control-plane", "1"
			rule.Expr = strings.Replace(rule.Expr, " <= time() - 60", "", 1)
		}
		return rule, rule.Alert != "TalosClockNotSynced"
	})
}

func TestEveryAlertCanBeDisabled(t *testing.T) {
	source, err := alerts.Load()
	noError(t, err)
	values := "--set=prometheusRule.enabled=true"
	for _, alert := range source.Alerts() {
		values += ",prometheusRule.alerts." + alert.Alert + ".enabled=false"
	}
	expectRules(t, render(t, values), func(rule alerts.Rule) (alerts.Rule, bool) { return rule, rule.Alert == "" })
}

// renderedDashboards pairs each source with what the chart makes of it.
func renderedDashboards(t *testing.T, m manifest) map[string]string {
	t.Helper()
	pairs := map[string]string{}
	for _, configMap := range objects[corev1.ConfigMap](t, m, "ConfigMap") {
		for file, text := range configMap.Data {
			source, err := dashboards.Files.ReadFile(file)
			noError(t, err)
			pairs[strings.TrimSpace(string(source))] = strings.TrimSpace(text)
		}
		if configMap.Labels["grafana_dashboard"] != "1" {
			t.Errorf("the sidecar would not find %s", configMap.Name)
		}
	}
	if files, _ := fs.Glob(dashboards.Files, "*.json"); len(pairs) == 0 || len(pairs) != len(files) {
		t.Fatalf("got %d dashboards of %d", len(pairs), len(files))
	}
	return pairs
}

func TestDashboardsEqualTheirSource(t *testing.T) {
	for source, rendered := range renderedDashboards(t, render(t, variant("talos-stack"))) {
		if rendered != source {
			t.Error("a dashboard differs from its source: run make generate")
		}
	}
}

func TestDashboardsFollowTheClusterLabel(t *testing.T) {
	// The label as a matcher, in a list, in a legend, or as a table's field.
	oldLabel := regexp.MustCompile(`[{,(] ?cluster ?[=,)}]|"cluster":|(?m:^ *"cluster")|Field": "cluster"|labels\.cluster`)
	for source, rendered := range renderedDashboards(t, render(t, variant("tuned-alerts"))) {
		if !oldLabel.MatchString(source) || strings.ReplaceAll(rendered, "k8s_cluster", "cluster") != source {
			t.Error("a dashboard differs by more than the label")
		}
		for line := range strings.Lines(rendered) {
			prose := strings.Contains(line, `"description": `) || strings.Contains(line, `"title": `)
			if prose && strings.Contains(line, "k8s_cluster") || !prose && oldLabel.MatchString(line) || strings.Contains(line, "$k8s_cluster") {
				t.Errorf("renamed wrongly: %s", line)
			}
		}
	}
}

func TestTheServiceMonitorLeadsToThePod(t *testing.T) {
	type serviceMonitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Selector  metav1.LabelSelector
			Endpoints []struct {
				Port        string
				HonorLabels bool
				Relabelings []map[string]string
			}
		}
	}
	m := render(t, variant("tuned-alerts"), "--set=prometheusRelease=stack")
	monitor, service := only[serviceMonitor](t, m, "ServiceMonitor"), only[corev1.Service](t, m, "Service")
	pod, endpoint := deployment(t, m).Spec.Template, monitor.Spec.Endpoints[0]
	if !labels.SelectorFromSet(monitor.Spec.Selector.MatchLabels).Matches(labels.Set(service.Labels)) ||
		!labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
		t.Error("a selector does not match")
	}
	if port := service.Spec.Ports[0]; endpoint.Port != port.Name || port.TargetPort.StrVal != pod.Spec.Containers[0].Ports[0].Name {
		t.Error("the ports' names differ")
	}
	namesCluster := func(r map[string]string) bool {
		return r["targetLabel"] == "k8s_cluster" && r["replacement"] == "production"
	}
	if !endpoint.HonorLabels || !slices.ContainsFunc(endpoint.Relabelings, namesCluster) {
		t.Errorf("the endpoint is %+v", endpoint)
	}
	rule := only[metav1.PartialObjectMetadata](t, m, "PrometheusRule")
	if monitor.Metadata.Labels["release"] != "stack" || rule.Labels["release"] != "stack" {
		t.Error("kube-prometheus-stack would not select both the monitor and the rules")
	}
}
