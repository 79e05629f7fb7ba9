package finding

// Problems of RBAC.
const (
	RBACObjectMissing  Problem = "rbac_object_missing"
	RBACRulesMissing   Problem = "rbac_rules_missing"
	RBACSubjectMissing Problem = "rbac_subject_missing"
	RBACRoleRefBroken  Problem = "rbac_role_ref_broken"
)

// Causes of those problems.
const (
	NotFound           Cause = "not_found"
	ControlPlaneBehind Cause = "control_plane_behind"
	Modified           Cause = "modified"
	BehindManifest     Cause = "behind_manifest"
)

// Steps that the RBAC fixes are put together from.
var (
	// ApplyManifest, ReconcileManifest and ReplaceBinding are followed by a here-document.
	ApplyManifest     = Step{"Restore {kind} {name}.", "kubectl apply -f -"}
	ReconcileManifest = Step{"Give {kind} {name} what it lacks. Whatever else it has is kept.", "kubectl auth reconcile -f -"}
	ReplaceBinding    = []Step{
		{"The role of a binding cannot be changed, so the binding is replaced, and loses any other subjects. Keep this copy of it.", "kubectl -n {namespace} get {kind} {name} -o yaml"},
		{"Replace {kind} {name}.", ReconcileManifest.Run},
	}
	// RestoreFromSource is for an object of which only the name is known.
	RestoreFromSource = Step{Say: "Restore {kind} {name} from whatever installed it, or take it out of the configuration file."}
	// RestoreByRestart is for a built-in role whose rules only the API server knows.
	RestoreByRestart = []Step{
		{Say: "kube-apiserver restores its built-in roles each time that it starts. Restart one instance, such as that on {node}."},
		{Run: "talosctl -n {address} restart -k \"$(talosctl -n {address} containers -k | grep CONTAINER_RUNNING | grep -o 'kube-system/kube-apiserver-[^ ]*' | head -n 1)\""},
		{Run: "ssh {address} 'sudo crictl stop $(sudo crictl ps -q --name kube-apiserver)'"},
	}
	// Unfreeze lets the API server, and kubectl auth reconcile, repair an object again.
	Unfreeze = Step{
		"An annotation keeps it from being repaired.",
		"kubectl -n {namespace} annotate {kind} {name} rbac.authorization.kubernetes.io/autoupdate=true --overwrite",
	}
	// RebootRestores holds for Talos up to 1.12, and RebootDoesNotRestore from 1.13.
	RebootRestores       = Step{Say: "On Talos {version}, rebooting a control-plane node would also recreate it."}
	RebootDoesNotRestore = Step{Say: "On Talos {version}, a reboot does not bring back a deleted object."}
	// SyncManifests is a comment, so that pasting a fix never starts an upgrade.
	SyncManifests = Step{Say: "To bring all the manifests up to date instead, with talosctl 1.13 or later: talosctl -n {address} upgrade-k8s --to {version} --manifests-no-prune"}
	// MendMirrorFirst follows SyncManifests while a control-plane mirror is missing.
	MendMirrorFirst = Step{Say: "Fix the missing mirror pod {name} first: upgrade-k8s waits for it, and would never reach the manifests. If an upgrade stalled on it, give --to the version of that upgrade."}

	applyFromFinding = []Step{{"The finding holds the manifest that fixes it.", "talos-health-exporter check"}}

	modified = CauseEntry{Cause: Modified, Meaning: "The object no longer says what it was made with."}
)

var rbacProblems = []ProblemEntry{
	{
		Problem: RBACObjectMissing,
		Title:   "An RBAC object is missing",
		Impact:  "The component that relies on it is refused by the API server, often not until its next restart.",
		Steps:   applyFromFinding,
		Causes: []CauseEntry{
			{Cause: NotFound, Meaning: "It was deleted, or never created."},
			{Cause: ControlPlaneBehind, Meaning: "A worker runs a Talos version that needs it, and no control-plane node is new enough to create it."},
		},
	},
	{
		Problem: RBACRulesMissing,
		Title:   "A role lacks rules",
		Impact:  "The component that relies on it is refused those requests.",
		Steps:   applyFromFinding,
		Causes: []CauseEntry{
			modified,
			{Cause: BehindManifest, Meaning: "Talos has a newer manifest for it, which only upgrade-k8s applies. What runs now does not need the new rules."},
		},
	},
	{
		Problem: RBACSubjectMissing,
		Title:   "A binding has lost a subject",
		Impact:  "That user, group or ServiceAccount no longer has the role.",
		Steps:   applyFromFinding,
		Causes:  []CauseEntry{modified},
	},
	{
		Problem: RBACRoleRefBroken,
		Title:   "A binding does not lead to its role",
		Impact:  "Its subjects do not get the permissions that it was made to give.",
		Steps: []Step{
			{"See what it refers to.", "kubectl -n {namespace} get {kind} {name} -o wide"},
			{Say: "Restore that role from whatever installed it. If that was removed on purpose, delete the binding too."},
		},
		Causes: []CauseEntry{{Cause: NotFound, Meaning: "The role that it refers to does not exist."}, modified},
	},
}
