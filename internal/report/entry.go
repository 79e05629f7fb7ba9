package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// An entry is one cause, on however many nodes. It is never empty.
type entry struct {
	// Labels are those that the findings share.
	finding.Labels
	findings []*finding.Finding
}

// group folds findings that differ only in their node, and keeps their order.
func group(findings []finding.Finding) []*entry {
	type key struct {
		finding.Labels
		onNode bool
	}
	var entries []*entry
	index := map[key]*entry{}
	for i := range findings {
		f := &findings[i]
		shared := f.Labels
		shared.Node, shared.Subject = "", subjectOffNode(f.Subject, f.Node)
		k := key{shared, f.Node != ""}
		if index[k] == nil {
			index[k] = &entry{Labels: shared}
			entries = append(entries, index[k])
		}
		index[k].findings = append(index[k].findings, f)
	}
	return entries
}

// instanceID matches the address of an API server, or the ID of an etcd member.
var instanceID = regexp.MustCompile(`^(\S+:\d+|[0-9a-f]{12,16})$`)

// subjectOffNode drops the part of a subject that only says which node it is on.
func subjectOffNode(subject, node string) string {
	switch {
	case node == "":
		return subject
	case subject == node || instanceID.MatchString(subject):
		return ""
	}
	return strings.TrimSuffix(subject, "-"+node)
}

func (e *entry) Title() string { return collector.Catalogue.Find(e.Problem).Title }

// Where is empty if there is neither a node nor a subject, as in some pasted logs.
func (e *entry) Where() string {
	first := e.findings[0]
	if len(e.findings) == 1 && first.Node == "" {
		return first.Subject
	}
	nodes := make([]string, len(e.findings))
	for i, f := range e.findings {
		if nodes[i] = f.Node; instanceID.MatchString(f.Subject) {
			nodes[i] += " (" + f.Subject + ")"
		}
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	where := nameList(nodes)
	if len(nodes) > 1 {
		where = plural(len(nodes), "node") + ": " + where
	}
	if e.Subject == "" {
		return where
	}
	return e.Subject + " on " + where
}

// A detail is one labelled line of an entry.
type detail struct{ Label, Text string }

// Details says where and why, and leaves out what is not known. With a zero
// now, it gives no age.
func (e *entry) Details(now time.Time) []detail {
	why := string(e.Cause)
	if known, listed := collector.Catalogue.Find(e.Problem).Cause(e.Cause); listed {
		why = fmt.Sprintf("%s (%s)", known.Meaning, e.Cause)
	}
	var total finding.Finding
	for _, f := range e.findings {
		total.Absorb(finding.Finding{Count: f.Count, Since: f.Since})
	}
	var since, count string
	if !total.Since.IsZero() {
		since = timestamp(total.Since)
		if !now.IsZero() && !now.Before(total.Since) {
			since += fmt.Sprintf(" (%s ago)", age(now.Sub(total.Since)))
		}
	}
	if total.Count > len(e.findings) {
		count = fmt.Sprint(total.Count)
	}
	return slices.DeleteFunc([]detail{
		{"Where", e.Where()}, {"Why", why}, {"Culprit", e.Culprit}, {"Plugin", e.Plugin},
		{"Impact", collector.Catalogue.Find(e.Problem).Impact}, {"Since", since}, {"Count", count},
	}, func(d detail) bool { return d.Text == "" })
}

// otherNodesEvidence is how many lines the nodes after the first may add.
const otherNodesEvidence = 2

// Evidence is that of the first node, and a little of what differs on the others.
func (e *entry) Evidence() []string {
	if len(e.findings) == 1 {
		return e.findings[0].Evidence
	}
	var lines []string
	seen := map[string]bool{}
	limit := len(e.findings[0].Evidence) + otherNodesEvidence
	for _, f := range e.findings {
		for _, line := range f.Evidence {
			if shape := strings.ReplaceAll(line, f.Node, ""); !seen[shape] {
				seen[shape] = true
				if lines = append(lines, f.Node+": "+line); len(lines) == limit {
					return lines
				}
			}
		}
	}
	return lines
}

// Fix is that of the first node. It is not cleaned as evidence is, which would
// cut and redact commands, but nothing in it can drive a terminal.
func (e *entry) Fix() string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsGraphic(r) {
			return r
		}
		return utf8.RuneError
	}, strings.TrimRight(e.findings[0].Fix, "\n"))
}

// FixNode names the node that Fix is for, if the fixes of the others differ.
func (e *entry) FixNode() string {
	first := e.findings[0]
	if slices.ContainsFunc(e.findings, func(f *finding.Finding) bool { return f.Fix != first.Fix }) {
		return first.Node
	}
	return ""
}

// A gap is everything that went unchecked for one reason.
type gap struct {
	Reason            string
	collectors, nodes []string
}

func groupGaps(unchecked []finding.Unchecked) (missed, skipped []*gap) {
	index := map[finding.Unchecked]*gap{}
	for _, u := range unchecked {
		key := finding.Unchecked{Reason: u.Reason, Skipped: u.Skipped}
		g := index[key]
		if g == nil {
			g = &gap{Reason: u.Reason}
			index[key] = g
			if u.Skipped {
				skipped = append(skipped, g)
			} else {
				missed = append(missed, g)
			}
		}
		if !slices.Contains(g.collectors, u.Collector) {
			g.collectors = append(g.collectors, u.Collector)
		}
		if u.Node != "" {
			g.nodes = append(g.nodes, u.Node)
		}
	}
	for _, g := range index {
		slices.Sort(g.nodes)
		g.nodes = slices.Compact(g.nodes)
	}
	// What blinds a whole collector matters more than one node's silence.
	slices.SortStableFunc(missed, func(a, b *gap) int { return cmp.Compare(min(len(a.nodes), 1), min(len(b.nodes), 1)) })
	return missed, skipped
}

// What names the collectors and nodes.
func (g *gap) What() string {
	what := strings.Join(g.collectors, ", ")
	if len(g.nodes) > 0 {
		what += " on " + nameList(g.nodes)
	}
	return what
}

// maxGaps is how many reasons are shown, for what is unchecked and for what is skipped.
const maxGaps = 25

// An excerpt is the start of a list, and how much of it was left out.
type excerpt[T any] struct {
	Shown   []T
	LeftOut int
}

func firstOf[T any](items []T, limit int) excerpt[T] {
	return excerpt[T]{Shown: items[:min(len(items), limit)], LeftOut: max(len(items)-limit, 0)}
}
