package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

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
	kubectl, err := programs.Kubectl.Path(t.Context())
	must(t, err)
	shell := exec.CommandContext(t.Context(), "sh", "-e")
	shell.Stdin = strings.NewReader(fix + "\n")
	shell.Env = []string{"PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "HOME=" + c.Group.Dir, "KUBECONFIG=" + c.AdminKubeconfig}
	if out, err := shell.CombinedOutput(); err != nil {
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
