package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// byUrgency orders present faults before predictions, each worst first, and then notices. Nil comes last.
func byUrgency(a, b *entry) int {
	rank := func(e *entry) int {
		switch {
		case e == nil:
			return 3
		case e.Severity == finding.Info:
			return 2
		case e.Predicted():
			return 1
		}
		return 0
	}
	if a == nil || b == nil {
		return cmp.Compare(rank(a), rank(b))
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Severity.Compare(b.Severity))
}

// Predicted reports that the entry only warns of a fault to come.
func (e *entry) Predicted() bool {
	return len(e.effects) == 0 && collector.Catalogue.Find(e.Problem).Predicts
}

// ID is that of the first finding.
func (e *entry) ID() string { return e.findings[0].ID }

// Key tells an entry from the others for as long as it lasts, whichever nodes it is on.
func (e *entry) Key() string {
	return strings.Join([]string{string(e.Problem), e.Subject, e.Culprit}, " ")
}

// IDs are those of the findings that the entry stands for, so that a link to any leads to it.
func (e *entry) IDs() (ids []string) {
	for _, f := range slices.Concat(firstOf(e.findings, maxPageNodes).Shown, firstOf(e.effects, maxPageNodes).Shown) {
		ids = append(ids, f.ID)
	}
	return ids
}

// Why is the cause in a sentence, and empty if it is not known.
func (e *entry) Why() string {
	if e.Cause == finding.Unknown {
		return ""
	}
	known, _ := collector.Catalogue.Find(e.Problem).Cause(e.Cause)
	return known.Meaning
}

// FirstEffect is the title of the worst consequence, if there is one.
func (e *entry) FirstEffect() string {
	if len(e.effects) == 0 {
		return ""
	}
	return group(e.effects)[0].Title()
}

// A card is an entry on the page.
type card struct {
	*entry
	// OtherFixes are those of the nodes after the first, if they differ.
	OtherFixes excerpt[nodeFix]
}

type nodeFix struct{ ID, Node, Fix string }

// cards shares the page's room for fixes among the entries.
func cards(entries []*entry) []card {
	var shared int
	for _, e := range entries {
		if e.FixNode() != "" {
			shared++
		}
	}
	all := make([]card, len(entries))
	for i, e := range entries {
		if all[i].entry = e; e.FixNode() == "" {
			continue
		}
		others := firstOf(e.findings[1:], maxPageFixes/shared)
		all[i].OtherFixes.LeftOut = others.LeftOut
		for _, f := range others.Shown {
			all[i].OtherFixes.Shown = append(all[i].OtherFixes.Shown, nodeFix{f.ID, f.Node, printable(f.Fix)})
		}
	}
	return all
}
