package cause

import (
	"archive/zip"
	"bufio"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

type logSample struct {
	match         func([]byte) (Line, bool)
	cause         finding.Cause
	subject, line string
}

// logSamples reads testdata/logs: a [cause subject] heading, then the lines that
// show it. Those under [] show nothing.
func logSamples(t testing.TB) []logSample {
	var all []logSample
	for name, match := range map[string]func([]byte) (Line, bool){
		"etcd": EtcdLog.Match, "kubelet": KubeletLog.Match, "service": ServiceLog.Match, "container": ContainerLog.Match, "kernel": KernelLog.Match, "talos": TalosLog.Match,
		"any": func(line []byte) (Line, bool) { return MatchAny(string(line)) },
	} {
		text, err := os.ReadFile(filepath.Join("testdata", "logs", name+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		s := logSample{match: match}
		for s.line = range strings.SplitSeq(strings.TrimSpace(string(text)), "\n") {
			if s.line[0] == '[' && strings.IndexByte(s.line, ']') == len(s.line)-1 {
				cause, subject, _ := strings.Cut(strings.Trim(s.line, "[]"), " ")
				s.cause, s.subject = finding.Cause(cause), subject
			} else {
				all = append(all, s)
			}
		}
	}
	return all
}

func TestMatch(t *testing.T) {
	for _, s := range logSamples(t) {
		got, _ := s.match([]byte(s.line))
		if got.Cause != s.cause || got.Subject != s.subject {
			t.Errorf("got [%s %s], want [%s %s]: %s", got.Cause, got.Subject, s.cause, s.subject, s.line)
		}
		if s.cause != "" && got.Rank() < 0 {
			t.Errorf("%s is not a cause of the family %s: %s", got.Cause, got.Family, s.line)
		}
	}
}

func TestMatchGivesTheTimeAndAReadableMessageWithNoSecret(t *testing.T) {
	const message = "pull failed: https://[redacted]@example.org"
	for _, line := range []string{
		`192.0.2.4: {"ts":1772625600000,"caller":"a.go:1","msg":"pull failed","err":"https://me:hunter2@example.org"}`,
		`cp1: {"level":"error","ts":"2026-03-04T12:00:00Z","msg":"pull failed","error":"https://me:hunter2@example.org","stacktrace":"a"}`,
		`2026-03-04T12:00:00Z stderr F E0304 12:00:00.000000       1 a.go:1] "pull failed" err="https://me:hunter2@example.org"`,
		`time="2026-03-04T12:00:00Z" level=error msg="pull failed" error="https://me:hunter2@example.org" subsys=a`,
		"2026-03-04T12:00:00.000Z \x1b[31mERROR\x1b[0m pull failed {\"component\": \"a\", \"error\": \"https://me:hunter2@example.org\"}\r",
	} {
		if got, _ := ContainerLog.Match([]byte(line)); got.Message != message || !got.Time.Equal(noon.Truncate(time.Second)) {
			t.Errorf("got %q at %s from %s", got.Message, got.Time, line)
		}
	}
}

// The index may only spare a rule that would not have matched.
func FuzzRuleSet(f *testing.F) {
	for _, s := range logSamples(f) {
		f.Add(s.line)
	}
	sets := []*ruleSet{kernelRules(), talosRules(), imageRules(), lastWords(), anyRules()}
	for _, program := range programs {
		sets = append(sets, program().rules)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for log := range TalosLog + 1 {
			log.Read(line)
		}
		text := normalize(ParseRecord(line).Message())
		for _, set := range sets {
			expectAsWithoutIndex(t, set, text)
		}
	})
}

func expectAsWithoutIndex(t *testing.T, set *ruleSet, text string) {
	var want *logRule
	for i := len(set.rules) - 1; i >= 0; i-- {
		if p := set.rules[i].pattern; (p.expr == nil && p.matches(text)) || (p.expr != nil && p.expr.MatchString(text)) {
			want = &set.rules[i]
		}
	}
	if got := set.find(text); got != want {
		t.Errorf("the shortcuts find %+v, want %+v", got, want)
	}
}

// A healthy log must give no verdict at any point. The project's own is always
// read, and real ones are if they are there.
func TestHealthyLogsNameNoCause(t *testing.T) {
	boot, err := os.Open("testdata/logs/healthy-boot.txt")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = boot.Close() }()
	expectNoVerdict(t, "kubelet.log", boot)
	bundles, _ := filepath.Glob("../../../shared/bundles/healthy*.zip")
	for _, name := range bundles {
		bundle, err := zip.OpenReader(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range bundle.File {
			// A container that has exited did fail, if only while the node booted.
			if path.Ext(file.Name) == ".log" && !strings.HasSuffix(file.Name, "-exited.log") {
				log, err := file.Open()
				if err != nil {
					t.Fatal(err)
				}
				expectNoVerdict(t, file.Name, log)
			}
		}
		_ = bundle.Close()
	}
}

func expectNoVerdict(t *testing.T, name string, r io.Reader) {
	log := LogOf(strings.TrimSuffix(path.Base(name), ".log"))
	if strings.Contains(name, "kubernetes-logs") {
		log = ContainerLog
	}
	var kept []Line
	lines := bufio.NewScanner(r)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		if line, ok := log.Match(lines.Bytes()); ok {
			kept = Keep(kept, line)
			if got, found := Verdict(kept, line.Time); found {
				t.Errorf("%s gives %s: %s", name, got.Cause, got.Message)
				return
			}
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for name, line := range map[string]string{
		"routine": `{"ts":1772625600250.1,"caller":"kubelet/kubelet.go:2556","msg":"SyncLoop (PLEG): event for pod","v":0,"pod":{"name":"web-6f7d","namespace":"shop"}}`,
		"error":   `{"ts":1772625600250.1,"caller":"kubelet/status.go:107","msg":"Unable to register node with API server","err":"Post \"https://127.0.0.1:7445/api/v1/nodes\": EOF"}`,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				KubeletLog.Match([]byte(line))
			}
		})
	}
}
