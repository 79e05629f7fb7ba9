// Package rbac checks the roles, bindings and ServiceAccounts that a cluster relies on.
package rbac

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Checks lists the one check.
var Checks = []*check.Check{rbacCheck}

var rbacCheck = &check.Check{
	Collector: "rbac",
	Needs:     []state.Input{state.RBAC},
	Wants:     []state.Input{state.Nodes, state.Workloads, state.Kubeadm, state.MirrorPods, state.Manifests},
	Uses:      []state.Input{state.Services, state.StaticPods},
	Gauges:    []*metric.Desc{rbacObjectMissing, rbacObjectBroken, rbacObjectHarmless},
	Problems:  []*check.Problem{ObjectMissing, RulesMissing, SubjectMissing, RoleRefBroken},
	Judge:     judgeRBAC,

	Alerts: []check.Alert{{
		Name:        "TalosRBACObjectMissing",
		Summary:     "An RBAC object that the cluster needs is missing.",
		Description: "RBAC named {name} is missing.",
		Labels:      []check.Label{byName},
		Lists:       check.BySubject("Objects"),
		Problems:    []*check.Problem{ObjectMissing},
		For:         2 * time.Minute,
		MutedBy:     check.ColdStart,
		Guide: check.Guide{
			Meaning: "A role, binding or ServiceAccount that Talos, kubeadm or the CNI relies on does not exist, and nothing else grants the same. Objects of one name share an alert. Talos still lists their manifest as applied.",
			Names:   rbacNames,
			Fix:     "Apply the manifest that the finding holds. Then find what removed the object: a GitOps tool that prunes will remove it again.",
			Proof:   finding.Step{Say: "The object is listed, and the component stops logging `forbidden`.", Run: "kubectl -n {namespace} get {kind} {name}"},
		},
	}, {
		Name:        "TalosRBACObjectBroken",
		Summary:     "An RBAC object has lost rules, a subject or its role.",
		Description: "RBAC named {name} exists, and no longer grants what it should.",
		Labels:      []check.Label{byName},
		Lists:       check.BySubject("Objects"),
		Problems:    []*check.Problem{RulesMissing, SubjectMissing, RoleRefBroken},
		For:         2 * time.Minute,
		MutedBy:     check.ColdStart,
		ExplainedBy: []check.Explanation{{Alert: "TalosRBACObjectMissing"}},
		Guide: check.Guide{
			Meaning: "A role or binding that the cluster relies on exists, but has lost rules or a subject, or refers to a role that is not there.",
			Diagnosis: []finding.Step{
				{Say: "See who changed it last.", Run: "kubectl -n {namespace} get {kind} {name} --show-managed-fields -o yaml"},
			},
			Names: rbacNames,
			Fix:   "Apply the fix that the finding holds. A binding cannot be pointed at another role, so such a binding has to be deleted and created again.",
			Proof: finding.Step{Say: "No finding names the object.", Run: "talos-health-exporter check"},
		},
	}},
}

const rbacNames = "KIND, NAMESPACE and NAME are in the alert. For a kind with no namespace, any will do."

// A role, its binding and its ServiceAccount share a name, and go together.
var byName = check.Label{Name: "name", Value: func(_ *state.Cluster, f *finding.Finding) string {
	return f.Subject[strings.LastIndex(f.Subject, "/")+1:]
}}

var (
	rbacLabels         = []string{"kind", "object_namespace", "name"}
	rbacObjectMissing  = metric.Gauge("rbac_object_missing", "For each expected RBAC object, 1 when it does not exist.", rbacLabels...)
	rbacObjectBroken   = metric.Gauge("rbac_object_broken", "1, only while an RBAC object exists and lacks rules, a subject or its role.", rbacLabels...)
	rbacObjectHarmless = metric.Gauge("rbac_object_harmless", "1, only while a missing or broken RBAC object does no known harm, as when another grant covers it.", rbacLabels...)
)

const (
	modified           finding.Cause = "modified"
	controlPlaneBehind finding.Cause = "control_plane_behind"
	behindManifest     finding.Cause = "behind_manifest"
)

