package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func TestStartUpErrors(t *testing.T) {
	t.Parallel()
	file := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	for name, test := range map[string]struct {
		flag  string
		words []string
	}{
		"unknown flag":          {"--kubeconfg=x", []string{"--kubeconfg"}},
		"bad duration":          {"--talos.interval=soon", []string{"talos.interval", "soon"}},
		"absent kubeconfig":     {"--kubeconfig=" + filepath.Join(t.TempDir(), "absent.yaml"), []string{"absent.yaml", "no such file"}},
		"malformed kubeconfig":  {"--kubeconfig=" + file("kube.yaml", "clusters: [\n"), []string{"kube.yaml", "line"}},
		"malformed talosconfig": {"--talosconfig=" + file("talos.yaml", "contexts: [\n"), []string{"talos.yaml", "line"}},
		"absent Talos context":  {"--talosconfig=" + file("talos.yaml", "context: prod\ncontexts: {lab: {}}\n"), []string{"talos.yaml", "prod"}},
		"unknown key in config": {"--config.file=" + file("config.yaml", "\nignroe: {}\n"), []string{"config.yaml", "2", "ignroe"}},
		"no credentials at all": {"--log.level=info", []string{"kubeconfig", "talosconfig"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, command := range []string{"serve", "check"} {
				_, err := exporter.Binary()
				must(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				result, err := exporter.Run(ctx, command, test.flag, "--web.listen-address=127.0.0.1:0")
				cancel()
				must(t, err)
				unsaid := slices.DeleteFunc(slices.Clone(test.words), func(word string) bool { return strings.Contains(result.Stderr, word) })
				if result.ExitCode != 2 || strings.Count(result.Stderr, "\n") != 1 || len(unsaid) > 0 {
					t.Errorf("%s should exit with 2, and one line that holds %q: %s", command, test.words, result)
				}
			}
		})
	}
}

func blind(collectors ...string) exporter.Want {
	want := exporter.Want{Blind: true}
	for _, name := range collectors {
		want.Gauges = append(want.Gauges, exporter.Gauge{Name: "collector_success", Labels: exporter.Labels{"collector": name}, Sum: 0})
	}
	return want
}

func TestUnreachableAPIsDoNotStopStartUp(t *testing.T) {
	l := borrow(t)
	nowhere := l.Network.AddrPort(100, controlplane.APIServerPort)
	kubeconfig, err := l.WriteKubeconfig("unreachable", "https://"+nowhere.String(), controlplane.Exporter)
	must(t, err)
	talosconfig, err := l.WriteTalosconfig("unreachable", standin.Credential{Endpoints: []string{nowhere.Addr().String()}})
	must(t, err)

	e := serve(t, exporter.Options{Kubeconfig: kubeconfig, Talosconfig: talosconfig})
	want := blind("mirror_pod", "cni", "rbac", "etcd", "apid")
	want.Allowed = []finding.Labels{{Problem: "apiserver_down"}}
	await(t, e, want)
	for _, name := range []string{"mirror_pod_mismatch", "rbac_object_missing", "apid_up", "etcd_member_healthy", "check_passing"} {
		if series := scrape(t, e).Select(name, nil); len(series) > 0 {
			t.Errorf("a blind exporter has %d series of %s", len(series), name)
		}
	}
	must(t, e.Signal(syscall.SIGTERM))
	if code := e.Process.Wait(); code != 0 {
		t.Errorf("exit code %d after SIGTERM, want 0:\n%s", code, e.Tail(10))
	}
}

func TestTalosconfigThatAppearsLater(t *testing.T) {
	l := borrow(t)
	options := l.Exporter
	options.Talosconfig = l.Group.Path("late.talosconfig")
	e := serve(t, options)

	want := blind("apid", "etcd")
	want.Gauges = append(want.Gauges, exporter.Gauge{Name: "collector_success", Labels: exporter.Labels{"collector": "cni"}, Sum: 1})
	report := await(t, e, want)
	if !slices.ContainsFunc(report.Unchecked, func(u finding.Unchecked) bool {
		return u.Collector == "apid" && !u.Skipped && strings.Contains(u.Reason, "late.talosconfig")
	}) {
		t.Errorf("no reason names the absent file: %+v", report.Unchecked)
	}
	_, err := l.WriteTalosconfig("late", standin.Credential{})
	must(t, err)
	await(t, e, healthy)
}

// TestTalosDefault has the endpoint that a talos.dev ServiceAccount is given,
// a name that needs the cluster's DNS and so must never be dialled.
func TestTalosDefault(t *testing.T) {
	l := borrow(t)
	options := l.Exporter
	var err error
	options.Talosconfig, err = l.WriteTalosconfig("in-cluster", standin.Credential{Endpoints: []string{"talos.default"}})
	must(t, err)
	await(t, serve(t, options), healthy.And(exporter.Want{Gauges: []exporter.Gauge{
		{Name: "talos_endpoint_up", Sum: 3},
	}}))
	checkReports(t, options, 0, exporter.Want{})
}

func TestTalosAlone(t *testing.T) {
	l := borrow(t)
	await(t, serve(t, exporter.Options{Talosconfig: l.Exporter.Talosconfig}), exporter.Want{Gauges: []exporter.Gauge{
		{Name: "apid_up", Sum: 5}, {Name: "etcd_member_healthy", Sum: 3},
	}})
}

// TestEndpointDeadAtStartUp leaves Talos as the only way to learn where the API servers are.
func TestEndpointDeadAtStartUp(t *testing.T) {
	l := borrow(t)
	l.do(t, scenario.EndpointDown.Inject)
	awaitSteady(t, serve(t, l.Exporter), scenario.EndpointDown.Want)
	checkReports(t, l.Exporter, 1, scenario.EndpointDown.Want)
	l.do(t, scenario.EndpointDown.Fix)
}

// TestCredentialsOfTwoClusters has a cp1 in each.
func TestCredentialsOfTwoClusters(t *testing.T) {
	l := borrow(t)
	other, err := cluster.Start(t.Context(), cluster.SingleNodeShape)
	must(t, err)
	t.Cleanup(func() { must(t, other.Close()) })
	mixed := l.Exporter
	mixed.Talosconfig = other.Exporter.Talosconfig

	report := checkReports(t, mixed, 2, exporter.Want{Blind: true})
	if !slices.ContainsFunc(report.Unchecked, func(u finding.Unchecked) bool { return strings.Contains(u.Reason, "different clusters") }) {
		t.Errorf("no reason says that the clusters differ: %+v", report.Unchecked)
	}
	awaitSteady(t, serve(t, mixed), blind("apid", "etcd"))
	check(t, mixed, 0, "--no-talos")
	check(t, mixed, 0, "--no-kubernetes")
}
