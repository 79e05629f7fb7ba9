package node

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var timeCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Gauges:    []*metric.Desc{machineTimeSynced},
	Problems:  []*check.Problem{TimeNotSynced},
	Judge:     judgeTime,
}

var machineTimeSynced = metric.Gauge("machine_time_synced", "1 when the machine's clock is synchronised, or need not be.", "node")

var TimeNotSynced = &check.Problem{
	ID:     "time_not_synced",
	Title:  "A node's clock is not synchronised",
	Impact: "Talos starts neither etcd nor the kubelet until it is.",
	Steps: []finding.Step{
		{"See which time servers {node} uses.", "talosctl -n {address} get timeservers"},
		{"Ask them. No answer points to DNS, or to a firewall on UDP port 123.", "talosctl -n {address} time"},
	},
	Explains: []check.Link{{
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member", "node_in_maintenance"},
		If:      func(_ *state.Cluster, _, effect *finding.Finding) bool { return effect.Says("time sync") },
	}},
}

func judgeTime(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		if !r.Readable(n, "time", n.Talos.TimeSynced.Err()) {
			continue
		}
		r.SetBool(machineTimeSynced, n.Talos.TimeSynced.Data, n.Name)
		if !n.Talos.TimeSynced.Data {
			r.Report(TimeNotSynced, finding.Labels{Node: n.Name, Subject: "time"}, n.Target(), check.NoStart, "Talos has not synchronised the clock")
		}
	}
}