// refusals links a component that is refused to the object that bears its name.
var refusals = []check.Link{{
	Effects: []finding.Problem{"cni_agent_down", "addon_not_ready", "static_pod_not_running", "lease_not_renewed"}, Causes: []finding.Cause{cause.Forbidden}, Anywhere: true,
	If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
		return root.Severity != finding.Info && strings.HasSuffix(root.Subject, path.Base(effect.Subject))
	},
}}

var ObjectMissing = &check.Problem{
	ID:     "rbac_object_missing",
	Title:  "An RBAC object is missing",
	Impact: "The component that relies on it is refused by the API server, often not until its next restart.",
	Steps:  applyFromFinding,
	Causes: []finding.CauseEntry{
		{Cause: cause.NotFound, Meaning: "It was deleted, or never created."},
		{Cause: controlPlaneBehind, Meaning: "A worker runs a Talos version that needs it, and no control-plane node is new enough to create it."},
	},
	Explains: refusals,
}

var RulesMissing = &check.Problem{
	ID:     "rbac_rules_missing",
	Title:  "A role lacks rules",
	Impact: "The component that relies on it is refused those requests.",
	Steps:  applyFromFinding,
	Causes: []finding.CauseEntry{
		changed,
		{Cause: behindManifest, Meaning: "Talos has a newer manifest for it, which only upgrade-k8s applies. What runs now does not need the new rules."},
	},
	Explains: refusals,
}

var SubjectMissing = &check.Problem{
	ID:       "rbac_subject_missing",
	Title:    "A binding has lost a subject",
	Impact:   "That user, group or ServiceAccount no longer has the role.",
	Steps:    applyFromFinding,
	Causes:   []finding.CauseEntry{changed},
	Explains: refusals,
}

var RoleRefBroken = &check.Problem{
	ID:     "rbac_role_ref_broken",
	Title:  "A binding does not lead to its role",
	Impact: "Its subjects do not get the permissions that it was made to give.",
	Steps: []finding.Step{
		{Say: "See what it refers to.", Run: "kubectl -n {namespace} get {kind} {name} -o wide"},
		{Say: "Restore that role from whatever installed it. If that was removed on purpose, delete the binding too."},
	},
	Causes:   []finding.CauseEntry{{Cause: cause.NotFound, Meaning: "The role that it refers to does not exist."}, changed},
	Explains: refusals,
}

var (
	applyFromFinding = []finding.Step{{Say: "The finding holds the manifest that fixes it.", Run: "talos-health-exporter check"}}
	changed          = finding.CauseEntry{Cause: modified, Meaning: "The object no longer says what it was made with."}
)

