package chart

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

var update = flag.Bool("update", false, "write the manifests in deploy/")

// manifests has the values from which each is rendered.
var manifests = map[string]string{
	"deploy/talos-health-exporter.yaml":            "",
	"deploy/talos-health-exporter-with-talos.yaml": "talos.serviceAccount.create=true",
}

var helmMarks = regexp.MustCompile(`(?m)^(# Source: .*| *(app.kubernetes.io/managed-by|helm.sh/chart): .*|)\n`)

func TestManifestsAreUpToDate(t *testing.T) {
	const command = "go -C lab generate ./chart"
	for file, values := range manifests {
		path := filepath.Join(repository, file)
		want := "# Rendered from the chart by `" + command + "`. Do not edit.\n" + helmMarks.ReplaceAllString(string(render(t, "--set="+values)), "")
		if *update {
			noError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		if read(t, path) != want {
			t.Errorf("%s is out of date: run %s", file, command)
		}
	}
}

func TestWorkflows(t *testing.T) {
	workflows, err := filepath.Glob(repository + "/.github/workflows/*.yml")
	if len(workflows) == 0 {
		t.Fatalf("no workflows: %v", err)
	}
	run(t, programs.Actionlint, workflows...)

	makefile := read(t, repository+"/Makefile")
	for _, workflow := range workflows {
		for _, call := range regexp.MustCompile(`(?m)run: .*\bmake ([a-z-]+)$`).FindAllStringSubmatch(read(t, workflow), -1) {
			if !strings.Contains(makefile, "\n"+call[1]+":") {
				t.Errorf("%s calls make %s, which is no target", workflow, call[1])
			}
		}
	}
}

// go install refuses a module that has either.
func TestTheModuleHasNoReplaceOrExclude(t *testing.T) {
	if directive := regexp.MustCompile(`(?m)^(replace|exclude)\b.*`).FindString(read(t, repository+"/go.mod")); directive != "" {
		t.Errorf("go.mod has %q", directive)
	}
}

func TestTheBuilderHasTheModulesGo(t *testing.T) {
	release := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, repository+"/go.mod"))[1]
	if !strings.Contains(read(t, repository+"/Dockerfile"), "golang:"+release+".") {
		t.Errorf("the Dockerfile does not build with Go %s", release)
	}
}
