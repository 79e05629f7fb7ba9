package report

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	maxPageEvents = 50
	maxEntryLeads = 3
)

// HistoryJSON writes the history, with no array null.
func HistoryJSON(w io.Writer, history finding.History) error {
	history.Events = append([]finding.Event{}, history.Events...)
	return writeJSON(w, history)
}

// A timeline is the latest of a history, newest first.
type timeline struct {
	finding.History
	excerpt[moment]
}

type moment struct{ finding.Event }

func timelineOf(r *check.Report) timeline {
	moments := make([]moment, 0, len(r.History.Events))
	for _, event := range slices.Backward(r.History.Events) {
		moments = append(moments, moment{event})
	}
	return timeline{r.History, firstOf(moments, maxPageEvents)}
}

// Tone is empty for a change to the cluster, which is neither good nor bad.
func (m moment) Tone() tone {
	if m.Kind == finding.Ended {
		return healthy
	}
	return tone(m.Severity)
}

// Repeats is empty for what has happened once.
func (m moment) Repeats() string {
	if m.Count < 2 {
		return ""
	}
	return fmt.Sprintf("(%d times since %s)", m.Count, timestamp(m.First))
}

// Leads words the related changes of the entry's findings.
func (e *entry) Leads() []string {
	var lines, said []string
	for _, f := range e.findings {
		for _, lead := range f.Leads {
			if len(said) < maxEntryLeads && !slices.Contains(said, lead.Summary) {
				said, lines = append(said, lead.Summary), append(lines, when(lead.Time, f.Since)+", "+lead.Summary)
			}
		}
	}
	if len(lines) > 0 {
		lines[len(lines)-1] += " (a lead, not a proven cause)"
	}
	return lines
}

// when places a change against the start of a finding, which may be unknown.
func when(changed, since time.Time) string {
	switch gap := since.Sub(changed); {
	case since.IsZero():
		return "At " + timestamp(changed)
	case gap < time.Second:
		return "At the same time"
	case gap < time.Minute:
		return plural(int(gap/time.Second), "second") + " earlier"
	case gap < 2*time.Hour:
		return plural(int(gap/time.Minute), "minute") + " earlier"
	default:
		return plural(int(gap/time.Hour), "hour") + " earlier"
	}
}
