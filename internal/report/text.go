package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// TextOptions suit the text to where it is written.
type TextOptions struct {
	Colour bool
	// Width is where prose wraps. Zero leaves lines whole.
	Width int
	// Now gives findings an age, unless it is zero.
	Now time.Time
	// Scope is said after the summary, such as how many nodes were looked at.
	Scope string
}

const (
	bold  = "1"
	faint = "2"

	labelWidth = len("  Evidence  ")
	minWrap    = 30

	orderLabel = "Order, one at a time: "
)

var toneColours = map[tone]string{
	tone(finding.Critical): "1;31", tone(finding.Warning): "1;33", tone(finding.Info): "1;36", unknown: "1;35", healthy: "1;32",
}

func (d document) text(w io.Writer, options TextOptions) error {
	p := printer{bufio.NewWriter(w), options}
	if d.cluster != "" {
		p.line(p.paint(bold, "Cluster "+d.cluster) + "\n")
	}
	for _, e := range d.entries {
		p.entry(e)
	}
	for _, l := range d.lists {
		p.list(l)
	}
	if d.order != "" {
		p.line(orderLabel + strings.Join(p.wrap(d.order, len(orderLabel)), "\n  ") + "\n")
	}
	p.line(strings.TrimSpace(p.paint(toneColours[d.tone], d.verdict) + " " + options.Scope))
	return p.out.Flush()
}

type printer struct {
	out *bufio.Writer
	TextOptions
}

// line leaves errors to the buffer, which returns the first when it is flushed.
func (p printer) line(text string) { _, _ = p.out.WriteString(text + "\n") }

func (p printer) paint(colour, text string) string {
	if !p.Colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p printer) entry(e *entry) {
	severity := fmt.Sprintf("%-*s", len(finding.Critical), strings.ToUpper(string(e.Severity)))
	p.line(fmt.Sprintf("%s  %s %s", p.paint(toneColours[tone(e.Severity)], severity), p.paint(bold, e.Title()), p.paint(faint, "("+string(e.Problem)+")")))
	for _, d := range e.Details(p.Now) {
		p.labelled(d.Label, p.wrap(d.Text, labelWidth))
	}
	// Evidence is never wrapped, so that it can be searched for.
	p.labelled("Evidence", e.Evidence())
	p.labelled("Led to", e.Effects())
	p.labelled("Changes", e.Leads())
	if fix := e.Fix(); fix != "" {
		heading := "  Fix"
		if node := e.FixNode(); node != "" {
			heading += fmt.Sprintf(" for %s (--output json has that of each node)", node)
		}
		p.line(p.paint(faint, heading+":"))
		// Indenting a fix would break its here-documents.
		for line := range strings.SplitSeq(fix, "\n") {
			if strings.HasPrefix(line, "#") {
				line = p.paint(faint, line)
			}
			p.line(line)
		}
	}
	p.line("")
}

func (p printer) list(l list) {
	if len(l.items) == 0 {
		return
	}
	p.line(p.paint(cmp.Or(toneColours[l.tone], faint), l.title))
	for _, item := range l.items {
		p.line("  " + strings.Join(p.wrap(item, 4), "\n    "))
	}
	p.line("")
}

func (p printer) labelled(label string, lines []string) {
	for _, line := range lines {
		p.line(p.paint(faint, fmt.Sprintf("  %-*s", labelWidth-2, label)) + line)
		label = ""
	}
}

func (p printer) wrap(text string, indent int) []string {
	width := p.Width - indent
	if width < minWrap {
		return []string{text}
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
