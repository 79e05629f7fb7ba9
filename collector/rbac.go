package collector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var rbacCollector = Collector{
	Name:    "rbac",
	Summary: "The roles, bindings and ServiceAccounts that Kubernetes, Talos and kubeadm rely on",
	Kube:    []state.Input{state.RBAC, state.Nodes, state.Workloads, state.Kubeadm, state.MirrorPods},
	Talos:   []state.Input{state.Manifests},
	Metrics: []*metric.Desc{rbacObjectMissing, rbacObjectBroken, rbacObjectHarmless},
	collect: collectRBAC,
}

// rbacFault is what is wrong with one object.
type rbacFault struct {
	problem  finding.Problem
	cause    finding.Cause
	evidence []string
	// harmless lowers it to info.
	harmless bool
}

// rbacJudge compares live objects with expected ones.
type rbacJudge struct {
	live     map[state.RBACKey]*state.RBACObject
	expected *expectations
}

func collectRBAC(c *Cluster, r *Result) {
	if !r.needKube(c, state.RBAC) {
		return
	}
	j := rbacJudge{live: c.Kube.RBAC.Data, expected: c.expectedRBAC(r)}
	ignored := func(key state.RBACKey) bool {
		return len(c.Config.Ignore.RBAC) > 0 && (c.Config.Ignore.RBAC.Match(key.Name) || c.Config.Ignore.RBAC.Match(refOf(key)))
	}
	for _, expected := range j.expected.list {
		if ignored(expected.RBACKey) {
			continue
		}
		r.setBool(rbacObjectMissing, j.live[expected.RBACKey] == nil, expected.Kind, expected.Namespace, expected.Name)
		if fault := j.judge(expected); fault != nil {
			if fault.problem == finding.RBACObjectMissing && expected.Name == talosNodesRBAC[0].Name && newestTalos(c.controlPlanes) < talosNodesMinor {
				fault.cause = finding.ControlPlaneBehind
			}
			reportRBAC(r, expected.RBACKey, fault, c.rbacFix(expected, fault))
		}
	}

	// Uninstalled software often leaves bindings behind, so those that nobody
	// vouches for are only worth a note, and only where the cluster's own live.
	for key, binding := range j.live {
		if isBinding(binding) && j.expected.byKey[key] == nil && (key.Namespace == "" || key.Namespace == metav1.NamespaceSystem) && !ignored(key) {
			if fault := j.judgeRoleRef(binding); fault != nil {
				fault.harmless = !binding.Stock
				reportRBAC(r, key, fault, finding.Fix(fault.problem, fault.cause, rbacTarget(key)))
			}
		}
	}
}

func reportRBAC(r *Result, key state.RBACKey, fault *rbacFault, fix string) {
	about := labels{Problem: fault.problem, Cause: fault.cause, Subject: refOf(key)}
	if fault.problem != finding.RBACObjectMissing {
		r.set(rbacObjectBroken, 1, key.Kind, key.Namespace, key.Name)
	}
	if fault.harmless {
		r.set(rbacObjectHarmless, 1, key.Kind, key.Namespace, key.Name)
		about.Severity = finding.Info
	}
	r.report(about, finding.Target{}, noStart, fault.evidence...).Fix = fix
}

func (j rbacJudge) judge(expected *expectation) *rbacFault {
	live := j.live[expected.RBACKey]
	var fault *rbacFault
	switch {
	case live == nil:
		fault = &rbacFault{problem: finding.RBACObjectMissing, cause: finding.NotFound, evidence: []string{"it does not exist; " + string(expected.origin)}}
	case isBinding(live):
		fault = j.judgeBinding(expected, live)
	default:
		fault = judgeRules(expected, live)
	}
	if fault == nil || fault.harmless {
		return fault
	}
	// A chart may since have taken over what an inline manifest installed.
	if expected.origin == fromExtraManifest && fault.cause == finding.Modified {
		fault.harmless = true
	} else if j.grantedAnyway(expected) {
		fault.harmless = true
		fault.evidence = append(fault.evidence, "other bindings give its subjects the same permissions")
	}
	return fault
}

func (j rbacJudge) judgeBinding(expected *expectation, live *state.RBACObject) *rbacFault {
	if expected.RoleRef.Name != "" && roleOf(live) != roleOf(expected.RBACObject) {
		return &rbacFault{problem: finding.RBACRoleRefBroken, cause: finding.Modified, evidence: []string{
			fmt.Sprintf("it refers to %s, not %s", refOf(roleOf(live)), refOf(roleOf(expected.RBACObject))),
		}}
	}
	var lost []string
	for _, subject := range expected.Subjects {
		if !slices.ContainsFunc(live.Subjects, func(has rbacv1.Subject) bool { return identity(has, live) == identity(subject, live) }) {
			lost = append(lost, "it lacks "+finding.ObjectRef(subject.Kind, subject.Namespace, subject.Name))
		}
	}
	if len(lost) > 0 {
		return &rbacFault{problem: finding.RBACSubjectMissing, cause: finding.Modified, evidence: lost}
	}
	return j.judgeRoleRef(live)
}

// judgeRoleRef leaves an expected role to its own finding. A binding with no
// subjects, as system:node is by design, grants nothing either way.
func (j rbacJudge) judgeRoleRef(binding *state.RBACObject) *rbacFault {
	role := roleOf(binding)
	if j.live[role] != nil || j.expected.byKey[role] != nil || len(binding.Subjects) == 0 {
		return nil
	}
	return &rbacFault{problem: finding.RBACRoleRefBroken, cause: finding.NotFound, evidence: []string{refOf(role) + " does not exist"}}
}

// oldestRules are those of Talos's roles in the oldest form that still works.
var oldestRules = slices.Concat(flannelRBAC, coreDNSRBAC, talosNodesRBAC)

func judgeRules(expected *expectation, live *state.RBACObject) *rbacFault {
	covered, lacking := validation.Covers(live.Rules, expected.Rules)
	if covered {
		return nil
	}
	var permissions []string
	for _, lacks := range lacking {
		permissions = append(permissions, describePermission(lacks))
	}
	const namedPermissions = 8
	fault := &rbacFault{problem: finding.RBACRulesMissing, cause: finding.Modified, evidence: []string{"it does not allow: " + listSome(permissions, len(permissions), namedPermissions)}}
	for _, oldest := range oldestRules {
		if expected.origin == fromTalos && oldest.RBACKey == live.RBACKey {
			if fault.harmless, _ = validation.Covers(live.Rules, oldest.Rules); fault.harmless {
				fault.cause = finding.BehindManifest
			}
		}
	}
	return fault
}

// describePermission words a rule that validation.Covers has broken down to one
// verb on one thing.
func describePermission(rule rbacv1.PolicyRule) string {
	resource := strings.Trim(strings.Join(slices.Concat(rule.Resources, rule.APIGroups), "."), ".")
	return strings.Join(slices.Concat(rule.Verbs, []string{cmp.Or(resource, strings.Join(rule.NonResourceURLs, ""))}, rule.ResourceNames), " ")
}
