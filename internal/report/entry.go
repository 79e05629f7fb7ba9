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
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// An entry is one cause, on however many nodes. It is never empty.
type entry struct {
	// Labels are those that the findings share, with the worst severity of all that follows from them.
	finding.Labels
	findings []*finding.Finding
	effects  []*finding.Finding
}

// incidents folds each consequence under its root, and sets apart what is silenced.
func incidents(findings []finding.Finding) (current, silenced []*entry) {
	var roots, accepted []*finding.Finding
	for i := range findings {
		switch f := &findings[i]; {
		case f.Silenced != nil:
			accepted = append(accepted, f)
		case f.CausedBy == "":
			roots = append(roots, f)
		}
	}
	current = group(roots)
	byID := map[string]*entry{}
	for _, e := range current {
		for _, f := range e.findings {
			byID[f.ID] = e
		}
	}
	for i := range findings {
		if f, e := &findings[i], byID[findings[i].CausedBy]; f.CausedBy != "" && f.Silenced == nil && e != nil {
			if e.effects = append(e.effects, f); f.Severity.AtLeast(e.Severity) {
				e.Severity = f.Severity
			}
		}
	}
	return current, group(accepted)
}

// group folds findings that differ only in their node, and keeps their order.
func group(findings []*finding.Finding) []*entry {
	type key struct {
		finding.Labels
		onNode  bool
		silence finding.Silence
	}
	var entries []*entry
	index := map[key]*entry{}
	for _, f := range findings {
		shared := f.Labels
		shared.Node, shared.Subject = "", subjectOffNode(f.Subject, f.Node)
		k := key{shared, f.Node != "", *cmp.Or(f.Silenced, &finding.Silence{})}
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

// Title names the node if the cause has a title of its own, as in "cp3 is down".
func (e *entry) Title() string {
	problem := collector.Catalogue.Find(e.Problem)
	known, _ := problem.Cause(e.Cause)
	if rest, ofNode := strings.CutPrefix(known.Title, "A node "); ofNode && len(e.findings) == 1 && e.findings[0].Node != "" {
		return e.findings[0].Node + " " + rest
	}
	return cmp.Or(known.Title, problem.Title)
}

// Line is the entry in brief.
func (e *entry) Line() string {
	ids := string(e.Problem)
	if e.Cause != finding.Unknown {
		ids += ", " + string(e.Cause)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", e.Title(), ids, e.Where()), ": ")
}

// Effects has a line for each kind of consequence. Where the root's own cause is
// only a symptom, one that has a better cause is quoted too.
func (e *entry) Effects() []string {
	var lines []string
	for _, effect := range group(e.effects) {
		lines = append(lines, effect.Line())
		if evidence := effect.Evidence(); len(evidence) > 0 && slices.Contains(check.Symptoms, e.Cause) && !slices.Contains(check.Symptoms, effect.Cause) {
			lines = append(lines, "  "+evidence[0])
		}
	}
	return lines
}

// Silence says why a silenced entry is, and for how long.
func (e *entry) Silence() string {
	silence := e.findings[0].Silenced
	if silence.Until.IsZero() {
		return redact.Text(silence.Reason)
	}
	return redact.Text(silence.Reason) + " (until " + timestamp(silence.Until) + ")"
}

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

// Fix is that of the first node.
func (e *entry) Fix() string { return printable(e.findings[0].Fix) }

// printable does not clean a fix as evidence is, which would cut and redact
// commands, but leaves nothing in it that can drive a terminal.
func printable(fix string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsGraphic(r) {
			return r
		}
		return utf8.RuneError
	}, strings.TrimRight(fix, "\n"))
}

// FixNode names the node that Fix is for, if the fixes of the others differ.
func (e *entry) FixNode() string {
	first := e.findings[0]
	if slices.ContainsFunc(e.findings, func(f *finding.Finding) bool { return f.Fix != first.Fix }) {
		return first.Node
	}
	return ""
}
