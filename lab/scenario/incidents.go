package scenario

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// limitRange's default limit is below the API server's request of 512Mi, and
// not below that of the other static pods.
const limitRange = `
apiVersion: v1
kind: LimitRange
metadata:
  namespace: kube-system
  name: memory-defaults
  labels:
    kustomize.toolkit.fluxcd.io/namespace: flux-system
    kustomize.toolkit.fluxcd.io/name: policies
spec:
  limits:
    - {type: Container, default: {memory: 256Mi}, defaultRequest: {memory: 32Mi}}
`

func refusedMirror(problem finding.Problem, node string) finding.Labels {
	return finding.Labels{
		Problem: problem, Cause: cause.LimitRange, Node: node,
		Subject: "kube-apiserver", Culprit: "LimitRange/kube-system/memory-defaults",
	}
}

var limitRangeAtRisk = exporter.Want{
	Findings: findings{refusedMirror("mirror_pod_at_risk", "cp1"), refusedMirror("mirror_pod_at_risk", "cp2"), refusedMirror("mirror_pod_at_risk", "cp3")},
	Gauges: gauges{
		{Name: "mirror_pod_at_risk", Labels: labels{"object_namespace": "kube-system", "static_pod": "kube-apiserver"}, Sum: 3},
		{Name: "mirror_pod_at_risk", Sum: 3},
		{Name: "mirror_pod_mismatch", Labels: labels{"static_pod": "kube-apiserver"}, Sum: 0},
	},
}

// LimitRangeAtRisk is the LimitRange before any restart has triggered it.
var LimitRangeAtRisk = Scenario{
	Name:   "limit-range-at-risk",
	Story:  "Flux applies a LimitRange to kube-system. Nothing is broken yet.",
	Inject: apply(limitRange), Fix: remove(limitRange),
	Want: limitRangeAtRisk, WithoutTalos: &limitRangeAtRisk,
	Touches: []string{"mirrors"},
}

var limitRangeRefusing = exporter.Want{
	Findings: findings{refusedMirror("mirror_pod_missing", "cp1"), refusedMirror("mirror_pod_at_risk", "cp2"), refusedMirror("mirror_pod_at_risk", "cp3")},
	Gauges: gauges{
		{Name: "mirror_pod_mismatch", Labels: labels{"node": "cp1", "object_namespace": "kube-system", "static_pod": "kube-apiserver"}, Sum: 1},
		{Name: "mirror_pod_mismatch", Labels: labels{"static_pod": "kube-apiserver"}, Sum: 1},
	},
}

// LimitRange may be injected on top of LimitRangeAtRisk.
var LimitRange = Scenario{
	Name:  "limit-range",
	Story: "With a LimitRange in kube-system, cp1 recreates kube-apiserver's mirror pod, and the API server refuses it.",
	Inject: steps(apply(limitRange), awaitRefusal(true), onNode("cp1", func(ctx context.Context, n *cluster.Node) error {
		return n.DeleteMirror(ctx, "kube-apiserver")
	})),
	Fix:  steps(remove(limitRange), awaitRefusal(false)),
	Want: limitRangeRefusing, WithoutTalos: &limitRangeRefusing,
	Touches: []string{"mirrors", "cp1"},
}

// awaitRefusal waits for the API server's admission to catch up with the LimitRange.
// It can go on applying a deleted one for 30 seconds, from its cache of live look-ups.
func awaitRefusal(refused bool) Action {
	return func(ctx context.Context, c *cluster.Cluster) error {
		static, err := c.Node("cp1").StaticPod("kube-apiserver")
		if err != nil {
			return err
		}
		return process.Poll(ctx, func(ctx context.Context) error {
			_, err := c.Client.CoreV1().Pods(static.Pod.Namespace).Create(ctx, static.Pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if refused && apierrors.IsInvalid(err) || !refused && err == nil {
				return nil
			}
			return errors.Join(errors.New("admission has not caught up with the LimitRange"), err)
		})
	}
}

var flannel = exporter.Want{
	Findings: findings{
		{Problem: "cni_agent_down", Cause: cause.CrashLoop, Node: "w1"},
		{Problem: "sandbox_failing", Cause: cause.FlannelSubnetEnvMissing, Node: "w1", Plugin: "flannel"},
	},
	Gauges: gauges{
		{Name: "cni_sandbox_failing_pods", Labels: labels{"node": "w1", "plugin": "flannel", "cause": "flannel_subnet_env_missing"}, Sum: 3},
		{Name: "cni_sandbox_failing_pods", Sum: 3},
	},
}

// Flannel leaves the Node Ready, and one of its three stuck pods Running.
var Flannel = Scenario{
	Name:  "flannel",
	Story: "After a reboot flannel crashes on w1 before it writes subnet.env, so no pod there gets a network.",
	Inject: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		err := n.SetDaemonCrashing(ctx, "kube-flannel", true)
		for _, afterReboot := range []bool{true, false, false} {
			err = errors.Join(err, n.AddStuckPod(ctx, cluster.StuckPod{
				Plugin: "flannel", AfterReboot: afterReboot,
				Failure: "loadFlannelSubnetEnv failed: open /run/flannel/subnet.env: no such file or directory",
			}))
		}
		return err
	}),
	Fix: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		return errors.Join(n.SetDaemonCrashing(ctx, "kube-flannel", false), n.FreeStuckPods(ctx))
	}),
	Want: flannel, WithoutTalos: &flannel,
	Touches: []string{"w1"},
}

// TalosNodesRBAC names the objects that RBACDeleted deletes.
const TalosNodesRBAC = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "system:talos-nodes"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: "system:talos-nodes"}}
`

const endpointController = "k8s.EndpointController"

var rbacDeleted = exporter.Want{
	Findings: findings{
		{Problem: "rbac_object_missing", Subject: "ClusterRole/system:talos-nodes"},
		{Problem: "rbac_object_missing", Subject: "ClusterRoleBinding/system:talos-nodes"},
	},
	Gauges: gauges{
		{Name: "rbac_object_missing", Labels: labels{"kind": "ClusterRole", "object_namespace": "", "name": "system:talos-nodes"}, Sum: 1},
		{Name: "rbac_object_missing", Sum: 2},
	},
}

func lacksTalosNodesRBAC(ctx context.Context, c *cluster.Cluster) bool {
	_, role := c.Client.RbacV1().ClusterRoles().Get(ctx, "system:talos-nodes", metav1.GetOptions{})
	_, binding := c.Client.RbacV1().ClusterRoleBindings().Get(ctx, "system:talos-nodes", metav1.GetOptions{})
	return apierrors.IsNotFound(role) || apierrors.IsNotFound(binding)
}

// RBACDeleted leaves ManifestStatus listing the objects as applied.
var RBACDeleted = Scenario{
	Name:  "rbac-deleted",
	Story: "The role system:talos-nodes and its binding are deleted, so workers cannot find the control plane.",
	Inject: steps(remove(TalosNodesRBAC), failControllerWhile(lacksTalosNodesRBAC, "w2", standin.ControllerFailure{
		Controller: endpointController, Message: "kubernetes endpoint watch error",
		Err: `failed to list *v1.EndpointSlice: endpointslices.discovery.k8s.io "kubernetes" is forbidden: User "system:node:w2" ` +
			`cannot list resource "endpointslices" in API group "discovery.k8s.io" in the namespace "default"`,
	})),
	Fix:  steps(fixController("w2", endpointController), func(ctx context.Context, c *cluster.Cluster) error { return c.ApplyTalosManifests(ctx) }),
	Want: rbacDeleted, WithoutTalos: &rbacDeleted,
	Touches: []string{"rbac"},
}
