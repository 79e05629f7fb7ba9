package kubelet

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// checksFromOutside runs the manual's commands for a kubeconfig, which need a real token controller.
func (n *node) checksFromOutside(t *testing.T) {
	page, err := os.ReadFile(repository + "/docs/outside-the-cluster.md")
	check(t, err)
	commands := regexp.MustCompile("(?s)```sh\n(helm template outside .*?)```").FindSubmatch(page)
	if commands == nil {
		t.Fatal("the page has lost its commands")
	}
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "charts"), os.DirFS(repository+"/charts")))
	check(t, os.Symlink(path(t, programs.Helm), filepath.Join(dir, "helm")))
	check(t, os.Symlink(path(t, programs.Kubectl), filepath.Join(dir, "kubectl")))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	shell := exec.CommandContext(t.Context(), "sh", "-ec", string(commands[1]))
	shell.Dir = dir
	_, err = output(shell)
	check(t, err)
	run(t, n.binary, "check", "--wait="+waitLimit.String(), "--kubeconfig="+filepath.Join(dir, "kubeconfig"))
}
