package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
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
	alerted := map[finding.Problem]bool{}
	for _, g := range guides {
		for _, problem := range g.problems {
			alerted[problem] = true
		}
	}
	excused := map[finding.Problem]bool{}
	for _, exempt := range unalerted {
		excused[exempt.problem] = exempt.reason != ""
	}
	for _, entry := range collector.Catalogue {
		if alerted[entry.ID] == excused[entry.ID] {
			t.Errorf("%s needs either an alert or a reason for having none", entry.ID)
		}
	}
}

func TestGuidesAreComplete(t *testing.T) {
	rules, err := alerts.Load()
	if err != nil {
		t.Fatal(err)
	}
	if len(guides) != len(rules.Alerts()) {
		t.Errorf("%d guides for %d alerts", len(guides), len(rules.Alerts()))
	}
	for name, g := range guides {
		for part, present := range map[string]bool{
			"meaning":   g.meaning != "",
			"impact":    g.impact != "" || len(g.problems) > 0,
			"diagnosis": len(g.firstSteps()) > 0,
			"fix":       g.fix != "",
			"proof":     g.proof.Say != "" && g.proof.Run != "",
		} {
			if !present {
				t.Errorf("%s has no %s", name, part)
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
