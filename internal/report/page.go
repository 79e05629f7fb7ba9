package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The page's cut-offs. It says what it leaves out.
const (
	maxIndexEntries = 5
	maxPageEntries  = 200
	maxPageFixes    = 200
	maxPageNodes    = 100
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"timestamp": timestamp,
		"split":     strings.Split,
		"hasPrefix": strings.HasPrefix,
		"mark":      func(v check.Verdict) string { return marks[v] },
	}).Parse(pageSource))
)

// PagePolicy is the Content-Security-Policy of the page: its own style sheet and
// script, its empty icon, requests to the exporter, and nothing else.
var PagePolicy = "default-src 'none'; style-src " + hashSource(pageStyle) + "; script-src " + hashSource(pageScript) +
	"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Of returns the result within a monitor's report.
func Of(r *check.Report) Result {
	return Result{Cluster: r.Cluster, Findings: r.Findings, Unchecked: r.Unchecked}
}

type page struct {
	Style                     template.CSS
	Script                    template.JS
	Cluster, Version, Summary string
	Tone                      tone
	Time                      time.Time
	Nodes                     int
	// Index and More are the entries that have a card, by urgency.
	Index, More     []*entry
	Cards           excerpt[card]
	Silenced        excerpt[*entry]
	Missed, Skipped excerpt[*gap]
	Checks          []check.Health
	Rows            excerpt[gridRow]
	Sources         []source
	Timeline        timeline
	Deliveries      []Delivery
}

// Page writes the status page.
func Page(w io.Writer, r *check.Report, version string, deliveries ...Delivery) error {
	entries, silenced := incidents(r.Findings)
	incomplete := Of(r).Incomplete()
	missed, skipped := groupGaps(r.Unchecked)
	urgent := firstOf(slices.SortedStableFunc(slices.Values(entries), byUrgency), maxPageEntries)
	index := firstOf(urgent.Shown, maxIndexEntries).Shown
	p := page{
		Style: template.CSS(pageStyle), Script: template.JS(pageScript), Cluster: r.Cluster, Version: version, Time: r.Time, Nodes: len(r.Nodes),
		Summary: summary(entries, silenced, incomplete), Tone: overallTone(entries, incomplete),
		Index: index, More: urgent.Shown[len(index):], Silenced: firstOf(silenced, maxPageEntries),
		Missed: firstOf(missed, maxGaps), Skipped: firstOf(skipped, maxGaps),
		Checks: failingFirst(r.Health), Rows: grid(r), Sources: sources(r), Timeline: timelineOf(r),
		Deliveries: deliveries,
	}
	// The cards keep the order of check and the JSON.
	p.Cards = excerpt[card]{cards(slices.DeleteFunc(entries, func(e *entry) bool { return !slices.Contains(urgent.Shown, e) })), urgent.LeftOut}
	if unseen := notLookedAt(r); unseen != "" {
		if p.Summary += " " + unseen; p.Tone == healthy {
			p.Tone = tone(check.Skipped)
		}
	}
	return pageTemplate.Execute(w, p)
}

// notLookedAt says how much goes unseen for want of a credential. A cluster
// that does not run Talos wants none for it.
func notLookedAt(r *check.Report) string {
	var skipped int
	for _, result := range r.Results {
		if result.Skipped {
			skipped++
		}
	}
	switch {
	case skipped == 0:
	case r.State.Kube == nil:
		return fmt.Sprintf("With no kubeconfig, %d of %d checks are not run.", skipped, len(r.Results))
	case r.State.Talos == nil && slices.ContainsFunc(r.State.Nodes, (*state.Node).RunsTalos):
		return fmt.Sprintf("With no talosconfig, %d of %d checks are not run.", skipped, len(r.Results))
	}
	return ""
}

// freshFor is how long after it was read an input is called fresh. One that is
// polled seldom can be older with nothing wrong.
const freshFor = 2 * time.Minute

// A source is the inputs of one API that are in the same state.
type source struct {
	Name, State, Problem, Read string
	Inputs                     []string
	oldest                     time.Time
}

func sources(r *check.Report) []source {
	var rows []source
	for _, input := range r.Sources {
		problem, condition := redact.Text(input.Problem), "fresh"
		if problem != "" {
			condition = "blind"
		} else if r.Time.Sub(input.FreshAt) >= freshFor {
			condition = "not recent"
		}
		i := slices.IndexFunc(rows, func(row source) bool {
			return row.Name == input.Source && row.State == condition && row.Problem == problem
		})
		if i < 0 {
			i = len(rows)
			rows = append(rows, source{Name: input.Source, State: condition, Problem: problem, oldest: input.FreshAt})
		}
		row := &rows[i]
		row.Inputs = append(row.Inputs, input.Input)
		if input.FreshAt.Before(row.oldest) {
			row.oldest = input.FreshAt
		}
		if row.Read = "never read"; !row.oldest.IsZero() {
			row.Read = "as of " + age(r.Time.Sub(row.oldest)) + " ago"
		}
	}
	slices.SortStableFunc(rows, func(a, b source) int { return cmp.Compare(min(len(b.Problem), 1), min(len(a.Problem), 1)) })
	return rows
}
