package report

import (
	"fmt"
	"io"
)

// A document is what a command has to say, in either of the formats for people.
type document struct {
	cluster string
	entries []*entry
	lists   []list
	// order is that of the nodes in an upgrade.
	order   string
	tone    tone
	verdict string
}

// A list is left out if it has no items. It is faint if it has no tone.
type list struct {
	title string
	tone  tone
	items []string
}

// Text writes the result for a person, worst first.
func (r Result) Text(w io.Writer, options TextOptions) error { return r.document().text(w, options) }

// Markdown is Text for a ticket.
func (r Result) Markdown(w io.Writer, options TextOptions) error {
	return r.document().markdown(w, options)
}

func (r Result) document() document {
	entries, silenced := incidents(r.Findings)
	missed, skipped := groupGaps(r.Unchecked)
	return document{
		cluster: r.Cluster, entries: entries,
		lists: []list{silencedList(silenced), gapList("NOT CHECKED", unknown, missed), gapList("Skipped", "", skipped)},
		tone:  overallTone(entries, r.Incomplete()), verdict: summary(entries, silenced, r.Incomplete()),
	}
}

func silencedList(entries []*entry) list {
	l := list{title: "Silenced"}
	for _, e := range entries {
		l.items = append(l.items, e.Line()+": "+e.Silence())
	}
	return l
}

func gapList(title string, tone tone, gaps []*gap) list {
	l, some := list{title: title, tone: tone}, firstOf(gaps, maxGaps)
	for _, g := range some.Shown {
		l.items = append(l.items, g.What()+": "+g.Reason)
	}
	if some.LeftOut > 0 {
		l.items = append(l.items, fmt.Sprintf("and %d more, which --output json lists", some.LeftOut))
	}
	return l
}
