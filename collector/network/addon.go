package network

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var addonCheck = &check.Check{
	Collector: "addon",
	Needs:     []state.Input{state.Nodes, state.Workloads, state.AddonPods, state.StuckPods},
	Uses:      []state.Input{state.Machines},
	Gauges:    []*metric.Desc{addonPodsDesired, addonPodsReady, addonPodsFailing},
	Problems:  []*check.Problem{AddonNotReady},
	Judge:     judgeAddons,

	Alerts: []check.Alert{{
		Name:        "TalosCoreDNSDown",
		Severity:    finding.Critical,
		Summary:     "No CoreDNS pod is ready.",
		Description: "No CoreDNS pod is ready, so no pod can resolve a name.",
		Labels:      []check.Label{check.BySubject("addon")},
		Next:        "kubectl -n {namespace} get pods -l {selector} -o wide",
		When:        check.IsCritical,
		For:         2 * time.Minute,
		Linger:      time.Minute,
		MutedBy:     check.Maintenance | check.Joining | check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosSandboxesFailingOnMostNodes"}},
		Guide: check.Guide{
			Meaning: "No CoreDNS pod is ready, so no pod can resolve a name.",
			Names:   "NAMESPACE is `kube-system`, KIND and NAME are `deployment coredns`, and SELECTOR is `k8s-app=kube-dns`.",
			Fix:     "Roll back the latest change to its image or configuration. If its pods were on a node that is down, delete them, so that they start elsewhere at once.",
		},
	}, {
		Name:        "TalosAddonNotReady",
		Summary:     "kube-proxy or CoreDNS is not ready.",
		Description: "Pods of {addon} are absent or not ready.",
		Labels:      []check.Label{check.BySubject("addon")},
		Next:        "kubectl -n {namespace} get pods -l {selector} -o wide",
		For:         10 * time.Minute,
		Linger:      time.Minute,
		MutedBy:     check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosCoreDNSDown"}},
		Guide: check.Guide{
			Meaning: "kube-proxy or CoreDNS has pods that are absent or not ready, for a reason other than a node that is down or a sandbox that fails.",
			Names:   "NAMESPACE is `kube-system`. KIND and NAME are `daemonset kube-proxy` or `deployment coredns`, and SELECTOR is `k8s-app=kube-proxy` or `k8s-app=kube-dns`.",
			Fix:     "Roll back the latest change to its image or configuration. CoreDNS that never turns ready mostly cannot reach the API server, so fix kube-proxy first.",
			Proof:   finding.Step{Say: "All of its pods are Ready.", Run: "kubectl -n {namespace} get pods -l {selector}"},
		},
	}},
}

var (
	addonPodsDesired = metric.Gauge("addon_desired_pods", "Pods that kube-proxy or coredns should have.", "addon")
	addonPodsReady   = metric.Gauge("addon_ready_pods", "Ready pods that kube-proxy or coredns has.", "addon")
	addonPodsFailing = metric.Gauge("addon_failing_pods", "Pods of kube-proxy or coredns that are absent or not ready, leaving out those that a node or sandbox fault explains.", "addon")
)

var AddonNotReady = &check.Problem{
	ID:     "addon_not_ready",
	Title:  "kube-proxy or CoreDNS is not ready",
	Impact: "Without kube-proxy a node's Service routes go stale. Without CoreDNS, pods resolve no names.",
	Steps: []finding.Step{
		{Say: "Find the pods that are not ready.", Run: "kubectl -n {namespace} get pods -l {selector} -o wide"},
		{Say: "Read their logs.", Run: "kubectl -n {namespace} logs -l {selector} --prefix --tail 20"},
	},
	Causes: []finding.CauseEntry{
		{Cause: podAbsent, Meaning: "It has fewer pods than it should.", Steps: describeWorkload},
		running.CrashLoop, running.ImagePull, running.NotReady, running.Unschedulable, noServiceProxy, running.ServiceProxyFailing,
	},
	Family: cause.ContainerMessage, Only: cause.OfAddons,
	Explains: []check.Link{{
		// Port 443 is that of the Service, which kube-proxy leads to the API servers.
		Effects: []finding.Problem{"cni_agent_down", "addon_not_ready"}, Causes: []finding.Cause{cause.APIServerUnreachable},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == string(state.KubeProxy) && effect.Subject != root.Subject && effect.Says(":443")
		},
	}},
}

