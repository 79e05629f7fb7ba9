package report

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func render(t *testing.T, r *check.Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := Page(&out, r, "1.2.3"); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOnlyAWholeCleanLookIsGreen(t *testing.T) {
	blind, skipped := []finding.Unchecked{{Collector: "etcd"}}, []finding.Unchecked{{Collector: "etcd", Skipped: true}}
	of := func(severity finding.Severity) []finding.Finding {
		return []finding.Finding{bare("sandbox_failing", severity, "w1", "")}
	}
	for _, test := range []struct {
		report check.Report
		want   string
	}{
		{check.Report{}, "healthy"},
		{check.Report{Unchecked: skipped}, "healthy"},
		{check.Report{Unchecked: blind}, "unknown"},
		{check.Report{Findings: of(finding.Info)}, "info"},
		{check.Report{Findings: of(finding.Info), Unchecked: blind}, "unknown"},
		{check.Report{Findings: of(finding.Critical), Unchecked: blind}, "critical"},
	} {
		if !strings.Contains(render(t, &test.report), `id="summary" class="card `+test.want+`"`) {
			t.Errorf("%+v does not look %s", Of(&test.report), test.want)
		}
	}
}

func TestPageIsBoundedAndKeepsTheWorst(t *testing.T) {
	r := &check.Report{Time: now}
	verdicts := map[string]check.Verdict{}
	for i := range 5000 {
		node := fmt.Sprintf("n%04d", i)
		r.Nodes, verdicts[node] = append(r.Nodes, node), check.Passing
		r.Findings = append(r.Findings, bare("rbac_object_missing", finding.Warning, "", "ClusterRole/r"+fmt.Sprint(i)))
		r.Unchecked = append(r.Unchecked, finding.Unchecked{Collector: "etcd", Reason: fmt.Sprint("reason ", i)})
	}
	verdicts["n4998"], verdicts["n4999"] = check.Undecided, check.Failing
	for i := range 16 {
		r.Health = append(r.Health, check.Health{Name: fmt.Sprint("check", i), Verdict: check.Passing, Nodes: verdicts})
	}
	r.Health[15].Verdict = check.Failing
	r.Findings = collector.Catalogue.Merge(append(r.Findings, bare("sandbox_failing", finding.Critical, "", "the-worst")))

	page := render(t, r)
	if len(page) > 400_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	rest := page
	for _, want := range []string{"5001 findings", "the-worst", "and 195 more", "4975 more reasons", "the-worst", "4801 more, none", ">check15<", ">check0<", ">n4999<", ">n4998<", ">n0000<", "4900 more nodes"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing, or out of order", want)
		}
	}
}

func TestSourcesShowTheirOldestInputAndBlindOnesFirst(t *testing.T) {
	got := sources(&check.Report{Time: now, Sources: []check.SourceState{
		{Source: "kubernetes", Input: "nodes", FreshAt: now.Add(-9 * time.Second)},
		{Source: "kubernetes", Input: "leases", FreshAt: now},
		{Source: "kubernetes", Input: "metrics", FreshAt: now.Add(-8 * time.Minute)},
		{Source: "talos", Input: "nodes", Problem: "refused"},
	}})
	want := []source{
		{Name: "talos", State: "blind", Problem: "refused", Read: "never read", Inputs: []string{"nodes"}},
		{Name: "kubernetes", State: "fresh", Read: "as of 9s ago", Inputs: []string{"nodes", "leases"}, oldest: now.Add(-9 * time.Second)},
		{Name: "kubernetes", State: "not recent", Read: "as of 8m ago", Inputs: []string{"metrics"}, oldest: now.Add(-8 * time.Minute)},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(source{})); diff != "" {
		t.Error(diff)
	}
}

func TestAPredictionNeverHidesAPresentFault(t *testing.T) {
	findings := []finding.Finding{bare("rbac_object_missing", finding.Warning, "", "present")}
	for i := range maxPageEntries {
		findings = append(findings, bare("mirror_pod_at_risk", finding.Critical, "", fmt.Sprint("predicted", i)))
	}
	page := render(t, &check.Report{Findings: collector.Catalogue.Merge(findings)})
	if at := strings.Index(page, ": present."); at < 0 || at > strings.Index(page, ": predicted") || !strings.Contains(page, `data-problem="rbac_object_missing"`) {
		t.Error("the present fault does not come first, or has no card")
	}
}

func TestGridShowsTheWorstFindingAndWhatWasNotChecked(t *testing.T) {
	silenced := bare("apid_down", finding.Critical, "fine", "")
	silenced.Silenced = &finding.Silence{}
	rows := grid(&check.Report{
		Nodes:     []string{"fine", "unseen", "stuck"},
		Unchecked: []finding.Unchecked{{Node: "unseen"}, {Skipped: true}},
		Findings:  resultOf(silenced, bare("mirror_pod_at_risk", finding.Warning, "stuck", ""), bare("sandbox_failing", finding.Warning, "stuck", "")).Findings,
	}).Shown
	if stuck, fine, unseen := rows[0], rows[1], rows[2]; stuck.Worst.Problem != "sandbox_failing" || fine.Worst != nil || fine.Unchecked || !unseen.Unchecked {
		t.Errorf("%+v", rows)
	}
	for want, health := range map[check.Verdict]check.Health{
		check.Skipped:   {Verdict: check.Skipped},
		check.Undecided: {Verdict: check.Undecided},
		"":              {Verdict: check.Undecided, Nodes: map[string]check.Verdict{"cp1": check.Undecided}},
	} {
		if got := rows[0].Verdict(health); got != want {
			t.Errorf("%+v gives %q, want %q", health, got, want)
		}
	}
}

func TestHeadlineSaysHowMuchIsNotLookedAt(t *testing.T) {
	for version, want := range map[string]string{
		"v1.13.9": `class="card skipped">` + "\n  <h1>No findings. With no talosconfig, 2 of 3 checks are not run.</h1>",
		"":        `class="card healthy">` + "\n  <h1>No findings.</h1>",
	} {
		c := &state.Cluster{Kube: &state.Kubernetes{}, Nodes: []*state.Node{{Kube: &state.KubeNode{TalosVersion: version}}}}
		if !strings.Contains(render(t, &check.Report{State: c, Results: []*check.Result{{Skipped: true}, {Skipped: true}, {}}}), want) {
			t.Errorf("no %q", want)
		}
	}
}
