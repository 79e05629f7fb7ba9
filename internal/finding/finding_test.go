package finding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"
)

func TestMergeFoldsEqualLabels(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	sandbox := Labels{Problem: "sandbox_failing", Severity: Warning, Node: "w1"}
	findings := []Finding{{Labels: Labels{Problem: "version_skew", Severity: Info}}, {Labels: sandbox, Count: 2, Since: noon, Evidence: []string{"token=abc"}}}
	for i := range 20 {
		findings = append(findings, Finding{Labels: sandbox, Since: noon.Add(time.Duration(i-5) * time.Minute), Evidence: []string{fmt.Sprint("line ", i/2)}})
	}

	merged := Merge(findings)
	var order []Problem
	for _, f := range merged {
		order = append(order, f.Problem)
	}
	if want := []Problem{"version_skew", "sandbox_failing"}; !slices.Equal(order, want) {
		t.Fatalf("order %q, want %q", order, want)
	}
	got := merged[1]
	if got.Count != 22 || !got.Since.Equal(noon.Add(-5*time.Minute)) || got.Cause != Unknown || len(got.Evidence) != MaxEvidence ||
		!slices.Equal(got.Evidence[:3], []string{"token=[redacted]", "line 0", "line 1"}) {
		t.Errorf("merged into %+v", got)
	}
}

func TestJSONHasEveryField(t *testing.T) {
	got, err := json.Marshal(Finding{})
	want := `{"id":"","problem":"","severity":"","cause":"","node":"","subject":"","culprit":"","plugin":"","count":0,"since":null,"evidence":[],"fix":"","caused_by":"","silenced":null,"related_changes":[]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAFixSuitsItsPlatform(t *testing.T) {
	steps := []Step{{Say: "On {node}.", Run: "talosctl -n {address} dmesg"}, {Run: "ssh {address} dmesg"}, {Run: "kubectl -n {namespace} get pods"}}
	for target, want := range map[Target]string{
		{Platform: Talos, Node: "cp1", Address: "192.0.2.1", Namespace: "a"}: "# On cp1.\ntalosctl -n 192.0.2.1 dmesg\nkubectl -n a get pods",
		{Platform: NotTalos, Node: "cp1", Namespace: "{node}"}:               "ssh cp1 dmesg\nkubectl -n '{node}' get pods",
		{}: "# On NODE.\ntalosctl -n ADDRESS dmesg\nssh ADDRESS dmesg\nkubectl -n NAMESPACE get pods",
	} {
		if got := target.Script(steps...); got != want {
			t.Errorf("%+v:\n%s\nwant:\n%s", target, got, want)
		}
	}
}

func TestAFixLeadsWithItsCommand(t *testing.T) {
	// An empty want is a fix that stays as it is.
	for fix, want := range map[string]string{
		"# See the disks.\ntalosctl get disks":                          "talosctl get disks\n#   See the disks.",
		"# Read it.\nkubectl logs a\n# Find b.\nkubectl get pod b":      "kubectl logs a\n#   Read it.\n# Find b.\nkubectl get pod b",
		"# Defragment it. It blocks meanwhile.\ntalosctl etcd defrag":   "",
		"# Check the power.\n# See when it reported.\nkubectl get node": "",
		"# See that it is off.\n# Remove it.\nkubectl delete node a":    "",
		"# Read this.\ncat <<'EOF'\na\nEOF":                             "",
		"# Read the console.":                                           "",
		"":                                                              "",
	} {
		// Findings are merged again for a notification, and with those of a bundle.
		if got := Merge(Merge([]Finding{{Fix: fix}}))[0].Fix; got != cmp.Or(want, fix) {
			t.Errorf("%q became %q", fix, got)
		}
	}
}

func TestAQuotedValueIsOneInertWord(t *testing.T) {
	for value, want := range map[string]string{
		"$(echo x) `echo y`; echo z": "$(echo x) `echo y`; echo z",
		"it's\nhere":                 "it's here",
		"--all":                      " --all",
		"~root *":                    "~root *",
	} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+Quote(value)).Output()
		if err != nil || string(got) != "["+want+"]" {
			t.Errorf("%q reaches a command as %s, %v", value, got, err)
		}
	}
}
