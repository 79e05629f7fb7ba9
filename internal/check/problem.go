package check

import (
	"cmp"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
)

// Problem is one kind of finding, with its causes and fixes.
type Problem struct {
	ID finding.Problem
	// Title is a headline of a few words.
	Title string
	// Impact says what stops working.
	Impact string
	// NoAlert says why no alert covers it, if none does.
	NoAlert string
	// Steps are the fix when the cause has none of its own.
	Steps []finding.Step
	// Causes are those that state shows.
	Causes []finding.CauseEntry
	// Family, if set, adds the causes that messages show.
	Family cause.Family
	// Only, if set, are the causes of Family that the problem can have.
	Only []finding.Cause
	// Predicts is set if nothing is broken yet.
	Predicts bool
	// Explains says which other findings are its consequences.
	Explains []Link
}

// AllCauses lists the causes that the problem can have, other than unknown.
func (p *Problem) AllCauses() []finding.CauseEntry {
	return slices.Concat(p.Causes, slices.DeleteFunc(slices.Clone(cause.Causes[p.Family]), func(entry finding.CauseEntry) bool {
		return p.lacks(entry.Cause) || p.owns(entry.Cause)
	}))
}

func (p *Problem) owns(why finding.Cause) bool {
	return slices.ContainsFunc(p.Causes, func(entry finding.CauseEntry) bool { return entry.Cause == why })
}

func (p *Problem) lacks(why finding.Cause) bool {
	return p.Only != nil && why != finding.Unknown && !slices.Contains(p.Only, why) && !p.owns(why)
}

// Cause finds what a cause means for this problem.
func (p *Problem) Cause(why finding.Cause) (finding.CauseEntry, bool) {
	for _, table := range [][]finding.CauseEntry{p.Causes, cause.Causes[p.Family], {finding.NoEvidence}} {
		if i := slices.IndexFunc(table, func(entry finding.CauseEntry) bool { return entry.Cause == why }); i >= 0 {
			return table[i], true
		}
	}
	return finding.CauseEntry{}, false
}

// StepsFor returns the fix for this cause.
func (p *Problem) StepsFor(why finding.Cause) []finding.Step {
	if entry, _ := p.Cause(why); len(entry.Steps) > 0 {
		return entry.Steps
	}
	return p.Steps
}

// Fix renders the fix for this cause.
func (p *Problem) Fix(why finding.Cause, target finding.Target) string {
	return target.Script(p.StepsFor(why)...)
}

// Catalogue lists problems, likely root causes first.
type Catalogue []*Problem

// CatalogueOf lists the problems of the checks, in their order.
func CatalogueOf(checks []*Check) Catalogue {
	var catalogue Catalogue
	for _, c := range checks {
		for _, problem := range c.Problems {
			if !slices.Contains(catalogue, problem) {
				catalogue = append(catalogue, problem)
			}
		}
	}
	return catalogue
}

// Find returns the problem with this ID, which is bare if it is not listed.
func (c Catalogue) Find(id finding.Problem) *Problem {
	if i := c.rank(id); i >= 0 {
		return c[i]
	}
	return &Problem{ID: id, Title: string(id)}
}

func (c Catalogue) rank(id finding.Problem) int {
	return slices.IndexFunc(c, func(p *Problem) bool { return p.ID == id })
}

// Compare orders findings worst first, and within a severity as the catalogue does.
func (c Catalogue) Compare(a, b finding.Labels) int {
	if order := a.Severity.Compare(b.Severity); order != 0 {
		return order
	}
	if a.Problem != b.Problem {
		return cmp.Compare(c.rank(a.Problem), c.rank(b.Problem))
	}
	return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Culprit, b.Culprit),
		cmp.Compare(a.Plugin, b.Plugin), cmp.Compare(a.Node, b.Node))
}

// Merge makes findings fit to publish: merged, cleaned and identified. The worst
// incident comes first, its root before its consequences, and what is silenced last.
func (c Catalogue) Merge(findings []finding.Finding) []finding.Finding {
	merged := finding.Merge(findings)
	finding.Identify(merged)
	// An incident ranks as its root would, were that as bad as the worst in it.
	incidents := make(map[string]finding.Labels, len(merged))
	for _, f := range merged {
		incidents[f.ID] = f.Labels
	}
	for _, f := range merged {
		if root, linked := incidents[f.CausedBy]; linked && f.Silenced == nil && !root.Severity.AtLeast(f.Severity) {
			root.Severity = f.Severity
			incidents[f.CausedBy] = root
		}
	}
	slices.SortFunc(merged, func(a, b finding.Finding) int {
		if order := cmp.Or(cmp.Compare(metric.OneIf(a.Silenced != nil), metric.OneIf(b.Silenced != nil)),
			c.Compare(incidents[cmp.Or(a.CausedBy, a.ID)], incidents[cmp.Or(b.CausedBy, b.ID)])); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.CausedBy, b.CausedBy), c.Compare(a.Labels, b.Labels))
	})
	return merged
}
