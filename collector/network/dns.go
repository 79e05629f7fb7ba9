package network

import (
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var forwardingCheck = &check.Check{
	Collector: "addon",
	Needs:     []state.Input{state.Nodes, state.Workloads, state.AddonPods},
	Problems:  []*check.Problem{DNSForwardingFailing},
	Alerts: []check.Alert{{
		Name: "TalosDNSForwardingFailing", For: 10 * time.Minute, MutedBy: check.ClusterMutes,
		Next: "kubectl -n {namespace} logs {name} --tail 20",
	}},
	Judge: judgeForwarding,
}

var DNSForwardingFailing = &check.Problem{
	ID:     "dns_forwarding_failing",
	Title:  "CoreDNS gets no answers from upstream",
	Impact: "Pods cannot look up names outside the cluster, although CoreDNS is ready.",
	Steps:  []finding.Step{{Say: "Read the errors of CoreDNS.", Run: "kubectl -n {namespace} logs {name} --tail 20"}},
	Family: cause.ContainerMessage, Only: []finding.Cause{cause.DNSUpstreamUnreachable},
}

// This is the one log that is read of a pod that looks well, so little is read, and of few.
const sampledDNSPods = 2

var forwardingErrors = &state.LogQuery{Match: cause.ForwardingError, Lines: 100}

// judgeForwarding wants errors for several domains, since one whose own servers
// are down times out in the same words.
func judgeForwarding(c *state.Cluster, r *check.Result) {
	const (
		minDomains, minErrors = 3, 3
		recent                = 2 * time.Minute
	)
	pods := slices.DeleteFunc(c.LivePodsOf(state.CoreDNS), func(pod *state.AddonPod) bool {
		n := c.Node(pod.Node)
		return !pod.Health.Ready || n == nil || !n.APIDUp
	})
	for _, pod := range pods[:min(len(pods), sampledDNSPods)] {
		n := c.Node(pod.Node)
		failing := slices.DeleteFunc(slices.Clone(r.Log(n, state.ContainerLog(pod.Namespace, pod.Name, "coredns"), forwardingErrors).Current()), func(line cause.Line) bool {
			return line.Count < minErrors || c.Now.Sub(line.Time).Abs() > recent
		})
		if len(failing) >= minDomains {
			r.Report(DNSForwardingFailing, finding.Labels{Cause: cause.DNSUpstreamUnreachable, Node: n.Name, Subject: string(state.CoreDNS)},
				n.TargetObject(pod.Namespace, pod.Name), check.NoStart,
				fmt.Sprintf("%s/%s keeps failing to look up names in %d domains", pod.Namespace, pod.Name, len(failing)), "coredns: "+failing[len(failing)-1].Message)
		}
	}
}
