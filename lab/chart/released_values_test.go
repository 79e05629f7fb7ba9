package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const releasedValues = "../release/testdata/released/chart/"

var (
	keptWord = regexp.MustCompile(`kept[-_.][\w.-]+`)
	effect   = regexp.MustCompile(`# (shows|hides): (.*)`)
)

// A schema can accept a value that no template reads, so each must also show in the manifests.
func TestReleasedValuesKeepTheirEffect(t *testing.T) {
	deployment(t, render(t, "--values="+releasedValues+"defaults.yaml"))
	for _, file := range []string{"most-values.yaml", "other-values.yaml"} {
		values, manifests := read(t, releasedValues+file), string(render(t, "--values="+releasedValues+file))
		for _, word := range keptWord.FindAllString(values, -1) {
			if !strings.Contains(manifests, word) {
				t.Errorf("%s: %s is not in the manifests", file, word)
			}
		}
		for _, e := range effect.FindAllStringSubmatch(values, -1) {
			if strings.Contains(manifests, strings.ReplaceAll(e[2], `\n`, "\n")) != (e[1] == "shows") {
				t.Errorf("%s: no longer true: %s", file, e[0])
			}
		}
	}
}

func TestTheChartTakesTheReleasedConfiguration(t *testing.T) {
	config := strings.ReplaceAll(read(t, releasedValues+"../config.yaml"), "\n", "\n  ")
	if m := render(t, "--values="+write(t, "values.yaml", "config:\n  "+config)); !strings.Contains(string(m), "on-control-planes") {
		t.Error("the configuration is not in the manifests")
	}
}

// helm upgrade --reuse-values puts the stored defaults in place of the chart's, so every newer key is absent.
func TestEveryVariantRendersTheSameOverTheReleasedDefaults(t *testing.T) {
	reused := t.TempDir()
	noError(t, os.CopyFS(reused, os.DirFS(chartDir)))
	noError(t, os.WriteFile(filepath.Join(reused, "values.yaml"), []byte(read(t, releasedValues+"defaults.yaml")), 0o600))
	for _, file := range variants(t) {
		if got := run(t, programs.Helm, "template", name, reused, "--namespace=kube-system", "--values="+file); manifest(got) != render(t, "--values="+file) {
			t.Errorf("%s renders differently", file)
		}
	}
}

func TestTheNamespaceCanTellClustersApart(t *testing.T) {
	m := render(t, "--set=prometheusRule.enabled=true,clusterLabel=namespace")
	expectRules(t, m, func(rule alerts.Rule) (alerts.Rule, bool) {
		delete(rule.Labels, "namespace")
		return rule.WithClusterLabel("namespace"), true
	})
}

// Both alerts fire, and are muted from the tenth minute. Only ALERTS keeps them firing then.
const mutedStory = `
rule_files: [%s]
tests:
  - interval: 1m
    input_series:
      - {series: 'talos_health_alert{alertname="TalosDiskFailing", object_node="w1"}', values: 1x9 0x10}
      - {series: 'talos_health_alert{alertname="TalosRBACObjectMissing", name="flannel"}', values: 1x9 0x10}
    promql_expr_test:
      - expr: group by (alertname, name) (ALERTS{alertstate="firing", alertname!~"TalosHealth.*"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TalosDiskFailing", name="added"}', value: 1}
          - {labels: '{alertname="TalosRBACObjectMissing", name="flannel"}', value: 1}
`

func TestALabelOfSomeAlertsCanStillBeAddedToAll(t *testing.T) {
	m := render(t, "--set=prometheusRule.enabled=true,prometheusRule.alertLabels.name=added,prometheusRule.alertLabels.agent=too")
	rules := write(t, "rules.yml", string(only[struct{ Spec json.RawMessage }](t, m, "PrometheusRule").Spec))
	run(t, programs.Promtool2, "test", "rules", write(t, "story.yml", fmt.Sprintf(mutedStory, rules)))
}
