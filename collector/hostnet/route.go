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
	Uses:      []state.Input{state.KernelLog, state.Networks},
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
		{Cause: noWayOut, Meaning: "Its DNS servers and others beyond its own network do not answer: its default route leads to a gateway that is down, or that does not let it out.", Steps: []finding.Step{
			{Say: "See which gateway {node} uses. Of several default routes, the one with the lowest metric wins.", Run: "talosctl -n {address} get routes"},
			{Say: "Correct that route, or let the node through the gateway, its NAT and its firewall."},
		}},
	},
	Explains: []check.Link{{
		Effects: callers, Causes: unanswered, If: check.RootHas(noWayOut),
	}, {
		Effects: callers,
		If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
			// The kernel refuses a route in the same words, and that is why there is none.
			return effect.Says("network is unreachable") && !effect.Says("error adding route") || effect.Says("waiting on: connectivity") || effect.Says("find default route")
		},
	}},
}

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
		} else if lines := lostAtGateway(c, n); len(lines) > 0 {
			f := r.Report(NoConnectivity, finding.Labels{Cause: noWayOut, Node: n.Name, Subject: "network"}, n.Target(), lines[0].First)
			for _, line := range lines {
				f.Evidence = append(f.Evidence, signs.Quote(line))
			}
		}
	}
}

// lostAtGateway returns the lines that show the fault to lie on the way out, and not with
// one server. Failing DNS is among them, since many a cluster does without the rest.
func lostAtGateway(c *state.Cluster, n *state.Node) []cause.Line {
	network := &n.Talos.Network.Data
	if len(network.Addresses) == 0 || len(failingLookups(c, n)) == 0 {
		return nil
	}
	routed := slices.DeleteFunc(unansweredCalls(c, n), func(call call) bool { return isOnLink(network, call.server) })
	if len(routed) == 0 || routed[0].Family != cause.DNSMessage {
		return nil
	}
	dns := routed[0]
	if i := slices.IndexFunc(routed, func(other call) bool { return other.server != dns.server }); i >= 0 {
		return []cause.Line{dns.Line, routed[i].Line}
	}
	if !dns.timedOut && isPublic(dns.server) {
		return []cause.Line{dns.Line}
	}
	return nil
}
