package alerting

import (
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The stories of real checks are in the collector package.

// failing is a check that always reports a problem with the name of its alert.
func failing(alert check.Alert, explains ...finding.Problem) *check.Check {
	problem := &check.Problem{ID: finding.Problem(alert.Name), Title: "It fails", Explains: []check.Link{{Effects: explains}}}
	return &check.Check{Problems: []*check.Problem{problem}, Alerts: []check.Alert{alert}, Judge: func(_ *state.Cluster, r *check.Result) {
		r.Report(problem, finding.Labels{Node: "w1", Subject: "sda"}, finding.Target{}, check.NoStart)
	}}
}

func due(checks ...*check.Check) []Instance {
	c := state.Join(time.Now(), nil, nil, config.Default())
	return slices.DeleteFunc(New(checks).Evaluate(c.Now, c, check.Run(c, checks)).Instances, func(i Instance) bool { return !i.Due })
}

func TestWhichAlertSpeaks(t *testing.T) {
	by := func(name string) []check.Explanation { return []check.Explanation{{Alert: name}} }
	critical := func(name string, wait time.Duration) check.Alert {
		return check.Alert{Name: name, Severity: finding.Critical, For: wait}
	}
	for name, c := range map[string]struct {
		checks []*check.Check
		want   int
	}{
		"a root stands for its consequence": {[]*check.Check{failing(check.Alert{Name: "A"}, "B"), failing(check.Alert{Name: "B"})}, 1},
		"but not for one that is worse":     {[]*check.Check{failing(check.Alert{Name: "A"}, "B"), failing(critical("B", 0))}, 2},
		"and delays no page":                {[]*check.Check{failing(critical("A", time.Hour), "B"), failing(critical("B", time.Minute))}, 2},
		"a root that its consequence mutes leaves it to speak": {[]*check.Check{
			failing(check.Alert{Name: "A", MutedBy: check.APIOutage}, "B"), failing(check.Alert{Name: "B", Mutes: check.APIOutage}),
		}, 1},
		"a circle leaves one": {[]*check.Check{
			failing(check.Alert{Name: "A", ExplainedBy: by("B")}), failing(check.Alert{Name: "B", ExplainedBy: by("C")}), failing(check.Alert{Name: "C", ExplainedBy: by("A")}),
		}, 1},
	} {
		if got := due(c.checks...); len(got) != c.want {
			t.Errorf("%s: %d alerts are due, want %d", name, len(got), c.want)
		}
	}
}

func TestAShortDeclarationIsEnough(t *testing.T) {
	got := due(failing(check.Alert{Name: "A", Labels: []check.Label{check.ByNode, check.BySubject("name")}, Next: "talosctl -n {address} dmesg"}))
	if want := "It fails: w1, sda.\nNext: " + CheckCommand; len(got) != 1 || got[0].Description() != want {
		t.Errorf("got %+v, want one that says %q", got, want)
	}
}

func TestADeclarationThatPanicsStillAlerts(t *testing.T) {
	if got := due(failing(check.Alert{Name: "A", When: func(c *state.Cluster, _ *finding.Finding) bool { return c.Kube.Minor > 0 }})); len(got) != 1 {
		t.Errorf("got %+v, want one alert", got)
	}
}

func TestAnAlertThatLingersKeepsNoReportAlive(t *testing.T) {
	checks := []*check.Check{failing(check.Alert{Name: "A"}, "B"), failing(check.Alert{Name: "B", Linger: time.Minute})}
	c, e := state.Join(time.Now(), nil, nil, config.Default()), New(checks)
	report := check.Run(c, checks)
	e.Evaluate(c.Now, c, report)
	for _, ch := range checks {
		ch.Judge = func(*state.Cluster, *check.Result) {}
	}
	kept, was := e.Evaluate(c.Now.Add(time.Second), c, check.Run(c, checks)).Instances[0].Findings[0], &report.Results[1].Findings[0]
	if kept == was || kept.Root == was.Root || kept.Labels != was.Labels || kept.Root.Labels != was.Root.Labels {
		t.Errorf("got %+v, want a copy of %+v and of its root", kept, was)
	}
}
