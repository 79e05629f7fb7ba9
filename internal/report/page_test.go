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
	if len(page) > 200_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	rest := page
	for _, want := range []string{"5001 findings", "the-worst", "4975 more reasons", ">check15<", ">check0<", ">n4999<", ">n4998<", ">n0000<", "4900 more nodes", "the-worst", "4901 more, none"} {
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
		{Source: "talos", Input: "nodes", Problem: "refused"},
	}})
	want := []source{
		{Name: "talos", Problem: "refused", Read: "never read", Inputs: []string{"nodes"}},
		{Name: "kubernetes", Read: "as of 9s ago", Inputs: []string{"nodes", "leases"}, oldest: now.Add(-9 * time.Second)},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(source{})); diff != "" {
		t.Error(diff)
	}
}
