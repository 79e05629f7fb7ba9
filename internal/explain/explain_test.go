package explain

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func explain(t testing.TB, text string) []finding.Finding {
	t.Helper()
	e := New()
	if err := e.Read("paste", strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	return e.Findings()
}

// summary is a line for each finding, with the labels that are set.
func summary(findings []finding.Finding) []string {
	var lines []string
	for _, f := range findings {
		line := fmt.Sprintf("%s %s %s x%d", f.Severity, f.Problem, f.Cause, f.Count)
		for _, label := range [][2]string{{"subject", f.Subject}, {"plugin", f.Plugin}, {"node", f.Node}} {
			if label[1] != "" {
				line += " " + label[0] + "=" + label[1]
			}
		}
		if !f.Since.IsZero() {
			line += " since=" + f.Since.Format("2006-01-02T15:04:05")
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

// A paste is a file in testdata: the text, then "-- findings --" and their
// summary, then "-- shows --" and lines that the evidence or a fix must hold.
type paste struct {
	name, text      string
	findings, shows []string
}

func pastes(t testing.TB) []paste {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pastes: %v", err)
	}
	lines := func(text string) []string {
		return slices.Collect(strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }))
	}
	var all []paste
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text, expected, _ := strings.Cut(string(data), "-- findings --\n")
		findings, shows, _ := strings.Cut(expected, "-- shows --\n")
		all = append(all, paste{filepath.Base(path), text, slices.Sorted(slices.Values(lines(findings))), lines(shows)})
	}
	return all
}

func TestPastes(t *testing.T) {
	for _, p := range pastes(t) {
		t.Run(p.name, func(t *testing.T) {
			findings := explain(t, p.text)
			if diff := cmp.Diff(p.findings, summary(findings)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			var shown string
			for _, f := range findings {
				shown += strings.Join(f.Evidence, "\n") + "\n" + f.Fix + "\n"
			}
			for _, want := range p.shows {
				if !strings.Contains(shown, want) {
					t.Errorf("%q is not in:\n%s", want, shown)
				}
			}
		})
	}
}

func TestHowAPasteIsSavedChangesNothing(t *testing.T) {
	eachLine := func(before, after string) func(string) string {
		return func(text string) string { return before + strings.ReplaceAll(text, "\n", after+"\n"+before) }
	}
	for name, save := range map[string]func(string) string{
		"CRLF":            eachLine("", "\r"),
		"CR":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"runs of NUL":     eachLine(strings.Repeat("\x00", 4096), ""),
		"BOM":             func(text string) string { return "\uFEFF" + text },
		"coloured":        eachLine("\x1b[0;33m", "\x1b[m\x1b[K"),
		"padded":          eachLine("", "   "),
		"no-break spaces": func(text string) string { return strings.ReplaceAll(text, " ", "\u00a0") },
		"quoted":          eachLine("> ", ""),
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	} {
		for _, p := range pastes(t) {
			if diff := cmp.Diff(explain(t, p.text), explain(t, save(p.text))); diff != "" {
				t.Errorf("%s, %s (-plain +saved):\n%s", p.name, name, diff)
			}
		}
	}
}

// wrap breaks lines at a width, in the middle of words or between them.
func wrap(text string, width int, atSpaces bool) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		for len(line) > width+1 {
			cut, skip := width, 0
			if atSpaces {
				if cut, skip = strings.LastIndexByte(line[:width+1], ' '), 1; cut < 1 {
					cut = strings.IndexAny(line[1:], " \n") + 1
				}
			}
			out.WriteString(line[:cut] + "\n")
			line = line[cut+skip:]
		}
		out.WriteString(line)
	}
	return out.String()
}

// diagnoses are what wrapping must not change.
func diagnoses(findings []finding.Finding) []string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprint(f.Problem, " ", f.Cause, " ", f.Subject, " ", f.Plugin))
	}
	return slices.Sorted(slices.Values(lines))
}

// logs are the pastes that have one entry a line.
func logs(t testing.TB) []paste {
	return slices.DeleteFunc(pastes(t), func(p paste) bool {
		return !slices.Contains([]string{"events-table.txt", "describe.txt", "dmesg.txt", "kubelet-json.txt", "apiserver.txt"}, p.name)
	})
}

