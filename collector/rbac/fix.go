package rbac

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	// applyManifest, reconcileManifest and replaceBinding are followed by a here-document.
	applyManifest     = finding.Step{Say: "Restore {kind} {name}.", Run: "kubectl apply -f -"}
	reconcileManifest = finding.Step{Say: "Give {kind} {name} what it lacks. Whatever else it has is kept.", Run: "kubectl auth reconcile -f -"}
	replaceBinding    = []finding.Step{
		{Say: "The role of a binding cannot be changed, so the binding is replaced, and loses any other subjects. Keep this copy of it.", Run: "kubectl -n {namespace} get {kind} {name} -o yaml"},
		{Say: "Replace {kind} {name}.", Run: reconcileManifest.Run},
	}
	// restoreFromSource is for an object of which only the name is known.
	restoreFromSource = finding.Step{Say: "Restore {kind} {name} from whatever installed it, or take it out of the configuration file."}
	// RestoreByRestart is for a built-in role whose rules only the API server knows.
	RestoreByRestart = []finding.Step{
		{Say: "kube-apiserver restores its built-in roles each time that it starts. Restart one instance, such as that on {node}."},
		{Run: "talosctl -n {address} restart -k \"$(talosctl -n {address} containers -k | grep CONTAINER_RUNNING | grep -o 'kube-system/kube-apiserver-[^ ]*' | head -n 1)\""},
		{Run: "ssh {address} 'sudo crictl stop $(sudo crictl ps -q --name kube-apiserver)'"},
	}
	// Unfreeze lets the API server, and kubectl auth reconcile, repair an object again.
	Unfreeze = finding.Step{
		Say: "An annotation keeps it from being repaired.",
		Run: "kubectl -n {namespace} annotate {kind} {name} rbac.authorization.kubernetes.io/autoupdate=true --overwrite",
	}
	// rebootRestores holds for Talos up to 1.12, and rebootDoesNotRestore from 1.13.
	rebootRestores       = finding.Step{Say: "On Talos {version}, rebooting a control-plane node would also recreate it."}
	rebootDoesNotRestore = finding.Step{Say: "On Talos {version}, a reboot does not bring back a deleted object."}
	// syncManifests is a comment, so that pasting a fix never starts an upgrade.
	syncManifests = finding.Step{Say: "To bring all the manifests up to date instead, with talosctl 1.13 or later: talosctl -n {address} upgrade-k8s --to {version} --manifests-no-prune --dry-run"}
	// fixMirrorFirst follows syncManifests while a control-plane mirror is missing.
	fixMirrorFirst = finding.Step{Say: "Fix the missing mirror pod {name} first: upgrade-k8s waits for it, and would never reach the manifests. If an upgrade stalled on it, give --to the version of that upgrade."}
)

// rbacTarget aims a fix at an object. kubectl ignores the namespace of one that
// has none.
func rbacTarget(key state.RBACKey) finding.Target {
	return finding.Target{Kind: key.Kind, Namespace: cmp.Or(key.Namespace, metav1.NamespaceSystem), Name: key.Name}
}

func rbacFix(c *state.Cluster, expected *expectation, fault *rbacFault) string {
	target := rbacTarget(expected.RBACKey)
	switch {
	case fault.problem == RoleRefBroken && fault.cause == cause.NotFound:
		return fault.problem.Fix(fault.cause, target)
	case expected.origin == fromConfig:
		return target.Script(restoreFromSource)
	}
	var fix string
	if live := c.Kube.RBAC.Data[expected.RBACKey]; live != nil && live.Frozen {
		fix = target.Script(Unfreeze) + "\n"
	}
	if expected.partial {
		return fix + c.WorkingControlPlane(nil).Target().Script(RestoreByRestart...)
	}

	object, steps := expected.RBACObject, []finding.Step{reconcileManifest}
	switch fault.problem {
	case ObjectMissing:
		steps = []finding.Step{applyManifest}
	case RoleRefBroken:
		steps = replaceBinding
	default:
	}
	// The newer rules include the older, and the flannel of 1.13 needs them.
	if object == stock.Flannel[0] && newestTalos(c.ControlPlanes) >= inventoryMinor {
		object = stock.Flannel113[0]
	}
	fix += target.Script(steps...) + " <<'EOF'\n" + manifestOf(object) + "EOF"
	if expected.origin == fromTalos || expected.origin == fromExtraManifest {
		if advice := talosAdvice(c, fault); advice != "" {
			fix += "\n" + advice
		}
	}
	return fix
}

