package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// The page's cut-offs. It says what it leaves out.
const (
	maxIndexEntries = 10
	maxPageEntries  = 100
	maxPageNodes    = 100
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"timestamp": timestamp,
		"lines":     func(text string) []string { return strings.Split(text, "\n") },
		"hasPrefix": strings.HasPrefix,
		"mark":      func(v check.Verdict) string { return marks[v] },
	}).Parse(pageSource))

	// marks keep the verdicts apart without colour.
	marks = map[check.Verdict]string{check.Passing: "✓", check.Failing: "✕", check.Undecided: "?", check.Skipped: "–"}
)

// PagePolicy is the Content-Security-Policy of the page: its own style sheet,
// its empty icon, and nothing else.
var PagePolicy = func() string {
	sum := sha256.Sum256([]byte(pageStyle))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
		"'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
}()

// Of returns the result within a monitor's report.
func Of(r *check.Report) Result {
	return Result{Cluster: r.Cluster, Findings: r.Findings, Unchecked: r.Unchecked}
}

type page struct {
	Style                     template.CSS
	Cluster, Version, Summary string
	Tone                      tone
	Time                      time.Time
	Nodes                     int
	Index, Entries, Silenced  excerpt[*entry]
	Missed, Skipped           excerpt[*gap]
	Checks                    []check.Health
	Rows                      excerpt[gridRow]
	Sources                   []source
	Timeline                  timeline
	Deliveries                []Delivery
}

// Page writes the status page.
func Page(w io.Writer, r *check.Report, version string, deliveries ...Delivery) error {
	entries, silenced := incidents(r.Findings)
	incomplete := Of(r).Incomplete()
	missed, skipped := groupGaps(r.Unchecked)
	return pageTemplate.Execute(w, page{
		Style: template.CSS(pageStyle), Cluster: r.Cluster, Version: version, Time: r.Time, Nodes: len(r.Nodes),
		Summary: summary(entries, silenced, incomplete), Tone: overallTone(entries, incomplete),
		Index: firstOf(entries, maxIndexEntries), Entries: firstOf(entries, maxPageEntries), Silenced: firstOf(silenced, maxPageEntries),
		Missed: firstOf(missed, maxGaps), Skipped: firstOf(skipped, maxGaps),
		Checks: failingFirst(r.Health), Rows: grid(r), Sources: sources(r), Timeline: timelineOf(r),
		Deliveries: deliveries,
	})
}

// failingFirst brings failures into the few columns that a phone shows.
func failingFirst(checks []check.Health) []check.Health {
	rank := map[check.Verdict]int{check.Failing: 2, check.Undecided: 1}
	return slices.SortedStableFunc(slices.Values(checks), func(a, b check.Health) int {
		return cmp.Compare(rank[b.Verdict], rank[a.Verdict])
	})
}

type gridRow struct {
	Node               string
	failing, undecided int
}

// grid puts the nodes that fail most first, and then those least known.
func grid(r *check.Report) excerpt[gridRow] {
	rows := make([]gridRow, len(r.Nodes))
	for i, node := range r.Nodes {
		rows[i].Node = node
		for _, health := range r.Health {
			switch health.Nodes[node] {
			case check.Failing:
				rows[i].failing++
			case check.Undecided:
				rows[i].undecided++
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b gridRow) int {
		return cmp.Or(cmp.Compare(b.failing, a.failing), cmp.Compare(b.undecided, a.undecided))
	})
	return firstOf(rows, maxPageNodes)
}

// Name is the node's name, fit to show.
func (r gridRow) Name() string { return redact.Name(r.Node) }

// A source is the inputs of one API that are in the same state.
type source struct {
	Name, Problem, Read string
	Inputs              []string
	oldest              time.Time
}

func sources(r *check.Report) []source {
	var rows []source
	for _, state := range r.Sources {
		problem := redact.Text(state.Problem)
		i := slices.IndexFunc(rows, func(row source) bool { return row.Name == state.Source && row.Problem == problem })
		if i < 0 {
			i = len(rows)
			rows = append(rows, source{Name: state.Source, Problem: problem, oldest: state.FreshAt})
		}
		row := &rows[i]
		row.Inputs = append(row.Inputs, state.Input)
		if state.FreshAt.Before(row.oldest) {
			row.oldest = state.FreshAt
		}
		if row.Read = "never read"; !row.oldest.IsZero() {
			row.Read = "as of " + age(r.Time.Sub(row.oldest)) + " ago"
		}
	}
	slices.SortStableFunc(rows, func(a, b source) int { return cmp.Compare(min(len(b.Problem), 1), min(len(a.Problem), 1)) })
	return rows
}