func judgeAddons(c *state.Cluster, r *check.Result) {
	logs := follower{c: c, r: r}
	for _, addon := range []state.Addon{state.KubeProxy, state.CoreDNS} {
		pods, installed := Count(c, addon)
		if !installed {
			continue
		}
		severity := finding.CriticalIf(addon == state.CoreDNS && pods.Ready == 0)
		failing := 0
		for _, pod := range pods.Unready {
			cover, elsewhere := explain(c, pod)
			if !elsewhere {
				failing++
			} else if cover == nil {
				continue
			}
			why := logs.follow(pod)
			if pod.Addon == state.KubeProxy && why.Explained() && elsewhere && c.Node(pod.Node).CNINotInitialized() {
				cover = nil // It needs no CNI, and the CNI may need it.
			}
			r.Report(AddonNotReady, finding.Labels{Severity: severity, Cause: why.Cause, Node: pod.Node, Subject: string(addon)},
				workloadTarget(c.Node(pod.Node), pods.workload), why.Since, why.Evidence, why.Logged).CoveredBy(cover...)
		}
		if absent := pods.Desired - pods.Ready - len(pods.Unready); absent > 0 {
			failing += absent
			r.Report(AddonNotReady, finding.Labels{Severity: severity, Cause: podAbsent, Subject: string(addon)},
				workloadTarget(nil, pods.workload), check.NoStart, fmt.Sprintf("%d of its %d pods do not exist", absent, pods.Desired)).Count = absent
		}
		r.Set(addonPodsDesired, float64(pods.Desired), string(addon))
		r.Set(addonPodsReady, float64(pods.Ready), string(addon))
		r.Set(addonPodsFailing, float64(failing), string(addon))
	}
}

// explain returns the findings that say more, if the pod is down because its
// node is, or for want of a sandbox. With none, it is too early to tell, or the
// node is ignored or virtual.
func explain(c *state.Cluster, pod *state.AddonPod) (cover []finding.Labels, elsewhere bool) {
	switch n := c.Node(pod.Node); {
	case pod.Node == "":
		return nil, false
	case n == nil || n.Kube == nil || n.Kube.Virtual:
		return nil, true
	case !n.Ready():
		return []finding.Labels{{Problem: "node_not_ready", Node: n.Name}}, true
	case c.Settling(n):
		return nil, true
	case pod.Addon != state.CoreDNS:
		return nil, false
	}
	for _, stuck := range c.Kube.StuckPods.Data {
		if stuck.Name != pod.Name || stuck.Namespace != pod.Namespace {
			continue
		}
		failed := stuck.Failure != nil || stuck.Wait == state.WaitsForSandbox
		if failed && overdue(c, stuck) {
			cover = []finding.Labels{{Problem: SandboxFailing.ID, Node: pod.Node}}
		}
		return cover, failed || !overdue(c, stuck)
	}
	return nil, false
}

// Pods counts an add-on's pods.
type Pods struct {
	workload       *state.Workload
	Desired, Ready int
	Unready        []*state.AddonPod
}

// Count returns false for an add-on that is absent or scaled to nothing.
func Count(c *state.Cluster, addon state.Addon) (Pods, bool) {
	var pods Pods
	for _, workload := range c.WorkloadsOf(addon) {
		pods.workload = cmp.Or(pods.workload, workload)
		pods.Desired += workload.Desired
	}
	for _, pod := range c.LivePodsOf(addon) {
		if pod.Health.Ready {
			pods.Ready++
		} else {
			pods.Unready = append(pods.Unready, pod)
		}
	}
	return pods, pods.Desired > 0
}
