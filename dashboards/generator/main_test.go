package main

import (
	"encoding/json"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/taloshealthexporter/talos-health-exporter/dashboards"
)

func generated(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestCommittedJSONIsCurrent(t *testing.T) {
	files := generated(t)
	committed, err := fs.Glob(dashboards.Files, "*")
	if want := slices.Sorted(maps.Keys(files)); err != nil || !slices.Equal(committed, want) {
		t.Fatalf("committed files are %v (%v), want %v", committed, err, want)
	}
	for name, want := range files {
		got, err := dashboards.Files.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(got), string(want)); diff != "" {
			t.Errorf("%s is stale; run make generate\n%s", name, diff)
		}
	}
}

type panel struct {
	Type, Title, Description string
	GridPos                  dashboard.GridPos
	Targets                  []struct{ Instant bool }
	Transformations          []struct {
		ID      string
		Options organize
	}
	FieldConfig struct {
		Defaults struct {
			Unit       string
			Thresholds *dashboard.ThresholdsConfig
		}
		Overrides []struct {
			Matcher    struct{ Options string }
			Properties []struct {
				ID    string
				Value json.RawMessage
			}
		}
	}
}

func eachPanel(t *testing.T, test func(p panel, before []panel)) {
	t.Helper()
	for name, content := range generated(t) {
		var board struct{ Panels []panel }
		if err := json.Unmarshal(content, &board); err != nil || len(board.Panels) == 0 {
			t.Fatalf("%s has no panels: %v", name, err)
		}
		for i, p := range board.Panels {
			if p.Type != "row" {
				test(p, board.Panels[:i])
			}
		}
	}
}

func TestNoDataIsNeverGreen(t *testing.T) {
	eachPanel(t, func(p panel, _ []panel) {
		if p.Type != "stat" && p.Type != "table" {
			return
		}
		// Without thresholds of its own, a panel gets Grafana's, which start green.
		all := []*dashboard.ThresholdsConfig{p.FieldConfig.Defaults.Thresholds}
		for _, override := range p.FieldConfig.Overrides {
			for _, property := range override.Properties {
				if property.ID == "thresholds" {
					all = append(all, new(dashboard.ThresholdsConfig))
					if err := json.Unmarshal(property.Value, all[len(all)-1]); err != nil {
						t.Fatal(err)
					}
				}
			}
		}
		for _, thresholds := range all {
			if thresholds == nil || thresholds.Steps[0].Value != nil || thresholds.Steps[0].Color == good {
				t.Errorf("%s: a missing value would be green", p.Title)
			}
		}
		for _, target := range p.Targets {
			if !target.Instant {
				t.Errorf("%s: a range query would show the last value of a silent exporter", p.Title)
			}
		}
	})
}

func TestPanelsAreDescribedAndDoNotOverlap(t *testing.T) {
	eachPanel(t, func(p panel, before []panel) {
		if p.Description == "" || len(p.Targets) == 0 {
			t.Errorf("%s lacks a description or a query", p.Title)
		}
		if (p.Type == "stat" || p.Type == "timeseries") && p.FieldConfig.Defaults.Unit == "" {
			t.Errorf("%s has no unit", p.Title)
		}
		a := p.GridPos
		if a.X+a.W > fullWidth {
			t.Errorf("%s runs off the grid", p.Title)
		}
		for _, other := range before {
			if b := other.GridPos; a.X < b.X+b.W && b.X < a.X+a.W && a.Y < b.Y+b.H && b.Y < a.Y+a.H {
				t.Errorf("%s overlaps %s", p.Title, other.Title)
			}
		}
	})
}

func TestTableOverridesNameColumns(t *testing.T) {
	eachPanel(t, func(p panel, _ []panel) {
		if len(p.Transformations) == 0 || p.Transformations[len(p.Transformations)-1].ID != "organize" {
			return
		}
		renames := p.Transformations[len(p.Transformations)-1].Options.Rename
		if _, renamed := renames["Value #A"]; renamed && len(p.Targets) == 1 {
			t.Errorf("%s: the value of a lone query is not called Value #A", p.Title)
		}
		for _, override := range p.FieldConfig.Overrides {
			if !slices.Contains(slices.Collect(maps.Values(renames)), override.Matcher.Options) {
				t.Errorf("%s: no column %q to override", p.Title, override.Matcher.Options)
			}
		}
	})
}

func TestTheLinkBetweenDashboardsIsInSight(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if strings.Contains(string(content), "inControlsMenu") {
			t.Errorf("%s hides its link in a menu", name)
		}
	}
}
