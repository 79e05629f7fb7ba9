package network

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var agentCheck = &check.Check{
	Collector: "cni",
	Needs:     []state.Input{state.Nodes, state.Workloads, state.AddonPods},
	Uses:      []state.Input{state.Policies, state.Manifests},
	Gauges:    []*metric.Desc{cniAgentReady},
	Problems:  []*check.Problem{CNIAgentDown},
	Judge:     judgeAgents,

	Alerts: []check.Alert{{
		Name:        "TalosCNIAgentDown",
		Summary:     "A node's CNI agent is down.",
		Description: "The {agent} agent on {node} is not ready.",
		Labels:      []check.Label{check.ByNode, check.BySubject("agent")},
		Next:        "kubectl get pods -A -o wide --field-selector spec.nodeName={node}",
		For:         5 * time.Minute,
		Linger:      time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{
			{Alert: "TalosSandboxesFailingOnMostNodes"}, {Alert: "TalosSandboxFailing", IfBlamed: true}, {Alert: "TalosSandboxFailureMoving", IfBlamed: true},
		},
		Guide: check.Guide{
			Meaning: "The flannel, Cilium or Calico agent on a Ready node is absent or not ready, and no pod there is stuck yet.",
			Names:   "NAMESPACE, KIND and NAME are those of the agent's DaemonSet, and SELECTOR picks its pods, such as `k8s-app=flannel`.",
			Fix:     "Fix what the agent's log names. Do not reboot the node first: that clears /run, and with it the state that still lets pods start.",
			Proof:   finding.Step{Say: "The agent's pod on the node is Ready.", Run: "kubectl -n {namespace} get pods -l {selector} --field-selector spec.nodeName={node}"},
		},
	}},
}

var cniAgentReady = metric.Gauge("cni_agent_ready", "On each Ready node that should have a flannel, Cilium or Calico agent, 1 when it is ready.", "node", "agent")

const podAbsent finding.Cause = "pod_absent"

var CNIAgentDown = &check.Problem{
	ID:     "cni_agent_down",
	Title:  "A node's CNI agent is down",
	Impact: "The node stays Ready while new pods on it may get no network, and routes to other nodes go stale.",
	Steps:  readAgentLog,
	Causes: []finding.CauseEntry{
		{Cause: podAbsent, Meaning: "Its DaemonSet has no pod on the node.", Steps: describeWorkload},
		running.CrashLoop, running.ImagePull, running.NotReady, noServiceProxy, running.ServiceProxyFailing,
		{Cause: cause.PodSecurity, Meaning: "Its DaemonSet can make no pods: an agent needs the host's network, and its namespace enforces a Pod Security level that forbids that.", Steps: []finding.Step{
			{Say: "Let the namespace have privileged pods.", Run: "kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=privileged --overwrite"},
		}},
	},
	Family: cause.ContainerMessage, Only: cause.OfAgents,
	Explains: []check.Link{{
		// A sandbox failure names the agent as its culprit where it can be that of the agent.
		Effects: []finding.Problem{"sandbox_failing"},
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return slices.ContainsFunc(c.WorkloadsOf(state.Addon(root.Subject)), func(w *state.Workload) bool {
				return effect.Culprit == finding.ObjectRef(w.Kind, w.Namespace, w.Name)
			})
		},
	}, {
		// CoreDNS, unlike kube-proxy, is on the pod network.
		Effects: []finding.Problem{"addon_not_ready"}, Causes: []finding.Cause{cause.APIServerUnreachable, cause.NotReady, noServiceProxy.Cause, running.ServiceProxyFailing.Cause},
		If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
			return effect.Subject == string(state.CoreDNS)
		},
	}},
}

var (
	// readAgentLog leads the fix of a sandbox failure on a node whose agent is down.
	readAgentLog = []finding.Step{
		{Say: "Start with the CNI agent on {node}, which is down.", Run: "kubectl -n {namespace} get pods -l {selector} --field-selector spec.nodeName={node} -o wide"},
		{Run: "kubectl -n {namespace} get pods -l {selector} --field-selector spec.nodeName={node} -o name | xargs -r -n 1 kubectl -n {namespace} logs --all-containers --tail 50"},
	}
	describeWorkload = []finding.Step{
		{Say: "Its events say why it has no pod.", Run: "kubectl -n {namespace} describe {kind} {name}"},
	}
)

