// Package finding defines what the exporter reports: the Finding, and its fix.
package finding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// Problem is what is wrong.
type Problem string

// Severity says how soon a finding needs a person.
type Severity string

// The severities, worst first.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Info     Severity = "info"
)

// Severities lists every severity, worst first.
var Severities = []Severity{Critical, Warning, Info}

// AtLeast reports whether s is as bad as other, or worse.
func (s Severity) AtLeast(other Severity) bool { return s.Compare(other) <= 0 }

// Compare orders severities worst first.
func (s Severity) Compare(other Severity) int {
	return slices.Index(Severities, s) - slices.Index(Severities, other)
}

// CriticalIf chooses between critical and warning.
func CriticalIf(urgent bool) Severity {
	if urgent {
		return Critical
	}
	return Warning
}

// MaxEvidence is how many lines of evidence a finding keeps.
const MaxEvidence = 8

// Labels identify a finding. They become metric labels, so free text has no
// place in them: each is an object's name or a value from a fixed list.
type Labels struct {
	Problem  Problem  `json:"problem"`
	Severity Severity `json:"severity"`
	Cause    Cause    `json:"cause"`
	Node     string   `json:"node"`
	// Subject is what is broken.
	Subject string `json:"subject"`
	// Culprit is the object to blame, as made by ObjectRef.
	Culprit string `json:"culprit"`
	Plugin  string `json:"plugin"`
}

// Match takes l for a pattern, in which an empty cause or subject is any.
func (l Labels) Match(other Labels) bool {
	return l.Problem == other.Problem && l.Node == other.Node &&
		cmp.Or(l.Cause, other.Cause) == other.Cause && cmp.Or(l.Subject, other.Subject) == other.Subject
}

// Finding is one thing that is wrong now.
type Finding struct {
	// ID is set by Identify.
	ID string `json:"id"`
	Labels
	// Count is how many pods, calls or log lines stand behind the finding.
	Count int `json:"count"`
	// Since is zero, and null in JSON, when the start is not known.
	Since    time.Time `json:"since"`
	Evidence []string  `json:"evidence"`
	// Fix is shell text: comments and commands, safe to paste whole.
	Fix string `json:"fix"`
	// CausedBy is the ID of the root cause, if this is a consequence of one.
	CausedBy string `json:"caused_by"`
	// Silenced is nil unless the configuration accepts the finding.
	Silenced *Silence `json:"silenced"`
	// Leads are related changes from just before it began. None is claimed to be its cause.
	Leads []Event `json:"related_changes"`

	// Undated is set when it may have been there for long before it could be reported.
	Undated bool `json:"-"`
	// Root is the finding that directly accounts for this one, if any.
	Root *Finding `json:"-"`
	// Target is what the fix is aimed at.
	Target Target `json:"-"`
	// Cover is set by CoveredBy.
	Cover []Labels `json:"-"`
}

// CoveredBy gives patterns of findings that say the same and more. If a report
// has one of those, it leaves this one out.
func (f *Finding) CoveredBy(patterns ...Labels) { f.Cover = append(f.Cover, patterns...) }

// MarshalJSON writes every field, so that consumers need no presence checks.
func (f Finding) MarshalJSON() ([]byte, error) {
	var since *time.Time
	if !f.Since.IsZero() {
		since = new(f.Since.UTC().Truncate(time.Second))
	}
	return json.Marshal(struct {
		ID string `json:"id"`
		Labels
		Count    int        `json:"count"`
		Since    *time.Time `json:"since"`
		Evidence []string   `json:"evidence"`
		Fix      string     `json:"fix"`
		CausedBy string     `json:"caused_by"`
		Silenced *Silence   `json:"silenced"`
		Leads    []Event    `json:"related_changes"`
	}{f.ID, f.Labels, f.Count, since, append([]string{}, f.Evidence...), f.Fix, f.CausedBy, f.Silenced, append([]Event{}, f.Leads...)})
}

// Unchecked is something that the exporter could not look at.
type Unchecked struct {
	Collector string `json:"collector"`
	Node      string `json:"node"`
	Reason    string `json:"reason"`
	// Skipped marks what does not apply or was not configured, as opposed to
	// what should have been checked and could not be.
	Skipped bool `json:"skipped"`
}

// ObjectRef names a Kubernetes object as Kind/namespace/name, or as Kind/name
// when it has no namespace.
func ObjectRef(kind, namespace, name string) string {
	if namespace == "" {
		return fmt.Sprintf("%s/%s", kind, name)
	}
	return fmt.Sprintf("%s/%s/%s", kind, namespace, name)
}

// Merge cleans labels, evidence and fixes, and makes one finding of those with equal labels.
func Merge(findings []Finding) []Finding {
	merged := make([]Finding, 0, len(findings))
	index := make(map[Labels]int, len(findings))
	for _, f := range findings {
		f.Labels = f.clean()
		i, seen := index[f.Labels]
		if !seen {
			i = len(merged)
			index[f.Labels] = i
			merged = append(merged, Finding{Labels: f.Labels, Fix: commandFirst(f.Fix), Undated: f.Undated, Root: f.Root, Silenced: f.Silenced})
		}
		merged[i].Absorb(f)
	}
	return merged
}

// Absorb adds other's count, start and evidence to f.
func (f *Finding) Absorb(other Finding) {
	f.Count += max(other.Count, 1)
	if f.Since.IsZero() || (!other.Since.IsZero() && other.Since.Before(f.Since)) {
		f.Since = other.Since
	}
	for _, line := range other.Evidence {
		if len(f.Evidence) == MaxEvidence {
			return
		}
		if line = redact.Text(line); line != "" && !slices.Contains(f.Evidence, line) {
			f.Evidence = append(f.Evidence, line)
		}
	}
}

func (l Labels) clean() Labels {
	l.Cause = cmp.Or(l.Cause, Unknown)
	l.Node, l.Subject, l.Culprit, l.Plugin = redact.Name(l.Node), redact.Name(l.Subject), redact.Name(l.Culprit), redact.Name(l.Plugin)
	return l
}
