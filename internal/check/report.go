package check

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Report is one judgement of the cluster. It is shared, and must not be changed.
type Report struct {
	// Cluster is the cluster's name, or empty if nothing gives one.
	Cluster string
	// Time is when it was made, by the local clock.
	Time time.Time
	// Findings are as Catalogue.Merge leaves them, and not capped.
	Findings []finding.Finding
	// Access is what their fixes are aimed by. Those in Results are not aimed.
	Access finding.Access
	// Unchecked is cleaned, with what is skipped last.
	Unchecked []finding.Unchecked
	// Health has the checks of talosctl health, and Nodes the rows of their grid.
	Health []Health
	Nodes  []string
	// Sources are the inputs in use.
	Sources []SourceState
	// Results are what each check gave, before any of it was merged or cleaned.
	Results []*Result
	// State is what was judged.
	State *state.Cluster
	// History is what led up to it, if a monitor made the report.
	History finding.History
}

// SourceState is the freshness of one input.
type SourceState struct {
	// Source is "kubernetes" or "talos".
	Source string
	Input  string
	// FreshAt is on the local clock, and zero if it has never been read.
	FreshAt time.Time
	// Problem is empty while the input is fresh.
	Problem string
	// Unread is set until the first read has an outcome.
	Unread bool
}

// Run runs the checks on one moment of a cluster.
func Run(cluster *state.Cluster, checks []*Check) *Report {
	report := &Report{State: cluster, Access: cluster.Aim(), Nodes: make([]string, len(cluster.Nodes))}
	for i, n := range cluster.Nodes {
		report.Nodes[i] = n.Name
	}
	for _, c := range checks {
		result := c.Run(cluster)
		report.Results = append(report.Results, result)
		report.Health = append(report.Health, result.Health...)
	}
	catalogue, found := CatalogueOf(checks), indexOf(report.Results)
	found.link(cluster, catalogue)
	found.silence(cluster)
	report.Findings = catalogue.Merge(found.uncovered())
	for i := range report.Findings {
		report.Findings[i].Fix = report.Access.Aim(report.Findings[i].Fix)
	}
	report.Unchecked = gatherUnchecked(report.Results)
	report.Time = time.Now()
	return report
}

// gatherUnchecked says that a source is not configured only of the collectors
// that are left with nothing to do.
func gatherUnchecked(results []*Result) []finding.Unchecked {
	ran := map[string]bool{}
	for _, result := range results {
		ran[result.Check.Collector] = ran[result.Check.Collector] || !result.Skipped
	}
	// Many nodes share a reason, and cleaning one is dear.
	cleaned := map[string]string{}
	unchecked := map[finding.Unchecked]bool{}
	for _, result := range results {
		if result.Skipped && ran[result.Check.Collector] {
			continue
		}
		for _, entry := range result.Unchecked {
			if _, done := cleaned[entry.Reason]; !done {
				cleaned[entry.Reason] = redact.Text(entry.Reason)
			}
			entry.Node, entry.Reason = redact.Name(entry.Node), cleaned[entry.Reason]
			unchecked[entry] = true
		}
	}
	return slices.SortedFunc(maps.Keys(unchecked), func(a, b finding.Unchecked) int {
		return cmp.Or(cmp.Compare(metric.OneIf(a.Skipped), metric.OneIf(b.Skipped)),
			cmp.Compare(a.Collector, b.Collector), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Reason, b.Reason))
	})
}
