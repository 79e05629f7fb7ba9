package node

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var readyCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Uses:      []state.Input{state.Machines},
	Gauges:    []*metric.Desc{nodeReady},
	Problems:  []*check.Problem{NodeNotReady},
	Judge:     judgeReadiness,
}

var nodeReady = metric.Gauge("node_ready", "1 when the Kubernetes Node is Ready.", "node")

const kubeletSilent finding.Cause = "kubelet_silent"

var NodeNotReady = &check.Problem{
	ID:     "node_not_ready",
	Title:  "A node is not Ready",
	Impact: "It gets no new pods, and those that it has are evicted after five minutes.",
	Steps:  append([]finding.Step{{"Read its conditions.", "kubectl describe node {node}"}}, readKubeletLog...),
	Causes: []finding.CauseEntry{
		{Cause: kubeletSilent, Meaning: "Its kubelet has stopped reporting: the machine or the kubelet is down, or cannot reach the API server."},
		{Cause: finding.Other, Meaning: "Its kubelet says that it is not ready, for the reason in the evidence."},
	},
}

var readKubeletLog = []finding.Step{
	{"Read the kubelet log of {node}.", "talosctl -n {address} logs kubelet --tail 100"},
	{"Read the kubelet log of {node}.", "ssh {address} sudo journalctl -u kubelet -n 100 --no-pager"},
}

func judgeReadiness(c *state.Cluster, r *check.Result) {
	for _, n := range c.Nodes {
		if n.Kube == nil {
			continue
		}
		if r.SetBool(nodeReady, n.Ready(), n.Name); n.Ready() {
			continue
		}
		why := finding.Other
		if n.Silent() {
			why = kubeletSilent
		}
		f := r.Report(NodeNotReady, finding.Labels{Cause: why, Node: n.Name, Subject: state.KubeletService}, n.Target(), n.Kube.ReadySince, n.Kube.ReadyMessage)
		f.CoveredBy(
			finding.Labels{Problem: APIDDown.ID, Cause: cause.NodeDown, Node: n.Name},
			finding.Labels{Problem: ServiceUnhealthy.ID, Subject: state.KubeletService, Node: n.Name},
		)
		if n.CNINotInitialized() {
			f.CoveredBy(finding.Labels{Problem: "sandbox_failing", Cause: cause.CNINotInitialized, Node: n.Name})
		}
		if n.InTransition() {
			f.CoveredBy(finding.Labels{Problem: NodeInMaintenance.ID, Node: n.Name})
		}
	}
}
