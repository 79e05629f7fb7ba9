package collector

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
)

var promtool = flag.String("promtool", "", "the path of a promtool, which then plays the alerts' stories on the rules")

// site is the rules' cluster label, renamed as the chart may.
const site = "site"

// ruleTest is one test for promtool, in which each story is a cluster of a fleet.
type ruleTest struct {
	Interval string       `yaml:"interval"`
	Series   []ruleSeries `yaml:"input_series"`
	Queries  []ruleQuery  `yaml:"promql_expr_test"`
	Alerts   []ruleAlerts `yaml:"alert_rule_test"`

	// unnamed leaves the label off, for a single story.
	unnamed bool
	stories int
}

type (
	ruleSeries struct{ Series, Values string }
	ruleQuery  struct {
		Expr    string
		At      model.Duration `yaml:"eval_time"`
		Samples []ruleSample   `yaml:"exp_samples"`
	}
	ruleSample struct {
		Labels string
		Value  float64
	}
	ruleAlerts struct {
		At        model.Duration `yaml:"eval_time"`
		Alertname string
		Alerts    []ruleAlert `yaml:"exp_alerts"`
	}
	ruleAlert struct {
		Labels      map[string]string `yaml:"exp_labels"`
		Annotations map[string]string `yaml:"exp_annotations"`
	}
)

func (r *ruleTest) add(s alertStory, moments []moment) {
	if *promtool == "" {
		return
	}
	r.stories++
	cluster := s.name
	if r.unnamed {
		cluster = ""
	}
	replicas := [][]moment{moments}
	for replica := 1; replica < s.replicas; replica++ {
		replicas = append(replicas, s.play(replica))
	}
	// The series of the alerts that play no part would take most of the time.
	involved := map[model.LabelValue]bool{"": true}
	for _, m := range slices.Concat(replicas...) {
		for _, instance := range cmp.Or(m.status, &alerting.Status{}).Instances {
			involved[model.LabelValue(instance.Alert.Name)] = true
		}
	}
	for replica, moments := range replicas {
		r.addSeries(s, cluster, replica, moments, involved)
	}
	r.expect(s, cluster)
	if s.says == "" {
		return
	}
	// promtool compares all alerts of a name, so no other story may have it firing then.
	m := moments[slices.IndexFunc(moments, func(m moment) bool { return m.at >= s.fires[0].from })]
	for _, instance := range m.status.Instances {
		if nameOf(instance) == s.fires[0].alert {
			r.describe(m.at, cluster, instance)
		}
	}
}

// addSeries adds a target label called node, as many scrape configurations do.
func (r *ruleTest) addSeries(s alertStory, cluster string, replica int, moments []moment, involved map[model.LabelValue]bool) {
	scrape := cmp.Or(s.scrape, evaluation)
	values, series := map[string][]string{}, alerting.NewSeries(Checks)
	for _, m := range moments {
		if m.at%scrape != 0 || m.status == nil {
			continue
		}
		add := func(name string, value float64, labels model.Metric) {
			labels[model.MetricNameLabel], labels["node"], labels["instance"] = model.LabelValue(name), "scraper", model.LabelValue(fmt.Sprint(replica))
			if labels[site] = model.LabelValue(cluster); m.renamed {
				labels[site] += " (renamed)"
			}
			key := withoutEmpty(labels).String()
			if values[key] == nil {
				values[key] = slices.Repeat([]string{"_"}, int((s.lasts+scrape)/evaluation)+1)
			}
			values[key][m.at/evaluation], values[key][(m.at+scrape)/evaluation] = fmt.Sprintf("%.0f", value), "stale"
		}
		add("talos_health_build_info", 1, model.Metric{})
		series.Expose(m.status, func(desc *metric.Desc, value float64, labelValues ...string) {
			labels := model.Metric{}
			for i, name := range desc.Labels {
				labels[model.LabelName(name)] = model.LabelValue(labelValues[i])
			}
			// All the stories have the same nodes.
			if labels["id"] != "" {
				labels["id"] += model.LabelValue(fmt.Sprint("-", r.stories))
			}
			if involved[labels["alertname"]] {
				add(desc.Name, value, labels)
			}
		})
	}
	for key, samples := range values {
		r.Series = append(r.Series, ruleSeries{key, strings.Join(samples, " ")})
	}
}

