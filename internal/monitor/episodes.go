package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	// blindPatience is how long a finding that cannot be checked is taken to go on.
	blindPatience = 10 * time.Minute
	// clockSlack is how far two records of one moment can be apart.
	clockSlack = 5 * time.Second
)

// fault is a finding without the labels that can change while it lasts.
type fault struct {
	problem       finding.Problem
	node, subject string
}

func faultOf(f *finding.Finding) fault { return fault{f.Problem, f.Node, f.Subject} }

// An episode is one unbroken stay of a fault.
type episode struct {
	finding.Labels
	id, title string
	// since is zero while its start is not known.
	since, firstSeen, lastSeen time.Time
}

// episodes follows the findings from one report to the next.
type episodes struct {
	open map[fault]*episode
	// last is where the last report could look.
	last sight
}

// sight is where a report could look. Its zero value saw nothing.
type sight struct {
	made  bool
	nodes []string
	// unseen holds a problem with a node, or with none for the whole cluster.
	unseen map[fault]bool
	// found has every fault of the checks, also one left out because another finding says more.
	found map[fault]bool
}

func sightOf(report *check.Report) sight {
	s := sight{made: true, nodes: report.Nodes, unseen: map[fault]bool{}, found: map[fault]bool{}}
	for _, result := range report.Results {
		for i := range result.Findings {
			s.found[faultOf(&result.Findings[i])] = true
		}
		for _, entry := range result.Unchecked {
			for _, problem := range result.Check.Problems {
				if !entry.Skipped {
					s.unseen[fault{problem: problem.ID, node: entry.Node}] = true
				}
			}
		}
	}
	return s
}

func (s sight) blindTo(f fault) bool {
	return !s.made || s.unseen[fault{problem: f.problem}] || s.unseen[fault{problem: f.problem, node: f.node}]
}

// ruledOut reports that the fault would have been seen, had it been there.
func (s sight) ruledOut(f fault) bool {
	_, known := slices.BinarySearch(s.nodes, f.node)
	return !s.blindTo(f) && !s.found[f] && (known || f.node == "")
}

// update returns what has happened to the findings, and gives each the best start that is known.
func (t *episodes) update(report *check.Report, settled bool) (events []finding.Event) {
	now, open := report.State.Now, make(map[fault]*episode, len(report.Findings))
	for _, f := range t.followed(report) {
		key := faultOf(f)
		e := t.open[key]
		switch {
		case e == nil:
			e = &episode{Labels: f.Labels, id: f.ID, title: titleOf(report, f.Problem), firstSeen: now}
			verb := "Already there"
			if settled && !f.Undated && t.last.ruledOut(key) {
				verb, e.since = "Began", now
			}
			events = append(events, e.event(finding.Began, now, verb))
		case e.Cause != f.Cause || e.Culprit != f.Culprit || e.Severity != f.Severity:
			was := cmp.Or(strings.TrimSpace(string(e.Cause)+" "+e.Culprit), string(finding.Unknown))
			if e.Severity != f.Severity {
				was = string(e.Severity) + ", " + was
			}
			e.Labels, e.id = f.Labels, f.ID
			events = append(events, e.event(finding.Changed, now, "Changed from "+was))
		}
		e.lastSeen, open[key] = now, e
		e.date(f)
	}

	current := sightOf(report)
	var ended []finding.Event
	for key, e := range t.open {
		switch {
		case open[key] != nil:
		case current.found[key]:
			e.lastSeen, open[key] = now, e
		case !current.blindTo(key):
			ended = append(ended, e.event(finding.Ended, now, "Ended"))
		case now.Sub(e.lastSeen) < blindPatience:
			open[key] = e
		default:
			ended = append(ended, e.event(finding.Ended, now, "Can no longer be checked"))
		}
	}
	slices.SortFunc(ended, func(a, b finding.Event) int { return cmp.Compare(a.Summary, b.Summary) })
	t.open, t.last = open, current
	return append(events, ended...)
}

// followed picks one finding for each fault: the one that its episode is about, or else
// the first. Another, with its own cause or culprit, keeps its own start.
func (t *episodes) followed(report *check.Report) (findings []*finding.Finding) {
	places := make(map[fault]int, len(report.Findings))
	for i := range report.Findings {
		f := &report.Findings[i]
		key := faultOf(f)
		if place, taken := places[key]; !taken {
			places[key], findings = len(findings), append(findings, f)
		} else if e := t.open[key]; e != nil && e.Labels == f.Labels {
			findings[place] = f
		}
	}
	return findings
}

// startedBy is the start of a finding of the last report, or else when it was first seen.
func (t *episodes) startedBy(f *finding.Finding) time.Time {
	return cmp.Or(f.Since, t.open[faultOf(f)].firstSeen)
}

// date keeps the earliest evidence. Evidence from after the fault was first seen,
// such as the latest of many restarts or a clock that is ahead, is not of its start.
func (e *episode) date(f *finding.Finding) {
	if !f.Since.IsZero() && f.Since.Before(e.firstSeen.Add(clockSlack)) && (e.since.IsZero() || f.Since.Before(e.since)) {
		e.since = f.Since
	}
	f.Since = e.since
}

func titleOf(report *check.Report, id finding.Problem) string {
	for _, result := range report.Results {
		for _, problem := range result.Check.Problems {
			if problem.ID == id {
				return problem.Title
			}
		}
	}
	return string(id)
}

func (e *episode) event(kind finding.EventKind, at time.Time, verb string) finding.Event {
	where := cmp.Or(e.Subject, e.Node)
	if e.Node != "" && where != e.Node {
		where += " on " + e.Node
	}
	details := slices.DeleteFunc([]string{where, string(e.Cause), e.Culprit}, func(text string) bool { return text == "" || text == string(finding.Unknown) })
	return finding.Event{
		Time: at, Kind: kind, Summary: strings.TrimSuffix(fmt.Sprintf("%s: %s (%s)", verb, e.title, strings.Join(details, ", ")), " ()"),
		Node: e.Node, Subject: e.Subject, FindingID: e.id, Problem: e.Problem, Severity: e.Severity, Cause: e.Cause, Culprit: e.Culprit,
	}
}
