package report

import (
	"cmp"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// marks keep the verdicts apart without colour.
var marks = map[check.Verdict]string{check.Passing: "✓", check.Failing: "✕", check.Undecided: "?", check.Skipped: "–"}

// failingFirst brings failures into the few columns that a phone shows.
func failingFirst(checks []check.Health) []check.Health {
	rank := map[check.Verdict]int{check.Failing: 2, check.Undecided: 1}
	return slices.SortedStableFunc(slices.Values(checks), func(a, b check.Health) int {
		return cmp.Compare(rank[b.Verdict], rank[a.Verdict])
	})
}

type gridRow struct {
	// Name is node, fit to show.
	Name, node string
	// Worst is nil if the node has no finding. Unchecked is set if it may have one unseen.
	Worst              *entry
	Unchecked          bool
	failing, undecided int
}

// Verdict is empty only if the check ran, and does not apply to the node.
func (r gridRow) Verdict(health check.Health) check.Verdict {
	if len(health.Nodes) == 0 && (health.Verdict == check.Undecided || health.Verdict == check.Skipped) {
		return health.Verdict
	}
	return health.Nodes[r.node]
}

// grid puts the nodes that are worst off first, and then those least known.
func grid(r *check.Report) excerpt[gridRow] {
	worst := worstByNode(r.Findings)
	unchecked := map[string]bool{}
	for _, u := range r.Unchecked {
		unchecked[u.Node] = unchecked[u.Node] || !u.Skipped
	}
	rows := make([]gridRow, len(r.Nodes))
	for i, node := range r.Nodes {
		name := redact.Name(node)
		rows[i] = gridRow{Name: name, node: node, Worst: worst[name], Unchecked: unchecked[name] || unchecked[""]}
		for _, health := range r.Health {
			switch health.Nodes[node] {
			case check.Failing:
				rows[i].failing++
			case check.Undecided:
				rows[i].undecided++
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b gridRow) int {
		return cmp.Or(byUrgency(a.Worst, b.Worst), cmp.Compare(b.failing, a.failing), cmp.Compare(b.undecided, a.undecided))
	})
	return firstOf(rows, maxPageNodes)
}

// worstByNode prefers a root to its consequences, which come after it.
func worstByNode(findings []finding.Finding) map[string]*entry {
	worst := map[string]*entry{}
	for i := range findings {
		f := &findings[i]
		if e := (&entry{Labels: f.Labels, findings: []*finding.Finding{f}}); f.Silenced == nil && byUrgency(e, worst[f.Node]) < 0 {
			worst[f.Node] = e
		}
	}
	return worst
}
