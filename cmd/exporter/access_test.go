package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestFixesCarryWhatTheEnvironmentNamed(t *testing.T) {
	h := newHome(t)
	list := "absent" + string(filepath.ListSeparator) + "dead-cluster"
	for _, test := range []struct{ args, variable, want string }{
		{"check", "KUBECONFIG=dead-cluster", "dead-cluster "},
		{"check --kubeconfig=dead-cluster", "KUBECONFIG=absent", "dead-cluster "},
		{"check", "KUBECONFIG=" + list, "kubectl --context c "},
		{"check --kubeconfig=dead-cluster", "TALOSCONFIG=not there", "not there' "},
	} {
		cmd := h.command(test.args + " --check.timeout=2s")
		cmd.Env = append(cmd.Env, test.variable)
		out, _ := cmd.Output()
		if _, fix, _ := strings.Cut(string(out), "  Fix"); !strings.Contains(fix, test.want) {
			t.Errorf("%+v:\n%s", test, out)
		}
	}
}

func TestExplainAimsItsFixesOnlyByFlags(t *testing.T) {
	h := newHome(t)
	cmd := h.command("explain --kube.context=other -")
	cmd.Env = append(cmd.Env, "KUBECONFIG=dead-cluster")
	if out, _ := cmd.Output(); !strings.Contains(string(out), "\nkubectl --context other ") {
		t.Errorf("got:\n%s", out)
	}
}
