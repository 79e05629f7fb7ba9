package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func TestFixesCarryWhatTheEnvironmentNamed(t *testing.T) {
	list := "a" + string(filepath.ListSeparator) + "b"
	for _, test := range []struct {
		args, kubeconfig, talosconfig string
		want                          finding.Access
	}{
		{"check", "", "", finding.Access{}},
		{"check", "k", "t", finding.Access{Kubeconfig: absolute("k"), Talosconfig: absolute("t")}},
		{"check --kubeconfig=given --no-talos", "k", "t", finding.Access{Kubeconfig: absolute("given")}},
		{"check", list, "", finding.Access{KubeContext: "in-use"}},
		{"serve", "k", "t", finding.Access{}},
	} {
		t.Setenv("KUBECONFIG", test.kubeconfig)
		t.Setenv("TALOSCONFIG", test.talosconfig)
		f, err := parseFlags(strings.Fields(test.args))
		if err != nil {
			t.Fatal(err)
		}
		if got := f.access("in-use"); got != test.want {
			t.Errorf("%+v gave %+v", test, got)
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
