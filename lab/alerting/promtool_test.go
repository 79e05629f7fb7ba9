package alerting

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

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

func TestPromtool(t *testing.T) { testRules(t, programs.Promtool2) }

// Prometheus 3 is built from source, so `make test` leaves this to `make test-e2e`.
func TestPromtool3(t *testing.T) { testRules(t, programs.Promtool) }

// testRules checks the rule files, and has the stories of the collector package played on them.
func testRules(t *testing.T, program programs.Program) {
	promtool, err := program.Path(t.Context())
	must(t, err)
	root, err := programs.Root()
	must(t, err)

	var resource struct{ Spec alerts.File }
	text, err := os.ReadFile(alertsFiles(t, "prometheusrule.yaml")[0])
	must(t, err)
	must(t, yaml.Unmarshal(text, &resource))
	text, err = yaml.Marshal(resource.Spec)
	must(t, err)
	spec := filepath.Join(t.TempDir(), "spec.yml")
	must(t, os.WriteFile(spec, text, 0o600))

	for _, command := range [][]string{
		{promtool, "check", "rules", spec, alertsFiles(t, alerts.RulesPath)[0]},
		{"go", "-C", root, "test", "./collector", "-run", "^TestAlerts", "-promtool", promtool},
	} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
	}
}
