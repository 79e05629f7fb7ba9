package node

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var pressureCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Uses:      []state.Input{state.Services, state.Volumes},
	Gauges:    []*metric.Desc{nodePressure},
	Problems:  []*check.Problem{NodeUnderPressure},
	Judge:     judgePressure,

	Alerts: []check.Alert{{
		// The kubelet keeps a condition for five minutes after the shortage.
		Name:        "TalosNodeUnderPressure",
		Description: "The kubelet on {node} is short of a resource, and evicts pods.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl describe node {node}",
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes,
	}},
}

var nodePressure = metric.Gauge("node_pressure", "1, only while the Node has the condition: DiskPressure, MemoryPressure or PIDPressure.", "node", "condition")

const (
	diskPressure   finding.Cause = "disk_pressure"
	memoryPressure finding.Cause = "memory_pressure"
	pidPressure    finding.Cause = "pid_pressure"
)

var pressures = map[corev1.NodeConditionType]finding.Cause{
	corev1.NodeDiskPressure: diskPressure, corev1.NodeMemoryPressure: memoryPressure, corev1.NodePIDPressure: pidPressure,
}

var NodeUnderPressure = &check.Problem{
	ID:     "node_under_pressure",
	Title:  "A node is running out of a resource",
	Impact: "The kubelet evicts pods from it and turns new ones away, while the node stays Ready.",
	Steps:  []finding.Step{{Say: "Read its conditions and events.", Run: "kubectl describe node {node}"}},
	Causes: []finding.CauseEntry{
		{Cause: diskPressure, Meaning: "The disk that holds images, logs and pod data is short of space or inodes.", Steps: []finding.Step{
			{Say: "See what takes the room on {node}.", Run: "talosctl -n {address} usage --humanize --depth 2 /var"},
			{Say: "See what takes the room on {node}.", Run: "ssh {address} sudo du -xh --max-depth=2 /var"},
			{Say: "Remove or limit it, or grow the disk. The condition clears five minutes after there is room."},
		}},
		{Cause: memoryPressure, Meaning: "Less memory is free than the kubelet keeps in reserve.", Steps: []finding.Step{
			{Say: "See what uses the memory on {node}.", Run: "talosctl -n {address} processes --sort rss | head -n 15"},
			{Say: "See what uses the memory on {node}.", Run: "ssh {address} ps -eo rss,comm --sort=-rss | head -n 15"},
			{Say: "Give that workload memory requests and limits that match its use, or give the node more."},
		}},
		{Cause: pidPressure, Meaning: "The node is running out of process IDs.", Steps: []finding.Step{
			{Say: "Look for a process with many threads or children on {node}.", Run: "talosctl -n {address} processes"},
			{Say: "Look for a process with many threads or children on {node}.", Run: "ssh {address} ps -eo nlwp,ppid,comm --sort=-nlwp | head -n 15"},
			{Say: "Restart that pod, and set podPidsLimit for the kubelet, so that one pod cannot take them all."},
		}},
	},
	Explains: []check.Link{{
		Effects: []finding.Problem{"addon_not_ready"}, Causes: []finding.Cause{running.Unschedulable.Cause}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Says("node.kubernetes.io/" + strings.ReplaceAll(string(root.Cause), "_", "-"))
		},
	}},
}

func judgePressure(c *state.Cluster, r *check.Result) {
	for _, n := range c.Nodes {
		// A silent kubelet's conditions are out of date.
		if n.Kube == nil || n.Silent() {
			continue
		}
		for _, condition := range n.Kube.Conditions {
			if why, isPressure := pressures[condition.Type]; isPressure {
				r.Set(nodePressure, 1, n.Name, string(condition.Type))
				r.Report(NodeUnderPressure, finding.Labels{Cause: why, Node: n.Name, Subject: string(condition.Type)}, n.Target(), condition.Since,
					append([]string{condition.Message}, behindPressure(r, n, why)...)...)
			}
		}
	}
}

var processQueries = map[finding.Cause]*state.LogQuery{memoryPressure: linesFrom(state.ByMemory), pidPressure: linesFrom(state.ByThreads)}

func linesFrom(prefix string) *state.LogQuery {
	return &state.LogQuery{
		Match: func(line []byte) (cause.Line, bool) {
			return cause.Line{Cause: finding.Other, Message: string(line)}, bytes.HasPrefix(line, []byte(prefix))
		},
		Keep: func(kept []cause.Line, line cause.Line) []cause.Line { return append(kept, line) },
	}
}

// behindPressure says what takes the resource, as far as Talos tells.
func behindPressure(r *check.Result, n *state.Node, why finding.Cause) (evidence []string) {
	switch {
	case !n.APIDUp:
	case why == diskPressure:
		for _, filesystem := range n.Talos.Filesystems.Current() {
			if filesystem.Volume == state.EphemeralVolume {
				evidence = append(evidence, fmt.Sprintf("%.0f%% of EPHEMERAL is free now", 100*filesystem.Free()))
			}
		}
	default:
		for _, line := range r.Log(n, state.LargestProcesses, processQueries[why]).Current() {
			evidence = append(evidence, line.Message)
		}
	}
	return evidence
}
