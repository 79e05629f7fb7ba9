package node

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var cloudCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Problems:  []*check.Problem{NodeUninitialized},
	Alerts: []check.Alert{{
		Name: "TalosNodeUninitialized", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.AnyMute,
		Next: "kubectl get pods -A -o wide | grep cloud-controller",
	}},
	Judge: judgeInitialization,
}

const cloudControllerSilent finding.Cause = "cloud_controller_silent"

var NodeUninitialized = &check.Problem{
	ID:     "node_uninitialized",
	Title:  "No cloud controller has taken up a node",
	Impact: "The node keeps its taint, so it gets no ordinary pods, although it may be Ready.",
	Steps: []finding.Step{
		{Say: "See that a cloud controller manager runs, and read its log.", Run: "kubectl get pods -A -o wide | grep cloud-controller"},
		{Say: "If it finds no server for {node}, give the machine the host name that the provider knows it by, or set its provider ID."},
		{Say: "If the cluster is meant to have none, stop giving the kubelet cloud-provider=external, on Talos with cluster.externalCloudProvider, and remove the taint."},
	},
	Causes: []finding.CauseEntry{{
		Cause:   cloudControllerSilent,
		Meaning: "The kubelet leaves the Node to an external cloud controller, and none runs, or it cannot match the Node with a server.",
	}},
	Explains: []check.Link{{
		Effects: []finding.Problem{"addon_not_ready"}, Causes: []finding.Cause{running.Unschedulable.Cause}, Anywhere: true,
		If: func(c *state.Cluster, _, _ *finding.Finding) bool {
			return !slices.ContainsFunc(c.Nodes, func(n *state.Node) bool { return n.Ready() && !awaitsCloud(n) })
		},
	}},
}

const (
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// initializationLimit allows for a controller that is installed with the cluster.
	initializationLimit = 5 * time.Minute
)

func awaitsCloud(n *state.Node) bool {
	return slices.ContainsFunc(n.Kube.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitializedTaint })
}

func judgeInitialization(c *state.Cluster, r *check.Result) {
	for _, n := range c.Nodes {
		if n.Kube != nil && !n.Silent() && awaitsCloud(n) && c.Now.Sub(n.Kube.Created) >= initializationLimit {
			r.Report(NodeUninitialized, finding.Labels{Cause: cloudControllerSilent, Node: n.Name, Subject: n.Name}, n.Target(), n.Kube.Created,
				"it still has the taint "+uninitializedTaint)
		}
	}
}
