package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var now = time.Date(2030, 3, 4, 10, 30, 0, 0, time.UTC)

func missingMirror(node string) finding.Finding {
	return finding.Finding{
		Labels: finding.Labels{
			Problem: "mirror_pod_missing", Severity: finding.Warning, Cause: cause.LimitRange,
			Node: node, Subject: "kube-apiserver-" + node, Culprit: "LimitRange/kube-system/small",
		},
		Since: now.Add(-10 * time.Minute), Evidence: []string{"refused on " + node}, Fix: "# Look.\nkubectl get pod kube-apiserver-" + node,
	}
}

func bare(problem finding.Problem, severity finding.Severity, node, subject string) finding.Finding {
	return finding.Finding{Labels: finding.Labels{Problem: problem, Severity: severity, Node: node, Subject: subject}}
}

func resultOf(findings ...finding.Finding) Result {
	return Result{Findings: collector.Catalogue.Merge(findings)}
}

func text(t *testing.T, r Result, options TextOptions) string {
	t.Helper()
	var out bytes.Buffer
	if err := r.Text(&out, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	stuck := bare("sandbox_failing", finding.Critical, "w1", "")
	stuck.Count, stuck.Plugin = 7, "flannel"
	r := resultOf(missingMirror("cp2"), stuck, missingMirror("cp1"))
	r.Unchecked = []finding.Unchecked{
		{Collector: "etcd", Node: "cp3", Reason: "apid is down"},
		{Collector: "machine", Node: "cp3", Reason: "apid is down"},
		{Collector: "rbac", Reason: "forbidden"},
		{Collector: "apiserver", Reason: "needs two samples", Skipped: true},
	}
	sandbox, mirror := collector.Catalogue.Find("sandbox_failing"), collector.Catalogue.Find("mirror_pod_missing")
	noCause, _ := collector.Catalogue.Find("sandbox_failing").Cause(finding.Unknown)
	limitRange, _ := collector.Catalogue.Find("mirror_pod_missing").Cause(cause.LimitRange)
	want := fmt.Sprintf(`CRITICAL  %s (sandbox_failing)
  Where     w1
  Why       %s (unknown)
  Plugin    flannel
  Impact    %s
  Count     7

WARNING   %s (mirror_pod_missing)
  Where     kube-apiserver on 2 nodes: cp1, cp2
  Why       %s (limit_range)
  Culprit   LimitRange/kube-system/small
  Impact    %s
  Since     2030-03-04 10:20:00 UTC (10m ago)
  Evidence  cp1: refused on cp1
  Fix for cp1 (--output json has that of each node):
# Look.
kubectl get pod kube-apiserver-cp1

NOT CHECKED
  rbac: forbidden
  etcd, machine on cp3: apid is down

Skipped
  apiserver: needs two samples

2 findings: 1 critical, 1 warning. Not everything could be checked. The end.
`, sandbox.Title, noCause.Meaning, sandbox.Impact, mirror.Title, limitRange.Meaning, mirror.Impact)
	if diff := cmp.Diff(want, text(t, r, TextOptions{Now: now, Scope: "The end."})); diff != "" {
		t.Error(diff)
	}

	coloured := text(t, r, TextOptions{Now: now, Scope: "The end.", Colour: true})
	if plain := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, ""); coloured == want || plain != want {
		t.Errorf("colour should add codes, and change nothing else:\n%s", coloured)
	}
}

