package alerting

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const exporterName = "talos-health-exporter"

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// A command that should not run when a fix is pasted ends a comment.
	commandInComment = regexp.MustCompile(`^#.*: ((?:kubectl|talosctl) .*)`)
)

// commandLines returns the distinct commands of the runbooks, which have those of
// the alerts' descriptions, and of the catalogue's steps that only findings use.
func commandLines(t *testing.T) []string {
	t.Helper()
	scripts := []string{finding.Target{}.Script(slices.Concat(rbac.RestoreByRestart, etcd.FindCorruptMember, []finding.Step{rbac.Unfreeze, staticpod.MirrorReturns})...)}
	for _, path := range alertsFiles(t, "runbooks/*.md") {
		text, err := os.ReadFile(path)
		must(t, err)
		for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
			scripts = append(scripts, block[1])
		}
	}
	lines := set{}
	for line := range strings.SplitSeq(strings.Join(scripts, "\n"), "\n") {
		if match := commandInComment.FindStringSubmatch(line); match != nil {
			line = match[1]
		}
		if line != "" && !strings.HasPrefix(line, "#") {
			lines[line] = true
		}
	}
	return lines.list()
}

// calls runs a line among stubs, which only write down how they were called.
func calls(t *testing.T, stubs, line string) (all [][]string) {
	t.Helper()
	log := t.TempDir()
	cmd := exec.Command("bash", "-c", line)
	cmd.Env = []string{"PATH=" + stubs, "LOG=" + log}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	// A grep may well find nothing in what a stub prints.
	if _ = cmd.Run(); complaints.Len() > 0 {
		t.Errorf("%s: %s", line, &complaints)
	}
	entries, err := os.ReadDir(log)
	must(t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(log, entry.Name()))
		must(t, err)
		all = append(all, strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"))
	}
	return all
}

func writeStubs(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"kubectl", "talosctl", exporterName, "ssh", "openssl"} {
		must(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "#!/bin/sh\nprintf '%%s\\n' %s \"$@\" >\"$LOG/$$\"\necho NAME\n", name), 0o700))
	}
	for _, name := range []string{"grep", "head", "tail", "sort", "xargs", "awk"} {
		path, err := exec.LookPath(name)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}

func realPrograms(t *testing.T) map[string]string {
	t.Helper()
	kubectl, err := programs.Kubectl.Path(t.Context())
	must(t, err)
	talosctl, err := programs.Talosctl.Path(t.Context())
	must(t, err)
	binary, err := exporter.Binary()
	must(t, err)
	return map[string]string{"kubectl": kubectl, "talosctl": talosctl, exporterName: binary}
}

// accepts asks a program for help with a call, which it gives only once it has
// parsed the flags. An unknown subcommand gets the help of its parent.
func accepts(path string, args []string) error {
	// After "--", the flag would go to the command that kubectl exec runs, and kubectl would dial a cluster.
	if i := slices.Index(args, "--"); i >= 0 {
		args = args[:i]
	}
	out, err := exec.Command(path, append(slices.Clip(args), "--help")...).CombinedOutput()
	if err == nil && strings.Contains(string(out), "Available Commands:") {
		return fmt.Errorf("%q is not a whole subcommand", args)
	}
	if err != nil {
		return fmt.Errorf("%w: %.200s", err, out)
	}
	return nil
}

func TestCommandsParse(t *testing.T) {
	t.Parallel()
	stubs, paths := writeStubs(t), realPrograms(t)
	parses := func(text string) {
		if out, err := exec.Command("bash", "-n", "-c", text).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", text, err, out)
		}
	}
	for _, line := range commandLines(t) {
		parses(line)
		made := calls(t, stubs, line)
		if len(made) == 0 {
			t.Errorf("%s calls no known program", line)
		}
		for _, call := range made {
			if call[0] == "ssh" {
				parses(strings.Join(call[2:], " "))
			} else if path, real := paths[call[0]]; real {
				if err := accepts(path, call[1:]); err != nil {
					t.Errorf("%s: %v", line, err)
				}
			}
		}
	}
	for _, wrong := range []string{"talosctl etcd defragment", "talosctl logs etcd --lines 5", "kubectl list pods", "kubectl get pods --wide", exporterName + " verify"} {
		if call := strings.Fields(wrong); accepts(paths[call[0]], call[1:]) == nil {
			t.Errorf("%s passes for a command", wrong)
		}
	}
}

