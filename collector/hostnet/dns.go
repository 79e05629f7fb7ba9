package hostnet

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var dnsCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.KernelLog},
	Problems:  []*check.Problem{DNSFailing},
	Alerts: []check.Alert{{
		Name: "TalosDNSFailing", Lists: check.ByNode, For: 10 * time.Minute, MutedBy: check.ColdStart,
		Next: "talosctl -n {address} get resolvers",
	}},
	Judge: judgeDNS,
}

var DNSFailing = &check.Problem{
	ID:     "dns_failing",
	Title:  "A node's DNS servers do not answer",
	Impact: "It cannot pull images or find its time server, and pods cannot look up outside names where CoreDNS forwards to the host.",
	Steps:  entryOf(cause.DNSMessage, cause.DNSUpstreamUnreachable).Steps,
	Family: cause.DNSMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{
			"time_not_synced", "ntp_failing", "discovery_failing", "service_unhealthy", "etcd_member_unhealthy", "static_pod_not_running",
			"cni_agent_down", "addon_not_ready", "machine_stuck", "etcd_node_without_member", "dns_forwarding_failing",
		},
		Causes: []finding.Cause{cause.NTPLookupFailed, cause.DiscoveryLookupFailed, cause.RegistryDNS, cause.DNSLookupFailed, cause.DNSUpstreamUnreachable},
	}},
}

// Talos's own verdict on each server, in DNSUpstreams, is false on sound nodes too.
func judgeDNS(c *state.Cluster, r *check.Result) {
	// A sound server lets a query time out now and then.
	const longestGap = 30 * time.Second
	for n := range signs.Nodes(c, r) {
		for _, line := range signs.Recent(c, n, cause.DNSMessage, signs.Ongoing) {
			if line.Time.Sub(line.First) <= time.Duration(line.Count)*longestGap {
				signs.Report(r, DNSFailing, n, "dns", []cause.Line{line})
			}
		}
	}
}
