package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestAPanicLeavesOneCheckUncheckedAndTheRestRunning(t *testing.T) {
	gauge, problem := metric.Gauge("g", "A gauge."), &Problem{ID: "p"}
	judge := func(_ *state.Cluster, r *Result) {
		r.Set(gauge, 1)
		r.Report(problem, finding.Labels{Subject: r.Check.Collector}, finding.Target{}, NoStart)
	}
	report := Run(state.Join(time.Now(), nil, nil, config.Default()), []*Check{
		{Collector: "odd", Judge: func(c *state.Cluster, r *Result) { judge(c, r); panic("an odd object") }},
		{Collector: "sound", Judge: judge},
	})
	if odd := report.Results[0]; !odd.Blind || len(odd.Samples) > 0 || !strings.Contains(odd.Panic, "run_test.go") {
		t.Errorf("the check that panicked gave %+v", odd)
	}
	if u := report.Unchecked; len(u) != 1 || u[0].Collector != "odd" || u[0].Skipped || !strings.Contains(u[0].Reason, "an odd object") {
		t.Errorf("unchecked: %+v", u)
	}
	if f := report.Findings; len(f) != 1 || f[0].Subject != "sound" {
		t.Errorf("findings: %+v", f)
	}
}

func TestInputsDecideWhetherACheckRuns(t *testing.T) {
	kube := &state.Kubernetes{}
	kube.Nodes.SetErr(nil)
	kube.RBAC.SetErr(state.Unavailable("a bundle has none"))
	type inputs = []state.Input
	for name, test := range map[string]struct {
		check      Check
		ran, blind bool
		says       string
	}{
		"needs what is fresh":          {Check{Needs: inputs{state.Nodes}}, true, false, "[]"},
		"needs what is unread":         {Check{Needs: inputs{state.Nodes, state.Leases, state.Webhooks}}, false, true, "[{  Kubernetes (leases): not read yet false}]"},
		"needs what is unavailable":    {Check{Needs: inputs{state.RBAC}}, false, false, "[{  Kubernetes (rbac): a bundle has none true}]"},
		"needs what is not configured": {Check{Needs: inputs{state.Leases, state.Services}}, false, false, "[{  no talosconfig is configured true}]"},
		"wants what is unread":         {Check{Wants: inputs{state.Leases}}, true, true, "[{  Kubernetes (leases): not read yet false}]"},
		"wants what is not configured": {Check{Wants: inputs{state.Nodes, state.Services}}, true, false, "[]"},
		"wants only that":              {Check{Wants: inputs{state.Services}}, false, false, "[{  no talosconfig is configured true}]"},
		"uses what is unread":          {Check{Uses: inputs{state.Leases}}, true, false, "[]"},
	} {
		ran := false
		test.check.Judge = func(*state.Cluster, *Result) { ran = true }
		report := Run(state.Join(time.Now(), kube, nil, config.Default()), []*Check{&test.check})
		if blind := report.Results[0].Blind; ran != test.ran || blind != test.blind || fmt.Sprint(report.Unchecked) != test.says {
			t.Errorf("%s: ran %t, blind %t, unchecked %v", name, ran, blind, report.Unchecked)
		}
	}
}

func TestFindingsAreOrderedBySeverityThenAsTheCatalogueIs(t *testing.T) {
	var findings []finding.Finding
	for _, l := range []finding.Labels{
		{Problem: "effect", Severity: finding.Warning}, {Problem: "root", Severity: finding.Info},
		{Problem: "root", Severity: finding.Warning}, {Problem: "effect", Severity: finding.Critical},
	} {
		findings = append(findings, finding.Finding{Labels: l})
	}
	var got []string
	for _, f := range (Catalogue{{ID: "root"}, {ID: "effect"}}).Merge(findings) {
		got = append(got, string(f.Severity)+" "+string(f.Problem))
	}
	if want := []string{"critical effect", "warning root", "warning effect", "info root"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestALinkThatPanicsLeavesTwoFindings(t *testing.T) {
	odd := func(c *state.Cluster, _, _ *finding.Finding) bool { return c.Kube.Minor > 0 }
	findings := []finding.Finding{{Labels: finding.Labels{Problem: "root"}}, {Labels: finding.Labels{Problem: "effect"}}}
	Catalogue{{ID: "root", Explains: []Link{{Effects: []finding.Problem{"effect"}, If: odd}}}}.Link(&state.Cluster{}, findings)
	if findings[1].Root != nil {
		t.Error("the effect was given a root")
	}
}
