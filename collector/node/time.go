package node

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var timeCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Uses:      []state.Input{state.KernelLog},
	Gauges:    []*metric.Desc{machineTimeSynced},
	Problems:  []*check.Problem{TimeNotSynced},
	Judge:     judgeTime,

	Alerts: []check.Alert{{
		Name:        "TalosClockNotSynced",
		Summary:     "A node's clock is not synchronised.",
		Description: "The clock of {node} is not synchronised, which holds back etcd and the kubelet.",
		Labels:      []check.Label{check.ByNode},
		Next:        cause.TimeErrors,
		Problems:    []*check.Problem{TimeNotSynced},
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes,
		Guide: check.Guide{
			Meaning: "Talos has not synchronised the clock with any time server. This alert stands for the services that wait for it.",
			Fix:     "Let the node reach its time servers, or name ones that it can reach in the machine configuration. Waiting services then start by themselves.",
			Proof:   finding.Step{Say: "SYNCED is true.", Run: "talosctl -n {address} get timestatus"},
		},
	}},
}

var machineTimeSynced = metric.Gauge("machine_time_synced", "1 when the machine's clock is synchronised, or need not be.", "node")

var TimeNotSynced = &check.Problem{
	ID:     "time_not_synced",
	Title:  "A node's clock is not synchronised",
	Impact: "Talos starts neither etcd nor the kubelet until it is.",
	Steps:  cause.CheckTimeServers,
	Family: cause.TimeMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member", "node_in_maintenance"},
		If:      func(_ *state.Cluster, _, effect *finding.Finding) bool { return effect.Says("time sync") },
	}, {
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "node_not_ready", "node_unregistered", "machine_stuck", "controller_failing"},
		If:      func(_ *state.Cluster, _, effect *finding.Finding) bool { return effect.Says(" is before ") },
		Causes:  []finding.Cause{cause.CertificateExpired},
	}},
}

func judgeTime(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		if !r.Readable(n, "time", n.Talos.TimeSynced.Err()) {
			continue
		}
		r.SetBool(machineTimeSynced, n.Talos.TimeSynced.Data, n.Name)
		if !n.Talos.TimeSynced.Data {
			reportTimeNotSynced(r, n)
		}
	}
}

// reportTimeNotSynced goes by the last error, whatever its time: the clock is wrong.
func reportTimeNotSynced(r *check.Result, n *state.Node) {
	about, evidence := finding.Labels{Node: n.Name, Subject: "time"}, []string{"Talos has not synchronised the clock"}
	if lines := signs.Where(n, cause.TimeMessage, func(cause.Line) bool { return true }); len(lines) > 0 {
		last := lines[len(lines)-1]
		about.Cause, evidence = last.Cause, append(evidence, last.Message)
	}
	r.Report(TimeNotSynced, about, n.Target(), check.NoStart, evidence...)
}
