package main

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
)

type permissionTable struct {
	Collectors  []string     `json:"collectors"`
	Permissions []permission `json:"permissions"`
}

// A permission is granted while any of its collectors is on.
type permission struct {
	Collectors []string          `json:"collectors"`
	Rule       rbacv1.PolicyRule `json:"rule"`
}

func collectorNames() []string {
	var names []string
	for _, c := range collector.All {
		names = append(names, c.Name)
	}
	return names
}

// permissions splits each collector's rules to one resource or URL each, notes
// who needs them, and joins again those that the same collectors need.
func permissions() permissionTable {
	var single []permission
	for _, c := range collector.All {
		inputs, _ := check.Inputs(collector.Of(c))
		for _, rule := range splitRules(kube.Rules(inputs)) {
			at := slices.IndexFunc(single, func(p permission) bool { return covers(p.Rule, rule) && covers(rule, p.Rule) })
			if at < 0 {
				at, single = len(single), append(single, permission{Rule: rule})
			}
			single[at].Collectors = append(single[at].Collectors, c.Name)
		}
	}

	table := permissionTable{Collectors: collectorNames()}
	for _, p := range single {
		at := slices.IndexFunc(table.Permissions, p.joins)
		if at < 0 {
			table.Permissions = append(table.Permissions, p)
			continue
		}
		rule := &table.Permissions[at].Rule
		rule.Resources = append(rule.Resources, p.Rule.Resources...)
		rule.NonResourceURLs = append(rule.NonResourceURLs, p.Rule.NonResourceURLs...)
	}
	return table
}

func (p permission) joins(other permission) bool {
	return slices.Equal(p.Collectors, other.Collectors) && slices.Equal(p.Rule.APIGroups, other.Rule.APIGroups) &&
		slices.Equal(p.Rule.Verbs, other.Rule.Verbs) && slices.Equal(p.Rule.ResourceNames, other.Rule.ResourceNames)
}

func splitRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var split []rbacv1.PolicyRule
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			one := rule
			one.Resources = []string{resource}
			split = append(split, one)
		}
		for _, url := range rule.NonResourceURLs {
			split = append(split, rbacv1.PolicyRule{NonResourceURLs: []string{url}, Verbs: rule.Verbs})
		}
	}
	return split
}

func covers(owner, servant rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers([]rbacv1.PolicyRule{owner}, []rbacv1.PolicyRule{servant})
	return covered
}
