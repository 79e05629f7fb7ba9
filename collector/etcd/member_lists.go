package etcd

import (
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var memberListsCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMembersConsistent},
	Problems:  []*check.Problem{EtcdMembersDiffer},
	Judge:     judgeMemberLists,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdMembersDiffer",
		Summary:     "Nodes disagree about etcd's members.",
		Description: "Control-plane nodes list different etcd members, so there may be two clusters.",
		For:         10 * time.Minute,
		MutedBy:     check.ColdStart,
		Judged:      answers,
		Guide: check.Guide{
			Meaning: "Control-plane nodes have given different lists of members for longer than a change takes to spread.",
			Fix:     "Decide which side holds the data that you want before you reset anything. Take the other side out of the load balancer.",
			Proof:   finding.Step{Say: "Every control-plane node gives the same list.", Run: "talosctl -n {address} etcd members"},
		},
	}},
}

var etcdMembersConsistent = metric.Gauge("etcd_members_consistent", "1 when every node that answers lists the same members.")

var EtcdMembersDiffer = &check.Problem{
	ID:     "etcd_members_differ",
	Title:  "Nodes disagree about etcd's members",
	Impact: "If it lasts, there are two etcd clusters, and each API server sees a different Kubernetes.",
	Steps: []finding.Step{
		{Say: "Compare the lists.", Run: "talosctl -n {address} etcd members"}, {Run: "talosctl -n {peer} etcd members"},
		finding.OwnPartition("ETCD"),
		{Say: "A node that lists only itself was bootstrapped apart. Take a snapshot of each side, then reset the EPHEMERAL partition of the wrong one."},
	},
	Causes:   []finding.CauseEntry{{Cause: cause.EtcdClusterIDMismatch, Meaning: "The lists have no member in common: more than one node was bootstrapped, or one kept the data of an older cluster."}},
	Explains: []check.Link{{Effects: []finding.Problem{"vip_held_twice"}, Anywhere: true, If: check.RootHas(cause.EtcdClusterIDMismatch)}},
}

func judgeMemberLists(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	if len(etcd.Lists) == 0 {
		return
	}
	r.SetBool(etcdMembersConsistent, len(etcd.Lists) == 1)
	if len(etcd.Lists) == 1 {
		return
	}
	var evidence []string
	texts := slices.Sorted(maps.Keys(etcd.Lists))
	for _, text := range texts {
		for _, n := range etcd.Lists[text] {
			evidence = append(evidence, n.Name+" lists "+text)
		}
	}
	target := etcd.Lists[texts[0]][0].Target()
	target.Peer = etcd.Lists[texts[1]][0].Address()
	why, others := cause.EtcdClusterIDMismatch, etcd.Lists[texts[1]][0].Talos.Etcd.Members.Data
	for _, member := range etcd.Lists[texts[0]][0].Talos.Etcd.Members.Data {
		if slices.ContainsFunc(others, func(other state.EtcdMember) bool { return other.ID == member.ID }) {
			why = finding.Unknown
		}
	}
	r.Report(EtcdMembersDiffer, finding.Labels{Cause: why, Subject: state.EtcdService}, target, check.NoStart, evidence...)
}
