package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/role"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// support takes a bundle of every node with the real talosctl. That fails on the
// few calls that the stand-in lacks, and writes the rest.
func support(t *testing.T, c *cluster.Cluster) string {
	t.Helper()
	talosctl, err := programs.Talosctl.Path(t.Context())
	must(t, err)
	var nodes []string
	for _, n := range c.Nodes() {
		nodes = append(nodes, n.Address.String())
	}
	config, err := c.WriteTalosconfig("admin", standin.Credential{Role: role.Admin})
	must(t, err)
	path := filepath.Join(t.TempDir(), "support.zip")
	output, _ := exec.CommandContext(t.Context(), talosctl, "--talosconfig", config, "support", "--nodes", strings.Join(nodes, ","), "--output", path).CombinedOutput()
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		t.Fatalf("talosctl support: %s", output)
	}
	return path
}

// dumps takes one as a folder and one as a stream, with the real kubectl.
func dumps(t *testing.T, c *cluster.Cluster) (folder, stream string) {
	t.Helper()
	kubectl, err := programs.Kubectl.Path(t.Context())
	must(t, err)
	config, err := c.WriteKubeconfig("dump", c.EndpointURL(), controlplane.Admin)
	must(t, err)
	dump := func(flag string) []byte {
		output, err := exec.CommandContext(t.Context(), kubectl, "--kubeconfig", config, "--cache-dir", t.TempDir(), "cluster-info", "dump", "-A", flag).Output()
		must(t, err)
		return output
	}
	folder, stream = t.TempDir(), filepath.Join(t.TempDir(), "dump")
	dump("--output-directory=" + folder)
	must(t, os.WriteFile(stream, dump("--output=yaml"), 0o600))
	return folder, stream
}

// agree holds explain to what check reports, but for the problems that need what is not saved.
func agree(t *testing.T, path string, live exporter.Report, unsaved ...finding.Problem) {
	t.Helper()
	describe := func(report exporter.Report) (lines []string) {
		for _, f := range report.Findings {
			if !slices.Contains(unsaved, f.Problem) {
				// Only the LimitRange itself would tell its name.
				if strings.HasPrefix(f.Culprit, "LimitRange/") {
					f.Culprit = ""
				}
				lines = append(lines, exporter.Describe(f.Labels)+" caused_by="+f.CausedBy)
			}
		}
		return lines
	}
	result, err := exporter.Run(t.Context(), "explain", "--output=json", path)
	must(t, err)
	saved, err := result.Report()
	must(t, err)
	if got, want := describe(saved), describe(live); !slices.Equal(got, want) || result.ExitCode != min(len(want), 1) {
		t.Errorf("%s gives exit code %d and\n%s\nwhere check gives\n%s", filepath.Base(path), result.ExitCode, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestExplainAgreesWithCheckOnABundle(t *testing.T) {
	l := borrow(t)
	agree(t, support(t, l.Cluster), exporter.Report{})

	faults := []scenario.Scenario{scenario.LimitRange, scenario.SchedulerBadFlag, scenario.KubeletImage, scenario.BadManifest}
	var want exporter.Want
	for _, s := range faults {
		l.do(t, s.Inject)
		want = want.And(s.Want)
	}
	await(t, l.exporter, want)
	agree(t, support(t, l.Cluster), checkReports(t, l.Exporter, 1, want), "mirror_pod_at_risk")
	for _, s := range faults {
		l.do(t, s.Fix)
	}
}

func TestExplainAgreesWithCheckOnADump(t *testing.T) {
	t.Parallel()
	c, err := cluster.Start(t.Context(), cluster.KubeadmShape)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	folder, _ := dumps(t, c)
	agree(t, folder, exporter.Report{})

	w1 := c.Node("w1")
	must(t, w1.SetDaemonCrashing(t.Context(), "cilium", true))
	must(t, w1.AddStuckPod(t.Context(), cluster.StuckPod{Plugin: "cilium-cni", Failure: "unable to connect to Cilium daemon: dial unix /var/run/cilium/cilium.sock: connect: no such file or directory"}))
	must(t, c.Node("w2").PowerOff(t.Context()))
	live := await(t, serve(t, c.Exporter.WithoutCounters()), exporter.Want{
		Findings: []finding.Labels{{Problem: "cni_agent_down", Node: "w1"}, {Problem: "sandbox_failing", Node: "w1"}, {Problem: "node_not_ready", Node: "w2"}},
		Unseen:   []string{"w2"},
	})
	folder, stream := dumps(t, c)
	agree(t, folder, live)
	agree(t, stream, live)
}