func TestOnlyTheNodeIsFolded(t *testing.T) {
	otherCulprit := missingMirror("cp2")
	otherCulprit.Culprit = "LimitRange/kube-system/other"
	for name, test := range map[string]struct {
		findings []finding.Finding
		want     int
	}{
		"nodes":               {[]finding.Finding{missingMirror("cp1"), missingMirror("cp2"), missingMirror("cp3")}, 1},
		"the node as subject": {[]finding.Finding{bare("cni_agent_down", finding.Warning, "a", "a"), bare("cni_agent_down", finding.Warning, "b", "b")}, 1},
		"members":             {[]finding.Finding{bare("full", finding.Warning, "a", "8e9e05c52164694d"), bare("full", finding.Warning, "b", "91bc3c398fb3c146")}, 1},
		"addresses":           {[]finding.Finding{bare("down", finding.Warning, "a", "192.0.2.1:6443"), bare("down", finding.Warning, "b", "[2001:db8::1]:6443")}, 1},
		"culprits":            {[]finding.Finding{missingMirror("cp1"), otherCulprit}, 2},
		"subjects":            {[]finding.Finding{bare("rbac_object_missing", finding.Warning, "", "Role/a/b"), bare("rbac_object_missing", finding.Warning, "", "Role/a/c")}, 2},
		"a node and none":     {[]finding.Finding{bare("addon_not_ready", finding.Warning, "", "coredns"), bare("addon_not_ready", finding.Warning, "a", "coredns")}, 2},
	} {
		if got := len(first(incidents(collector.Catalogue.Merge(test.findings)))); got != test.want {
			t.Errorf("%s: %d entries, want %d", name, got, test.want)
		}
	}
}

func TestTextStaysShortOnAHugeCluster(t *testing.T) {
	var r Result
	for i := range 5000 {
		node := fmt.Sprintf("n%04d", i)
		f := missingMirror(node)
		f.Evidence = []string{fmt.Sprint("attempt ", i)}
		r.Findings = append(r.Findings, f)
		r.Unchecked = append(r.Unchecked, finding.Unchecked{Collector: "etcd", Node: node, Reason: "no route to " + node})
	}
	got := text(t, r, TextOptions{})
	if len(got) > 4000 || !strings.Contains(got, "on 5000 nodes: n0000,") || !strings.Contains(got, "n0011 and 4988 more") || !strings.Contains(got, "and 4975 more, which") {
		t.Error(got)
	}
}

func TestFixRunsAsPrintedOnANarrowTerminal(t *testing.T) {
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("no POSIX shell")
	}
	document := "kind: Role\nrules:\n  - verbs: [" + strings.Repeat("get, ", 30) + "list]\n"
	f := bare("rbac_object_missing", finding.Warning, "", "Role/a/b")
	f.Fix = "# Restore it.\ncat <<'EOF'\n" + document + "EOF\necho done"
	prose, printed, _ := strings.Cut(text(t, resultOf(f), TextOptions{Width: 60}), "  Fix:\n")
	printed, _, _ = strings.Cut(printed, "\n\n")
	if got, err := exec.Command(shell, "-c", printed).CombinedOutput(); err != nil || string(got) != document+"done\n" {
		t.Errorf("%v: %s", err, got)
	}
	for line := range strings.Lines(prose) {
		if len(line) > 61 {
			t.Errorf("not wrapped: %s", line)
		}
	}
}

func TestNothingFromAClusterDrivesTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\x07\x1b[2J\r\u009b\u202e\xffb"
	f := bare("sandbox_failing", finding.Warning, hostile, hostile)
	f.Culprit, f.Evidence, f.Fix = hostile, []string{hostile}, "echo "+hostile
	if got := text(t, resultOf(f), TextOptions{}); strings.ContainsAny(got, "\x1b\x07\r\u009b\u202e") || strings.Contains(got, "\xff") {
		t.Errorf("%q", got)
	}
}

func TestJSONHasEveryField(t *testing.T) {
	full := resultOf(bare("sandbox_failing", finding.Info, "", ""))
	full.Unchecked = []finding.Unchecked{{Collector: "etcd"}}
	for want, r := range map[string]Result{
		`{"cluster":"","findings":[],"unchecked":[]}`: {},
		`{"cluster":"","findings":[{"id":"c3be7578113d01ed","problem":"sandbox_failing","severity":"info","cause":"unknown","node":"","subject":"","culprit":"","plugin":"",` +
			`"count":1,"since":null,"evidence":[],"fix":"","caused_by":"","silenced":null,"related_changes":[]}],"unchecked":[{"collector":"etcd","node":"","reason":"","skipped":false}]}`: full,
	} {
		var out, compact bytes.Buffer
		if err := r.JSON(&out); err != nil {
			t.Fatal(err)
		}
		if err := json.Compact(&compact, out.Bytes()); err != nil || compact.String() != want {
			t.Errorf("%v\n got %s\nwant %s", err, &compact, want)
		}
	}
}

func first(current, _ []*entry) []*entry { return current }
