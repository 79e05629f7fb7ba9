// Package owner finds the tool that manages an object, and would undo a fix made by hand.
package owner

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Manager is a tool that keeps an object as its source says.
type Manager string

// The managers that can be told from an object's labels and annotations.
const (
	FluxKustomization Manager = "Flux Kustomization"
	FluxHelmRelease   Manager = "Flux HelmRelease"
	ArgoApplication   Manager = "Argo CD Application"
	HelmRelease       Manager = "Helm release"
	// PerhapsArgo goes by the label that Argo CD tracks with before version 3,
	// which others set too.
	PerhapsArgo Manager = "perhaps Argo CD"
)

// ChangeAtSource is the step that leads to the source of a managed culprit. Its
// target is the manager's object.
func (m Manager) ChangeAtSource() finding.Step {
	if m == PerhapsArgo {
		return finding.Step{Say: "If Argo CD has an Application {name}, change or remove it in the source of that. If not, do so by hand.", Run: "argocd app get {name}"}
	}
	return finding.Step{
		Say: string(m) + " {name} manages it, and would undo a change made by hand. Change or remove it in the source of that. This shows where.",
		Run: map[Manager]string{
			FluxKustomization: "kubectl -n {namespace} get kustomizations.kustomize.toolkit.fluxcd.io {name} -o jsonpath='{.spec.sourceRef} {.spec.path}'",
			FluxHelmRelease:   "kubectl -n {namespace} get helmreleases.helm.toolkit.fluxcd.io {name} -o jsonpath='{.spec}'",
			ArgoApplication:   "argocd app get {name}",
			HelmRelease:       "helm -n {namespace} get values {name} --all",
		}[m],
	}
}

// owner is the GitOps object or release that would undo a change made by hand.
type owner struct {
	tool            Manager
	namespace, name string
}

// ownerOf looks for Flux and Argo CD before Helm, since both can drive Helm.
func ownerOf(object admission.Object) (owner, bool) {
	labels, annotations := object.Labels, object.Annotations
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	for _, candidate := range []owner{
		{FluxHelmRelease, labels["helm.toolkit.fluxcd.io/namespace"], labels["helm.toolkit.fluxcd.io/name"]},
		{FluxKustomization, labels["kustomize.toolkit.fluxcd.io/namespace"], labels["kustomize.toolkit.fluxcd.io/name"]},
		{ArgoApplication, "", cmp.Or(application, labels["argocd.argoproj.io/instance"])},
		{HelmRelease, annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]},
		{PerhapsArgo, "", labels["app.kubernetes.io/instance"]},
	} {
		if candidate.name != "" {
			return candidate, true
		}
	}
	return owner{}, false
}

// Add reports whether a tool manages the culprit. If one does, the finding
// says so, and its fix becomes to change the culprit there.
func Add(f *finding.Finding, culprit admission.Object) bool {
	o, managed := ownerOf(culprit)
	if !managed {
		return false
	}
	f.Evidence = append(f.Evidence, Describe(culprit))
	show := finding.Step{Say: "Look at the culprit.", Run: "kubectl get {kind} {name} -o yaml"}
	if culprit.Namespace != "" {
		show.Run = "kubectl -n {namespace} get {kind} {name} -o yaml"
	}
	f.Fix = Target(culprit).Script(show) + "\n" +
		finding.Target{Namespace: o.namespace, Name: o.name}.Script(o.tool.ChangeAtSource())
	return true
}

// Describe says what manages the object, and is empty if nothing does.
func Describe(object admission.Object) string {
	o, managed := ownerOf(object)
	if !managed {
		return ""
	}
	if o.tool == PerhapsArgo {
		return fmt.Sprintf("%s may be managed by %s %s, going by its instance label", object, ArgoApplication, o.name)
	}
	return fmt.Sprintf("%s is managed by %s %s", object, o.tool, strings.TrimPrefix(o.namespace+"/"+o.name, "/"))
}

// Target aims a fix at an object.
func Target(object admission.Object) finding.Target {
	return finding.Target{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}