func TestWrappedLines(t *testing.T) {
	for _, p := range logs(t) {
		want := diagnoses(explain(t, p.text))
		for width := 72; width <= 240; width++ {
			for _, atSpaces := range []bool{false, true} {
				if diff := cmp.Diff(want, diagnoses(explain(t, wrap(p.text, width, atSpaces)))); diff != "" {
					t.Errorf("%s at %d columns, at spaces %t (-want +got):\n%s", p.name, width, atSpaces, diff)
				}
			}
		}
	}
}

func TestLostNewlines(t *testing.T) {
	for _, p := range logs(t) {
		if diff := cmp.Diff(diagnoses(explain(t, p.text)), diagnoses(explain(t, strings.ReplaceAll(p.text, "\n", " ")))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", p.name, diff)
		}
	}
}

const (
	routineEntry = "I0304 12:00:00.250000       1 handler.go:288] Adding GroupVersion example.org v1 to ResourceManager "
	webhookEntry = `W0304 12:00:01.000000       1 dispatcher.go:210] Failed calling webhook, failing open a.example.org: ` +
		`failed calling webhook "a.example.org": failed to call webhook: Post "https://a.b.svc:443/": no endpoints available for service "a" `
)

func TestLinesPastTheLimitLoseNothing(t *testing.T) {
	const repeats = 12_000
	event := `{"involvedObject":{"name":"web"},"message":"Failed to create pod sandbox: open /run/flannel/subnet.env: no such file or directory","type":"Warning","note2":"` + routineEntry[25:] + `"},`
	for name, text := range map[string]string{
		"klog": strings.Repeat(routineEntry+webhookEntry, repeats),
		"JSON": `{"items":[` + strings.Repeat(event, repeats),
	} {
		if findings := explain(t, text); len(text) < 2*MaxLine || len(findings) != 1 || findings[0].Count != repeats {
			t.Errorf("%s, %d bytes: got %v, want one finding with a count of %d", name, len(text), summary(findings), repeats)
		}
	}
}

func TestInputsFoldTogether(t *testing.T) {
	e := New()
	for want := 1; want <= 2; want++ {
		if err := e.Read("log", strings.NewReader(webhookEntry)); err != nil {
			t.Fatal(err)
		}
		if findings := e.Findings(); len(findings) != 1 || findings[0].Count != want {
			t.Errorf("after %d inputs: %v", want, summary(findings))
		}
	}
}

