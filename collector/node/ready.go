package node

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var readyCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes},
	Uses:      []state.Input{state.Machines, state.Services},
	Gauges:    []*metric.Desc{nodeReady},
	Problems:  []*check.Problem{NodeNotReady},
	Judge:     judgeReadiness,

	Alerts: []check.Alert{{
		Name:        "TalosNodeNotReady",
		Summary:     "A node is not Ready.",
		Description: "Node {node} is not Ready.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl describe node {node}",
		For:         210 * time.Second,
		MutedBy:     check.Maintenance | check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosNodeDown"}, check.ClockNotSynced, check.KubeletDown},
		Guide: check.Guide{
			Meaning: "Kubernetes does not have the node as Ready, and neither Talos nor the CNI explains it. Without a talosconfig, this is also the alert for a node that is down.",
			Fix:     "Fix what the Ready condition or the kubelet names. If the machine is gone for good, delete its Node.",
			Proof:   finding.Step{Say: "The node is Ready.", Run: "kubectl get node {node}"},
		},
	}},
}

var nodeReady = metric.Gauge("node_ready", "1 when the Kubernetes Node is Ready.", "node")

const kubeletSilent finding.Cause = "kubelet_silent"

var NodeNotReady = &check.Problem{
	ID:     "node_not_ready",
	Title:  "A node is not Ready",
	Impact: "It gets no new pods, and those that it has are evicted after five minutes.",
	Steps:  append([]finding.Step{{Say: "Read its conditions.", Run: "kubectl describe node {node}"}}, readKubeletLog...),
	Causes: []finding.CauseEntry{
		renamed,
		{Cause: kubeletSilent, Meaning: "Its kubelet has stopped reporting: the machine or the kubelet is down, or cannot reach the API server."},
		{Cause: finding.Other, Meaning: "Its kubelet says that it is not ready, for the reason in the evidence."},
	},
	Family: cause.ServiceMessage, Only: slices.Concat(cause.OfRunningKubelet, running.OfRuntime),
	Explains: whileDown(func(n *state.Node) bool { return !n.APIDUp && (n.Silent() || n.ShutDown()) }),
}

var readKubeletLog = []finding.Step{
	{Say: "Read the kubelet log of {node}.", Run: "talosctl -n {address} logs kubelet --tail 100"},
	{Say: "Read the kubelet log of {node}.", Run: "ssh {address} sudo journalctl -u kubelet -n 100 --no-pager"},
}

func judgeReadiness(c *state.Cluster, r *check.Result) {
	renames := renames(c)
	for _, n := range c.Nodes {
		if n.Kube == nil {
			continue
		}
		if r.SetBool(nodeReady, n.Ready(), n.Name); n.Ready() {
			continue
		}
		var run running.State
		if rename := renames[n]; rename.old == n {
			run.Cause, run.Evidence = renamed.Cause, rename.String()
		} else {
			run = whyNotReady(c, r, n)
		}
		f := r.Report(NodeNotReady, finding.Labels{Cause: run.Cause, Node: n.Name, Subject: state.KubeletService}, n.Target(), n.Kube.ReadySince, run.Evidence, run.Logged)
		f.CoveredBy(
			finding.Labels{Problem: APIDDown.ID, Cause: cause.NodeDown, Node: n.Name},
			finding.Labels{Problem: APIDDown.ID, Cause: renamed.Cause, Node: n.Name},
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

// whileDown links to a node that is down all that it takes with it.
func whileDown(down func(*state.Node) bool) []check.Link {
	return []check.Link{{
		Effects: []finding.Problem{
			"node_in_maintenance", "node_under_pressure", "kubelet_csr_pending", "apiserver_down", "etcd_member_unhealthy",
			"static_pod_not_running", "mirror_pod_missing", "cni_agent_down", "sandbox_failing", "addon_not_ready",
		},
		If: func(c *state.Cluster, root, _ *finding.Finding) bool { return down(c.Node(root.Node)) },
	}, {
		// An endpoint that is simply the address of that node.
		Effects: []finding.Problem{"cluster_endpoint_down"}, Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			host, _, _ := net.SplitHostPort(effect.Subject)
			return down(c.Node(root.Node)) && host == c.Node(root.Node).Address()
		},
	}}
}

// whyNotReady takes the kubelet's own word, and reads its log if it has none.
func whyNotReady(c *state.Cluster, r *check.Result, n *state.Node) running.State {
	if n.Silent() {
		return running.FollowKubelet(c, r, n, running.State{Cause: kubeletSilent, Evidence: n.Kube.ReadyMessage})
	}
	line, _ := cause.KubeletLog.Read(n.Kube.ReadyMessage)
	return running.FollowRuntime(c, r, n, running.State{Cause: cmp.Or(line.Cause, finding.Other), Evidence: n.Kube.ReadyMessage, Since: n.Kube.ReadySince})
}
