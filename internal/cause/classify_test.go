package cause

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

type sample struct {
	family  Family
	cause   finding.Cause
	message string
}

// samples reads testdata/FAMILY.txt: a [cause] heading, then a message a line.
// NAME stands for an object's name.
func samples(t testing.TB) []sample {
	var all []sample
	for family := range forms {
		text, err := os.ReadFile(filepath.Join("testdata", string(family)+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		var cause finding.Cause
		for lines := bufio.NewScanner(strings.NewReader(string(text))); lines.Scan(); {
			switch line := lines.Text(); {
			case line == "":
			case line[0] == '[' && !strings.Contains(line, " "):
				cause = finding.Cause(strings.Trim(line, "[]"))
			default:
				all = append(all, sample{family, cause, line})
			}
		}
	}
	return all
}

// forms are the ways that a message of each family arrives.
var forms = map[Family][]string{
	SandboxMessage: {
		"%s",
		"(combined from similar events): Failed to create pod sandbox: rpc error: code = Unknown desc = %s",
		`failed to "CreatePodSandbox" for "NAME_NAME(5d1c)" with CreatePodSandboxError: "Failed to create sandbox for pod \"NAME_NAME(5d1c)\": rpc error: code = Unknown desc = %s"`,
		`rpc error: code = Unknown desc = %s, failed to clean up sandbox container "5d1c": no space left on device`,
	},
	MirrorMessage:     {"%s"},
	ControllerMessage: {"%s", `2 error(s) occurred:\n\t%s\n\ttimeout`},
	WebhookMessage:    {"%s", `Internal error occurred: failed calling webhook "NAME.example.org": failed to call webhook: %s`},
}

func TestClassify(t *testing.T) {
	misleading := []string{"shop", "unauthorized", "x509", "iptables", "timeout", "eof", "forbidden", "tls", "no-space-left-on-device", "pause", "cgroup", "enospc-test", "subnet.env", "networkpluginnotready"}
	for _, s := range samples(t) {
		for _, form := range forms[s.family] {
			for _, name := range misleading {
				message := strings.ReplaceAll(strings.Replace(form, "%s", s.message, 1), "NAME", name)
				if got := Classify(s.family, message); got != s.cause {
					t.Errorf("got %s, want %s: %s", got, s.cause, message)
					break
				}
			}
		}
	}
}

func TestClassifyIgnoresQuotingAndCase(t *testing.T) {
	respell := []*strings.Replacer{
		strings.NewReplacer(`"`, `\\\"`),
		strings.NewReplacer(`"`, `\x5c"`),
		strings.NewReplacer(`"`, "'"),
		strings.NewReplacer(` "`, " “", `"`, "”"),
		strings.NewReplacer(" ", "\r\n   "),
		strings.NewReplacer(" ", " \x1b[1;31m"),
	}
	for _, s := range samples(t) {
		spellings := []string{strings.ToUpper(s.message)}
		for _, r := range respell {
			spellings = append(spellings, r.Replace(s.message))
		}
		for _, message := range spellings {
			if got := Classify(s.family, message); got != s.cause {
				t.Errorf("got %s, want %s: %q", got, s.cause, message)
			}
		}
	}
}

func TestClassifyWithNoMessage(t *testing.T) {
	if got := Classify(MirrorMessage, " \n"); got != finding.Unknown {
		t.Errorf("got %s, want unknown", got)
	}
}

func TestClassifyReadsOnlyTheEndsOfAHugeMessage(t *testing.T) {
	padding := strings.Repeat("123 34 99 ", 50_000)
	const reason = " no space left on device "
	for message, want := range map[string]finding.Cause{
		reason + padding:           NoSpace,
		padding + reason:           NoSpace,
		padding + reason + padding: finding.Other,
	} {
		if got := Classify(SandboxMessage, message); got != want {
			t.Errorf("reason at byte %d: got %s, want %s", strings.Index(message, reason), got, want)
		}
	}
}

func TestEveryCauseIsCompleteAndTested(t *testing.T) {
	// No message shows these: the state of a service does.
	tested := map[finding.Cause]bool{ImagePullPending: true, StartAbandoned: true}
	for _, s := range logSamples(t) {
		tested[s.cause] = true
	}
	all := samples(t)
	for family, table := range Causes {
		_, hasSamples := forms[family]
		for i, entry := range table {
			if entry.Cause == finding.Other && i != len(table)-1 {
				t.Errorf("%s does not end with other", family)
			}
			if entry.Meaning == "" || (len(entry.Steps) == 0 && entry.Cause != finding.Other) {
				t.Errorf("%s/%s lacks a meaning or a fix", family, entry.Cause)
			}
			if !slices.ContainsFunc(all, func(s sample) bool { return s.family == family && s.cause == entry.Cause }) && (hasSamples || !tested[entry.Cause]) {
				t.Errorf("%s/%s has no message in testdata", family, entry.Cause)
			}
			for _, step := range entry.Steps {
				if comment := (finding.Target{}).Script(say(step.Say)); strings.ContainsAny(comment, "'\"`$;|<>&()!*?{}") {
					t.Errorf("%s/%s: a shell could act on the comment %q", family, entry.Cause, comment)
				}
			}
			for _, expr := range slices.Concat(entry.Patterns, entry.Transient) {
				if p := compile(expr); p.needs.empty() {
					t.Errorf("%s/%s: %q holds no word to look for first, so it would run on every message", family, entry.Cause, expr)
				}
			}
		}
	}
}

func FuzzClassify(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		for family, rules := range familyRules {
			Classify(family, message)
			expectAsWithoutIndex(t, rules(), normalize(message))
		}
		if plugin := Plugin(message); plugin != "" && plugin != OtherPlugin && !slices.Contains(knownPlugins, plugin) {
			t.Errorf("plugin %q is not on the closed list", plugin)
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	all := samples(b)
	for i := 0; b.Loop(); i++ {
		s := all[i%len(all)]
		Classify(s.family, s.message)
	}
}

func BenchmarkClassifyMegabyte(b *testing.B) {
	message := strings.Repeat(`plugin type="x" failed (add): failed to dial unix code = pool status `, 15_000)
	for b.Loop() {
		Classify(SandboxMessage, message)
	}
}
