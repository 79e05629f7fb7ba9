package scenario

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// AgentDown is quick to inject and to fix, and so can come and go.
var AgentDown = Scenario{
	Name:  "agent-down",
	Story: "Flannel crashes on w1, where no pod is waiting.",
	Inject: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		return n.SetDaemonCrashing(ctx, "kube-flannel", true)
	}),
	Fix: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		return n.SetDaemonCrashing(ctx, "kube-flannel", false)
	}),
	Want:    exporter.Want{Findings: findings{{Problem: "cni_agent_down", Node: "w1"}}},
	Touches: []string{"w1"},
}

// NodeNotReady is as quick as AgentDown.
var NodeNotReady = Scenario{
	Name:    "node-not-ready",
	Story:   "The kubelet on w2 says that it is not ready.",
	Inject:  setReady("w2", corev1.ConditionFalse),
	Fix:     setReady("w2", corev1.ConditionTrue),
	Want:    exporter.Want{Findings: findings{{Problem: "node_not_ready", Node: "w2"}}},
	Touches: []string{"w2"},
}

func setReady(node string, ready corev1.ConditionStatus) Action {
	return onNode(node, func(ctx context.Context, n *cluster.Node) error {
		return n.UpdateStatus(ctx, func(status *corev1.NodeStatus) {
			for i, condition := range status.Conditions {
				if condition.Type == corev1.NodeReady {
					status.Conditions[i].Status = ready
				}
			}
		})
	})
}