func judgeAgents(c *state.Cluster, r *check.Result) {
	logs := follower{c: c, r: r}
	for _, a := range agentsOf(c) {
		if a.node.Ready() {
			r.SetBool(cniAgentReady, a.OK, a.node.Name, string(a.workload.Addon))
		}
		if a.OK {
			continue
		}
		if a.pod != nil {
			a.State = logs.follow(a.pod)
		} else if level := enforcedOn(c, a.workload); level != "" {
			a.Cause, a.Logged = cause.PodSecurity, "namespace "+a.workload.Namespace+" enforces Pod Security "+level
		}
		// A node that waits for its CNI has a finding already, which lacks only the reason.
		if a.node.Ready() || a.Explained() || a.Cause == cause.PodSecurity {
			r.Report(CNIAgentDown, finding.Labels{Cause: a.Cause, Node: a.node.Name, Subject: string(a.workload.Addon)}, workloadTarget(a.node, a.workload), a.Since, a.Evidence, a.Logged)
		}
	}
}

// enforcedOn returns the level of Pod Security that refuses the DaemonSet's pods, if one does.
func enforcedOn(c *state.Cluster, workload *state.Workload) string {
	namespace := c.Namespace(workload.Namespace)
	if namespace == nil || workload.Placement == nil || !workload.Placement.HostNetwork {
		return ""
	}
	defaults := &admission.PodSecurityDefaults{ExemptNamespaces: []string{metav1.NamespaceSystem}}
	for _, n := range c.ControlPlanes {
		if bootstrap := n.Bootstrap(); bootstrap != nil {
			defaults = cmp.Or(bootstrap.PodSecurity, defaults)
		}
	}
	level := cmp.Or(namespace.Labels["pod-security.kubernetes.io/enforce"], defaults.Enforce)
	if level == "privileged" || slices.Contains(defaults.ExemptNamespaces, workload.Namespace) {
		return ""
	}
	return level
}

// agent is a CNI's pod on one node, or the lack of it.
type agent struct {
	running.State
	node     *state.Node
	workload *state.Workload
	pod      *state.AddonPod
}

// agentsOf returns the agents of Ready nodes, and of those that wait for their CNI.
func agentsOf(c *state.Cluster) []agent {
	agents := make([]agent, 0, len(c.Nodes))
	for _, addon := range []state.Addon{state.Flannel, state.Cilium, state.Calico} {
		workloads := c.WorkloadsOf(addon)
		if len(workloads) == 0 {
			continue
		}
		pods := make(map[string]*state.AddonPod, len(c.Nodes))
		for _, pod := range c.LivePodsOf(addon) {
			if pods[pod.Node] == nil || pod.Health.Ready {
				pods[pod.Node] = pod
			}
		}
		for _, n := range c.Nodes {
			if !n.Ready() && !n.CNINotInitialized() || n.Kube.Virtual {
				continue
			}
			if workload, run := agentOn(n, workloads, pods[n.Name]); workload != nil {
				agents = append(agents, agent{run, n, workload, pods[n.Name]})
			}
		}
	}
	return agents
}

// standsBehind reports whether the plugin's failure can be the agent's: it is the
// agent's own, one that passes on another's error, or not named.
func (a *agent) standsBehind(plugin string) bool {
	return plugin == "" || strings.HasPrefix(plugin, string(a.workload.Addon)) || strings.HasPrefix(plugin, "multus")
}

// agentOn returns the DaemonSet that serves a node, if any, and its pod's state.
func agentOn(n *state.Node, workloads []*state.Workload, pod *state.AddonPod) (*state.Workload, running.State) {
	if pod != nil && pod.Health.Ready {
		return workloads[0], running.State{OK: true}
	}
	i := slices.IndexFunc(workloads, func(workload *state.Workload) bool { return belongsOn(workload.Placement, n.Kube) })
	switch {
	case pod != nil:
		run := running.Pod(pod.Health)
		run.Evidence = pod.Namespace + "/" + pod.Name + ": " + run.Evidence
		return workloads[max(i, 0)], run
	case i >= 0:
		return workloads[i], running.State{Cause: podAbsent, Evidence: "DaemonSet " + workloads[i].Name + " has no pod on the node"}
	}
	return nil, running.State{}
}

// belongsOn reports whether the DaemonSet controller would put a pod on the node.
func belongsOn(placement *corev1.PodSpec, n *state.KubeNode) bool {
	if placement == nil {
		return true
	}
	selected, err := nodeaffinity.NewRequiredNodeAffinity(placement.NodeSelector, placement.Affinity).
		Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
	if err != nil || !selected {
		return false
	}
	return !slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool {
		// The controller adds tolerations for the node's own conditions.
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || (strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService) {
			return false
		}
		return !slices.ContainsFunc(placement.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.ToleratesTaint(klog.Background(), &taint, true)
		})
	})
}

func workloadTarget(n *state.Node, workload *state.Workload) finding.Target {
	target := n.TargetObject(workload.Namespace, workload.Name)
	target.Kind, target.Selector = workload.Kind, workload.Selector
	return target
}
