package preflight

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

var roll = flag.Bool("roll", false, "run the script of docs/upgrades.md, which takes minutes")

// handOver stands in for talosctl, and returns when the test has taken the address that it leaves.
const handOver = `#!/bin/sh
printf %s "$2" >asking && mv asking asked
while [ -e asked ]; do sleep 0.2; done
`

func TestRollingUpgrade(t *testing.T) {
	if !*roll {
		t.Skip("needs -roll")
	}
	l := start(t, cluster.TalosShape)
	order := l.withTalos().expect(t, "", "go").Order

	t.Run("a no-go gives its reason", func(t *testing.T) {
		l.cordon(t, "w1")
		if code, log, taken := l.roll(t, ""); code != 1 || !strings.Contains(log, "kubectl --kubeconfig "+l.views[0].Kubeconfig+" uncordon w1") || len(taken) > 0 {
			t.Errorf("exit code %d after %v:\n%s", code, taken, log)
		}
	})
	if code, log, taken := l.roll(t, order[1]); code != 1 || !strings.Contains(log, order[1]+" does not run") || !slices.Equal(taken, order[:2]) {
		t.Fatalf("with a node that rolls back, exit code %d after %v:\n%s", code, taken, log)
	}
	code, log, taken := l.roll(t, "")
	if t.Log(log); code != 0 || !slices.Equal(taken, order[1:]) || !strings.Contains(log, "Waiting, ") {
		t.Errorf("exit code %d after %v, want %v", code, taken, order[1:])
	}
}

// roll runs the script, and upgrades each node that it asks for but the one that rolls back.
func (l lab) roll(t *testing.T, rollsBack string) (code int, log string, taken []string) {
	ctx, dir := t.Context(), t.TempDir()
	page, err := os.ReadFile("../../docs/upgrades.md")
	must(t, err)
	binary, err := exporter.Binary()
	must(t, err)
	kubectl, err := programs.Kubectl.Path(ctx)
	must(t, err)
	must(t, os.Symlink(binary, filepath.Join(dir, "talos-health-exporter")))
	must(t, os.Symlink(kubectl, filepath.Join(dir, "kubectl")))
	must(t, os.WriteFile(filepath.Join(dir, "talosctl"), []byte(handOver), 0o700))

	cmd := exec.Command("sh", "-c", string(regexp.MustCompile("#!/bin/sh[^`]+").Find(page)))
	cmd.Dir, cmd.Env = dir, []string{
		"HOME=" + dir, "PATH=" + dir + ":" + os.Getenv("PATH"), "IMAGE=example.test/installer",
		"KUBECONFIG=" + l.views[0].Kubeconfig, "TALOSCONFIG=" + l.views[0].Talosconfig,
	}
	script, err := l.Group.Start(fmt.Sprint("upgrade-", time.Now().UnixNano()), cmd)
	must(t, err)
	for asked := filepath.Join(dir, "asked"); script.Running(); time.Sleep(100 * time.Millisecond) {
		address, err := os.ReadFile(asked)
		if err != nil {
			continue
		}
		n := l.Nodes()[slices.IndexFunc(l.Nodes(), func(n *cluster.Node) bool { return n.Address.String() == string(address) })]
		taken = append(taken, n.Name)
		must(t, n.Cordon(ctx, true))
		must(t, n.PowerOff(ctx))
		if n.Name != rollsBack {
			must(t, n.Talos.SetVersion("v1.13.9"))
		}
		must(t, n.PowerOn(ctx))
		// talosctl returns before the node is back in service, so check has to wait.
		waits := strings.Count(script.Log(), "Waiting, ")
		must(t, os.Remove(asked))
		for script.Running() && strings.Count(script.Log(), "Waiting, ") == waits {
			time.Sleep(100 * time.Millisecond)
		}
		must(t, n.Cordon(ctx, false))
	}
	return script.Wait(), script.Log(), taken
}
