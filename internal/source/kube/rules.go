package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Rules returns the permissions that a Source with these inputs uses.
func Rules(inputs []state.Input) []rbacv1.PolicyRule {
	var wanted []rbacv1.PolicyRule
	for _, in := range plan(Options{Inputs: inputs}, nil).inputs {
		wanted = append(wanted, in.rules...)
		for _, feed := range in.feeds {
			wanted = append(wanted, watchRule(feed.Query))
		}
	}
	// Each rule has one resource or URL. Those that can be joined end up side by side.
	kind := func(rule rbacv1.PolicyRule) string {
		return fmt.Sprint(len(rule.NonResourceURLs) > 0, len(rule.ResourceNames), 2-len(rule.Verbs), strings.Join(rule.APIGroups, ""), " ", rule.ResourceNames)
	}
	slices.SortFunc(wanted, func(a, b rbacv1.PolicyRule) int {
		return cmp.Or(strings.Compare(kind(a), kind(b)), slices.Compare(a.Resources, b.Resources), slices.Compare(a.NonResourceURLs, b.NonResourceURLs))
	})
	var rules []rbacv1.PolicyRule
	for _, rule := range wanted {
		if covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{rule}); covered {
			continue
		}
		if len(rules) == 0 || kind(rules[len(rules)-1]) != kind(rule) {
			rules = append(rules, rule)
			continue
		}
		last := &rules[len(rules)-1]
		last.Resources, last.NonResourceURLs = append(last.Resources, rule.Resources...), append(last.NonResourceURLs, rule.NonResourceURLs...)
	}
	return rules
}

func watchRule(query client.Query) rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{APIGroups: []string{query.Group}, Resources: []string{query.Plural}, Verbs: []string{"list", "watch"}}
	if query.Name != "" {
		rule.ResourceNames = []string{query.Name}
	}
	return rule
}

func urlRule(path string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{NonResourceURLs: []string{path}, Verbs: []string{"get"}}
}