func withoutEmpty(labels model.Metric) model.Metric {
	for name, value := range labels {
		if value == "" {
			delete(labels, name)
		}
	}
	return labels
}

// expect asks for what would be wrong, so that a failure shows the time that it got.
func (r *ruleTest) expect(s alertStory, cluster string) {
	ask := func(expr string, samples ...ruleSample) {
		r.Queries = append(r.Queries, ruleQuery{expr, model.Duration(s.lasts), samples})
	}
	over := func(function, matchers string) string {
		return fmt.Sprintf(`%s_over_time(timestamp(ALERTS{alertstate="firing", %s=%q%s})[%s:15s])`, function, site, cluster, matchers, model.Duration(s.lasts))
	}
	var all []ruleSample
	for _, f := range s.fires {
		fields := strings.Fields(f.alert)
		matchers := fmt.Sprintf(`alertname="Talos%s"`, fields[0])
		for _, pair := range fields[1:] {
			name, value, _ := strings.Cut(pair, "=")
			matchers += fmt.Sprintf(", %s=%q", name, value)
		}
		all = append(all, ruleSample{"{" + matchers + "}", 1})
		first, last, count := over("min", ", "+matchers), over("max", ", "+matchers), over("count", ", "+matchers)
		end := min(f.until-evaluation, s.lasts)
		ask(fmt.Sprintf("%[1]s < %.0[2]f or %[1]s > %.0[3]f", first, f.from.Seconds(), (f.from + s.scrape).Seconds()))
		late := s.scrape
		if end > alerting.HoldLimit {
			// A range has one more sample in Prometheus 2.
			late += evaluation
		}
		ask(fmt.Sprintf("%[1]s < %.0[2]f or %[1]s > %.0[3]f", last, end.Seconds(), (end + late).Seconds()))
		ask(fmt.Sprintf("%s != (%s - %s) / 15 + 1", count, last, first))
	}
	ask(fmt.Sprintf("group without (alertstate, severity, collector, %s) (%s)", site, over("count", "")), all...)
}

// describe expects the rule to give the instance the labels and the text that the exporter does.
func (r *ruleTest) describe(at time.Duration, cluster string, instance alerting.Instance) {
	labels := instance.Labels()
	delete(labels, "alertname")
	if cluster != "" {
		labels[site] = cluster
	}
	r.Alerts = append(r.Alerts, ruleAlerts{model.Duration(at), instance.Alert.Name, []ruleAlert{{labels, map[string]string{
		"summary": instance.Alert.Summary, "description": instance.Description(), "runbook_url": alerts.RunbookBase + instance.Alert.Name + ".md",
	}}}})
}

func (r *ruleTest) run(t *testing.T) {
	if r.stories == 0 {
		return
	}
	rules, err := alerts.Load()
	if err != nil {
		t.Fatal(err)
	}
	for i, rule := range rules.Groups[0].Rules {
		rules.Groups[0].Rules[i] = rule.WithClusterLabel(site)
	}
	r.Interval = model.Duration(evaluation).String()
	tests := writeYAML(t, struct {
		RuleFiles []string `yaml:"rule_files"`
		Interval  string   `yaml:"evaluation_interval"`
		Tests     []*ruleTest
	}{[]string{writeYAML(t, rules)}, r.Interval, []*ruleTest{r}})
	if out, err := exec.CommandContext(t.Context(), *promtool, "test", "rules", tests).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func writeYAML[T any](t *testing.T, value T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yml")
	text, err := yaml.Marshal(value)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}
