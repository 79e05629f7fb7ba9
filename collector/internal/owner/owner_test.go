package owner

import (
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func TestACulpritIsReportedWithItsOwner(t *testing.T) {
	type metadata = map[string]string
	helm := metadata{"meta.helm.sh/release-name": "base", "meta.helm.sh/release-namespace": "ops"}
	instance := metadata{"app.kubernetes.io/instance": "base"}
	for _, test := range []struct {
		labels, annotations metadata
		evidence, command   string
	}{
		{instance, helm, "is managed by Helm release ops/base", "helm -n ops get values base"},
		{
			metadata{"helm.toolkit.fluxcd.io/name": "base", "helm.toolkit.fluxcd.io/namespace": "flux"}, helm,
			"is managed by Flux HelmRelease flux/base", "kubectl -n flux get helmreleases.helm.toolkit.fluxcd.io base",
		},
		{nil, metadata{"argocd.argoproj.io/tracking-id": "base:/LimitRange:shop/small"}, "is managed by Argo CD Application base", "argocd app get base"},
		{instance, nil, "may be managed by Argo CD Application base", "argocd app get base"},
	} {
		var f finding.Finding
		culprit := admission.Object{Kind: "LimitRange", Namespace: "shop", Name: "small", Labels: test.labels, Annotations: test.annotations}
		if !Add(&f, culprit) || !strings.Contains(f.Evidence[0], test.evidence) || !strings.Contains(f.Fix, test.command) {
			t.Errorf("want %q and %q, got %q and:\n%s", test.evidence, test.command, f.Evidence, f.Fix)
		}
	}
}
