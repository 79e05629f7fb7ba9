package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/generated"
)

func rendered(t *testing.T) generated.Files {
	t.Helper()
	files, err := render("..")
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	if err := rendered(t).Drift("..", runbookDir); err != nil {
		t.Error(err)
	}
}

func TestEveryProblemHasAnAlertOrAReason(t *testing.T) {
	all := allAlerts()
	for _, problem := range check.CatalogueOf(collector.Checks) {
		if slices.ContainsFunc(all, func(d *alerting.Definition) bool { return slices.Contains(d.Problems, problem) }) == (problem.NoAlert != "") {
			t.Errorf("%s needs either an alert or a reason for having none", problem.ID)
		}
	}
}

func TestDeclarationsAreWhole(t *testing.T) {
	all := allAlerts()
	for _, d := range all {
		if text := d.Describe(func(int, string, string) string { return "" }); strings.Contains(text, "{") || d.For <= 0 {
			t.Errorf("%s has no wait, or its description names a label that it lacks", d.Name)
		}
		for _, label := range []string{"alertname", "alertstate", "severity", "collector", "reason", "why", "detail", "next"} {
			if d.HasLabel(label) {
				t.Errorf("%s: the rules have their own use for the label %s", d.Name, label)
			}
		}
		for _, e := range d.ExplainedBy {
			if !slices.ContainsFunc(all, func(other *alerting.Definition) bool {
				return other.Name == e.Alert && (e.Label == "" || other.HasLabel(e.Label))
			}) {
				t.Errorf("%s: there is no %+v to explain it", d.Name, e)
			}
		}
	}
}

func TestOnlyAHeldAlertIsSaidToEndByItself(t *testing.T) {
	files := rendered(t)
	for alert, held := range map[string]bool{"TalosEtcdAlarm": true, "TalosHealthExporterAbsent": false, "TalosHealthCollectorBlind": false} {
		if said := strings.Contains(files[filepath.Join(runbookDir, alert+".md")], "#holding"); said != held {
			t.Errorf("%s: says that it ends after an hour = %t, want %t", alert, said, held)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	for path, text := range rendered(t) {
		if filepath.Ext(path) != ".md" {
			continue
		}
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			file, anchor, target := match[1], match[2], text
			if file != "" {
				read, err := os.ReadFile(filepath.Join("..", filepath.Dir(path), file))
				if err != nil {
					t.Errorf("%s: %v", path, err)
				}
				target = string(read)
			}
			found := anchor == ""
			for _, title := range heading.FindAllStringSubmatch(target, -1) {
				found = found || anchor == strings.ReplaceAll(strings.ToLower(title[1]), " ", "-")
			}
			if !found {
				t.Errorf("%s: no heading for the link %s", path, match[0])
			}
		}
	}
}
