package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func TestGate(t *testing.T) {
	found := func(severity finding.Severity) []finding.Finding {
		return []finding.Finding{{Labels: finding.Labels{Problem: "sandbox_failing", Severity: severity, Node: "w1"}}}
	}
	var (
		clean   = &check.Report{Unchecked: []finding.Unchecked{{Skipped: true}}}
		blind   = &check.Report{Unchecked: []finding.Unchecked{{Collector: "etcd", Reason: "refused"}}}
		warning = &check.Report{Findings: found(finding.Warning)}
		both    = &check.Report{Findings: found(finding.Critical), Unchecked: blind.Unchecked}
		// hangs is a look that lasts until its context ends.
		hangs = &check.Report{Unchecked: blind.Unchecked}
	)
	type looks = []*check.Report
	for name, test := range map[string]struct {
		looks           looks
		failOn          finding.Severity
		wait, interrupt time.Duration
		want            exitCode
		took            time.Duration
		progress        string
		err             error
	}{
		"skipped passes":              {looks: looks{clean}, want: exitOK},
		"a warning fails":             {looks: looks{warning, clean}, want: exitFindings},
		"below --fail-on passes":      {looks: looks{warning}, failOn: finding.Critical, want: exitOK},
		"blind is unknown":            {looks: looks{blind}, want: exitUnknown},
		"a finding outranks blind":    {looks: looks{both}, want: exitFindings},
		"a look is bounded":           {looks: looks{hangs}, want: exitUnknown, took: defaultCheckTimeout},
		"a short wait is a full look": {looks: looks{hangs}, wait: time.Second, want: exitUnknown, took: defaultCheckTimeout, progress: "Stopped"},
		"waits for recovery":          {looks: looks{warning, blind, clean}, wait: time.Hour, want: exitOK, took: 2 * time.Second, progress: "etcd: refused"},
		"gives up":                    {looks: looks{warning}, wait: time.Minute, want: exitFindings, took: time.Minute, progress: "45s of 1m0s"},
		"keeps the last whole look":   {looks: looks{warning, hangs}, wait: 5 * time.Second, want: exitFindings, took: 5 * time.Second, progress: "(w1)"},
		"interrupted while waiting":   {looks: looks{warning}, wait: time.Hour, interrupt: time.Minute, want: exitFindings, took: time.Minute, progress: "Stopped"},
		"interrupted while looking":   {looks: looks{hangs}, interrupt: time.Second, err: errInterrupted, took: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if test.interrupt > 0 {
					time.AfterFunc(test.interrupt, cancel)
				}
				var progress strings.Builder
				g := gate{judge: failingOn(finding.Warning), timeout: defaultCheckTimeout, wait: test.wait, progress: &progress}
				if test.failOn != "" {
					g.judge = failingOn(test.failOn)
				}
				g.look = func(ctx context.Context) *check.Report {
					next := test.looks[0]
					if len(test.looks) > 1 {
						test.looks = test.looks[1:]
					}
					if next == hangs {
						<-ctx.Done()
					}
					return next
				}

				began := time.Now()
				last, err := g.run(ctx)
				if took := time.Since(began); !errors.Is(err, test.err) || took != test.took {
					t.Fatalf("error %v after %s, want %v after %s", err, took, test.err, test.took)
				}
				if err == nil {
					if code, _ := g.judge(last); code != test.want {
						t.Errorf("exit code %d, want %d", code, test.want)
					}
				}
				if said := progress.String(); !strings.Contains(said, test.progress) || (said == "") != (test.progress == "") {
					t.Errorf("progress is %q, want %q", said, test.progress)
				}
			})
		})
	}
}

func TestALookGetsLongerWithTheCluster(t *testing.T) {
	for nodes, want := range map[int]time.Duration{99: defaultCheckTimeout, 1000: 62 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			g := gate{timeout: defaultCheckTimeout, nodes: func() int { return nodes }, look: func(ctx context.Context) *check.Report { <-ctx.Done(); return nil }}
			began := time.Now()
			if g.lookOnce(t.Context()); time.Since(began) != want {
				t.Errorf("%d nodes had %s, want %s", nodes, time.Since(began), want)
			}
		})
	}
}
