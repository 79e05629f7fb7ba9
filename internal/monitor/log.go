package monitor

import (
	"cmp"
	"log/slog"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// changeLog logs each event of the history, and blind inputs and panics when they come and go.
type changeLog struct {
	// serial is that of the last event that was logged.
	serial   uint64
	blind    map[check.SourceState]bool
	panicked map[*check.Check]bool
}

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

	logged := l.serial
	for _, event := range report.History.Events {
		if event.Serial > logged {
			logEvent(logger, event)
			l.serial = max(l.serial, event.Serial)
		}
	}
}

var logMessages = map[finding.EventKind]string{
	finding.Began: "New finding", finding.Changed: "Finding changed", finding.Ended: "Finding no longer reported", finding.Flapping: "Finding is flapping",
}

func logEvent(logger *slog.Logger, e finding.Event) {
	fields := []any{"event", string(e.Kind), "at", e.Time, "count", e.Count, "node", e.Node, "subject", e.Subject}
	if e.Problem != "" {
		fields = append(fields, "problem", string(e.Problem), "severity", string(e.Severity), "cause", string(e.Cause), "culprit", e.Culprit)
	} else {
		fields = append(fields, "manager", e.Manager)
	}
	logger.Info(cmp.Or(logMessages[e.Kind], "The cluster changed"), append(fields, "summary", e.Summary)...)
}
