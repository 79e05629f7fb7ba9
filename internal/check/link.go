package check

import (
	"cmp"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Link says which findings a problem accounts for. It holds only where both are
// in one report, and must be sure: two faults at once are two findings.
type Link struct {
	// Effects are the problems that it can lead to.
	Effects []finding.Problem
	// Causes, if given, are those that an effect may have. Any other shows a fault of its own.
	Causes []finding.Cause
	// Anywhere lifts the limit to the root's own node.
	Anywhere bool
	// If is a further condition.
	If func(c *state.Cluster, root, effect *finding.Finding) bool
}

// Symptoms are the causes that say only that something is down, or that what it calls is.
var Symptoms = []finding.Cause{
	finding.Unknown, cause.NotReady, cause.CrashLoop, cause.ServiceNotRunning, cause.HealthCheckFailing,
	cause.APIServerUnreachable, cause.APIServerUnavailable, cause.KubeletAuthzUnavailable, "etcd_check_failing",
	cause.EtcdUnreachable, cause.LeaderElectionLost, cause.ImagePullPending, cause.KubeletUnreachable,
}

// RootHas is a Link's condition that the root has one of these causes.
func RootHas(causes ...finding.Cause) func(*state.Cluster, *finding.Finding, *finding.Finding) bool {
	return func(_ *state.Cluster, root, _ *finding.Finding) bool { return slices.Contains(causes, root.Cause) }
}

// index finds findings by problem, and by problem and node.
type index struct {
	all     []*finding.Finding
	byKind  map[finding.Problem][]*finding.Finding
	byPlace map[place][]*finding.Finding
}

type place struct {
	problem finding.Problem
	node    string
}

func indexOf(results []*Result) index {
	x := index{byKind: map[finding.Problem][]*finding.Finding{}, byPlace: map[place][]*finding.Finding{}}
	for _, result := range results {
		for i := range result.Findings {
			f := &result.Findings[i]
			at := place{f.Problem, f.Node}
			x.all, x.byKind[f.Problem], x.byPlace[at] = append(x.all, f), append(x.byKind[f.Problem], f), append(x.byPlace[at], f)
		}
	}
	return x
}

// find returns the first finding that one of the patterns matches, or nil.
func (x index) find(patterns ...finding.Labels) *finding.Finding {
	for _, pattern := range patterns {
		for _, f := range x.byPlace[place{pattern.Problem, pattern.Node}] {
			if pattern.Match(f.Labels) {
				return f
			}
		}
	}
	return nil
}

// link gives each finding the first root that accounts for it, if any does.
func (x index) link(c *state.Cluster, catalogue Catalogue) {
	for _, problem := range catalogue {
		for _, root := range x.byKind[problem.ID] {
			if x.find(root.Cover...) != nil {
				continue
			}
			for _, link := range problem.Explains {
				x.follow(c, root, link)
			}
		}
	}
}

func (x index) follow(c *state.Cluster, root *finding.Finding, link Link) {
	for _, problem := range link.Effects {
		effects := x.byPlace[place{problem, root.Node}]
		if link.Anywhere {
			effects = x.byKind[problem]
		}
		for _, effect := range effects {
			if effect.Root == nil && (link.Causes == nil || slices.Contains(link.Causes, effect.Cause)) &&
				!root.Follows(effect) && link.holds(c, root, effect) {
				effect.Root = root
			}
		}
	}
}

// holds is false for a condition that panics on an odd cluster: both findings are then reported.
func (l Link) holds(c *state.Cluster, root, effect *finding.Finding) bool {
	defer func() { _ = recover() }()
	return l.If == nil || l.If(c, root, effect)
}

// silence applies the configuration's silences. One covers what follows from its
// finding too, unless that is worse, in which case that stands alone.
func (x index) silence(c *state.Cluster) {
	if len(c.Config.Silences) == 0 {
		return
	}
	for _, f := range x.all {
		if silence := c.Config.Silences.Find(f.Labels, c.Now); silence != nil {
			f.Silenced = &finding.Silence{Reason: silence.Reason, Until: silence.Until.Time}
		}
	}
	for changed := true; changed; {
		changed = false
		for _, f := range x.all {
			switch root := cmp.Or(x.find(f.Cover...), f.Root); {
			case f.Silenced != nil || root == nil || root.Silenced == nil:
			case root.Severity.AtLeast(f.Severity):
				f.Silenced, changed = root.Silenced, true
			default:
				f.Root, f.Cover, changed = nil, nil, true
			}
		}
	}
}

// uncovered copies the findings that no other covers.
func (x index) uncovered() []finding.Finding {
	findings := make([]finding.Finding, 0, len(x.all))
	for _, f := range x.all {
		if x.find(f.Cover...) == nil {
			findings = append(findings, *f)
		}
	}
	return findings
}

// Link gives roots to findings that do not come from a run of the checks.
func (c Catalogue) Link(cluster *state.Cluster, findings []finding.Finding) {
	indexOf([]*Result{{Findings: findings}}).link(cluster, c)
}
