package alerting

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Definition is a declared alert, with its defaults filled in.
type Definition struct {
	check.Alert
	// Collector is that of its check, and empty for an alert about the exporter itself.
	Collector string

	// checks are those that report its problems.
	checks    []*check.Check
	hasCauses bool
}

// Define lists the alerts of the checks, and then the one for being unable to make them.
func Define(checks []*check.Check) []*Definition {
	var definitions []*Definition
	for _, c := range checks {
		for _, alert := range c.Alerts {
			if alert.Problems == nil {
				alert.Problems = c.Problems
			}
			d := NewDefinition(alert)
			d.Collector = c.Collector
			d.checks = slices.DeleteFunc(slices.Clone(checks), func(other *check.Check) bool {
				return other != c && !slices.ContainsFunc(other.Problems, d.covers)
			})
			definitions = append(definitions, d)
		}
	}
	return append(definitions, collectorBlind)
}

// NewDefinition fills in the defaults of an alert that belongs to no check.
func NewDefinition(alert check.Alert) *Definition {
	if alert.Summary == "" && len(alert.Problems) > 0 {
		alert.Summary = alert.Problems[0].Title + "."
	}
	if alert.Description == "" {
		lead := ": "
		alert.Description = strings.TrimSuffix(alert.Summary, ".")
		for _, label := range alert.Labels {
			alert.Description, lead = alert.Description+"{"+label.Name+"?"+lead+"}", ", "
		}
		alert.Description += "."
	}
	alert.Severity = cmp.Or(alert.Severity, finding.Warning)
	alert.When, alert.Enough, alert.Judged = guard(alert.When, true), guard(alert.Enough, true), guard(alert.Judged, false)
	alert.Labels, alert.Lists.Value = slices.Clone(alert.Labels), guard(alert.Lists.Value, "")
	for i, label := range alert.Labels {
		alert.Labels[i].Value = guard(label.Value, "")
	}
	return &Definition{Alert: alert, hasCauses: slices.ContainsFunc(alert.Problems, func(p *check.Problem) bool { return len(p.AllCauses()) > 0 })}
}

// guard has a function that panics on an odd cluster err towards an alert, rather than end the exporter.
func guard[A, R any](f func(*state.Cluster, A) R, fallback R) func(*state.Cluster, A) R {
	if f == nil {
		return nil
	}
	return func(c *state.Cluster, argument A) (result R) {
		defer func() {
			if recover() != nil {
				result = fallback
			}
		}()
		return f(c, argument)
	}
}

func (d *Definition) covers(p *check.Problem) bool { return slices.Contains(d.Problems, p) }

// HasLabel reports whether the label is part of the alert's identity.
func (d *Definition) HasLabel(name string) bool {
	return slices.ContainsFunc(d.Labels, func(l check.Label) bool { return l.Name == name })
}

// FixedLabels are those that all its instances have, other than the name.
func (d *Definition) FixedLabels() map[string]string {
	labels := map[string]string{"severity": string(d.Severity)}
	if d.Collector != "" {
		labels["collector"] = d.Collector
	}
	return labels
}

// Describe fills each {label} of the description. {label? text} gives the text
// and then the label, and nothing at all where the label is empty.
func (d *Definition) Describe(fill func(index int, label, lead string) string) string {
	return placeholder.ReplaceAllStringFunc(d.Description, func(match string) string {
		label, lead, _ := strings.Cut(strings.Trim(match, "{}"), "?")
		if i := slices.IndexFunc(d.Labels, func(l check.Label) bool { return l.Name == label }); i >= 0 {
			return fill(i, label, lead)
		}
		return match
	})
}

var placeholder = regexp.MustCompile(`\{[^{}]+\}`)

// IdentityLabels is the sorted union of the alerts' labels.
func IdentityLabels(definitions []*Definition) []string {
	var names []string
	for _, d := range definitions {
		for _, label := range d.Labels {
			names = append(names, label.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
