package page

import (
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/collector/health"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
	"github.com/taloshealthexporter/talos-health-exporter/internal/server"
)

var (
	desktop = device{1100, "light"}
	phone   = device{375, "dark"}
	devices = []device{desktop, {1100, "dark"}, {375, "light"}, phone}
)

// fakeMonitor stands in for a cluster that says what no real one would let it.
type fakeMonitor struct {
	prometheus.Collector
	report atomic.Pointer[check.Report]
}

func (f *fakeMonitor) Report() *check.Report { return f.report.Load() }

type noNotifier struct{ prometheus.Collector }

func (noNotifier) Scraped()                      {}
func (noNotifier) Healthy() bool                 { return true }
func (noNotifier) Deliveries() []report.Delivery { return nil }

func serve(t *testing.T, r *check.Report) (*fakeMonitor, *httptest.Server) {
	t.Helper()
	m := &fakeMonitor{Collector: prometheus.NewRegistry()}
	m.report.Store(r)
	handler, err := server.Handler(server.Options{Monitor: m, Notifier: noNotifier{prometheus.NewRegistry()}, Findings: server.Loopback, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return m, s
}

// serveEverywhere serves a page that has this text in every place that a cluster can fill.
func serveEverywhere(t *testing.T, text string) string {
	t.Helper()
	r := &check.Report{
		Time: time.Now(), Nodes: []string{text},
		Unchecked: []finding.Unchecked{{Collector: "etcd", Node: text, Reason: text}, {Collector: "cni", Reason: text, Skipped: true}},
		Sources:   []check.SourceState{{Source: "talos", Input: "endpoints", Problem: text}, {Source: "kubernetes", Input: "nodes", FreshAt: time.Now()}},
	}
	for _, severity := range finding.Severities {
		r.Findings = append(r.Findings, finding.Finding{
			Labels: finding.Labels{Problem: "sandbox_failing", Severity: severity, Cause: finding.Cause(text), Node: text, Subject: "a" + text, Culprit: text, Plugin: text},
			Leads:  []finding.Event{{Summary: text}}, Evidence: []string{text}, Fix: "# " + text + "\ncat <<'EOF'\n  " + text + "\nEOF",
		})
		r.History.Events = append(r.History.Events, finding.Event{Kind: finding.Flapping, Severity: severity, Count: 2, Summary: text})
	}
	verdicts := []check.Verdict{check.Passing, check.Failing, check.Undecided, check.Skipped}
	for i, name := range health.Names() {
		verdict := verdicts[i%len(verdicts)]
		r.Health = append(r.Health, check.Health{Name: name, Verdict: verdict, Nodes: map[string]check.Verdict{text: verdict}})
	}
	_, s := serve(t, r)
	return s.URL + "/"
}

const allTags = `[...document.querySelectorAll(':not(pre > code)')].map(e => e.tagName + e.getAttributeNames())`

func TestHostileTextStaysText(t *testing.T) {
	const hostile = `"'></title></pre></style><script>window.ran=1</script><img src=/bait onerror=window.ran=1><a href=/bait>&lt;{{.}}<!--`
	b := newBrowser(t)
	// Escaping must hold without the policy's help.
	b.call("Page.setBypassCSP", params{"enabled": true}, nil)
	b.open(serveEverywhere(t, "harmless"), desktop)
	harmless := evaluate[[]string](b, allTags)
	places := strings.Count(evaluate[string](b, `document.body.innerText`), "harmless")

	url := serveEverywhere(t, hostile)
	b.hurry()
	b.open(url, desktop)
	b.awaitUpdate()
	if tags := evaluate[[]string](b, allTags); !slices.Equal(tags, harmless) || evaluate[bool](b, `'ran' in window`) {
		t.Errorf("the text became markup: %v", tags)
	}
	if got := strings.Count(evaluate[string](b, `document.body.innerText`), hostile); got != places || places == 0 {
		t.Errorf("the text is shown in %d places, want %d", got, places)
	}
	copied := evaluate[string](b, `getSelection().selectAllChildren(document.querySelector('pre')), getSelection().toString()`)
	if want := "# " + hostile + "\ncat <<'EOF'\n  " + hostile + "\nEOF"; copied != want {
		t.Errorf("the fix is copied as %q, want %q", copied, want)
	}
	if !slices.Equal(slices.Compact(b.requests), []string{url}) {
		t.Errorf("the page asked for %v", b.requests)
	}
}

func TestPolicyAllowsOnlyWhatIsThePagesOwn(t *testing.T) {
	b := newBrowser(t)
	b.open(serveEverywhere(t, "harmless"), desktop)
	if evaluate[string](b, `getComputedStyle(document.querySelector('header')).display`) != "flex" {
		t.Error("the style sheet is not applied")
	}
	if evaluate[bool](b, `document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'})), 'ran' in window`) {
		t.Error("an injected script ran")
	}
	if evaluate[bool](b, `fetch('`+serveEverywhere(t, "other")+`', {mode: 'no-cors'}).then(() => true, () => false)`) {
		t.Error("a request went to another origin")
	}
}

func TestReadsAndReloadsWithoutTheScript(t *testing.T) {
	b, url := newBrowser(t), serveEverywhere(t, "harmless")
	b.call("Emulation.setScriptExecutionDisabled", params{"value": true}, nil)
	b.open(url+"#checks", desktop)
	if text := evaluate[string](b, `document.body.innerText`); !strings.Contains(text, "# harmless") || !strings.Contains(text, "Reloads every minute") || strings.Contains(text, "Copy") {
		t.Errorf("the page reads:\n%s", text)
	}
	b.loaded = false
	evaluate[string](b, `(meta => meta.content = meta.content.replace(/^\d+/, '1'))(document.querySelector('[http-equiv=refresh]'))`)
	for !b.loaded {
		b.next()
	}
	if !slices.Equal(b.requests, []string{url, url}) {
		t.Errorf("the page asked for %v", b.requests)
	}
}

// lowContrast lists the elements whose own text is below WCAG's ratio of 4.5.
const lowContrast = `(() => {
	const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3).map(c => c / 255)
		.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
		.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
	const behind = e => (c => c === 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
	return [...document.body.querySelectorAll('*')]
		.filter(e => [...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim()))
		.filter(e => Math.abs(Math.log(luminance(getComputedStyle(e).color) / luminance(behind(e)))) < Math.log(4.5))
		.map(e => e.tagName + '.' + e.className);
})()`

func TestReadableOnEveryDevice(t *testing.T) {
	b, url := newBrowser(t), serveEverywhere(t, strings.Repeat("w", 253))
	backgrounds := map[string]string{}
	for _, d := range devices {
		b.open(url, d)
		if width := evaluate[int](b, `document.documentElement.scrollWidth`); width > d.width {
			t.Errorf("%v: the page is %d pixels wide", d, width)
		}
		if faint := evaluate[[]string](b, lowContrast); len(faint) > 0 {
			t.Errorf("%v: too little contrast in %v", d, faint)
		}
		backgrounds[d.scheme] = evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)
	}
	if backgrounds["light"] == backgrounds["dark"] {
		t.Error("the page ignores the colour scheme")
	}
	if marks := evaluate[[]string](b, `[...new Set([...document.querySelectorAll('.grid td:not(.worst)')].map(e => e.innerText))]`); len(marks) != 4 {
		t.Errorf("without colour, the four verdicts look like %q", marks)
	}
}
