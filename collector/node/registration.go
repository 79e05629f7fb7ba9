package node

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var registrationCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Wants:     []state.Input{state.Machines},
	Uses:      []state.Input{state.Services},
	Gauges:    []*metric.Desc{nodeUnregistered},
	Problems:  []*check.Problem{NodeUnregistered},
	Judge:     judgeRegistration,

	Alerts: []check.Alert{{
		Name:        "TalosNodeUnregistered",
		Summary:     "A Talos node is not in Kubernetes.",
		Description: "Talos runs on {node}, and Kubernetes has no such Node.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -n {address} logs kubelet --tail 100",
		For:         15 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.ClockNotSynced, check.KubeletDown},
		Guide: check.Guide{
			Meaning: "A machine has booted as a member of the cluster, and Kubernetes has no Node for it.",
			Fix:     "Fix what the kubelet's log names. It registers by itself once it can reach the API server and get a certificate.",
			Proof:   finding.Step{Say: "The node is listed.", Run: "kubectl get node {node}"},
		},
	}},
}

var nodeUnregistered = metric.Gauge("node_unregistered", "1, only while a running Talos node has no Kubernetes Node.", "node")

var NodeUnregistered = &check.Problem{
	ID:     "node_unregistered",
	Title:  "A Talos node is not in Kubernetes",
	Impact: "It runs no workloads.",
	Causes: []finding.CauseEntry{renamed},
	Steps: []finding.Step{
		readKubeletLog[0],
		{Say: "A pending request from the node means that bootstrap RBAC or the controller manager is broken.", Run: "kubectl get csr"},
		{Say: "If its Node was deleted, restart the kubelet on {node} to register it again."},
	},
	Family: cause.ServiceMessage, Only: cause.OfRunningKubelet,
	Explains: []check.Link{{Effects: []finding.Problem{"controller_failing"}, Causes: []finding.Cause{cause.NodeNotRegistered, cause.KubeletUnauthorized}}},
}

func judgeRegistration(c *state.Cluster, r *check.Result) {
	renames := renames(c)
	for _, n := range c.Nodes {
		if n.Kube == nil && n.APIDUp && n.Talos.Named && !n.Talos.SkipsRegistration && !n.InTransition() && !n.LeavesOut(state.KubeletService) {
			r.Set(nodeUnregistered, 1, n.Name)
			run := running.State{Cause: finding.Unknown, Evidence: "Talos runs on " + n.Address() + ", and Kubernetes has no Node of that name"}
			if rename, found := renames[n]; found {
				run.Cause, run.Logged = renamed.Cause, rename.String()
			} else {
				run = running.FollowKubelet(c, r, n, run)
			}
			r.Report(NodeUnregistered, finding.Labels{Cause: run.Cause, Node: n.Name, Subject: n.Name}, n.Target(), check.NoStart, run.Evidence, run.Logged)
		}
	}
}
