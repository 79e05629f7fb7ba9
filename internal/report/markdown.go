package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
)

// markdown puts all that comes from a cluster in code, the only place where a
// tracker makes no link, mention or image of it.
func (d document) markdown(w io.Writer, options TextOptions) error {
	var blocks []string
	add := func(format string, args ...any) { blocks = append(blocks, fmt.Sprintf(format, args...)) }
	quote := func(title string, lines []string) {
		if len(lines) > 0 {
			add("%s\n\n%s", title, fenced("text", strings.Join(lines, "\n")))
		}
	}

	if d.cluster != "" {
		add("## Cluster %s", inlineCode(d.cluster))
	}
	add("**%s**", escaped(d.verdict))
	for _, e := range d.entries {
		problem := collector.Catalogue.Find(e.Problem)
		known, _ := problem.Cause(e.Cause)
		add("### %s: %s (%s)", strings.ToUpper(string(e.Severity)), escaped(cmp.Or(known.Title, problem.Title)), inlineCode(string(e.Problem)))
		var items []string
		for _, detail := range e.Details(options.Now) {
			text := escaped(detail.Text)
			if detail.Label == "Where" || detail.Label == "Culprit" || detail.Label == "Plugin" {
				text = inlineCode(detail.Text)
			}
			items = append(items, "- **"+detail.Label+":** "+text)
		}
		add("%s", strings.Join(items, "\n"))
		quote("Evidence:", e.Evidence())
		quote("Led to:", e.Effects())
		quote("Changes:", e.Leads())
		if node := e.FixNode(); node != "" {
			add("Fix for %s (`--output json` has that of each node):\n\n%s", inlineCode(node), fenced("sh", e.Fix()))
		} else if e.Fix() != "" {
			add("Fix:\n\n%s", fenced("sh", e.Fix()))
		}
	}
	for _, l := range d.lists {
		quote("### "+l.title, l.items)
	}
	if d.order != "" {
		add("%s%s", orderLabel, inlineCode(d.order))
	}
	if options.Scope != "" {
		quote("### Scope", []string{options.Scope})
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

// markup leaves out an underscore within a word, which means nothing.
var markup = regexp.MustCompile("[\\\\`*<>\\[\\]&~|$]|\\b_|_\\b")

// escaped is for the exporter's own prose.
func escaped(text string) string { return markup.ReplaceAllString(text, `\$0`) }

// delimiter is a run of backticks that the text cannot end.
func delimiter(text, shortest string) string {
	for strings.Contains(text, shortest) {
		shortest += "`"
	}
	return shortest
}

func inlineCode(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	ticks := delimiter(text, "`")
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func fenced(language, text string) string {
	fence := delimiter(text, "```")
	return fence + language + "\n" + text + "\n" + fence
}
