package hostnet

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var routeCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Machines},
	Uses:      []state.Input{state.KernelLog},
	Problems:  []*check.Problem{NoConnectivity},
	Alerts: []check.Alert{{
		Name: "TalosNoConnectivity", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeDown | check.ColdStart,
		Next: "talosctl -n {address} get routes",
	}},
	Judge: judgeRoutes,
}

const (
	noDefaultRoute finding.Cause = "no_default_route"
	noWayOut       finding.Cause = "no_way_out"
)

var NoConnectivity = &check.Problem{
	ID:     "no_connectivity",
	Title:  "A node has no way out of its own network",
	Impact: "It reaches no registry, DNS server or time server beyond it, and with no default route Talos never calls the machine ready.",
	Steps: []finding.Step{
		{Say: "Look for a route with no destination, and for probes that fail.", Run: "talosctl -n {address} get routes && talosctl -n {address} get probestatuses"},
		{Say: "Give the link a gateway in the machine configuration, or have the DHCP server hand one out."},
	},
	Causes: []finding.CauseEntry{
		{Cause: noDefaultRoute, Meaning: "The node has no default route. Where network probes are configured, it is one of those that fails."},
		{Cause: noWayOut, Meaning: "Neither its DNS servers nor others that it calls by address answer: its default route leads to a gateway that is down, or that does not let it out.", Steps: []finding.Step{
			{Say: "See which gateway {node} uses. Of several default routes, the one with the lowest metric wins.", Run: "talosctl -n {address} get routes"},
			{Say: "Correct that route, or let the node through the gateway, its NAT and its firewall."},
		}},
	},
	Explains: []check.Link{{
		Effects: callers, Causes: unanswered,
	}, {
		Effects: callers,
		If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
			return effect.Says("network is unreachable") || effect.Says("waiting on: connectivity") || effect.Says("find default route")
		},
	}},
}

// callers are the problems of all on a node that calls out of it.
var callers = []finding.Problem{
	"machine_not_ready", "dns_failing", "ntp_failing", "time_not_synced", "discovery_failing", "service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member",
	"static_pod_not_running", "cni_agent_down", "addon_not_ready", "sandbox_failing", "machine_stuck", "controller_failing", "dns_forwarding_failing",
}

// unresolved are the causes of a caller that gets no answer from DNS, and unanswered those of one that gets none at all.
var (
	unresolved = []finding.Cause{cause.NTPLookupFailed, cause.DiscoveryLookupFailed, cause.RegistryDNS, cause.DNSLookupFailed, cause.DNSUpstreamUnreachable, cause.ImagePullPending}
	unanswered = append([]finding.Cause{cause.NTPUnreachable, cause.DiscoveryUnreachable, cause.RegistryUnreachable}, unresolved...)
)

func judgeRoutes(c *state.Cluster, r *check.Result) {
	for n, machine := range check.Each(r, c.Nodes, "machine status", func(n *state.TalosNode) *state.View[state.Machine] { return &n.Machine }) {
		if !isInPlace(c, n) {
			continue
		}
		i := slices.IndexFunc(machine.Unmet, func(unmet state.Condition) bool {
			return unmet.Name == "network" && strings.Contains(unmet.Reason, "connectivity")
		})
		if i >= 0 {
			r.Report(NoConnectivity, finding.Labels{Cause: noDefaultRoute, Node: n.Name, Subject: "network"}, n.Target(), check.NoStart, "Talos is "+machine.Unmet[i].Reason)
		} else if dns, others := failingLookups(c, n), failingCalls(c, n); len(dns) > 0 && len(others) > 0 {
			r.Report(NoConnectivity, finding.Labels{Cause: noWayOut, Node: n.Name, Subject: "network"}, n.Target(), dns[0].First, signs.Quote(dns[0]), signs.Quote(others[0]))
		}
	}
}

// failingCalls returns the calls to a time server or to discovery that had an address, and got no answer.
func failingCalls(c *state.Cluster, n *state.Node) []cause.Line {
	lines := slices.Concat(signs.Recent(c, n, cause.TimeMessage, signs.Ongoing), signs.Recent(c, n, cause.DiscoveryMessage, signs.Ongoing))
	return slices.DeleteFunc(lines, func(line cause.Line) bool {
		return !slices.Contains([]finding.Cause{cause.NTPUnreachable, cause.DiscoveryUnreachable}, line.Cause) ||
			!strings.Contains(line.Message, "i/o timeout") && !strings.Contains(line.Message, "no route to host")
	})
}
