package network

import (
	"regexp"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var noServiceProxy = finding.CauseEntry{
	Cause:   "no_service_proxy",
	Meaning: "It calls the API server at the address of its Service, and the cluster has no kube-proxy to lead that anywhere.",
	Steps: []finding.Step{
		{Say: "If Cilium is to replace kube-proxy, set its Helm values kubeProxyReplacement=true, k8sServiceHost=localhost and k8sServicePort=7445. Calico takes that address from its kubernetes-services-endpoint ConfigMap."},
		{Say: "Otherwise turn kube-proxy on again, under cluster.proxy on the control planes."},
	},
}

// serviceAddress matches a call to the first address of a range, which the kubernetes Service has.
var serviceAddress = regexp.MustCompile(`(\b(10|100|172|192|198)\.\d+\.0\.1|\w::1\]):443\b`)

// follower looks for why the pods of add-ons are down, and holds what they say against the cluster.
type follower struct {
	c *state.Cluster
	r *check.Result
	// proxies are the ready pods of kube-proxy by node, once one is needed.
	proxies map[string]*state.AddonPod
}

func (f *follower) follow(pod *state.AddonPod) running.State {
	run := running.FollowAddon(f.c, f.r, pod)
	if run.Cause != cause.APIServerUnreachable || !serviceAddress.MatchString(run.Line.Message) {
		return run
	}
	if proxy := f.proxyOn(pod.Node); proxy != nil {
		return running.FollowKubeProxy(f.c, f.r, proxy, run)
	}
	if lacksProxy(f.c, pod.Addon) {
		run.Cause = noServiceProxy.Cause
	}
	return run
}

func (f *follower) proxyOn(node string) *state.AddonPod {
	if f.proxies == nil {
		f.proxies = map[string]*state.AddonPod{}
		for _, pod := range f.c.LivePodsOf(state.KubeProxy) {
			if pod.Health.Ready {
				f.proxies[pod.Node] = pod
			}
		}
	}
	return f.proxies[node]
}

// lacksProxy is sure only on Talos, since elsewhere kube-proxy may be no pod. Any
// CNI but flannel may stand in for it, though not for its own agent.
func lacksProxy(c *state.Cluster, caller state.Addon) bool {
	has := func(addon state.Addon) bool { return len(c.WorkloadsOf(addon)) > 0 }
	return c.IsTalos() && !has(state.KubeProxy) &&
		(caller == state.Cilium || caller == state.Calico && !has(state.Cilium) || has(state.Flannel) && !has(state.Cilium) && !has(state.Calico))
}
