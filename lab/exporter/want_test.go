package exporter

import (
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Every end-to-end test rests on Verify, so it must be able to fail.
func TestVerify(t *testing.T) {
	anyNode := finding.Labels{Problem: "apid_down"}
	on := func(node string) finding.Labels { return finding.Labels{Problem: "apid_down", Node: node} }
	reportOf := func(labels ...finding.Labels) (r Report) {
		for _, l := range labels {
			r.Findings = append(r.Findings, finding.Finding{Labels: l})
		}
		return r
	}
	unchecked := Report{Unchecked: []finding.Unchecked{{Collector: "etcd", Reason: "no answer"}}}
	for name, test := range map[string]struct {
		want      Want
		report    Report
		complaint string
	}{
		"as wanted":        {Want{Findings: []finding.Labels{anyNode}}, reportOf(on("w1")), ""},
		"missing":          {Want{Findings: []finding.Labels{anyNode}}, Report{}, "want 1, got 0: apid_down"},
		"twice":            {Want{Findings: []finding.Labels{anyNode}}, reportOf(on("w1"), on("w2")), "want 1, got 2"},
		"twice by permit":  {Want{Findings: []finding.Labels{anyNode}, Allowed: []finding.Labels{anyNode}}, reportOf(on("w1"), on("w2")), ""},
		"one too many":     {Want{Findings: []finding.Labels{on("w1")}}, reportOf(on("w1"), on("w2")), "not wanted: apid_down node=w2"},
		"allowed":          {Want{Allowed: []finding.Labels{anyNode}}, reportOf(on("w1")), ""},
		"unchecked":        {Want{}, unchecked, "no answer"},
		"blind by permit":  {Want{Blind: true}, unchecked, ""},
		"unseen elsewhere": {Want{Unseen: []string{"w1"}}, unchecked, "no answer"},
		"skipped":          {Want{}, Report{Unchecked: []finding.Unchecked{{Skipped: true}}}, ""},
	} {
		err := test.want.Verify(test.report)
		if (err == nil) != (test.complaint == "") || (err != nil && !strings.Contains(err.Error(), test.complaint)) {
			t.Errorf("%s: got %v, want %q", name, err, test.complaint)
		}
	}
}

func TestAnAbsentGaugeIsNotZero(t *testing.T) {
	metrics := Metrics{{Metric: model.Metric{model.MetricNameLabel: "talos_health_apid_up", "node": "w1"}}}
	if err := (Gauge{Name: "apid_up", Labels: Labels{"node": "w1"}}).Verify(metrics); err != nil {
		t.Error(err)
	}
	if (Gauge{Name: "apid_up", Labels: Labels{"node": "w2"}}).Verify(metrics) == nil {
		t.Error("a series that does not exist passed for 0")
	}
}