// rbacFault is what is wrong with one object.
type rbacFault struct {
	problem  *check.Problem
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

func judgeRBAC(c *state.Cluster, r *check.Result) {
	j := rbacJudge{live: c.Kube.RBAC.Data, expected: expectedRBAC(c, r)}
	ignored := func(key state.RBACKey) bool {
		return len(c.Config.Ignore.RBAC) > 0 && (c.Config.Ignore.RBAC.Match(key.Name) || c.Config.Ignore.RBAC.Match(refOf(key)))
	}
	for _, expected := range j.expected.list {
		if ignored(expected.RBACKey) {
			continue
		}
		r.SetBool(rbacObjectMissing, j.live[expected.RBACKey] == nil, expected.Kind, expected.Namespace, expected.Name)
		if fault := j.judge(expected); fault != nil {
			if fault.problem == ObjectMissing && expected.Name == stock.TalosNodes[0].Name && newestTalos(c.ControlPlanes) < talosNodesMinor {
				fault.cause = controlPlaneBehind
			}
			reportRBAC(r, expected.RBACKey, fault, rbacFix(c, expected, fault))
		}
	}

	// Uninstalled software often leaves bindings behind, so those that nobody
	// vouches for are only worth a note, and only where the cluster's own live.
	var dangling []*state.RBACObject
	for key, binding := range j.live {
		if isBinding(binding) && j.expected.byKey[key] == nil && (key.Namespace == "" || key.Namespace == metav1.NamespaceSystem) && !ignored(key) && j.judgeRoleRef(binding) != nil {
			dangling = append(dangling, binding)
		}
	}
	j.reportDangling(r, dangling)
}

// maxDangling is how many bindings that have lost their role get a finding and series each.
const maxDangling = 20

// reportDangling takes the cluster's own bindings first, and makes one finding of those past the limit.
func (j rbacJudge) reportDangling(r *check.Result, bindings []*state.RBACObject) {
	slices.SortFunc(bindings, func(a, b *state.RBACObject) int {
		return cmp.Or(cmp.Compare(metric.OneIf(b.Stock), metric.OneIf(a.Stock)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	shown := min(len(bindings), maxDangling)
	for _, binding := range bindings[:shown] {
		fault := j.judgeRoleRef(binding)
		fault.harmless = !binding.Stock
		reportRBAC(r, binding.RBACKey, fault, fault.problem.Fix(fault.cause, rbacTarget(binding.RBACKey)))
	}
	rest := bindings[shown:]
	if len(rest) == 0 {
		return
	}
	about := finding.Labels{Severity: finding.Info, Cause: cause.NotFound, Subject: "others"}
	if rest[0].Stock {
		about.Severity = finding.Warning
	}
	evidence := []string{fmt.Sprintf("%d further bindings refer to a role that does not exist", len(rest))}
	for _, binding := range rest[:min(len(rest), finding.MaxEvidence-1)] {
		evidence = append(evidence, refOf(binding.RBACKey)+" refers to "+refOf(roleOf(binding)))
	}
	f := r.Report(RoleRefBroken, about, finding.Target{}, check.NoStart, evidence...)
	f.Count, f.Fix = len(rest), f.Target.Script(listBindings, RoleRefBroken.Steps[1])
}

var listBindings = finding.Step{Say: "See what each binding refers to.", Run: "kubectl -n kube-system get clusterrolebindings,rolebindings"}

func reportRBAC(r *check.Result, key state.RBACKey, fault *rbacFault, fix string) {
	about := finding.Labels{Cause: fault.cause, Subject: refOf(key)}
	if fault.problem != ObjectMissing {
		r.Set(rbacObjectBroken, 1, key.Kind, key.Namespace, key.Name)
	}
	if fault.harmless {
		r.Set(rbacObjectHarmless, 1, key.Kind, key.Namespace, key.Name)
		about.Severity = finding.Info
	}
	r.Report(fault.problem, about, finding.Target{}, check.NoStart, fault.evidence...).Fix = fix
}

func (j rbacJudge) judge(expected *expectation) *rbacFault {
	live := j.live[expected.RBACKey]
	var fault *rbacFault
	switch {
	case live == nil:
		fault = &rbacFault{problem: ObjectMissing, cause: cause.NotFound, evidence: []string{"it does not exist; " + string(expected.origin)}}
	case isBinding(live):
		fault = j.judgeBinding(expected, live)
	default:
		fault = judgeRules(expected, live)
	}
	if fault == nil || fault.harmless {
		return fault
	}
	// A chart may since have taken over what an inline manifest installed.
	if expected.origin == fromExtraManifest && fault.cause == modified {
		fault.harmless = true
	} else if j.grantedAnyway(expected) {
		fault.harmless = true
		fault.evidence = append(fault.evidence, "other bindings give its subjects the same permissions")
	}
	return fault
}

func (j rbacJudge) judgeBinding(expected *expectation, live *state.RBACObject) *rbacFault {
	if expected.RoleRef.Name != "" && roleOf(live) != roleOf(expected.RBACObject) {
		return &rbacFault{problem: RoleRefBroken, cause: modified, evidence: []string{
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
		return &rbacFault{problem: SubjectMissing, cause: modified, evidence: lost}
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
	return &rbacFault{problem: RoleRefBroken, cause: cause.NotFound, evidence: []string{refOf(role) + " does not exist"}}
}

// oldestRules are those of Talos's roles in the oldest form that still works.
var oldestRules = slices.Concat(stock.Flannel, stock.CoreDNS, stock.TalosNodes)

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
	fault := &rbacFault{problem: RulesMissing, cause: modified, evidence: []string{"it does not allow: " + check.ListSome(permissions, len(permissions), namedPermissions)}}
	for _, oldest := range oldestRules {
		if expected.origin == fromTalos && oldest.RBACKey == live.RBACKey {
			if fault.harmless, _ = validation.Covers(live.Rules, oldest.Rules); fault.harmless {
				fault.cause = behindManifest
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
