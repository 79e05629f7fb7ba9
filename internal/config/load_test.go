package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var testChecks = []string{"apid_ready", "etcd_healthy"}

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "health.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(file, Names{Checks: testChecks, Problems: []string{"apid_down", "rbac_rules_missing"}})
}

const everyKey = `version: 1
expect:
  rbac:
    - {kind: ClusterRole, name: "system:backup"}
    - {kind: RoleBinding, namespace: ops, name: deployer}
  static_pods:
    - name: kube-vip
    - {namespace: edge, name: haproxy, nodes: worker}
  leases:
    - name: cilium-operator-resource-lock
    - {namespace: flux-system, name: source}
ignore:
  nodes: &spare ["*-spare", 7]
  services: [ext-*]
  controllers: [hardware.*]
  manifests: ["99-*"]
  diagnostics: [address-overlap]
  static_pods: *spare
  rbac: [ClusterRole/flannel]
  webhooks: [policy.example.org]
  api_services: [v1beta1.metrics.k8s.io]
  leases: [kube-system/plndr-*]
  checks: [etcd_*]
thresholds:
  etcd_space_ratio: 0.9
  etcd_raft_lag: 50
  etcd_slow_write: 1.5s
  controller_failing: 2m30s
  certificate_expiry: 30d
  lease_transitions: 6
`

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	want := &Config{
		Version: 1,
		Notify:  Default().Notify,
		Expect: Expect{
			RBAC:       []RBACObject{{"ClusterRole", "", "system:backup"}, {"RoleBinding", "ops", "deployer"}},
			StaticPods: []StaticPod{{"kube-system", "kube-vip", ControlPlanes}, {"edge", "haproxy", Workers}},
			Leases:     []Lease{{"kube-system", "cilium-operator-resource-lock"}, {"flux-system", "source"}},
		},
		Ignore: Ignore{
			Nodes: Patterns{"*-spare", "7"}, Services: Patterns{"ext-*"}, Controllers: Patterns{"hardware.*"}, Manifests: Patterns{"99-*"},
			Diagnostics: Patterns{"address-overlap"}, StaticPods: Patterns{"*-spare", "7"}, RBAC: Patterns{"ClusterRole/flannel"},
			Webhooks: Patterns{"policy.example.org"}, APIServices: Patterns{"v1beta1.metrics.k8s.io"},
			Leases: Patterns{"kube-system/plndr-*"}, Checks: Patterns{"etcd_*"},
		},
		Thresholds: Thresholds{0.9, 50, 1500 * time.Millisecond, 150 * time.Second, 30 * 24 * time.Hour, 6},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyKey)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": everyKey, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n"), "UTF-16": utf16, "markers": "---\n" + everyKey + "---\n",
	} {
		got, err := load(t, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestNothingSaidIsTheDefault(t *testing.T) {
	for _, text := range []string{"", "\n", "# nothing yet\n", "---\n", "{}", "ignore:\n  nodes:\nexpect:\n"} {
		got, err := load(t, text)
		if diff := cmp.Diff(Default(), got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestMistakesNameFileLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"version: 1\nignroe: {}":                              "line 2: ignroe: unknown key",
		"expect:\n  leases:\n    - name: a\n      nodes: all": "line 4: expect.leases[0].nodes: unknown key",
		"ignore:\n  nodes: [a]\n  nodes: [b]":                 "line 3: ignore.nodes: duplicate key; it is also on line 2",
		"expect:\n  leases:\n    - name: a\n    - name: a":    "line 4: expect.leases[1]: duplicate entry; it is also on line 3",
		"- a":                                                "line 1: want keys with values",
		"ignore:\n  nodes: w1":                               `line 2: ignore.nodes: want a list`,
		"ignore:\n  nodes:\n    - name: w1":                  "line 3: ignore.nodes[0]: want a single value",
		"ignore:\n  nodes:\n    -\n    - w1":                 "line 3: ignore.nodes[0]: the entry is empty",
		"ignore:\n  <<: {nodes: ['[']}":                      "line 2: ignore.<<: unknown key",
		"thresholds:\n  etcd_lag: 1":                         "line 2: thresholds.etcd_lag: unknown key",
		"thresholds: 1":                                      "line 1: thresholds: want keys with values",
		"thresholds:\n  etcd_raft_lag: [1]":                  "line 2: thresholds.etcd_raft_lag: want a whole number, 1 or more, got more than a single value",
		"expect:\n  leases:\n    name: a":                    "line 3: expect.leases: want a list",
		"expect:\n  leases:\n    - {name: a, namespace: ''}": "line 3: expect.leases[0].namespace: want a namespace",
		"expect:\n  leases:\n    - name: a\n    - {name: a, namespace: kube-system}": "line 4: expect.leases[1]: duplicate entry",
		"ignore:\n  nodes: &a [w1]\nexpect: *a":                                      "expect: want keys with values",
		"ignore:\n  nodes:\n    - ok\n    - 'w[1'":                                   `line 4: ignore.nodes[1]: want a name, or a pattern`,
		"ignore:\n  nodes: ['']":                                                     "line 2: ignore.nodes[0]: want a name",
		"ignore:\n  nodes: [“w1”]":                                                   "line 2: ignore.nodes[0]: want a name",
		"ignore:\n  nodes: [w1\u200b]":                                               `got "w1\u200b"`,
		"ignore:\n  checks: [etcd_helthy]":                                           `line 2: ignore.checks[0]: "etcd_helthy" matches no check; the checks are apid_ready, etcd_healthy`,
		"version: 2":                                                                 `line 1: version: want 1, the only version`,
		"thresholds:\n  etcd_slow_write: 600":                                        `line 2: thresholds.etcd_slow_write: want a duration above zero`,
		"thresholds:\n  controller_failing: -1m":                                     `line 2: thresholds.controller_failing: want a duration above zero`,
		"thresholds:\n  certificate_expiry: 0d":                                      `line 2: thresholds.certificate_expiry: want a duration above zero`,
		"thresholds:\n  etcd_space_ratio: 80":                                        `line 2: thresholds.etcd_space_ratio: want a number above 0 and at most 1`,
		"thresholds:\n  etcd_space_ratio: NaN":                                       `line 2: thresholds.etcd_space_ratio: want a number`,
		"thresholds:\n  etcd_raft_lag: 1.5":                                          `line 2: thresholds.etcd_raft_lag: want a whole number`,
		"thresholds:\n  lease_transitions:":                                          "line 2: thresholds.lease_transitions: want a whole number, 1 or more, got nothing",
		"expect:\n  rbac:\n    - {kind: Secret, name: a}":                            "line 3: expect.rbac[0].kind: want one of ClusterRole,",
		"expect:\n  rbac:\n    - {name: a}":                                          "line 3: expect.rbac[0]: kind is missing",
		"expect:\n  rbac:\n    - {kind: ClusterRole}":                                "line 3: expect.rbac[0]: name is missing",
		"expect:\n  rbac:\n    - {kind: Role, name: a}":                              "line 3: expect.rbac[0]: namespace is missing",
		"expect:\n  rbac: [{kind: ClusterRole, name: a, namespace: b}]":              "line 2: expect.rbac[0]: a ClusterRole has no namespace",
		"expect:\n  static_pods:\n    - nodes: all":                                  "line 3: expect.static_pods[0]: name is missing",
		"expect:\n  static_pods:\n    - {name: a, nodes: masters}":                   "line 3: expect.static_pods[0].nodes: want one of controlplane, worker, all",
		"expect:\n  static_pods:\n    - name: kube-system/a":                         "line 3: expect.static_pods[0].name: want a name",
		"expect:\n  leases:\n    - namespace: a":                                     "line 3: expect.leases[0]: name is missing",
		"silences:\n  - {problem: apid_down}":                                        "line 2: silences[0]: reason is missing",
		"silences:\n  - {reason: noise}":                                             "line 2: silences[0]: it would silence everything",
		"silences:\n  - {problem: apid_dwon, reason: r}":                             "line 2: silences[0].problem: want a problem that the exporter reports",
		"silences:\n  - {node: w1, reason: r, until: 1.3.2027}":                      "line 2: silences[0].until: want a date such as",
		"silences:\n  - {node: w1, reason: r, until: }":                              "line 2: silences[0].until: want a date such as",
		"silences:\n  - {node: w1, reason: r, severity: critcal}":                    "line 2: silences[0].severity: want critical, warning or info",
		"silences:\n  - {nodes: w1, reason: r}":                                      "line 2: silences[0].nodes: unknown key",
		"version: 1\n---\nignore: {}":                                                "line 2: a second document",
		"ignore:\n  nodes: [a\n  services: [b]\n":                                    "line 2: not valid YAML",
		"ignore:\n  nodes:\n    - 'a\n    - b\n":                                     "line 3: not valid YAML",
		"version: 1\n# caf\xe9\nignore: {}\n":                                        "line 2: not UTF-8",
		"version:\u00a01\nignore: {}":                                                "line 1: has a no-break space",
		"```yaml\nversion: 1\n```":                                                   "(remove the Markdown fence)",
		"ignore:\n  nodes:\n\t- a":                                                   "(indent with spaces, not tabs)",
		"ignore:\n\tnodes: []":                                                       "line 2: not valid YAML",
		"version: 1\nignore:\n  nodes: []\n services: []":                            "line 4: not valid YAML",
		"ignore:\n  nodes:\n    - *-spare":                                           "line 3: not valid YAML: unknown anchor '-spare' referenced (put a pattern that starts with * in quotes)",
		"ignore:\n  webhooks:\n    - *.example.org":                                  "(put a pattern that starts with * in quotes)",
		"\x00\x01\x02\x03\x04":                                                       "line 1: not UTF-8 text",
		strings.Repeat("# padding\n", MaxBytes/10+1):                                 "too large",
	} {
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "health.yaml") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestNumbersAreDecimalAndMayBeQuoted(t *testing.T) {
	got, err := load(t, `{"version": "1", "ignore": {"nodes": [!!int w1]}, "thresholds": {"etcd_space_ratio": "0.5", "etcd_raft_lag": 010, "lease_transitions": "7", "certificate_expiry": "1w"}}`)
	if err != nil {
		t.Fatal(err)
	}
	want := Default().Thresholds
	want.EtcdSpaceRatio, want.EtcdRaftLag, want.LeaseTransitions, want.CertificateExpiry = 0.5, 10, 7, 7*24*time.Hour
	if diff := cmp.Diff(want, got.Thresholds); diff != "" {
		t.Error(diff)
	}
}

// Each file would take minutes if the work grew with the square of its size.
func TestLargeFilesTakeLinearTime(t *testing.T) {
	var keys, doubling strings.Builder
	for i := range 80_000 {
		fmt.Fprintf(&keys, "k%d: 1\n", i)
	}
	for i := range 60 {
		fmt.Fprintf(&doubling, "k%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	const expanded = "too large with its aliases"
	for _, test := range []struct{ name, text, want string }{
		{"a short value", "ignore:\n  nodes: [&a w1" + strings.Repeat(",*a", 50_000) + "]", "<nil>"},
		{"a long value", "ignore:\n  nodes: [&a " + strings.Repeat("w", 400_000) + strings.Repeat(",*a", 100_000) + "]", expanded},
		{"doubling", "k0: &a0 x\n" + doubling.String(), expanded},
		{"a cycle", "ignore: &a {nodes: *a}", expanded},
		{"many keys", keys.String(), "line 1: k0: unknown key"},
		{"one key", strings.Repeat("k: 1\n", 100_000), "line 2: k: duplicate key"},
	} {
		start := time.Now()
		_, err := load(t, test.text)
		if took := time.Since(start); !strings.Contains(fmt.Sprint(err), test.want) || took > 20*time.Second {
			t.Errorf("%s: got %v after %v, want %s", test.name, err, took, test.want)
		}
	}
}

func TestExampleInTheManualLoads(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindSubmatch(page)
	if example == nil {
		t.Fatal("the page has no example")
	}
	got, err := load(t, string(example[1]))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Default().Thresholds, got.Thresholds); diff != "" {
		t.Errorf("the example's thresholds are not the defaults:\n%s", diff)
	}
}

func TestWildcardsSpanSlashes(t *testing.T) {
	patterns := Patterns{"99-*", "w?"}
	for name, want := range map[string]bool{"99-https://example.org/a.yaml": true, "w1": true, "w10": false, "a99-": false} {
		if patterns.Match(name) != want {
			t.Errorf("Match(%q) is not %v", name, want)
		}
	}
}

func TestSilenceHoldsThroughItsLastDay(t *testing.T) {
	got, err := load(t, `silences: [{problem: rbac_*, subject: "flannel*", reason: on purpose, until: 2027-03-01}]`)
	if err != nil {
		t.Fatal(err)
	}
	flannel := finding.Labels{Problem: "rbac_rules_missing", Subject: "ClusterRole/flannel"}
	other := finding.Labels{Problem: "rbac_rules_missing", Subject: "ClusterRole/cilium"}
	late := time.Date(2027, 3, 1, 23, 59, 0, 0, time.UTC)
	if got.Silences.Find(flannel, late) == nil || got.Silences.Find(flannel, late.Add(time.Minute)) != nil || got.Silences.Find(other, late) != nil {
		t.Errorf("got %+v", got.Silences)
	}
}
