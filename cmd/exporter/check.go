package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
)

var errInterrupted = errors.New("interrupted before the cluster had been read")

func checkCluster(ctx context.Context, f *flags, logger *slog.Logger) (exitCode, error) {
	m, err := newMonitor(f, logger)
	if err != nil {
		return exitUnknown, err
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go m.Run(watching)

	g := gate{look: m.Settled, failOn: finding.Severity(f.failOn), timeout: f.checkTimeout, wait: f.wait, progress: os.Stderr}
	last, err := g.run(ctx)
	if err != nil {
		return exitUnknown, err
	}
	return g.verdict(last), printResult(f, report.Of(last), report.TextOptions{Now: last.Time, Scope: scopeOf(f, last)})
}

func scopeOf(f *flags, r *check.Report) string {
	scope := fmt.Sprintf("Nodes known: %d.", len(r.Nodes))
	chosenByFlag := f.credentials != kube.Credentials{} || f.talos.Talosconfig != "" || f.talos.Context != ""
	if chosenByFlag && len(r.Findings) > 0 {
		scope += "\nThe fixes act on the current contexts of kubectl and talosctl. Point those at this cluster before you paste one."
	}
	return scope
}

const (
	lookInterval = time.Second
	// progressInterval is how often progress is repeated while nothing changes.
	progressInterval = 15 * time.Second
)

// A gate looks at a cluster until it passes, or the wait is over.
type gate struct {
	look          func(context.Context) *check.Report
	failOn        finding.Severity
	timeout, wait time.Duration
	progress      io.Writer
}

func (g gate) verdict(r *check.Report) exitCode { return verdict(report.Of(r), g.failOn) }

func verdict(result report.Result, failOn finding.Severity) exitCode {
	switch {
	case result.Fails(failOn):
		return exitFindings
	case result.Incomplete():
		return exitUnknown
	}
	return exitOK
}

// run returns the last whole look, so one that was interrupted never passes.
// The first look has its full time, however short the wait.
func (g gate) run(ctx context.Context) (*check.Report, error) {
	began := time.Now()
	last := g.lookOnce(ctx)
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	if g.wait == 0 {
		return last, nil
	}
	waiting, cancel := context.WithDeadline(ctx, began.Add(g.wait))
	defer cancel()

	var (
		said   string
		saidAt time.Time
	)
	for g.verdict(last) != exitOK {
		if state := report.Of(last).Progress(); state != said || time.Since(saidAt) >= progressInterval {
			said, saidAt = state, time.Now()
			g.sayf("Waiting, %s of %s: %s", time.Since(began).Truncate(time.Second), g.wait, state)
		}
		select {
		case <-time.After(lookInterval):
			if next := g.lookOnce(waiting); waiting.Err() == nil {
				last = next
			}
		case <-waiting.Done():
			g.sayf("Stopped waiting after %s.", time.Since(began).Truncate(time.Second))
			return last, nil
		}
	}
	return last, nil
}

func (g gate) lookOnce(ctx context.Context) *check.Report {
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	return g.look(ctx)
}

func (g gate) sayf(format string, args ...any) { _, _ = fmt.Fprintf(g.progress, format+"\n", args...) }
