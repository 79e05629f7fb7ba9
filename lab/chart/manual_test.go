package chart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// examples returns the YAML blocks of the installation pages that begin with a line.
func examples(t *testing.T, firstLine string) []string {
	t.Helper()
	block := regexp.MustCompile("(?s)```yaml\n(" + regexp.QuoteMeta(firstLine) + "\n.*?)```")
	var found []string
	for _, page := range []string{"install.md", "talos-access.md", "outside-the-cluster.md"} {
		for _, match := range block.FindAllStringSubmatch(read(t, filepath.Join(repository, "docs", page)), -1) {
			found = append(found, match[1])
		}
	}
	if len(found) == 0 {
		t.Fatalf("no example begins with %q", firstLine)
	}
	return found
}

func TestTheManualsValuesRender(t *testing.T) {
	all := examples(t, "# values.yaml")
	flux := manifest(examples(t, "apiVersion: source.toolkit.fluxcd.io/v1")[0])
	values := only[struct {
		Spec struct{ Values json.RawMessage }
	}](t, flux, "HelmRelease").Spec.Values
	for _, example := range append(all, string(values)) {
		render(t, "--values="+write(t, "values.yaml", example))
	}
}

func TestTalosctlAcceptsTheManualsPatches(t *testing.T) {
	config := filepath.Join(t.TempDir(), "controlplane.yaml")
	args := []string{"gen", "config", "lab", "https://127.0.0.1:6443", "--output-types=controlplane", "--output=" + config}
	for _, patch := range examples(t, "# patch.yaml") {
		args = append(args, "--config-patch=@"+write(t, "patch.yaml", patch))
	}
	run(t, programs.Talosctl, args...)
	run(t, programs.Talosctl, "validate", "--strict", "--mode=metal", "--config="+config)
	if text := read(t, config); !strings.Contains(text, "- os:reader") || !strings.Contains(text, "- 10650") {
		t.Error("the patches had no effect")
	}
}

func TestPromtoolAcceptsTheManualsConfigurations(t *testing.T) {
	for _, example := range examples(t, "# prometheus.yml") {
		config := write(t, "prometheus.yml", example)
		noError(t, os.CopyFS(filepath.Dir(config), alerts.Files))
		if out := run(t, programs.Promtool, "check", "config", config); !strings.Contains(out, "talos-health.yml") {
			t.Errorf("the rules were not loaded:\n%s", out)
		}
	}
}
