package alerting

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// unitFile is a file for promtool test rules.
type unitFile struct {
	RuleFiles          []string   `yaml:"rule_files"`
	EvaluationInterval string     `yaml:"evaluation_interval"`
	GroupEvalOrder     []string   `yaml:"group_eval_order,omitempty"`
	Tests              []unitTest `yaml:"tests"`
}

type unitTest struct {
	Name, Interval string
	InputSeries    []inputSeries `yaml:"input_series"`
	AlertRuleTest  []alertCheck  `yaml:"alert_rule_test"`
	PromQLExprTest []exprCheck   `yaml:"promql_expr_test"`
}

type inputSeries struct{ Series, Values string }

type alertCheck struct {
	EvalTime  model.Duration `yaml:"eval_time"`
	Alertname string
	ExpAlerts []expectedAlert `yaml:"exp_alerts"`
}

type expectedAlert struct {
	Labels      map[string]string `yaml:"exp_labels"`
	Annotations map[string]string `yaml:"exp_annotations"`
}

type exprCheck struct {
	Expr       string
	EvalTime   string           `yaml:"eval_time"`
	ExpSamples []expectedSample `yaml:"exp_samples"`
}

type expectedSample struct {
	Labels string
	Value  float64
}

func alertsFiles(t *testing.T, pattern string) []string {
	t.Helper()
	root, err := programs.Root()
	must(t, err)
	paths, err := filepath.Glob(filepath.Join(root, "alerts", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file is alerts/%s (error: %v)", pattern, err)
	}
	return paths
}

func readYAML[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, yaml.Unmarshal(text, &value))
	return value
}

func writeYAML[T any](t *testing.T, path string, value T) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, text, 0o600))
	return path
}

func promtool(t *testing.T, program programs.Program, command string, files ...string) {
	t.Helper()
	path, err := program.Path(t.Context())
	must(t, err)
	if out, err := exec.CommandContext(t.Context(), path, append([]string{command, "rules"}, files...)...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s rules: %v\n%s", command, err, out)
	}
}

func TestPromtool(t *testing.T) { testRules(t, programs.Promtool2) }

// Prometheus 3 is built from source, so `make test` leaves this to `make test-e2e`.
func TestPromtool3(t *testing.T) { testRules(t, programs.Promtool) }

func testRules(t *testing.T, program programs.Program) {
	t.Parallel()
	promtool(t, program, "check", alertsFiles(t, "rules/*.yml")...)
	resource := readYAML[struct{ Spec alerts.File }](t, alertsFiles(t, "prometheusrule.yaml")[0])
	promtool(t, program, "check", writeYAML(t, filepath.Join(t.TempDir(), "spec.yml"), resource.Spec))
	for _, path := range alertsFiles(t, "tests/*.yml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			promtool(t, program, "test", path)
		})
	}
}

// The unit tests name no cluster. This runs them again for two clusters at
// once, under another name for the label, as the chart may give it.
func TestPromtoolWithTwoClusters(t *testing.T) {
	t.Parallel()
	const renamed = "site"
	dir := t.TempDir()
	for _, path := range alertsFiles(t, "rules/*.yml") {
		file := readYAML[alerts.File](t, path)
		for _, group := range file.Groups {
			for i, rule := range group.Rules {
				group.Rules[i] = rule.WithClusterLabel(renamed)
			}
		}
		writeYAML(t, filepath.Join(dir, "rules", filepath.Base(path)), file)
	}
	var paths []string
	for _, path := range alertsFiles(t, "tests/*.yml") {
		if filepath.Base(path) == "fleet.yml" {
			continue
		}
		file := readYAML[unitFile](t, path)
		for i := range file.Tests {
			file.Tests[i].double(renamed)
		}
		paths = append(paths, writeYAML(t, filepath.Join(dir, "tests", filepath.Base(path)), file))
	}
	promtool(t, programs.Promtool, "test", paths...)
}

// double gives each series and each expectation to two clusters.
func (u *unitTest) double(label string) {
	in := func(cluster, series string) string {
		name, rest, _ := strings.Cut(series, "{")
		if rest == "" {
			rest = "}"
		}
		return fmt.Sprintf("%s{%s=%q, %s", name, label, cluster, rest)
	}
	u.InputSeries = forBoth(u.InputSeries, func(cluster string, s inputSeries) inputSeries { return inputSeries{in(cluster, s.Series), s.Values} })
	for i, check := range u.AlertRuleTest {
		u.AlertRuleTest[i].ExpAlerts = forBoth(check.ExpAlerts, func(cluster string, alert expectedAlert) expectedAlert {
			alert.Labels = maps.Clone(alert.Labels)
			alert.Labels[label] = cluster
			return alert
		})
	}
	for i, check := range u.PromQLExprTest {
		u.PromQLExprTest[i].Expr = alerts.Rule{Expr: check.Expr}.WithClusterLabel(label).Expr
		u.PromQLExprTest[i].ExpSamples = forBoth(check.ExpSamples, func(cluster string, s expectedSample) expectedSample {
			return expectedSample{in(cluster, s.Labels), s.Value}
		})
	}
}

func forBoth[T any](items []T, place func(cluster string, item T) T) (both []T) {
	for _, item := range items {
		both = append(both, place("east", item), place("west", item))
	}
	return both
}

func unitTests(t *testing.T) (tests []unitTest) {
	t.Helper()
	for _, path := range alertsFiles(t, "tests/*.yml") {
		tests = append(tests, readYAML[unitFile](t, path).Tests...)
	}
	return tests
}

func TestEveryAlertHasTestsAndARunbook(t *testing.T) {
	// What each test expects of each alert, in order of time: F for firing.
	courses := map[string][]string{}
	for _, test := range unitTests(t) {
		course := map[string]string{}
		for _, check := range slices.SortedFunc(slices.Values(test.AlertRuleTest), func(a, b alertCheck) int { return int(a.EvalTime - b.EvalTime) }) {
			course[check.Alertname] += map[bool]string{true: "F", false: "-"}[len(check.ExpAlerts) > 0]
		}
		for alert, states := range course {
			courses[alert] = append(courses[alert], states)
		}
	}
	for _, alert := range loadRules(t).Alerts() {
		for want, course := range map[string]string{"waits, fires and recovers": `-F+-`, "ignores a harmless look-alike": `^-+$`} {
			if !slices.ContainsFunc(courses[alert.Alert], regexp.MustCompile(course).MatchString) {
				t.Errorf("no test in alerts/tests shows that %s %s", alert.Alert, want)
			}
		}
		alertsFiles(t, filepath.Join("runbooks", strings.TrimPrefix(alert.Annotations["runbook_url"], alerts.RunbookBase)))
	}
}

// A test that expects nothing would pass on a misspelt series.
func TestUnitTestsUseWhatIsExported(t *testing.T) {
	s := newSchema(loadRules(t))
	delete(s.values, "reason")
	for _, test := range unitTests(t) {
		for _, input := range test.InputSeries {
			if _, faults := s.check(input.Series); len(faults) > 0 {
				t.Errorf("%s: %s", test.Name, faults)
			}
		}
	}
}
