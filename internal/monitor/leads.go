package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	maxLeads = 3
	// leadWindow is how long before a finding a related change counts, and
	// namedWindow one to the very object that the finding names.
	leadWindow  = 30 * time.Minute
	namedWindow = 24 * time.Hour
)

// addLeads gives each finding the related changes from just before it began. For
// the time before the history, it goes by the cluster's own timestamps.
func addLeads(report *check.Report, startedBy func(*finding.Finding) time.Time) {
	if len(report.Findings) == 0 {
		return
	}
	c, earliest := report.State, report.State.Now
	for i := range report.Findings {
		if start := startedBy(&report.Findings[i]); start.Before(earliest) {
			earliest = start
		}
	}
	wanted := func(at time.Time) bool {
		return earliest.Sub(at) < namedWindow && !toSecond(at).After(report.History.Since)
	}

	// Those of a worker concern only that node, and there may be thousands.
	var shared []finding.Event
	byWorker := map[string][]finding.Event{}
	for _, change := range slices.Concat(report.History.Events, recordedNodeChanges(c, wanted), recordedObjectChanges(c, wanted)) {
		switch n := c.Node(change.Node); {
		case change.Problem != "":
		case n != nil && !n.ControlPlane():
			byWorker[change.Node] = append(byWorker[change.Node], change)
		default:
			shared = append(shared, change)
		}
	}
	for i := range report.Findings {
		f := &report.Findings[i]
		f.Leads = leadsOf(c, f, startedBy(f), shared, byWorker[f.Node])
	}
}

func leadsOf(c *state.Cluster, f *finding.Finding, start time.Time, lists ...[]finding.Event) (leads []finding.Event) {
	names := func(change *finding.Event) bool {
		return change.Node == "" && (change.Subject == f.Subject || change.Subject == f.Culprit)
	}
	for _, changes := range lists {
		for i := range changes {
			change, at := &changes[i], changes[i].Time
			// Of a change that has been repeated since, the first time may count.
			if at.After(start.Add(clockSlack)) && change.Count > 1 {
				at = change.First
			}
			gap := start.Sub(at)
			if gap >= -clockSlack && (gap < namedWindow && names(change) || gap < leadWindow && !f.Since.IsZero() && bearsOn(c, change, f)) {
				leads = append(leads, *change)
				leads[len(leads)-1].Time = at
			}
		}
	}
	rank := func(change *finding.Event) int {
		switch {
		case names(change):
			return 0
		case change.Node == f.Node:
			return 1
		}
		return 2
	}
	slices.SortFunc(leads, func(a, b finding.Event) int {
		return cmp.Or(rank(&a)-rank(&b), b.Time.Compare(a.Time), cmp.Compare(a.Summary, b.Summary))
	})
	leads = slices.CompactFunc(leads, func(a, b finding.Event) bool { return a.Summary == b.Summary })
	kept := slices.Clone(leads[:min(len(leads), maxLeads)])
	for i, lead := range kept {
		// Cleaning is dear, and what is from the history has had it.
		if lead.Serial == 0 {
			kept[i] = clean(lead)
		}
	}
	return kept
}

// bearsOn reports whether a change is of a kind that can lead to such a finding.
func bearsOn(c *state.Cluster, change *finding.Event, f *finding.Finding) bool {
	about := func(subjects ...string) bool {
		return slices.ContainsFunc(subjects, func(subject string) bool { return strings.HasPrefix(string(f.Problem), subject) })
	}
	switch change.Kind {
	case finding.AdmissionChanged:
		// Once the culprit is known, no other object is a suspect.
		return f.Culprit == "" && (about("mirror_pod_") || about("cni_agent_", "addon_") && f.Cause == "pod_absent")
	case finding.RBACChanged:
		// Admission says "forbidden" too, but of no user.
		name := lastName(change.Subject)
		return name != "" && (name == f.Plugin || name == lastName(f.Subject)) || f.Says("forbidden: User")
	case finding.LeaderChanged, finding.MembersChanged:
		return about("etcd_", "apiserver_", "lease_")
	case finding.NodeCordoned, finding.NodeUncordoned:
		// A finding of maintenance says that itself.
		return change.Node == f.Node && !about("node_in_maintenance")
	case finding.StaticPodChanged:
		served := change.Subject == state.KubeAPIServer && about("apiserver_", "cluster_endpoint_") ||
			change.Subject == state.EtcdService && about("etcd_", "apiserver_")
		if !served && change.Subject != lastName(f.Subject) {
			return false
		}
	}
	// What happens to a control plane can reach etcd, and the cluster as a whole.
	return change.Node == f.Node || (f.Node == "" || about("etcd_")) && c.Node(change.Node) != nil
}

// lastName gives kube-scheduler for kube-system/kube-scheduler, and for system:kube-scheduler.
func lastName(subject string) string { return subject[strings.LastIndexAny(subject, "/:")+1:] }
