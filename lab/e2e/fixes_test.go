package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

func TestLimitRangeFixNamesItsOwner(t *testing.T) {
	l := borrow(t)
	l.do(t, scenario.LimitRange.Inject)
	for _, e := range []*exporter.Exporter{l.exporter, l.withoutTalos} {
		for _, f := range await(t, e, scenario.LimitRange.Want).Findings {
			for _, word := range []string{"Flux", "flux-system", "policies", "memory-defaults"} {
				if !strings.Contains(f.Fix, word) {
					t.Errorf("the fix for %s does not say %q:\n%s", exporter.Describe(f.Labels), word, f.Fix)
				}
			}
		}
	}
	// The kubelet's log is read only once the mirror is seen to be missing, so this comes later.
	must(t, l.exporter.WaitReady(t.Context(), func(ctx context.Context) error {
		report, err := l.exporter.Report(ctx)
		for _, f := range report.Matching(finding.Labels{Problem: "mirror_pod_missing"}) {
			if strings.Contains(strings.Join(f.Evidence, "\n"), "must be less than or equal to memory limit") {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("no evidence quotes the API server's refusal: %+v", report.Findings), err)
	}))
	l.do(t, scenario.LimitRange.Fix)
}

// paste runs a fix as an operator would, with the real kubectl, and stops at the first error.
func paste(t *testing.T, c *cluster.Cluster, fix string) {
	t.Helper()
	if out, err := shell(t, programs.Kubectl, fix, "KUBECONFIG="+c.AdminKubeconfig); err != nil {
		t.Fatalf("the fix failed: %v\n%s\nIt was:\n%s", err, out, fix)
	}
}

func TestPastedFixRestoresRBAC(t *testing.T) {
	l := borrow(t)
	// With Talos the object comes from its Manifests, and without from the built-in table.
	for _, e := range []*exporter.Exporter{l.exporter, l.withoutTalos} {
		must(t, l.Delete(t.Context(), scenario.TalosNodesRBAC))
		for _, f := range await(t, e, *scenario.RBACDeleted.WithoutTalos).Findings {
			paste(t, l.Cluster, f.Fix)
		}
		must(t, l.waitHealthy(t.Context()))
		// What the exporter says is not the proof: the worker must have its permission back.
		paste(t, l.Cluster, "kubectl auth can-i list endpointslices --as system:node:w1 --as-group system:nodes")
	}
}

func TestPastedFixRepairsABinding(t *testing.T) {
	l := borrow(t)
	const binding = "clusterrolebinding system:talos-nodes"
	for problem, damage := range map[finding.Problem]string{
		// kubectl auth reconcile passes over an object with this annotation.
		"rbac_subject_missing": "kubectl annotate " + binding + " rbac.authorization.kubernetes.io/autoupdate=false --overwrite\n" +
			"kubectl patch " + binding + ` --type merge -p '{"subjects": []}'`,
		"rbac_role_ref_broken": "kubectl delete " + binding + "\nkubectl create " + binding + " --clusterrole system:discovery --group system:nodes",
	} {
		paste(t, l.Cluster, damage)
		for _, f := range await(t, l.exporter, exporter.Want{Findings: []finding.Labels{{Problem: problem}}}).Findings {
			paste(t, l.Cluster, f.Fix)
		}
		must(t, l.waitHealthy(t.Context()))
		paste(t, l.Cluster, "kubectl auth can-i list endpointslices --as system:node:w1 --as-group system:nodes")
	}
}

func onlyCollector(name string) (flags []string) {
	for _, c := range collector.All {
		if c.Name != name {
			flags = append(flags, "--no-collector."+c.Name)
		}
	}
	return flags
}

func TestPastedFixHitsTheContextThatWasChecked(t *testing.T) {
	l := borrow(t)
	config, err := clientcmd.LoadFromFile(l.AdminKubeconfig)
	must(t, err)
	// The current context leads to another cluster, which only notes that it was called.
	var called atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called.Store(true) }))
	defer elsewhere.Close()
	config.Contexts["other"], config.Contexts["home"] = config.Contexts[config.CurrentContext].DeepCopy(), &clientcmdapi.Context{Cluster: "home"}
	config.Clusters["home"], config.CurrentContext = &clientcmdapi.Cluster{Server: elsewhere.URL}, "home"
	path := filepath.Join(t.TempDir(), "two contexts")
	must(t, clientcmd.WriteToFile(*config, path))

	must(t, l.Delete(t.Context(), scenario.TalosNodesRBAC))
	options := exporter.Options{Kubeconfig: path}.With("--kube.context=other").With(onlyCollector("rbac")...)
	for _, f := range checkReports(t, options, 1, *scenario.RBACDeleted.WithoutTalos).Findings {
		if out, err := shell(t, programs.Kubectl, f.Fix); err != nil || called.Load() {
			t.Fatalf("the fix missed: %v\n%s\nIt was:\n%s", err, out, f.Fix)
		}
	}
	paste(t, l.Cluster, "kubectl get clusterrole,clusterrolebinding system:talos-nodes")
}

func TestCheckSeesAWebhookWhereNothingListens(t *testing.T) {
	l := borrow(t)
	webhook := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
  - name: gate.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://%s/"}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
    objectSelector: {matchLabels: {gated: "yes"}}`, l.Network.AddrPort(251, 8443))
	must(t, l.Apply(t.Context(), webhook))
	options := l.Exporter.WithoutTalos().With(onlyCollector("webhook")...).With("--kube.timeout=30s")
	if out := check(t, options, 0).Stdout; !strings.Contains(out, "gate.example.test") {
		t.Errorf("nothing says that it is not checked:\n%s", out)
	}
	must(t, l.exporter.WaitReady(t.Context(), func(ctx context.Context) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "gated", Labels: map[string]string{"gated": "yes"}}}
		if _, err := l.Client.CoreV1().Secrets("default").Create(ctx, secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
			return errors.New("the webhook is not called yet")
		}
		return nil
	}))
	checkReports(t, options, 1, exporter.Want{Findings: []finding.Labels{{Problem: "webhook_failing", Severity: finding.Critical, Subject: "gate.example.test"}}})
	must(t, l.Delete(t.Context(), webhook))
}
