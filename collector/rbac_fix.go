package collector

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// rbacTarget aims a fix at an object. kubectl ignores the namespace of one that
// has none.
func rbacTarget(key state.RBACKey) finding.Target {
	return finding.Target{Kind: key.Kind, Namespace: cmp.Or(key.Namespace, metav1.NamespaceSystem), Name: key.Name}
}

func (c *Cluster) rbacFix(expected *expectation, fault *rbacFault) string {
	target := rbacTarget(expected.RBACKey)
	switch {
	case fault.problem == finding.RBACRoleRefBroken && fault.cause == finding.NotFound:
		return finding.Fix(fault.problem, fault.cause, target)
	case expected.origin == fromConfig:
		return target.Script(finding.RestoreFromSource)
	}
	var fix string
	if live := c.Kube.RBAC.Data[expected.RBACKey]; live != nil && live.Frozen {
		fix = target.Script(finding.Unfreeze) + "\n"
	}
	if expected.partial {
		return fix + c.workingControlPlane(nil).target().Script(finding.RestoreByRestart...)
	}

	object, steps := expected.RBACObject, []finding.Step{finding.ReconcileManifest}
	switch fault.problem {
	case finding.RBACObjectMissing:
		steps = []finding.Step{finding.ApplyManifest}
	case finding.RBACRoleRefBroken:
		steps = finding.ReplaceBinding
	default:
	}
	// The newer rules include the older, and the flannel of 1.13 needs them.
	if object == flannelRBAC[0] && newestTalos(c.controlPlanes) >= inventoryMinor {
		object = flannelRBAC113[0]
	}
	fix += target.Script(steps...) + " <<'EOF'\n" + manifestOf(object) + "EOF"
	if expected.origin == fromTalos || expected.origin == fromExtraManifest {
		if advice := c.talosAdvice(fault); advice != "" {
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
	if object.Kind == serviceAccountKind {
		manifest.APIVersion = "v1"
	}
	// Marshalling fails only for types that these are not.
	text, _ := yaml.Marshal(manifest)
	return string(text)
}

// talosAdvice says what Talos itself would do about the fault, in comments.
func (c *Cluster) talosAdvice(fault *rbacFault) string {
	n := c.workingControlPlane(nil)
	if n == nil || fault.cause == finding.ControlPlaneBehind {
		return ""
	}
	var advice string
	if fault.problem == finding.RBACObjectMissing {
		newest := slices.MaxFunc(c.controlPlanes, func(a, b *node) int { return minorOf(a.talosVersion()) - minorOf(b.talosVersion()) })
		step := finding.RebootRestores
		if minorOf(newest.talosVersion()) >= inventoryMinor {
			step = finding.RebootDoesNotRestore
		}
		advice = finding.Target{Version: newest.talosVersion()}.Script(step)
		n = newest
	}

	// upgrade-k8s is safe only when pinned to the one version that runs.
	if n.kube == nil || !c.controlPlanesRun(n.kube.KubeletVersion) {
		return advice
	}
	target, steps := n.target(), []finding.Step{finding.SyncManifests}
	target.Version = n.kube.KubeletVersion
	if target.Name = c.missingCoreMirror(); target.Name != "" {
		steps = append(steps, finding.MendMirrorFirst)
	}
	if advice != "" {
		advice += "\n"
	}
	return advice + target.Script(steps...)
}

// controlPlanesRun looks at the core pods too: an upgrade changes those first,
// and the kubelets last.
func (c *Cluster) controlPlanesRun(version string) bool {
	mirrors := c.mirrorsByNode()
	return !slices.ContainsFunc(c.controlPlanes, func(n *node) bool {
		return n.kube == nil || n.kube.KubeletVersion != version || slices.ContainsFunc(c.staticPodsOf(n, mirrors[n.name]), func(pod *staticPod) bool {
			image, _, _ := strings.Cut(pod.mainContainer().Image, "@")
			return pod.core() && image != "" && !strings.HasSuffix(image, ":"+version)
		})
	})
}

func (c *Cluster) missingCoreMirror() string {
	if !c.kubeFresh(state.MirrorPods) {
		return ""
	}
	mirrors := c.mirrorsByNode()
	for _, n := range c.controlPlanes {
		for _, pod := range c.staticPodsOf(n, mirrors[n.name]) {
			if pod.core() && pod.mirror == nil {
				return pod.mirrorName()
			}
		}
	}
	return ""
}
