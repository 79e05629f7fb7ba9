package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A gap is everything that went unchecked for one reason.
type gap struct {
	Reason            string
	collectors, nodes []string
}

func groupGaps(unchecked []finding.Unchecked) (missed, skipped []*gap) {
	index := map[finding.Unchecked]*gap{}
	for _, u := range unchecked {
		key := finding.Unchecked{Reason: u.Reason, Skipped: u.Skipped}
		g := index[key]
		if g == nil {
			g = &gap{Reason: u.Reason}
			index[key] = g
			if u.Skipped {
				skipped = append(skipped, g)
			} else {
				missed = append(missed, g)
			}
		}
		if !slices.Contains(g.collectors, u.Collector) {
			g.collectors = append(g.collectors, u.Collector)
		}
		if u.Node != "" {
			g.nodes = append(g.nodes, u.Node)
		}
	}
	for _, g := range index {
		slices.Sort(g.nodes)
		g.nodes = slices.Compact(g.nodes)
	}
	// What blinds a whole collector matters more than one node's silence.
	slices.SortStableFunc(missed, func(a, b *gap) int { return cmp.Compare(min(len(a.nodes), 1), min(len(b.nodes), 1)) })
	return missed, skipped
}

// What names the collectors and nodes.
func (g *gap) What() string {
	what := strings.Join(g.collectors, ", ")
	if len(g.nodes) > 0 {
		what += " on " + nameList(g.nodes)
	}
	return what
}

// maxGaps is how many reasons are shown, for what is unchecked and for what is skipped.
const maxGaps = 25

// An excerpt is the start of a list, and how much of it was left out.
type excerpt[T any] struct {
	Shown   []T
	LeftOut int
}

func firstOf[T any](items []T, limit int) excerpt[T] {
	return excerpt[T]{Shown: items[:min(len(items), limit)], LeftOut: max(len(items)-limit, 0)}
}
