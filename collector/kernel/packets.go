package kernel

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var packetsCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog},
	Uses:      []state.Input{state.Networks},
	Problems:  []*check.Problem{PacketsDropped},
	Alerts:    []check.Alert{{Name: "TalosPacketsDropped", Labels: []check.Label{check.ByNode}, For: 5 * time.Minute, MutedBy: check.NodeMutes}},
	Judge:     judgePackets,
}

var PacketsDropped = &check.Problem{
	ID:     "packets_dropped",
	Title:  "A node's kernel is dropping traffic",
	Impact: "Connections to and from the node and its pods time out, now and then or for good.",
	Steps:  readLog,
	Family: cause.NICMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"node_not_ready", "etcd_member_unhealthy", "kubeprism_unhealthy", "cni_agent_down", "controller_failing", "dns_failing", "ntp_failing"},
		Causes: []finding.Cause{
			"kubelet_silent", "no_leader", cause.EtcdPeerUnreachable, cause.APIServerUnreachable, cause.DNSUpstreamUnreachable, cause.NTPUnreachable,
		},
		If: losesMainLink,
	}},
}

// losesMainLink reports that the link with the node IP hangs or flaps now.
func losesMainLink(c *state.Cluster, root, _ *finding.Finding) bool {
	n := c.Node(root.Node)
	network := n.Talos.Network.Data
	isMain := func(link state.Link) bool {
		return link.Name == root.Subject && slices.ContainsFunc(link.Configured, func(address netip.Prefix) bool { return slices.Contains(network.NodeIPs, address.Addr()) })
	}
	return (root.Cause == cause.NICHang || root.Cause == cause.LinkFlapping) && slices.ContainsFunc(network.Links, isMain) &&
		slices.ContainsFunc(signs.Recent(c, n, cause.NICMessage, signs.Ongoing), func(line cause.Line) bool { return line.Subject == root.Subject })
}

func judgePackets(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		for _, line := range signs.Recent(c, n, cause.NICMessage, signs.Event) {
			f := signs.Report(r, PacketsDropped, n, cmp.Or(line.Subject, "network"), []cause.Line{line})
			// The node answers, so that card may well be a spare one.
			if line.Cause == cause.FirmwareMissing {
				f.Severity = finding.Info
			}
		}
	}
}
