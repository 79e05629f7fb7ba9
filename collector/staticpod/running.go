package staticpod

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var runningCheck = &check.Check{
	Collector: "mirror_pod",
	Wants:     []state.Input{state.StaticPods, state.Services, state.Machines, state.Nodes, state.MirrorPods},
	Uses:      []state.Input{state.Kubeadm},
	Gauges:    []*metric.Desc{staticPodRunning},
	Problems:  []*check.Problem{StaticPodNotRunning},
	Judge:     judgeStaticPods,

	Alerts: []check.Alert{{
		Name:        "TalosStaticPodNotRunning",
		Summary:     "A static pod is not running.",
		Description: "Static pod {object_namespace}/{static_pod} on {node} is not running, or not ready.",
		Labels:      []check.Label{check.ByNode, check.ByNamespace, check.BySubject("static_pod")},
		For:         5 * time.Minute,
		Linger:      time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.KubeletDown},
		Guide: check.Guide{
			Meaning: "A static pod is crashing, unready or was never started, on a node whose kubelet and etcd member work. For kube-apiserver, this alert stands in for TalosAPIServerUnhealthy.",
			Names:   mirrorNames,
			Fix:     "Undo the latest change to that component's arguments, volumes or image. Static pods are made from the machine configuration, or from /etc/kubernetes/manifests, so editing the mirror pod does nothing.",
			Proof:   finding.Step{Say: "The pod is Ready, and its count of restarts has stopped rising.", Run: "kubectl -n {namespace} get pod {name}"},
		},
	}},
}

var (
	staticPodLabels  = []string{"node", "object_namespace", "static_pod"}
	staticPodRunning = metric.Gauge("static_pod_running", "1 when the static pod runs and is ready. Absent when neither Talos nor a mirror pod tells.", staticPodLabels...)
)

var StaticPodNotRunning = &check.Problem{
	ID:     "static_pod_not_running",
	Title:  "A static pod is not running",
	Impact: "That component is down on the node.",
	Steps:  readStaticPodLog,
	Causes: []finding.CauseEntry{
		staticPodInvalid, running.CrashLoop, running.ImagePull, running.NotReady,
		{Cause: cause.NotRendered, Meaning: "Talos has not given the pod to the kubelet, although etcd is healthy on the node.", Steps: []finding.Step{
			{Say: "Look for the controller that fails on {node}.", Run: "talosctl -n {address} logs controller-runtime | grep ERROR | tail"},
			{Say: "If none does, Talos has lost track of etcd, as it can when etcd is killed and comes back. Reboot {node}, once the other members are healthy."},
		}},
	},
	Family: cause.ContainerMessage, Only: cause.OfStaticPods,
	Explains: []check.Link{{
		Effects: []finding.Problem{"apiserver_down", "apiserver_not_ready"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.KubeAPIServer && (effect.Cause == root.Cause || slices.Contains(check.Symptoms, effect.Cause))
		},
	}, {
		Effects: []finding.Problem{"static_pod_not_running", "controller_failing"}, Causes: []finding.Cause{cause.APIServerUnreachable, cause.KubeletAuthzUnavailable},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Subject == state.KubeAPIServer },
	}, {
		Effects: []finding.Problem{"mirror_pod_stale", "mirror_pod_orphaned"}, Causes: []finding.Cause{cause.StaticPodInvalid}, If: check.RootHas(cause.StaticPodInvalid),
	}, {
		Effects: []finding.Problem{"lease_not_renewed"}, Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Subject == "kube-system/"+root.Subject && !runsAnywhere(c, root.Subject)
		},
	}, {
		// kubeadm's etcd serves the API server beside it.
		Effects: []finding.Problem{"static_pod_not_running", "apiserver_down", "apiserver_not_ready"}, Causes: check.Symptoms,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.EtcdService && (effect.Problem != root.Problem || effect.Subject == state.KubeAPIServer)
		},
	}, {
		// It signs a new kubelet's certificate, gives its Node a range, and makes its pods.
		Effects: []finding.Problem{"node_unregistered", "cni_agent_down", "addon_not_ready"}, Anywhere: true,
		Causes: []finding.Cause{cause.KubeletUnauthorized, cause.PodCIDRMissing, "pod_absent"},
		If: func(c *state.Cluster, root, _ *finding.Finding) bool {
			return root.Subject == "kube-controller-manager" && downEverywhere(c, root.Subject)
		},
	}, {
		// Without either, a DaemonSet's pod never comes to a node.
		Effects: []finding.Problem{"sandbox_failing", "cni_agent_down", "addon_not_ready"}, Anywhere: true,
		Causes: []finding.Cause{cause.CNINotInitialized, cause.NotReady, "pod_absent"},
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			unscheduled := root.Subject == "kube-scheduler" && effect.Cause == cause.NotReady && effect.Node == ""
			return slices.Contains(state.CorePods[1:], root.Subject) && (unscheduled || effect.Says("has no pod on the node")) && downEverywhere(c, root.Subject)
		},
	}, running.Outage(func(c *state.Cluster, root *finding.Finding) bool {
		return root.Subject == state.KubeAPIServer && downEverywhere(c, root.Subject)
	})},
}

