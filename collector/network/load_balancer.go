package network

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var loadBalancerCheck = &check.Check{
	Collector: "addon",
	Needs:     []state.Input{state.Nodes, state.Workloads},
	Problems:  []*check.Problem{LoadBalancerNotAnnounced},
	Alerts: []check.Alert{{
		Name: "TalosLoadBalancerNotAnnounced", For: 15 * time.Minute, MutedBy: check.ClusterMutes,
		Next: "kubectl get nodes -L " + corev1.LabelNodeExcludeBalancers,
	}},
	Judge: judgeLoadBalancer,
}

const nodesExcluded finding.Cause = "nodes_excluded"

var LoadBalancerNotAnnounced = &check.Problem{
	ID:     "load_balancer_not_announced",
	Title:  "MetalLB has no node to announce from",
	Impact: "Services of type LoadBalancer get their addresses, and nothing answers there.",
	Steps: []finding.Step{
		{Say: "See which nodes are excluded.", Run: "kubectl get nodes -l " + corev1.LabelNodeExcludeBalancers},
		{Say: "Take that label off the nodes that should announce. On Talos it is under machine.nodeLabels, and comes back if it is only removed with kubectl."},
		{Say: "Or start the speaker with --ignore-exclude-lb."},
	},
	Causes: []finding.CauseEntry{{
		Cause:   nodesExcluded,
		Meaning: "Every node with a speaker is labelled as excluded from external load balancers, as Talos and kubeadm label control planes.",
	}},
}

func judgeLoadBalancer(c *state.Cluster, r *check.Result) {
	for _, speaker := range c.WorkloadsOf(state.MetalLB) {
		speakers, excluded := 0, 0
		// Ignored nodes announce too.
		for _, n := range c.Kube.Nodes.Data {
			if belongsOn(speaker.Placement, n) {
				speakers++
				if _, labelled := n.Labels[corev1.LabelNodeExcludeBalancers]; labelled {
					excluded++
				}
			}
		}
		if speaker.HeedsExclusion && speakers > 0 && excluded == speakers {
			r.Report(LoadBalancerNotAnnounced, finding.Labels{Cause: nodesExcluded, Subject: string(state.MetalLB)}, workloadTarget(nil, speaker), check.NoStart,
				fmt.Sprintf("%s/%s runs on %d nodes, and each has the label %s", speaker.Namespace, speaker.Name, speakers, corev1.LabelNodeExcludeBalancers))
		}
	}
}
