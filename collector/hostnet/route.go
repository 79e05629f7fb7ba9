package hostnet

import (
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var routeCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Machines},
	Problems:  []*check.Problem{NoConnectivity},
	Alerts: []check.Alert{{
		Name: "TalosNoConnectivity", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeDown | check.ColdStart,
		Next: "talosctl -n {address} get routes",
	}},
	Judge: judgeRoutes,
}

const noDefaultRoute finding.Cause = "no_default_route"

var NoConnectivity = &check.Problem{
	ID:     "no_connectivity",
	Title:  "A node has no way out of its own network",
	Impact: "It reaches no registry, DNS server or time server beyond it, and Talos never calls the machine ready.",
	Steps: []finding.Step{
		{Say: "Look for a route with no destination, and for probes that fail.", Run: "talosctl -n {address} get routes && talosctl -n {address} get probestatuses"},
		{Say: "Give the link a gateway in the machine configuration, or have the DHCP server hand one out."},
	},
	Causes: []finding.CauseEntry{{Cause: noDefaultRoute, Meaning: "The node has no default route. Where network probes are configured, it is one of those that fails."}},
	Explains: []check.Link{{
		Effects: []finding.Problem{
			"machine_not_ready", "dns_failing", "ntp_failing", "time_not_synced", "discovery_failing", "service_unhealthy", "etcd_member_unhealthy",
			"static_pod_not_running", "cni_agent_down", "addon_not_ready",
		},
		If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
			return effect.Says("network is unreachable") || effect.Says("waiting on: connectivity") || effect.Says("find default route")
		},
	}},
}

func judgeRoutes(c *state.Cluster, r *check.Result) {
	for n, machine := range check.Each(r, c.Nodes, "machine status", func(n *state.TalosNode) *state.View[state.Machine] { return &n.Machine }) {
		for _, condition := range machine.Unmet {
			if condition.Name == "network" && strings.Contains(condition.Reason, "connectivity") && isInPlace(c, n) {
				r.Report(NoConnectivity, finding.Labels{Cause: noDefaultRoute, Node: n.Name, Subject: "network"}, n.Target(), check.NoStart, "Talos is "+condition.Reason)
			}
		}
	}
}
