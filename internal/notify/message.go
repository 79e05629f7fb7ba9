package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

// How much of an incident is put into words.
const (
	maxListed = 5
	maxBriefs = 3
)

// A message is one incident at one time. It has at least one alert, and does not change.
type message struct {
	cluster   string
	access    finding.Access
	alerts    []alert
	unchecked []finding.Unchecked
	// unscrapedSince is zero unless that is why it is sent.
	unscrapedSince time.Time
	// repeat is set if it says nothing new.
	repeat bool
}

func (m *message) definition() *alerting.Definition { return m.alerts[0].Alert }

func (m *message) firing() []alert {
	return slices.DeleteFunc(slices.Clone(m.alerts), func(a alert) bool { return !a.firing() })
}

func (m *message) resolved() bool { return len(m.firing()) == 0 }

// lapsed reports an end that is no recovery.
func (m *message) lapsed() bool {
	return m.resolved() && slices.ContainsFunc(m.alerts, func(a alert) bool { return a.lapsed() })
}

func (m *message) runbook() string {
	if m.definition() == testAlert {
		return ""
	}
	return alerts.RunbookBase + m.definition().Name + ".md"
}

// title takes the cluster's name as the receiver must have it.
func (m *message) title(cluster string) string {
	state := strings.ToUpper(string(m.definition().Severity))
	switch {
	case m.lapsed():
		state = "UNKNOWN"
	case m.resolved():
		state = "RESOLVED"
	case m.repeat:
		state = "STILL " + state
	}
	if m.cluster != "" {
		state += " in " + cluster
	}
	return state + ": " + m.definition().Summary
}

func (m *message) reason() string {
	if m.lapsed() {
		return "The exporter has not been able to check this for an hour, so it may not be fixed."
	}
	if m.unscrapedSince.IsZero() {
		return ""
	}
	return "The exporter sends this itself, because nobody has scraped it since " + timestamp(m.unscrapedSince) + "."
}

func timestamp(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

// briefs explains some alerts. One about the exporter's blindness has no findings, only reasons.
func (m *message) briefs(some ...alert) []report.Brief {
	var findings []*finding.Finding
	for _, a := range some {
		findings = append(findings, a.Findings...)
	}
	if m.definition().Collector != "" {
		briefs := report.Briefs(findings)
		briefs = briefs[:min(len(briefs), maxBriefs)]
		for i := range briefs {
			briefs[i].Fix = m.access.Aim(briefs[i].Fix)
		}
		return briefs
	}
	var reasons []string
	for _, u := range m.unchecked {
		if !u.Skipped && u.Node == "" && len(reasons) < maxBriefs && !slices.Contains(reasons, u.Reason) {
			reasons = append(reasons, u.Reason)
		}
	}
	return []report.Brief{{Evidence: reasons}}
}

// paragraphs is the message for a person, with what matters most first.
func (m *message) paragraphs() []string {
	listed := m.firing()
	if m.resolved() {
		listed = m.alerts
	}
	var lines []string
	began := listed[0].began
	for i, a := range listed {
		if a.began.Before(began) {
			began = a.began
		}
		if i < maxListed {
			line, _, _ := strings.Cut(a.Description(), "\n")
			lines = append(lines, line)
		}
	}
	if more := len(listed) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more.", more))
	}
	name := m.definition().Name
	if m.resolved() {
		ended := fmt.Sprintf("%s, first sent at %s, has ended.", name, timestamp(began))
		if m.lapsed() {
			ended += " " + m.reason()
		}
		return []string{ended + " It said:", strings.Join(lines, "\n")}
	}
	_, rest, _ := strings.Cut(listed[0].Description(), "\n")
	paragraphs := []string{strings.TrimSpace(fmt.Sprintf("%s, since %s. %s", name, timestamp(began), m.reason())), strings.Join(append(lines, rest), "\n")}
	for _, b := range m.briefs(listed...) {
		paragraphs = append(paragraphs, strings.Join(b.Facts, "\n"))
		if b.Fix != "" {
			paragraphs = append(paragraphs, strings.TrimSuffix("Fix for "+b.FixNode, " for ")+":\n"+b.Fix)
		}
		if len(b.Evidence) > 0 {
			paragraphs = append(paragraphs, "Evidence:\n"+strings.Join(b.Evidence, "\n"))
		}
	}
	return slices.DeleteFunc(paragraphs, func(p string) bool { return p == "" })
}

// text fits into limit bytes once it is escaped. It leaves out whole paragraphs,
// since half of a fix is not safe to paste.
func (m *message) text(limit int, escape func(string) string) string {
	leftOut := "More did not fit. For all of it, run: " + escape(m.access.Aim(alerting.CheckCommand))
	var text, closing string
	for _, paragraph := range m.paragraphs() {
		if paragraph = escape(paragraph) + "\n\n"; len(text)+len(paragraph)+len(leftOut) <= limit {
			text += paragraph
		} else {
			closing = leftOut
		}
	}
	return strings.TrimSpace(text + closing)
}
