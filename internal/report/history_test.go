package report

import (
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func TestAChangeIsOfferedAsALead(t *testing.T) {
	changed := time.Date(2026, 3, 1, 11, 58, 0, 0, time.UTC)
	for since, want := range map[time.Time]string{
		changed.Add(2 * time.Minute): "2 minutes earlier", changed.Add(-time.Second): "At the same time", {}: "At 2026-03-01 11:58:00 UTC",
	} {
		f := finding.Finding{
			Labels: finding.Labels{Problem: "sandbox_failing", Severity: finding.Warning}, Since: since,
			Leads: []finding.Event{{Time: changed, Summary: "cp1 went from Talos 1.12.6 to 1.13.9"}},
		}
		var text strings.Builder
		err := Result{Findings: []finding.Finding{f}}.Text(&text, TextOptions{})
		if want = "  Changes   " + want + ", cp1 went from Talos 1.12.6 to 1.13.9 (a lead, not a proven cause)\n"; err != nil || !strings.Contains(text.String(), want) {
			t.Errorf("%v: want %q in:\n%s", err, want, &text)
		}
	}
}
