package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
)

//go:embed shared.yml
var sharedRules string

const (
	// Prometheus carries a wait over its own restart only from this length on,
	// the default of its --rules.alert.for-grace-period.
	restoredWait = 10 * time.Minute
	// A shorter one begins again, and must end before Alertmanager gives the alert up.
	repeatedWait = time.Minute
)

// ruleFile is one group, so that each rule sees what those above it have just recorded.
func ruleFile(definitions []*alerting.Definition) (string, error) {
	identity := append([]string{alerts.ClusterLabel, "alertname"}, alerting.IdentityLabels(definitions)...)
	raw := slices.Clone(identity)
	raw[slices.Index(raw, check.ByNode.Name)] = alerting.NodeLabel
	var (
		probed []string
		rules  []alerts.Rule
	)
	for _, d := range definitions {
		if d.Probed {
			probed = append(probed, d.Name)
		}
		rules = append(rules, rule(d))
	}
	_, shared, _ := strings.Cut(sharedRules, "#\n")
	shared = strings.NewReplacer("RAW_KEY", strings.Join(raw, ", "), "KEY", strings.Join(identity, ", "), "PROBED", strings.Join(probed, "|")).Replace(shared)
	own, err := toYAML(rules)

	var b strings.Builder
	fmt.Fprintf(&b, "# %s\ngroups:\n  - name: talos-health\n    interval: 15s\n    rules:\n", notice)
	for line := range strings.Lines(shared + "\n" + waitsComment + own) {
		b.WriteString(strings.TrimRight("      "+line, " \n") + "\n")
	}
	return b.String(), err
}

const waitsComment = `# Prometheus begins a "for" of under ten minutes again when it restarts, and Alertmanager would
# resolve the alert meanwhile. So all but a minute of such a wait is in the expression.
`

func rule(d *alerting.Definition) alerts.Rule {
	r := alerts.Rule{
		Alert: d.Name, Expr: ownExpressions[d], For: model.Duration(d.For).String(), Labels: d.FixedLabels(),
		Annotations: map[string]string{
			"summary": d.Summary, "description": d.Description + "\nNext: " + d.Next, "runbook_url": alerts.RunbookBase + d.Name + ".md",
		},
	}
	if r.Expr != "" {
		return r
	}
	age := ""
	if d.For > repeatedWait && d.For < restoredWait {
		age, r.For = fmt.Sprintf(" <= time() - %.0f", (d.For-repeatedWait).Seconds()), model.Duration(repeatedWait).String()
	}
	labels := []string{alerts.ClusterLabel}
	for _, label := range d.Labels {
		labels = append(labels, label.Name)
	}
	r.Expr = fmt.Sprintf("group by (%s) (talos_health:alert{alertname=%q}%s)", strings.Join(labels, ", "), d.Name, age)
	r.Annotations["description"] = description(d, labels)
	return r
}

// description takes the newest text of any replica, and keeps it while the alert is held.
func description(d *alerting.Definition, labels []string) string {
	var matchers, values string
	for _, label := range labels {
		matchers, values = matchers+", "+label+"=%q", values+" $labels."+label
	}
	return d.Describe(func(_ int, label, lead string) string {
		if lead != "" {
			return fmt.Sprintf("{{ with $labels.%s }}%s{{ . }}{{ end }}", label, lead)
		}
		return "{{ $labels." + label + " }}"
	}) + fmt.Sprintf(`
{{- range printf "topk(1, last_over_time(talos_health:alert_info{alertname='%s'%s}[1h]))"%s | query }}
{{- with .Labels.detail }}
{{ . }}
{{- end }}
{{- with .Labels.why }}
Cause: {{ . }}.
{{- end }}
Next: {{ .Labels.next }}
{{- end }}`, d.Name, matchers, values)
}