// manifestOf writes an object as YAML. That indents every line of a value, so
// none can end the here-document that holds it.
func manifestOf(object *state.RBACObject) string {
	type metadata struct {
		Name      string            `json:"name"`
		Namespace string            `json:"namespace,omitempty"`
		Labels    map[string]string `json:"labels,omitempty"`
	}
	manifest := struct {
		metav1.TypeMeta
		Metadata    metadata                `json:"metadata"`
		Aggregation *rbacv1.AggregationRule `json:"aggregationRule,omitempty"`
		Rules       []rbacv1.PolicyRule     `json:"rules,omitempty"`
		RoleRef     rbacv1.RoleRef          `json:"roleRef,omitzero"`
		Subjects    []rbacv1.Subject        `json:"subjects,omitempty"`
	}{
		metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: object.Kind},
		metadata{object.Name, object.Namespace, object.Labels}, object.Aggregation, object.Rules, object.RoleRef, object.Subjects,
	}
	if object.Kind == stock.ServiceAccountKind {
		manifest.APIVersion = "v1"
	}
	// Marshalling fails only for types that these are not.
	text, _ := yaml.Marshal(manifest)
	return string(text)
}

// talosAdvice says what Talos itself would do about the fault, in comments.
func talosAdvice(c *state.Cluster, fault *rbacFault) string {
	n := c.WorkingControlPlane(nil)
	if n == nil || fault.cause == controlPlaneBehind {
		return ""
	}
	var advice string
	if fault.problem == ObjectMissing {
		newest := slices.MaxFunc(c.ControlPlanes, func(a, b *state.Node) int { return state.MinorOf(a.TalosVersion()) - state.MinorOf(b.TalosVersion()) })
		step := rebootRestores
		if state.MinorOf(newest.TalosVersion()) >= inventoryMinor {
			step = rebootDoesNotRestore
		}
		advice = finding.Target{Version: newest.TalosVersion()}.Script(step)
		n = newest
	}

	// upgrade-k8s is safe only when pinned to the one version that runs, on the images that it would write.
	if n.Kube == nil || !controlPlanesRun(c, n.Kube.KubeletVersion) {
		return advice
	}
	target, steps := n.Target(), []finding.Step{syncManifests}
	target.Version = n.Kube.KubeletVersion
	if target.Name = missingCoreMirror(c); target.Name != "" {
		steps = append(steps, fixMirrorFirst)
	}
	if advice != "" {
		advice += "\n"
	}
	return advice + target.Script(steps...)
}

// controlPlanesRun looks at the core pods too: an upgrade changes those first,
// and the kubelets last.
func controlPlanesRun(c *state.Cluster, version string) bool {
	return !slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool {
		return n.Kube == nil || n.Kube.KubeletVersion != version || slices.ContainsFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool {
			image := pod.MainContainer().Image
			return pod.Core() && image != "" && image != "registry.k8s.io/"+pod.Name+":"+version
		})
	})
}

func missingCoreMirror(c *state.Cluster) string {
	if !c.Fresh(state.MirrorPods) {
		return ""
	}
	for _, n := range c.ControlPlanes {
		for _, pod := range c.StaticPodsOf(n) {
			if pod.Core() && pod.Mirror == nil {
				return pod.MirrorName()
			}
		}
	}
	return ""
}
