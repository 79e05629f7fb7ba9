package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// bareTalos is a stand-in with no Kubernetes or etcd behind it, which starts at once.
func bareTalos(t *testing.T, version string) (*standin.Cluster, *loopback.Network) {
	t.Helper()
	network, err := loopback.NewNetwork()
	must(t, err)
	t.Cleanup(func() { must(t, network.Close()) })
	c, err := standin.New(standin.Config{Version: version, Discovery: true, DialTimeout: time.Second})
	must(t, err)
	t.Cleanup(c.Close)
	return c, network
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// shell runs a script with the real program, and no cluster but those that env names.
func shell(t *testing.T, program programs.Program, script string, env ...string) (string, error) {
	t.Helper()
	path, err := program.Path(t.Context())
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "sh", "-e")
	cmd.Stdin, cmd.Env = strings.NewReader(script+"\n"), append(env, "PATH="+filepath.Dir(path)+":"+os.Getenv("PATH"), "HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestThroughOmni(t *testing.T) {
	t.Parallel()
	c, network := bareTalos(t, "v1.12.6")
	cp, err := c.AddNode(standin.NodeConfig{Name: "cp1", ControlPlane: true, Addresses: []netip.Addr{network.Addr(100)}})
	must(t, err)
	cp.SetService("etcd", standin.Service{State: standin.StateRunning, Health: standin.Healthy})
	worker, err := c.AddNode(standin.NodeConfig{Name: "w1", Addresses: []netip.Addr{network.Addr(110), network.Addr(111)}})
	must(t, err)
	omni, err := c.StartOmni(network.AddrPort(50, 8443), true)
	must(t, err)
	t.Cleanup(omni.Close)
	path, key := writeFile(t, "talosconfig", omni.Talosconfig), "OMNI_SERVICE_ACCOUNT_KEY="+omni.Key

	for command, want := range map[string]string{
		"-n w1 service": "kubelet", "-n " + network.Addr(111).String() + " service": "NotFound", "-n cp1 etcd remove-member 1a": "not authorized",
	} {
		if out, _ := shell(t, programs.Talosctl, "talosctl "+command, key, "TALOSCONFIG="+path); !strings.Contains(out, want) {
			t.Errorf("talosctl %s does not say %q:\n%s", command, want, out)
		}
	}

	e := serve(t, exporter.Options{Talosconfig: path, Env: []string{key}, Flags: []string{"--no-collector.etcd", "--no-collector.health"}})
	await(t, e, exporter.Want{Gauges: []exporter.Gauge{{Name: "apid_up", Sum: 2}}})
	must(t, worker.SetAPID(standin.APIDDead))
	must(t, e.WaitReady(t.Context(), func(ctx context.Context) error {
		report, err := e.Report(ctx)
		down := report.Matching(finding.Labels{Problem: "apid_down", Node: "w1"})
		if len(down) != 1 || !strings.Contains(down[0].Fix, "Omni") || strings.Contains(down[0].Fix, "\ntalosctl -e") {
			return errors.Join(fmt.Errorf("w1 is not down, with a fix for Omni: %+v", report), err)
		}
		return nil
	}))
}

func TestTalos114WithoutKubernetes(t *testing.T) {
	t.Parallel()
	c, network := bareTalos(t, "v1.14.0")
	n, err := c.AddNode(standin.NodeConfig{
		Name: "cp1", ControlPlane: true, Addresses: []netip.Addr{network.Addr(100)}, NoKubernetes: true, OwnPartitions: []string{"ETCD"},
	})
	must(t, err)
	// The file's own endpoint is dead, so only a command that carries the flags gets through.
	config, err := c.Talosconfig(standin.Credential{Endpoints: []string{network.Addr(251).String()}})
	must(t, err)
	options := exporter.Options{Talosconfig: writeFile(t, "talos config", config)}.With("--talos.context=lab", "--talos.endpoints="+n.Address().String())
	checkReports(t, options, 0, exporter.Want{})

	n.SetTimeSynced(false)
	report, err := check(t, options, 1, "--output=json").Report()
	must(t, err)
	fix := report.Matching(finding.Labels{Problem: "time_not_synced"})[0].Fix
	// The stand-in has no time servers.
	fix = regexp.MustCompile(`.* get timeservers.*`).ReplaceAllString(fix, "")
	access := finding.Access{Talosconfig: options.Talosconfig, TalosEndpoints: n.Address().String()}
	partition := access.Aim(finding.Target{Node: "cp1"}.Script(finding.OwnPartition("ETCD")))
	if out, err := shell(t, programs.Talosctl, fix+"\n"+partition); err != nil || !strings.Contains(out, "/dev/vda7") || !strings.Contains(fix, "4460") {
		t.Errorf("%v:\n%s\nThe fix was:\n%s", err, out, fix)
	}
}
