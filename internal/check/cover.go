package check

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// withoutCovered leaves out each finding that another in the list covers.
func withoutCovered(findings []finding.Finding) []finding.Finding {
	type place struct {
		problem finding.Problem
		node    string
	}
	index := map[place][]finding.Labels{}
	for _, f := range findings {
		index[place{f.Problem, f.Node}] = append(index[place{f.Problem, f.Node}], f.Labels)
	}
	return slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return slices.ContainsFunc(f.Cover, func(pattern finding.Labels) bool {
			return slices.ContainsFunc(index[place{pattern.Problem, pattern.Node}], pattern.Match)
		})
	})
}
