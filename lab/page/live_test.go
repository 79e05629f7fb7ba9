package page

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var pictures = flag.String("pictures", "", "write pictures of the window to this folder")

func (b *browser) picture(name string) {
	b.t.Helper()
	if *pictures != "" {
		var image struct{ Data []byte }
		b.call("Page.captureScreenshot", nil, &image)
		must(b.t, os.WriteFile(filepath.Join(*pictures, name+".png"), image.Data, 0o644))
	}
}

const noContact = `[document.title, document.querySelector('h1').innerText].every(text => /^No contact since \d/.test(text))`

func fault(problem finding.Problem, severity finding.Severity, why finding.Cause, node, subject string) finding.Finding {
	return finding.Finding{
		Labels:   finding.Labels{Problem: problem, Severity: severity, Cause: why, Node: node, Subject: subject},
		Evidence: []string{"what " + node + " logged"},
		Fix:      "kubectl -n kube-system get pods --field-selector spec.nodeName=" + node + " --show-managed-fields -o wide\n#   Look at " + node + ".",
	}
}

func reportOf(findings ...finding.Finding) *check.Report {
	return &check.Report{Cluster: "lab", Time: time.Now(), Nodes: []string{"cp1", "w1", "w2"}, Findings: collector.Catalogue.Merge(findings)}
}

func agentDown(node string) finding.Finding {
	return fault("cni_agent_down", finding.Warning, cause.CrashLoop, node, "flannel")
}

func manyFaults(n int, severity finding.Severity) (findings []finding.Finding) {
	for i := range n {
		findings = append(findings, fault("service_unhealthy", severity, cause.ServiceNotRunning, "cp1", fmt.Sprintf("ext-%s-%d", severity, i)))
	}
	return findings
}

func TestLivePage(t *testing.T) {
	b := newBrowser(t)
	b.hurry()
	run := func(name string, test func(*testing.T, *browser)) {
		t.Run(name, func(sub *testing.T) {
			b.t = sub
			test(sub, b)
		})
	}
	run("updates keep the reader's place", testUpdatesInPlace)
	run("fixes are copied", testCopy)
	run("200 faults", testManyFaults)
	run("a stopped exporter", testStopped)
}

func testUpdatesInPlace(t *testing.T, b *browser) {
	below := manyFaults(5, finding.Info)
	first := reportOf(append(below, agentDown("w1"), agentDown("w2"))...)
	m, s := serve(t, first)
	b.open(s.URL+"/#finding-"+first.Findings[1].ID, desktop)
	evaluate[any](b, `window.card = document.querySelector('article:has(:target)'); card.querySelector('details').open = true;
		card.querySelector('button').focus(); getSelection().selectAllChildren(card.querySelector('pre'))`)
	const place = `[card.isConnected, card.matches(':has(:target)'), card.querySelector('details').open, card.contains(document.activeElement),
		Math.round(card.getBoundingClientRect().top / 10), getSelection()].join()`
	want := evaluate[string](b, place)
	if !strings.HasPrefix(want, "true,true,true,true,") || !strings.Contains(want, "nodeName=w1") {
		t.Fatalf("the reader starts at %s", want)
	}
	for _, above := range []int{3, 1, 0} {
		m.report.Store(reportOf(slices.Concat(below, manyFaults(above, finding.Critical), []finding.Finding{agentDown("w1"), agentDown("w2")})...))
		b.await(fmt.Sprint(`document.querySelectorAll('article').length === `, 6+above))
		if got := evaluate[string](b, place); got != want {
			t.Errorf("with %d faults above, the reader is at %s, want %s", above, got, want)
		}
	}

	m.report.Store(reportOf())
	b.await(`document.title.includes('No findings') && !document.querySelector('article') && document.body.innerText.includes('has ended')`)
	if !evaluate[bool](b, `fetch('./').then(r => r.text()).then(text =>
		new DOMParser().parseFromString(text, 'text/html').querySelector('main').isEqualNode(document.querySelector('main')))`) {
		t.Error("the updated page differs from a fresh one")
	}
}

func testCopy(t *testing.T, b *browser) {
	_, s := serve(t, reportOf(agentDown("w1"), agentDown("w2")))
	b.open(s.URL, phone)
	b.picture("one-fault")
	if broken := evaluate[[]string](b, `[...document.querySelector('pre').querySelectorAll('code')].filter(e => e.getClientRects().length !== 1).map(e => e.innerText)`); len(broken) > 0 {
		t.Errorf("lines break within %q", broken)
	}
	session := b.session
	b.session = ""
	b.call("Browser.grantPermissions", params{"permissions": []string{"clipboardReadWrite", "clipboardSanitizedWrite"}}, nil)
	b.session = session
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true}, nil)
	evaluate[any](b, `window.clipboard = navigator.clipboard; document.querySelector('article details').open = true`)
	for i, node := range []string{"w1", "w2"} {
		evaluate[any](b, fmt.Sprintf(`document.querySelectorAll('button')[%d].focus()`, i))
		b.call("Input.dispatchKeyEvent", params{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}, nil)
		b.await(fmt.Sprintf(`clipboard.readText().then(text => text === %q)`, agentDown(node).Fix))
		// The second is copied as over plain HTTP.
		evaluate[any](b, `void Object.defineProperty(navigator, 'clipboard', {value: undefined})`)
	}
	b.picture("fixes")
}

func testManyFaults(t *testing.T, b *browser) {
	_, s := serve(t, reportOf(manyFaults(200, finding.Warning)...))
	for _, d := range []device{desktop, phone} {
		b.open(s.URL, d)
		b.picture(fmt.Sprint("200-faults-", d.width))
		if d == desktop && !evaluate[bool](b, `document.querySelector('#more').getBoundingClientRect().bottom < innerHeight`) {
			t.Errorf("%v: the way to the other faults is not on the first screen", d)
		}
	}
	if reached := evaluate[int](b, `new Set([...document.querySelectorAll('.index a')].map(a => document.querySelector(a.hash).closest('article'))).size`); reached != 200 {
		t.Errorf("the index leads to %d faults", reached)
	}
}

func testStopped(t *testing.T, b *browser) {
	_, s := serve(t, reportOf(agentDown("w1")))
	b.open(s.URL, desktop)
	s.Close()
	b.await(noContact)
	b.picture("stopped")
	if text := evaluate[string](b, `document.body.innerText`); !strings.Contains(text, "nodeName=w1") || !strings.Contains(text, "This page is old") {
		t.Errorf("the page reads:\n%s", text)
	}
	if took := evaluate[int](b, `[...new Set(delays)].reduce((a, b) => a + b)`); took > 30_000 {
		t.Errorf("at its real speed the page takes %d ms to notice", took)
	}
}
