package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
)

// inhibition has an alert silence those that it keeps from starting, in case they had already.
type inhibition struct {
	source, equal string
	targets       []string
}

func inhibitions(definitions []*alerting.Definition) string {
	var all []*inhibition
	for _, source := range definitions {
		for _, target := range definitions {
			explanations := target.ExplainedBy
			// A likely root stays in sight, unless it is the same fault on one node.
			isRoot := target.Collector != source.Collector && canCause(target, source)
			if source != target && target.MutedBy&source.Mutes != 0 && !isRoot {
				explanations = append(slices.Clip(explanations), check.Explanation{Alert: source.Name})
			}
			for _, e := range explanations {
				next, applies := inhibit(source, target, e)
				if !applies {
					continue
				}
				i := slices.IndexFunc(all, func(other *inhibition) bool { return other.source == next.source && other.equal == next.equal })
				if i < 0 {
					i, all = len(all), append(all, next)
				}
				if !slices.Contains(all[i].targets, target.Name) {
					all[i].targets = append(all[i].targets, target.Name)
				}
			}
		}
	}
	var b strings.Builder
	for _, i := range all {
		fmt.Fprintf(&b, "  - source_matchers: [%s]\n    target_matchers: ['alertname =~ %q']\n    equal: [%s]\n", i.source, strings.Join(i.targets, "|"), i.equal)
	}
	return b.String()
}

func inhibit(source, target *alerting.Definition, e check.Explanation) (_ *inhibition, applies bool) {
	if e.Alert != source.Name {
		return nil, false
	}
	equal := []string{alerts.ClusterLabel}
	for _, label := range source.Labels {
		switch byNode := label.Name == check.ByNode.Name; {
		case byNode && e.AnyNode:
		case target.HasLabel(label.Name):
			equal = append(equal, label.Name)
		case byNode:
			// The target may be about other nodes too.
			return nil, false
		}
	}
	matchers := fmt.Sprintf("'alertname = %q'", source.Name)
	if e.Label != "" {
		matchers += fmt.Sprintf(", '%s =~ %q'", e.Label, strings.Join(e.Values, "|"))
	}
	return &inhibition{source: matchers, equal: strings.Join(equal, ", ")}, true
}

// canCause reports that one alert's fault may be the root of the other's.
func canCause(root, effect *alerting.Definition) bool {
	for _, problem := range root.Problems {
		for _, link := range problem.Explains {
			if slices.ContainsFunc(effect.Problems, func(p *check.Problem) bool { return slices.Contains(link.Effects, p.ID) }) {
				return true
			}
		}
	}
	return false
}
