package release

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

type rule struct {
	Alert, Record, Expr string
	Labels              map[string]string
}

func ruleFiles(t *testing.T, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(absolute(t, dir) + "/*.yml")
	if len(paths) == 0 {
		t.Fatalf("%s has no rule files (error: %v)", dir, err)
	}
	return paths
}

func readRules(t *testing.T, dir string) map[string]rule {
	t.Helper()
	rules := map[string]rule{}
	for _, path := range ruleFiles(t, dir) {
		var file struct{ Groups []struct{ Rules []rule } }
		must(t, yaml.Unmarshal([]byte(read(t, path)), &file))
		for _, group := range file.Groups {
			for _, r := range group.Rules {
				rules[r.Alert+r.Record] = r
			}
		}
	}
	return rules
}

// groupedBy lists the labels that an expression's outermost aggregations keep.
func groupedBy(node parser.Node) (labels []string) {
	switch n := node.(type) {
	case *parser.AggregateExpr:
		return n.Grouping
	case *parser.BinaryExpr:
		if n.Op != parser.LOR {
			return groupedBy(n.LHS)
		}
	}
	for _, child := range parser.Children(node) {
		labels = slices.Concat(labels, groupedBy(child))
	}
	return labels
}

func (r rule) groupedBy(t *testing.T) []string {
	t.Helper()
	expr, err := parser.NewParser(parser.Options{}).ParseExpr(r.Expr)
	must(t, err)
	return slices.Compact(slices.Sorted(slices.Values(groupedBy(expr))))
}

func TestAlertsKeepTheirLabels(t *testing.T) {
	current := readRules(t, repository+"alerts/rules")
	for name, old := range readRules(t, released+"rules") {
		if old.Alert == "" {
			continue
		}
		now, exists := current[name]
		if !exists {
			t.Errorf("the alert %s is gone", name)
			continue
		}
		for label, value := range old.Labels {
			if now.Labels[label] != value {
				t.Errorf("%s has %s=%q, and was released with %q", name, label, now.Labels[label], value)
			}
		}
		for _, label := range old.groupedBy(t) {
			if !slices.Contains(now.groupedBy(t), label) {
				t.Errorf("%s has lost its label %s", name, label)
			}
		}
	}
}

func TestRecordedSeriesAreStillOffered(t *testing.T) {
	r, current, page := readRecord(t), readRules(t, repository+"alerts/rules"), read(t, repository+"docs/alerts.md")
	for _, name := range r.RecordedSeries {
		if current[name].Record == "" {
			t.Errorf("no rule records %s", name)
		}
	}
	for _, reason := range r.MuteReasons {
		if !strings.Contains(page, "`"+reason+"`") {
			t.Errorf("docs/alerts.md does not list the mute %s", reason)
		}
	}
}

// testRules gives promtool a real scrape for 12 minutes, and then none, as if the exporter had died.
func testRules(t *testing.T, dir string, scrape exporter.Metrics, i incident) {
	type (
		series struct{ Series, Values string }
		sample struct {
			Labels string
			Value  float64
		}
		query struct {
			Expr    string
			At      string   `yaml:"eval_time"`
			Samples []sample `yaml:"exp_samples"`
		}
		story struct {
			Interval string
			Series   []series `yaml:"input_series"`
			Queries  []query  `yaml:"promql_expr_test"`
		}
	)
	s := story{Interval: "30s"}
	for _, sample := range scrape {
		// promtool's clock starts at zero.
		value := float64(sample.Value)
		if name := string(sample.Metric[model.MetricNameLabel]); strings.HasSuffix(name, "_timestamp_seconds") {
			value -= float64(time.Now().Unix())
		}
		s.Series = append(s.Series, series{sample.Metric.String(), fmt.Sprintf("%f+0x24 stale", value)})
	}
	var alerts, mutes []sample
	for _, labels := range i.alerts {
		alerts = append(alerts, sample{"{" + labels + "}", 1})
	}
	if i.mute != "" {
		mutes = []sample{{fmt.Sprintf("{reason=%q}", i.mute), 1}}
	}
	const firing = `group without (alertstate, rules) (%s{alertstate="firing"})`
	s.Queries = []query{
		{fmt.Sprintf(firing, "ALERTS"), "12m", alerts},
		{`group by (reason) (talos_health:mute)`, "12m", mutes},
		{fmt.Sprintf(firing, "talos_health:held"), "14m", alerts},
		{fmt.Sprintf(firing, "ALERTS"), "14m", alerts},
	}
	file, err := yaml.Marshal(struct {
		RuleFiles []string `yaml:"rule_files"`
		Interval  string   `yaml:"evaluation_interval"`
		Tests     []story
	}{ruleFiles(t, dir), s.Interval, []story{s}})
	must(t, err)
	promtool, err := programs.Promtool2.Path(t.Context())
	must(t, err)
	if out, err := exec.CommandContext(t.Context(), promtool, "test", "rules", write(t, "test.yml", string(file))).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}
