package config

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Silence accepts the findings that match each of its patterns that is given.
type Silence struct {
	Problem  string `yaml:"problem"`
	Cause    string `yaml:"cause"`
	Severity string `yaml:"severity"`
	Node     string `yaml:"node"`
	Subject  string `yaml:"subject"`
	Culprit  string `yaml:"culprit"`
	Plugin   string `yaml:"plugin"`

	Reason string `yaml:"reason"`
	Until  End    `yaml:"until"`
}

// End is an instant, or a date, which stands for the end of that day in UTC. It
// is zero if it is absent or malformed.
type End struct{ time.Time }

// UnmarshalYAML implements yaml.Unmarshaler.
func (e *End) UnmarshalYAML(node *yaml.Node) error {
	if day, err := time.Parse(time.DateOnly, node.Value); err == nil {
		e.Time = day.Add(24*time.Hour - time.Second)
	} else {
		e.Time, _ = time.Parse(time.RFC3339, node.Value)
	}
	return nil
}

// Silences are tried in order.
type Silences []Silence

// Find returns the silence that holds for a finding now, or nil.
func (s Silences) Find(l finding.Labels, now time.Time) *Silence {
	for i := range s {
		if silence := &s[i]; silence.matches(l) && (silence.Until.IsZero() || !now.After(silence.Until.Time)) {
			return silence
		}
	}
	return nil
}

func (s *Silence) matches(l finding.Labels) bool {
	match := func(pattern, value string) bool { return pattern == "" || Patterns{pattern}.Match(value) }
	// As under ignore, an object matches by its bare name too.
	object := func(pattern, value string) bool { return match(pattern, value) || match(pattern, path.Base(value)) }
	return match(s.Problem, string(l.Problem)) && match(s.Cause, string(l.Cause)) && match(s.Severity, string(l.Severity)) &&
		match(s.Node, l.Node) && object(s.Subject, l.Subject) && object(s.Culprit, l.Culprit) && match(s.Plugin, l.Plugin)
}

func (s *Silence) validate(p place, problems []string) error {
	pattern := func(key, text string) error { return p.at(key).want(isPattern(text), patternSyntax) }
	return cmp.Or(
		pattern("problem", s.Problem), pattern("cause", s.Cause), pattern("severity", s.Severity), pattern("node", s.Node),
		pattern("subject", s.Subject), pattern("culprit", s.Culprit), pattern("plugin", s.Plugin),
		p.at("problem").want(slices.ContainsFunc(problems, Patterns{s.Problem}.Match), "a problem that the exporter reports, such as rbac_rules_missing"),
		p.at("severity").want(slices.ContainsFunc(finding.Severities, func(one finding.Severity) bool { return Patterns{s.Severity}.Match(string(one)) }), "critical, warning or info"),
		p.at("reason").want(strings.TrimSpace(s.Reason) != "", "why the finding is accepted"),
		p.at("until").want(!s.Until.IsZero(), "a date such as 2027-03-01, or a time such as 2027-03-01T18:00:00Z"),
		p.require("reason"),
		p.refuse(*s == Silence{Reason: s.Reason, Until: s.Until}, "it would silence everything: give a problem, node or subject"),
	)
}
