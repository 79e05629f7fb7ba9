package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

func TestOracle(t *testing.T) {
	const longAfter = noticeBound + time.Second
	down := &fault{Scenario: scenario.APIDDown}
	throttled := &fault{Scenario: scenario.Scenario{Name: "throttled", Want: exporter.Want{Blind: true}}, blinds: []string{"apid"}}
	reporting := func(cause finding.Cause, node string) exporter.Report {
		return exporter.Report{Findings: []finding.Finding{{Labels: finding.Labels{Problem: "apid_down", Cause: cause, Node: node}}}}
	}
	right := reporting("apid_unreachable", "w2")
	blind := func(collector string, skipped bool) exporter.Report {
		return exporter.Report{Unchecked: []finding.Unchecked{{Collector: collector, Skipped: skipped}}}
	}
	webhook := &fault{Scenario: scenario.WebhookWithoutService}
	unread := func(name string) exporter.Report {
		return exporter.Report{Unchecked: []finding.Unchecked{{Collector: "webhook", Reason: "webhook " + name + ": its Service has not been read"}}}
	}
	for name, test := range map[string]struct {
		faults    []*fault
		fixed     bool
		after     time.Duration
		report    exporter.Report
		complaint string
	}{
		"reported":                  {faults: []*fault{down}, after: longAfter, report: right},
		"not yet reported":          {faults: []*fault{down}, after: noticeBound},
		"declared unknown":          {faults: []*fault{down, throttled}, after: longAfter, report: blind("apid", false)},
		"lingering":                 {faults: []*fault{down}, fixed: true, after: lingerBound, report: right},
		"missed":                    {faults: []*fault{down}, after: longAfter, complaint: "apid-down has been neither"},
		"skipped is not unknown":    {faults: []*fault{down, throttled}, after: longAfter, report: blind("apid", true), complaint: "apid-down has been neither"},
		"another collector blind":   {faults: []*fault{down, throttled}, after: longAfter, report: blind("cni", false), complaint: "apid-down has been neither"},
		"blind and silent about it": {faults: []*fault{throttled}, after: longAfter, complaint: "the blindness of apid"},
		"blind for no reason":       {faults: []*fault{down}, after: time.Second, report: blind("apid", false), complaint: "keeps apid from checking"},
		"a new webhook, unread":     {faults: []*fault{webhook}, after: time.Second, report: unread("policy.example.test")},
		"a webhook that stays so":   {faults: []*fault{webhook}, after: 2 * passingBound, report: unread("policy.example.test"), complaint: "keeps webhook from checking"},
		"another webhook, unread":   {faults: []*fault{webhook}, after: time.Second, report: unread("rules.example.test"), complaint: "keeps webhook from checking"},
		"the wrong node":            {faults: []*fault{down}, after: time.Second, report: reporting("apid_unreachable", "w1"), complaint: "explains apid_down"},
		"the wrong cause":           {faults: []*fault{down, throttled}, after: 2 * passingBound, report: reporting(cause.NodeDown, "w2"), complaint: "explains apid_down"},
		"outliving its fault":       {faults: []*fault{down}, fixed: true, after: lingerBound + time.Second, report: right, complaint: "explains apid_down"},
	} {
		t.Run(name, func(t *testing.T) {
			o, now := &oracle{}, time.Now()
			for _, f := range test.faults {
				o.begin(now, f)
				o.done(now, f)
			}
			if test.fixed {
				if o.release(now, down) {
					t.Error("a fault may be fixed before it was seen")
				}
				now = now.Add(time.Second)
				if err := o.judge(now, right); err != nil || !o.release(now, down) {
					t.Fatalf("a fault that was seen may not be fixed: %v", err)
				}
				o.done(now, down)
			}
			err := o.judge(now.Add(test.after), test.report)
			if (err == nil) != (test.complaint == "") || err != nil && !strings.Contains(err.Error(), test.complaint) {
				t.Errorf("got %v, want %q", err, test.complaint)
			}
		})
	}
}

func TestRestartLoopNeedsRestarts(t *testing.T) {
	loopOn := func(node string) exporter.Report {
		return exporter.Report{Findings: []finding.Finding{{Labels: finding.Labels{Problem: "service_unhealthy", Cause: "restart_loop", Node: node, Subject: "kubelet"}}}}
	}
	o, now := &oracle{}, time.Now()
	for fixes := 1; fixes <= 4; fixes++ {
		o.episodes = append(o.episodes, &episode{fault: &fault{Scenario: scenario.KubeletImage}, phase: fixed, changed: now})
		now = now.Add(time.Minute)
		if err := o.judge(now, loopOn("w2")); (err == nil) != (fixes == 4) {
			t.Errorf("after %d fixes: %v", fixes, err)
		}
	}
	if o.judge(now, loopOn("w1")) == nil || o.judge(now.Add(time.Hour), loopOn("w2")) == nil {
		t.Error("a loop passes on another node, or an hour later")
	}
}

func TestGrowthFails(t *testing.T) {
	first := usage{goroutines: 100, heapGoal: 10 << 20}
	for now, flat := range map[usage]bool{{105, 11 << 20}: true, {130, 10 << 20}: false, {100, 17 << 20}: false, {}: false} {
		if err := now.flatSince(first); (err == nil) != flat {
			t.Errorf("%s: %v", now, err)
		}
	}
}

func TestPlan(t *testing.T) {
	scenarios, sourceFaults := allFaults(nil)
	p, again := newPlan(1, scenarios, sourceFaults), newPlan(1, scenarios, sourceFaults)
	played := map[*fault]bool{}
	for range 5000 {
		before := slices.Clone(p.active)
		s := p.next()
		if s != again.next() {
			t.Fatal("one seed gave two plans")
		}
		played[s.fault] = true
		for _, f := range before {
			if s.inject && f.Conflicts(s.fault.Scenario) || f.stopsAPI && s.fault != f {
				t.Fatalf("%s was played during %s", s.fault.Name, f.Name)
			}
		}
	}
	if len(played) != len(scenarios)+len(sourceFaults) {
		t.Errorf("only %d faults were ever played", len(played))
	}
}