var (
	staticPodInvalid = finding.CauseEntry{
		Cause:   cause.StaticPodInvalid,
		Meaning: "One static pod fails validation, so the kubelet rejects the whole list: no change to any static pod on the node takes effect.",
		Steps: []finding.Step{
			{Say: "See which field the kubelet on {node} rejects.", Run: "talosctl -n {address} logs kubelet | grep 'Failed to read pods from URL' | tail -n 1"},
			{Say: "Correct or remove that pod under machine.pods. Do not reboot {node} first: none of its static pods would start again."},
		},
	}
	readStaticPodLog = []finding.Step{
		{Say: "Find its container on {node}, then read the log with talosctl logs -k.", Run: "talosctl -n {address} containers -k | grep {name}"},
		{Say: "If its mirror pod is there, this shows its state and its log.", Run: "kubectl -n {namespace} describe pod {name}"},
		{Run: "kubectl -n {namespace} logs {name} --tail 50"},
	}
)

func judgeStaticPods(c *state.Cluster, r *check.Result) {
	if c.Kube == nil {
		r.Skip("", "mirror pods: "+check.NoKubernetes)
	}
	for _, pod := range settledPods(c, r) {
		if !pod.Orphaned {
			judgeRunning(c, r, pod)
		}
	}
}

func judgeRunning(c *state.Cluster, r *check.Result, pod *state.NodePod) {
	run, known := running.StaticPod(pod)
	if !known {
		judgeUnsaved(c, r, pod)
		return
	}
	r.SetBool(staticPodRunning, run.OK, series(pod)...)
	if run.OK {
		return
	}
	run = running.FollowStaticPod(c, r, pod, run)
	if pod.NotRendered {
		run.Logged = restartUnder(pod.Node)
	}
	if pod.Node.EtcdHealthy() && renewedTooSlowly(run) {
		if member, sync := running.SlowDisk(c, r, pod.Node); member != nil {
			run.Cause, run.Logged = cause.EtcdDiskSlow, "it lost its lease, and etcd on "+member.Name+" logs: "+sync.Message
		}
	}
	if pod.NeverStarted() {
		if rejection := rejectedPodList(r, pod.Node); rejection != nil {
			run.Cause, run.Evidence, run.Logged = cause.StaticPodInvalid, "kubelet: "+rejection.Message, ""
		}
	}
	r.Report(StaticPodNotRunning, about(pod, run.Cause), pod.Target(), run.Since, run.Evidence, run.Logged)
}

// restartUnder quotes the exit that took the static pods away. The runtime's ends etcd too.
func restartUnder(n *state.Node) string {
	etcd, _ := n.Service(state.EtcdService)
	switch cri, _ := n.Service("cri"); {
	case etcd.LastExit == "":
		return ""
	case cri.LastExit != "" && etcd.Exited.Sub(cri.Exited).Abs() < time.Minute:
		return "etcd has been restarted with the runtime: " + cri.LastExit
	}
	return "etcd has been restarted: " + etcd.LastExit
}

// renewedTooSlowly reports a leader that lost its lease to an API server that was there.
func renewedTooSlowly(run running.State) bool {
	message := run.Line.Message
	return run.Cause == cause.LeaderElectionLost || run.Cause == cause.APIServerUnreachable && strings.Contains(message, "/leases/") &&
		(strings.Contains(message, "deadline exceeded") || strings.Contains(message, "awaiting headers"))
}

// podListRejections has no window, since each is logged only once.
var podListRejections = &state.LogQuery{Match: cause.StaticPodsRejected.Match, Keep: state.KeepLatest(1), Lines: state.WholeLog}

// rejectedPodList returns the kubelet's refusal of the present list of static
// pods. It logs one at each change of the list, so an older one is about a list
// that has been replaced.
func rejectedPodList(r *check.Result, n *state.Node) *cause.Line {
	const clockSlack = 2 * time.Second
	rejection := state.Latest(r.Log(n, state.KubeletLog, podListRejections).Current(), "")
	if rejection == nil || slices.ContainsFunc(n.Talos.StaticPods.Data, func(pod state.StaticPod) bool {
		return pod.Updated.After(rejection.Time.Add(clockSlack))
	}) {
		return nil
	}
	return rejection
}

func runsAnywhere(c *state.Cluster, name string) bool {
	return slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool {
		return slices.ContainsFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool {
			run, _ := running.StaticPod(pod)
			return pod.Name == name && run.OK
		})
	})
}

func downEverywhere(c *state.Cluster, name string) bool {
	return running.OnEveryControlPlane(c, func(n *state.Node) bool {
		return slices.ContainsFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool {
			run, known := running.StaticPod(pod)
			return pod.Name == name && known && !run.OK
		})
	})
}
