package etcd

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var unjoinedCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdNodeWithoutMember},
	Problems:  []*check.Problem{EtcdNodeWithoutMember},
	Judge:     judgeUnjoined,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdNodeWithoutMember",
		Summary:     "A control-plane node is not in etcd.",
		Description: "Control-plane node {node} has no etcd member.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -n {address} service etcd",
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes | check.EtcdOutage,
		ExplainedBy: []check.Explanation{check.ClockNotSynced, {Alert: "TalosEtcdMemberWithoutNode"}},
		Guide: check.Guide{
			Meaning: "A control-plane node has not joined etcd, or its member was removed.",
			Fix:     "Remove any dead member, and let a learner finish. A node whose member was removed keeps its old data, and joins only after its EPHEMERAL partition is reset, or its ETCD partition where it has one.",
			Proof:   finding.Step{Say: "The node is listed, and is not a learner.", Run: "talosctl -n {peer} etcd members"},
		},
	}},
}

var etcdNodeWithoutMember = metric.Gauge("etcd_node_without_member", "1, only while a control-plane node has no member.", "node")

var EtcdNodeWithoutMember = &check.Problem{
	ID:     "etcd_node_without_member",
	Title:  "A control-plane node is not in etcd",
	Impact: "It adds no redundancy and runs no API server.",
	Steps: []finding.Step{
		readEtcdService,
		{Say: "A learner or a dead member in this list keeps new ones from joining.", Run: "talosctl -n {peer} etcd members"},
	},
	Family: cause.EtcdMessage, Only: cause.OfEtcd,
	Explains: []check.Link{withoutEtcd(false), holdsUpBoot},
}

func judgeUnjoined(c *state.Cluster, r *check.Result) {
	r.Reachable(c.ControlPlanes)
	etcd := Join(c)
	for _, seat := range etcd.judged() {
		if n := seat.Node; etcd.lacks(seat) {
			r.Set(etcdNodeWithoutMember, 1, n.Name)
			why := etcd.follow(c, r, seat)
			r.Report(EtcdNodeWithoutMember, finding.Labels{Cause: shown(why), Node: n.Name, Subject: state.EtcdService}, etcdTarget(c, n, ""), why.Since,
				"its etcd service is "+why.Evidence, why.Logged)
		}
	}
}