// beyondTheLab matches the commands that the lab cannot run, and says why.
var beyondTheLab = map[string]string{
	`^ssh `: "its nodes have no shell",
	// The API server would also ask the host's resolver for the node's name.
	`kubectl .*(\b(logs|exec|attach|cp|debug|port-forward|top) |/proxy\b)`:                                                                                                      "its nodes have no kubelet API",
	`^talosctl .*\b(etcd (defrag|snapshot|remove-member|alarm disarm)|restart|reset|config new)\b`:                                                                              "the Talos stand-in is read-only",
	`talosctl -n \w+ (list|image|time|netstat|usage)\b`:                                                                                                                         "the Talos stand-in does not serve it",
	`talosctl -n \w+ get (addresses|extensions|timeservers|kubespanpeerspecs|networkstatus|oomactions|operatorspecs|pcidevices|resolvers|routes|routespecs|siderolinkstatus)\b`: "the Talos stand-in lacks the resource",
	`talosctl -n \w+ (read|cgroups|get machineconfig)\b`:                                                                                                                        "the test has only a reader's credential",
	`get (diagnostics|nftableschain|volumestatus) \w`:                                                                                                                           "its nodes have none of that name",
	` csr NAME`:   "its kubelets ask for no certificates",
	` --insecure`: "its nodes have no maintenance mode",
}

// labNames gives NAME a value that suits the command. The first match wins.
var labNames = [][2]string{
	{`^openssl `, "ADDRESS:6443"},
	{`https://NAME`, "ENDPOINT"},
	{`^talosctl `, "kubelet"},
	{` pod NAME`, "kube-scheduler-cp1"},
	{` lease NAME`, cluster.SchedulerLease},
	{` service NAME`, "kube-dns"},
	{` apiservice NAME`, "v1.apps"},
	{``, "runbook"},
}

const labObjects = `
{apiVersion: v1, kind: LimitRange, metadata: {namespace: kube-system, name: runbook}, spec: {limits: []}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: runbook}}
`

func TestCommandsRun(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.TalosShape)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must(t, c.Apply(t.Context(), labObjects))
	bin := t.TempDir()
	for name, path := range realPrograms(t) {
		must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	cp1, cp2 := c.Node("cp1").Address.String(), c.Node("cp2").Address.String()
	fill := strings.NewReplacer(
		"https://ADDRESS'", "https://"+cp1+":6443'", "https://PEER", "https://"+cp2+":6443", "ADDRESS", cp1, "PEER", cp2,
		"https://ENDPOINT", c.EndpointURL(), "NODE", "cp1", "NAMESPACE", "kube-system", "KIND:", "KIND:", "KIND", "clusterrole", "SELECTOR", "k8s-app=flannel",
	)
	name := regexp.MustCompile(`\bNAME\b($|[^:])`)

	ran, lines := 0, commandLines(t)
	for _, line := range lines {
		if why := whyNotRun(line); why != "" {
			t.Logf("not run, since %s: %s", why, line)
			continue
		}
		i := slices.IndexFunc(labNames, func(entry [2]string) bool { return regexp.MustCompile(entry[0]).MatchString(line) })
		filled := fill.Replace(name.ReplaceAllString(line, labNames[i][1]+"$1"))
		// The first program of a pipeline must succeed. A later grep may find nothing, or hang up on it.
		script := filled + `; status=${PIPESTATUS[0]}; exit $((status == 141 ? 0 : status))`
		if strings.HasPrefix(filled, "openssl s_client") {
			// apid sends its certificate, and then refuses a client that has none.
			script = filled
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-c", script)
		cmd.Dir = t.TempDir()
		cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + bin, "KUBECONFIG=" + c.AdminKubeconfig, "TALOSCONFIG=" + c.Exporter.Talosconfig}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%.400s", filled, err, out)
		}
		ran++
		must(t, c.Sync(t.Context()))
	}
	t.Logf("ran %d of %d commands", ran, len(lines))
}

func whyNotRun(line string) string {
	for pattern, why := range beyondTheLab {
		if regexp.MustCompile(pattern).MatchString(line) {
			return why
		}
	}
	return ""
}