func TestReadErrors(t *testing.T) {
	var many strings.Builder
	for i := range MaxFindings + 1 {
		fmt.Fprintf(&many, "failed calling webhook \"w%d.example.org\": EOF\n", i)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := io.WriteString(packer, many.String()); errors.Join(err, packer.Close()) != nil {
		t.Fatal("packing failed")
	}
	for want, r := range map[error]io.Reader{
		ErrNotText:         &packed,
		io.ErrClosedPipe:   iotest.ErrReader(io.ErrClosedPipe),
		ErrTooManyFindings: strings.NewReader(many.String()),
	} {
		if err := New().Read("node.log", r); !errors.Is(err, want) || !strings.Contains(err.Error(), "node.log") {
			t.Errorf("got %v, want %v with the name", err, want)
		}
	}
}

func TestSandboxErrorsWithoutTheUsualWords(t *testing.T) {
	for text, want := range map[string]finding.Cause{
		"Warning  FailedCreatePodSandBox  9s  kubelet, w1  Failed create pod sandbox.":                    finding.Other,
		`rpc error: code = Unknown desc = failed to get network status for sandbox "9c": exit status 1`:   finding.Other,
		`I0102 03:04:05.000006 7 cni.go:240] "Unable to update cni config" err="no networks found in /x"`: cause.CNINotInitialized,
	} {
		if got := explain(t, text); len(got) != 1 || got[0].Cause != want {
			t.Errorf("got %q, want %s: %s", summary(got), want, text)
		}
	}
}

func TestEveryMarkerIsFound(t *testing.T) {
	for i, marker := range markers {
		var wanted markerSet
		wanted.add(uint8(i))
		if m := findMarks([]byte(strings.ToUpper(marker.phrase))); !m.found.overlaps(wanted) {
			t.Errorf("%q is not found: is it too short, or are there too many?", marker.phrase)
		}
	}
}

func TestSecretsAreNotShown(t *testing.T) {
	findings := explain(t, `[talos] controller failed {"controller": "k8s.ExtraManifestController", "error": `+
		`"error downloading \"https://me:hunter2@example.org/a.yaml?sig=hunter2\" for bootstrap-token-hunter"}`)
	if shown := fmt.Sprint(findings); len(findings) != 1 || strings.Contains(shown, "hunter") {
		t.Errorf("got %s", shown)
	}
}

func FuzzRead(f *testing.F) {
	for _, p := range pastes(f) {
		f.Add(p.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e := New()
		if err := e.Read("fuzz", strings.NewReader(text)); err != nil && !errors.Is(err, ErrNotText) {
			t.Fatal(err)
		}
		for _, f := range e.Findings() {
			if _, listed := collector.Catalogue.Find(f.Problem).Cause(f.Cause); !listed || f.Count < 1 || f.Fix == "" {
				t.Errorf("incomplete finding: %+v", f)
			}
			if strings.ContainsAny(f.Subject+f.Node+f.Plugin, " \"'$`;\n") {
				t.Errorf("free text in a label: %+v", f.Labels)
			}
		}
	})
}

func TestErrorsWithoutTheirPrefix(t *testing.T) {
	for line, want := range map[string]finding.Cause{
		`failed to setup network: setup NS network: failed to add route to 192.0.2.9/32: file exists`:               cause.HostNetworkSetup,
		`Failed to generate sandbox config for pod "web_shop(1)": open /run/resolv.conf: no such file or directory`: cause.ResolvConfMissing,
		`error reserving pod name k8s_web_shop_1_0 for id 9c41e07b: name is reserved`:                               cause.RuntimeUnresponsive,
		`runc create failed: expected cgroupsPath to be of format "slice:prefix:name"`:                              cause.RuntimeCreateFailed,
		`Failed to setup network for pod "web_shop(1)" using network plugins "cni": exit status 2`:                  finding.Other,
		// Any container can fail like this, and taking a network down stops no pod.
		`failed to create containerd task: OCI runtime create failed: exec: "run": not found in $PATH`: "",
		`Error deleting network: netplugin failed: dial unix /run/agent.sock: connection refused`:      "",
	} {
		var got finding.Cause
		for _, f := range explain(t, line) {
			got += f.Cause
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

// A paste has no state, so a link may not count on any.
func TestLinksNeedNoCluster(t *testing.T) {
	for _, problem := range collector.Catalogue {
		for _, entry := range append(problem.AllCauses(), finding.NoEvidence) {
			findings := []finding.Finding{{Labels: finding.Labels{Problem: problem.ID, Cause: entry.Cause, Subject: "a"}}}
			for _, l := range problem.Explains {
				for _, effect := range l.Effects {
					for _, why := range append([]finding.Cause{finding.Unknown}, l.Causes...) {
						findings = append(findings, finding.Finding{Labels: finding.Labels{Problem: effect, Cause: why, Subject: "b"}})
					}
				}
			}
			link(findings)
		}
	}
	findings := explain(t, `192.0.2.4   1111aaaa2222bbbb   NOSPACE
[talos] controller failed {"controller": "k8s.NodeApplyController", "error": "etcdserver: mvcc: database space exceeded"}`)
	if len(findings) != 2 || findings[0].Problem != "etcd_alarm" || findings[1].CausedBy != findings[0].ID {
		t.Errorf("got %+v", findings)
	}
}

func TestUnrecognisedErrorsAreQuoted(t *testing.T) {
	e := New()
	text := "I0304 12:00:00.000000 1 a.go:1] starting\nE0304 12:00:01.000000 1 a.go:2] the widget broke, password=hunter2\nI0304 12:00:02.000000 1 a.go:3] done\n"
	if err := e.Read("paste", strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	if lines := e.Unrecognised(); len(e.Findings()) > 0 || len(lines) != 1 || !strings.HasPrefix(lines[0], "the widget broke") || strings.Contains(lines[0], "hunter2") {
		t.Errorf("got %q and %q", lines, summary(e.Findings()))
	}
}
