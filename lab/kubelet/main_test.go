package kubelet

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const (
	nodeName = "cp1"
	// nodeAddress exists only in the test's network namespace. A kubelet refuses a loopback address.
	nodeAddress = "192.0.2.10"
	// waitLimit is for a busy machine: no step should need a tenth of it.
	waitLimit = 4 * time.Minute
)

var (
	wanted   = flag.Bool("kubelet", false, "run the test on a real kubelet, which needs root")
	isolated = flag.Bool("isolated", false, "set by the test, once it is in its namespaces")
)

func TestMain(m *testing.M) {
	flag.Parse()
	switch {
	case *isolated:
		go func() {
			// Standard input closes when the process outside ends, however it does.
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
	case *wanted:
		if err := isolate(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, "the test on a real kubelet:", err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// isolate fetches all that needs a network, and runs the tests again without one.
func isolate(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("it needs root, to make its namespaces, and this is user %d", os.Geteuid())
	}
	for _, p := range []programs.Program{
		programs.Etcd, programs.KubeAPIServer, programs.KubeControllerManager, programs.KubeScheduler, programs.Kubelet, programs.Kubectl,
		programs.Helm, programs.Containerd, programs.Runc, programs.CNIPlugins, programs.StaticBusybox, programs.Buildah,
	} {
		if _, err := p.Path(ctx); err != nil {
			return err
		}
	}
	if _, err := output(exec.CommandContext(ctx, "go", "-C", "../..", "mod", "download")); err != nil {
		return err
	}
	goEnv, err := output(exec.CommandContext(ctx, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"))
	if err != nil {
		return err
	}
	goFolders := strings.Split(goEnv, "\n")
	// Once open, the test's binary can be run although a mount may hide its folder.
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()

	args := []string{"testdata/isolate.sh", "/proc/self/fd/3", "-isolated", "-test.v"}
	cmd := exec.CommandContext(ctx, "sh", append(args, "-test.timeout="+flag.Lookup("test.timeout").Value.String())...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=/run/lab/home", "TMPDIR=/run/lab/tmp",
		"GOROOT=" + goFolders[0], "GOMODCACHE=" + goFolders[1], "GOCACHE=" + goFolders[2],
		"LAB_KUBERNETES_VERSION=" + programs.KubernetesVersion, "LAB_NODE=" + nodeName, "LAB_NODE_ADDRESS=" + nodeAddress,
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{self}
	// In a group of its own, the script outlives a signal to ours, and cleans up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	return cmd.Run()
}

// output returns what a command prints, or an error that holds all that it said.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := output(exec.CommandContext(t.Context(), program, args...))
	check(t, err)
	return out
}

func path(t *testing.T, p programs.Program) string {
	t.Helper()
	found, err := p.Path(t.Context())
	check(t, err)
	return found
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	began := time.Now()
	if err := process.Poll(ctx, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil {
			time.Sleep(350 * time.Millisecond)
		}
		return err
	}); err != nil {
		t.Fatalf("never saw that %s:\n%v", what, err)
	}
	t.Logf("after %s: %s", time.Since(began).Round(time.Second), what)
}

// throughout fails at the first error within a span of time.
func throughout(t *testing.T, span time.Duration, what string, try func(context.Context) error) {
	t.Helper()
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(time.Second) {
		if err := try(t.Context()); err != nil {
			t.Fatalf("it stopped being true that %s:\n%v", what, err)
		}
	}
	t.Logf("for %s: %s", span, what)
}
