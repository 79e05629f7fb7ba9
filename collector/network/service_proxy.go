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
var serviceAddress = regexp.MustCompile(`(\.0\.1|::1\]):443\b`)

// follow looks for why an add-on's pod is down, and holds what it says against the cluster.
func follow(c *state.Cluster, r *check.Result, pod *state.AddonPod) running.State {
	run := running.FollowAddon(c, r, pod)
	if run.Cause != cause.APIServerUnreachable || !serviceAddress.MatchString(run.Line.Message) {
		return run
	}
	// Elsewhere than on Talos, kube-proxy may be no pod. Any CNI but flannel may stand in for it, though not for its own agent.
	if c.IsTalos() && len(c.WorkloadsOf(state.KubeProxy)) == 0 && (pod.Addon != state.CoreDNS || len(c.WorkloadsOf(state.Flannel)) > 0) {
		run.Cause = noServiceProxy.Cause
	}
	for _, proxy := range c.Kube.AddonPods.Data {
		if proxy.Addon == state.KubeProxy && proxy.Node == pod.Node && proxy.Health.Ready && !proxy.Deleting {
			return running.FollowKubeProxy(c, r, proxy, run)
		}
	}
	return run
}
