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
)

var errInterrupted = errors.New("interrupted before the cluster had been read")

func checkCluster(ctx context.Context, f *flags, logger *slog.Logger) (exitCode, error) {
	judge := failingOn(finding.Severity(f.failOn))
	last, err := lookUntil(ctx, f, logger, judge)
	if err != nil {
		return exitUnknown, err
	}
	code, _ := judge(last)
	return code, printResult(f, report.Of(last), report.TextOptions{Now: last.Time, Scope: scopeOf(last)})
}

// A judgement gives a report's exit code, and what stands in the way in a line.
type judgement func(*check.Report) (code exitCode, progress string)

func failingOn(severity finding.Severity) judgement {
	return func(r *check.Report) (exitCode, string) {
		return verdict(report.Of(r), severity), report.Of(r).Progress()
	}
}

// lookUntil looks once, or with --wait until the cluster passes.
func lookUntil(ctx context.Context, f *flags, logger *slog.Logger, judge judgement) (*check.Report, error) {
	m, err := newMonitor(f, logger)
	if err != nil {
		return nil, err
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go m.Run(watching)
	g := gate{look: m.Settled, judge: judge, timeout: f.checkTimeout, wait: f.wait, progress: os.Stderr}
	if f.timeoutGrows {
		g.nodes = func() int { return len(m.Report().Nodes) }
	}
	return g.run(ctx)
}

func scopeOf(r *check.Report) string { return fmt.Sprintf("Nodes known: %d.", len(r.Nodes)) }

const (
	lookInterval = time.Second
	// timePerHundredNodes is added to a timeout that was not given.
	timePerHundredNodes = 5 * time.Second
	// progressInterval is how often progress is repeated while nothing changes.
	progressInterval = 15 * time.Second
)

// A gate looks at a cluster until it passes, or the wait is over.
type gate struct {
	look          func(context.Context) *check.Report
	judge         judgement
	timeout, wait time.Duration
	progress      io.Writer
	// nodes, if set, counts those known so far, for which a look gets longer.
	nodes func() int
}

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
	for code, state := g.judge(last); code != exitOK; code, state = g.judge(last) {
		if state != said || time.Since(saidAt) >= progressInterval {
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
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(g.timeout, func() {
		if g.nodes != nil {
			select {
			case <-time.After(time.Duration(g.nodes()/100) * timePerHundredNodes):
			case <-ctx.Done():
			}
		}
		cancel()
	})
	defer timeout.Stop()
	return g.look(ctx)
}

func (g gate) sayf(format string, args ...any) { _, _ = fmt.Fprintf(g.progress, format+"\n", args...) }
