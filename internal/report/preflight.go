package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/preflight"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Verdict is the answer of preflight.
type Verdict string

// The verdicts.
const (
	Go        Verdict = "go"
	NoGo      Verdict = "no-go"
	Undecided Verdict = "unknown"
)

// Preflight is whether a step of an upgrade is safe.
type Preflight struct {
	Verdict Verdict `json:"verdict"`
	state.Upgrade
	// Order has the nodes of the step, and Leader is empty unless etcd's is known.
	Order  []string `json:"order"`
	Leader string   `json:"etcd_leader"`
	// Stops are the ids of the findings that stand in the way.
	Stops []string `json:"stops"`
	Result

	// stops and notices divide the findings.
	stops, notices []finding.Finding
}

// PreflightOf decides on a report that includes the checks of preflight.
func PreflightOf(r *check.Report, failOn finding.Severity) Preflight {
	p := Preflight{Verdict: Go, Upgrade: r.State.Upgrade, Order: []string{}, Stops: []string{}, Result: Of(r)}
	for _, f := range r.Findings {
		if preflight.Stops(r.State, &f, failOn) {
			p.Stops, p.stops = append(p.Stops, f.ID), append(p.stops, f)
		} else {
			f.CausedBy = ""
			p.notices = append(p.notices, f)
		}
	}
	for i, f := range p.stops {
		if f.CausedBy != "" && !slices.Contains(p.Stops, f.CausedBy) {
			p.stops[i].CausedBy = ""
		}
	}
	nodes, leader := preflight.Order(r.State)
	for _, n := range nodes {
		p.Order = append(p.Order, redact.Name(n.Name))
	}
	if leader != nil {
		p.Leader = redact.Name(leader.Name)
	}
	if len(p.Stops) > 0 {
		p.Verdict = NoGo
	} else if p.Incomplete() {
		p.Verdict = Undecided
	}
	return p
}

// JSON writes every field, and no array as null.
func (p Preflight) JSON(w io.Writer) error {
	p.Result = p.withoutNull()
	return writeJSON(w, p)
}

// Progress is the first thing that stands in the way.
func (p Preflight) Progress() string {
	return Result{Findings: p.stops, Unchecked: p.Unchecked}.Progress()
}

// Text writes the reasons for a person, and the verdict last.
func (p Preflight) Text(w io.Writer, options TextOptions) error { return p.document().text(w, options) }

// Markdown is Text for a ticket.
func (p Preflight) Markdown(w io.Writer, options TextOptions) error {
	return p.document().markdown(w, options)
}

func (p Preflight) document() document {
	stops, _ := incidents(p.stops)
	notices, silenced := incidents(p.notices)
	noticeList := list{title: "Notices", tone: tone(finding.Info)}
	for _, e := range notices {
		noticeList.items = append(noticeList.items, e.Line())
	}
	missed, skipped := groupGaps(p.Unchecked)
	d := document{
		cluster: p.Cluster, entries: stops, tone: healthy, verdict: "GO for " + p.step() + ".",
		lists: []list{noticeList, silencedList(silenced), gapList("NOT CHECKED", unknown, missed), gapList("Not looked at", "", skipped)},
	}
	if len(p.Order) > 1 {
		order := slices.Clone(p.Order)
		if i := slices.Index(order, p.Leader); i >= 0 {
			order[i] += " (etcd leader)"
		}
		d.order = strings.Join(order, ", ")
	}
	switch p.Verdict {
	case NoGo:
		d.tone, d.verdict = tone(finding.Critical), fmt.Sprintf("NO-GO for %s: %s.", p.step(), plural(len(stops), "reason"))
	case Undecided:
		d.tone, d.verdict = unknown, "UNKNOWN for "+p.step()+": nothing stops it, but not everything could be checked."
	}
	return d
}

func (p Preflight) step() string {
	step, joiner := "every node", ", to "
	if p.Node != "" {
		step = redact.Name(p.Node)
	}
	if p.Talos != "" {
		step, joiner = step+joiner+"Talos "+p.Talos, " and "
	}
	if p.Kubernetes != "" {
		step += joiner + "Kubernetes " + p.Kubernetes
	}
	return step
}
