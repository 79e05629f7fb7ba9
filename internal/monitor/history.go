package monitor

import (
	"log/slog"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// history dates the findings whose source does not say when they began. One
// that was already there when the exporter could first look stays undated: it
// may be days old.
type history struct {
	began map[fault]time.Time
	// unseen holds where the last report could not look for a problem: on a node,
	// or with no node, anywhere. It is nil before the first report.
	unseen map[fault]bool
}

// fault is a finding without the labels that can change while it lasts.
type fault struct {
	problem       finding.Problem
	node, subject string
}

func (h *history) fillSince(report *check.Report, now time.Time) {
	current := make(map[fault]time.Time, len(report.Findings))
	for i := range report.Findings {
		f := &report.Findings[i]
		key := fault{f.Problem, f.Node, f.Subject}
		first, seen := h.began[key]
		if !seen && h.unseen != nil && !h.unseen[fault{problem: f.Problem}] && !h.unseen[fault{problem: f.Problem, node: f.Node}] {
			first = now
		}
		current[key] = first
		if f.Since.IsZero() {
			f.Since = first
		}
	}
	h.began, h.unseen = current, map[fault]bool{}
	for _, result := range report.Results {
		for _, entry := range result.Unchecked {
			for _, problem := range result.Check.Problems {
				if !entry.Skipped {
					h.unseen[fault{problem: problem.ID, node: entry.Node}] = true
				}
			}
		}
	}
}

// changeLog logs findings, blind inputs and panics when they come and go.
type changeLog struct {
	findings map[finding.Labels]bool
	blind    map[check.SourceState]bool
	panicked map[*check.Check]bool
}

// maxLoggedChanges keeps a cluster-wide fault from flooding the log.
const maxLoggedChanges = 20

func (l *changeLog) update(logger *slog.Logger, report *check.Report) {
	blind := map[check.SourceState]bool{}
	for _, source := range report.Sources {
		if source.Unread {
			continue
		}
		key := check.SourceState{Source: source.Source, Input: source.Input}
		switch {
		case source.Problem != "" && !l.blind[key]:
			logger.Warn("Cannot read an input", "source", source.Source, "input", source.Input, "err", source.Problem)
		case source.Problem == "" && l.blind[key]:
			logger.Info("Reading an input again", "source", source.Source, "input", source.Input)
		}
		blind[key] = source.Problem != ""
	}
	l.blind = blind

	panicked := map[*check.Check]bool{}
	for _, result := range report.Results {
		if panicked[result.Check] = result.Panic != ""; panicked[result.Check] && !l.panicked[result.Check] {
			logger.Error("A check panicked", "collector", result.Check.Collector, "stack", result.Panic)
		}
	}
	l.panicked = panicked

	changes := 0
	log := func(message string, f finding.Labels) {
		if changes++; changes <= maxLoggedChanges {
			logger.Info(message, "problem", string(f.Problem), "severity", string(f.Severity), "cause", string(f.Cause), "node", f.Node, "subject", f.Subject, "culprit", f.Culprit)
		}
	}
	findings := make(map[finding.Labels]bool, len(report.Findings))
	for _, f := range report.Findings {
		findings[f.Labels] = true
		if !l.findings[f.Labels] {
			log("New finding", f.Labels)
		}
	}
	for labels := range l.findings {
		if !findings[labels] {
			log("Finding no longer reported", labels)
		}
	}
	if changes > maxLoggedChanges {
		logger.Info("More findings changed", "count", changes-maxLoggedChanges)
	}
	l.findings = findings
}
