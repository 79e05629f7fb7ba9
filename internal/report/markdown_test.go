package report

import (
	"bytes"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// ticket is the HTML of a preflight that has this text in every place that a cluster can fill.
func ticket(t *testing.T, text string) string {
	t.Helper()
	f := bare("apid_down", finding.Warning, text, "a"+text)
	f.ID, f.Cause, f.Culprit, f.Plugin = "1", "node_down", text, text
	f.Evidence, f.Leads, f.Fix = []string{text}, []finding.Event{{Summary: text}}, "echo\n"+text
	effect := f
	effect.ID, effect.CausedBy = "2", f.ID
	p := Preflight{
		Verdict: NoGo, Order: []string{text, text}, stops: []finding.Finding{f, effect}, notices: []finding.Finding{f},
		Result: Result{Cluster: text, Unchecked: []finding.Unchecked{{Collector: "etcd", Node: text, Reason: text}}},
	}
	var markdown, out bytes.Buffer
	if err := p.Markdown(&markdown, TextOptions{Scope: text}); err != nil {
		t.Fatal(err)
	}
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(renderer.WithUnsafe())).Convert(markdown.Bytes(), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextFromAClusterStaysTextInMarkdown(t *testing.T) {
	tags := regexp.MustCompile(`<[^>]*>`)
	harmless := ticket(t, "harmless")
	for _, text := range []string{"```", "`a`` b`", "````sh", `<img src=x> ![a](b) **c** &lt; https://example.test @all \`, "# a | b"} {
		got := ticket(t, text)
		if !slices.Equal(tags.FindAllString(got, -1), tags.FindAllString(harmless, -1)) ||
			html.UnescapeString(got) != strings.ReplaceAll(html.UnescapeString(harmless), "harmless", text) {
			t.Errorf("%q became:\n%s", text, got)
		}
	}
	for _, want := range []string{"<strong>NO-GO for every node: 1 reason.</strong>", "<h3>Notices</h3>", "<code class=\"language-sh\">echo\nharmless\n"} {
		if !strings.Contains(harmless, want) {
			t.Errorf("no %q in:\n%s", want, harmless)
		}
	}
}
