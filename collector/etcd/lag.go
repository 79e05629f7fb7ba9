package etcd

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var lagCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMemberLag},
	Problems:  []*check.Problem{EtcdMemberLagging},
	Judge:     judgeLag,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdMemberLagging",
		Summary:     "An etcd member is falling behind.",
		Description: "The etcd member on {node} stays far behind the others.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -n {address} etcd status",
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes | check.EtcdOutage,
		Guide: check.Guide{
			Meaning: "A healthy voting member stays further behind the others than `thresholds.etcd_raft_lag`, by default 1000 raft entries.",
			Fix:     "Move busy workloads off its disk, or give it a faster one. It catches up by itself.",
			Proof:   finding.Step{Say: "Its applied index is close to that of its peer.", Run: "talosctl -n {address},{peer} etcd status"},
		},
	}},
}

var etcdMemberLag = metric.Gauge("etcd_member_raft_lag_entries", "Raft entries that another member had a poll ago, and this one has not applied.", etcdMemberLabels...)

var EtcdMemberLagging = &check.Problem{
	ID:     "etcd_member_lagging",
	Title:  "An etcd member is falling behind",
	Impact: "Reads through that node are slow, and losing another member would stall writes.",
	Steps:  []finding.Step{readEtcdStatus, readEtcdLog, {Say: "Check the disk latency of {node}, and its link to the leader."}},
}

func judgeLag(c *state.Cluster, r *check.Result) {
	r.Reachable(c.ControlPlanes)
	etcd := Join(c)
	var clusterIndex uint64
	for _, seat := range etcd.Seats {
		if seat.status != nil && seat.Member != nil {
			clusterIndex = max(clusterIndex, seat.status.PreviousRaftIndex)
		}
	}
	for _, seat := range etcd.watched() {
		if clusterIndex > 0 && seat.status != nil && seat.Member != nil {
			judgeRaftLag(c, r, seat, clusterIndex)
		}
	}
}

func judgeRaftLag(c *state.Cluster, r *check.Result, seat *Seat, clusterIndex uint64) {
	lag := clusterIndex - min(seat.status.AppliedIndex, clusterIndex)
	r.Set(etcdMemberLag, float64(lag), seat.Node.Name, seat.id())
	if lag > uint64(c.Config.Thresholds.EtcdRaftLag) && seat.Health.OK && !seat.learner() {
		r.Report(EtcdMemberLagging, finding.Labels{Node: seat.Node.Name, Subject: seat.id()}, seat.Node.Target(), check.NoStart,
			fmt.Sprintf("it has applied raft index %d, and another member had %d a poll ago", seat.status.AppliedIndex, clusterIndex))
	}
}
