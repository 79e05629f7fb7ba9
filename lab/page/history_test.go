package page

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// testTimeline goes on from a cluster that has the LimitRange incident.
func testTimeline(t *testing.T, c *cluster.Cluster, e *exporter.Exporter, standing exporter.Want) {
	cordoned := standing.And(exporter.Want{Findings: []finding.Labels{{Problem: "node_in_maintenance", Node: "w2"}}})
	must(t, c.Node("w2").Talos.SetVersion("v1.12.7"))
	c.Node("w2").Talos.Reboot()
	for range 3 {
		for i, want := range []exporter.Want{cordoned, standing} {
			must(t, c.Node("w2").Cordon(t.Context(), i == 0))
			_, err := e.Wait(t.Context(), want)
			must(t, err)
		}
	}

	b := newBrowser(t)
	wanted := map[string]string{
		"admission":        "LimitRange/kube-system/",
		"finding_began":    "limit_range",
		"finding_flapping": "Ended: A node is in maintenance (w2, cordoned) (3 times since",
		"node_cordoned":    "w2 was cordoned (3 times since",
		"node_rebooted":    "w2 rebooted",
		"talos_version":    "w2 went from Talos 1.12.6 to 1.12.7",
	}
	for kind, text := range wanted {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Second) {
			b.open(e.URL("/"), desktop)
			shown := evaluate[[]string](b, `[...document.querySelectorAll('#history li[data-kind=`+kind+`]')].map(e => e.innerText)`)
			if slices.ContainsFunc(shown, func(line string) bool { return strings.Contains(line, text) }) {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("no %s says %q:\n%s", kind, text, evaluate[string](b, `document.querySelector('#history').innerText`))
			}
		}
	}
	timeline := evaluate[string](b, `document.querySelector('#history').innerText`)
	t.Log(timeline)
	if strings.Count(timeline, "in maintenance (w2") != 1 || !strings.Contains(timeline, "Since 2") {
		t.Error("the flapping finding is not one entry, or the timeline has no start")
	}
	times := evaluate[[]string](b, `[...document.querySelectorAll('#history time')].map(e => e.dateTime).reverse()`)
	if !slices.IsSorted(times) {
		t.Errorf("the timeline is not newest first: %v", times)
	}
	lead := evaluate[string](b, `document.querySelector('[data-problem=mirror_pod_missing] .leads').innerText`)
	if !strings.Contains(lead, "LimitRange/kube-system/") || !strings.Contains(lead, "was created by lab") {
		t.Errorf("the missing mirror has the lead %q", lead)
	}

	// With no history, check goes by the cluster's timestamps, and does not date what it did not see begin.
	result, err := c.Exporter.With("--check.timeout=1m").Check(t.Context(), "--output=json")
	must(t, err)
	report, err := result.Report()
	must(t, err)
	if missing := report.Matching(finding.Labels{Problem: "mirror_pod_missing"}); len(missing) == 0 ||
		!missing[0].Since.IsZero() || len(missing[0].Leads) != 1 || missing[0].Leads[0].Manager != "lab" {
		t.Errorf("check: %s", result)
	}
}
