package hostnet

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var firewallCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks},
	Uses:      []state.Input{state.Manifests, state.KernelLog, state.Nodes, state.Machines},
	Problems:  []*check.Problem{FirewallBlocks},
	Alerts: []check.Alert{{
		Name: "TalosFirewallBlocksCluster", Lists: check.ByNode, For: 5 * time.Minute, MutedBy: check.ColdStart,
		Next: "talosctl -n {address} get nftableschain ingress -o yaml",
	}},
	Judge: judgeFirewalls,
}

const (
	portBlocked    finding.Cause = "ingress_port_blocked"
	repliesDropped finding.Cause = "ingress_drops_replies"
)

var FirewallBlocks = &check.Problem{
	ID:     "firewall_blocks_cluster",
	Title:  "A node's ingress firewall shuts out other nodes",
	Impact: "Depending on the port: etcd members cannot meet, workers get no Talos certificate, logs and exec fail, or pods on different nodes cannot talk.",
	Steps: []finding.Step{
		{Say: "See the rules of {node}.", Run: "talosctl -n {address} get nftableschain ingress -o yaml"},
		{Say: "Let the nodes in the evidence reach that port, with a NetworkRuleConfig. Apply it with --mode=try first."},
	},
	Causes: []finding.CauseEntry{
		{Cause: portBlocked, Meaning: "The rules admit no address of a node that has to reach the port."},
		{
			Cause: repliesDropped, Title: "A node's ingress firewall drops the replies to its own calls",
			Meaning: "A rule covers the ports that the node calls from. Where the default action is accept, Talos before 1.14 holds replies to that rule too.",
			Steps: []finding.Step{
				{Say: "See the rules of {node}.", Run: "talosctl -n {address} get nftableschain ingress -o yaml"},
				{Say: "Leave the ports 32768 to 60999 out of that NetworkRuleConfig. Apply it with --mode=try first."},
			},
		},
	},
	Explains: []check.Link{{
		Effects: []finding.Problem{"etcd_member_unhealthy", "etcd_learner", "etcd_node_without_member", "etcd_member_lagging", "etcd_quorum_lost"},
		Causes:  append([]finding.Cause{cause.EtcdJoinBlocked}, cutOff...), Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.EtcdService && (effect.Node == "" || effect.Node == root.Node || root.Says(shutOut(effect.Node)))
		},
	}, {
		Effects: []finding.Problem{"apid_down"}, Causes: []finding.Cause{"apid_unreachable"}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == "trustd" && root.Says(shutOut(effect.Node))
		},
	}, {
		// The API server calls these over the pod network.
		Effects: []finding.Problem{"apiservice_unavailable", "webhook_failing"}, Causes: []finding.Cause{"discovery_failed", finding.Unknown}, Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == string(state.Flannel) && root.Severity != finding.Info && c.Node(root.Node).ControlPlane() && getsNoAnswerFromAPod(effect)
		},
	}, {
		Effects: []finding.Problem{"kubeprism_unhealthy"}, Anywhere: true,
		// There is a root for each worker. Going by the rules lets the first take them all.
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.KubeAPIServer && !c.Node(effect.Node).ControlPlane() && !slices.ContainsFunc(addressesOf(c.Node(effect.Node)), func(address netip.Addr) bool {
				return c.Node(root.Node).Talos.Network.Data.Firewall.Admits("tcp", apiServerPort, address)
			})
		},
	}, {
		Effects: append([]finding.Problem{"no_connectivity"}, callers...), Causes: append([]finding.Cause{noWayOut}, unanswered...),
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			if root.Cause != repliesDropped {
				return false
			}
			// What fails over the other protocol has a reason of its own.
			overTCP := effect.Cause == cause.DiscoveryUnreachable || effect.Cause == cause.RegistryUnreachable
			return overTCP && root.Says("TCP ports") || !overTCP && root.Says("UDP ports")
		},
	}},
}

// getsNoAnswerFromAPod takes a webhook by its Service, since nothing says why its calls fail.
func getsNoAnswerFromAPod(f *finding.Finding) bool {
	return f.Problem == "webhook_failing" && f.Target.Name != "" || f.Says("deadline exceeded") || f.Says("Timeout exceeded") || f.Says("i/o timeout")
}

func shutOut(node string) string { return " is closed to " + node + "," }

const apiServerPort = 6443

// flow is traffic that a cluster cannot do without.
type flow struct {
	service, protocol string
	port              uint16
	from, to          []*state.Node
}

func flowsOf(c *state.Cluster) []flow {
	workers := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *state.Node) bool { return n.Talos == nil || n.ControlPlane() })
	flows := []flow{
		{state.EtcdService, "tcp", 2380, c.ControlPlanes, c.ControlPlanes},
		{"trustd", "tcp", 50001, workers, c.ControlPlanes},
		{state.KubeletService, "tcp", 10250, c.ControlPlanes, c.Nodes},
	}
	// The API server may have another port, or a load balancer, so this one counts only for a node that reaches none.
	if anAPIServerIsUp(c) {
		cutOff := slices.DeleteFunc(slices.Clone(workers), func(n *state.Node) bool { return !n.Talos.KubePrismDown.Current() })
		flows = append(flows, flow{state.KubeAPIServer, "tcp", apiServerPort, cutOff, c.ControlPlanes})
	}
	// Any other CNI may use another port, or none.
	if slices.ContainsFunc(c.ControlPlanes, appliesFlannel) {
		// All pairs would be the square of a large cluster.
		some := slices.Concat(c.ControlPlanes, workers[:min(len(workers), 10)])
		flows = append(flows, flow{"flannel", "udp", 4789, some, c.Nodes})
	}
	return flows
}

func appliesFlannel(n *state.Node) bool {
	bootstrap := n.Bootstrap()
	return bootstrap != nil && slices.ContainsFunc(bootstrap.Manifests, func(m state.Manifest) bool { return m.ID == "05-flannel" })
}

func judgeFirewalls(c *state.Cluster, r *check.Result) {
	firewalls := map[*state.Node]state.Firewall{}
	for n, network := range networks(r, c.Nodes) {
		judgeReplies(c, r, n, network.Firewall)
		// What comes through KubeSpan is always admitted.
		if (network.Firewall.Blocks || len(network.Firewall.Rules) > 0) && !usesKubeSpan(network) {
			firewalls[n] = network.Firewall
		}
	}
	if len(firewalls) == 0 {
		return
	}
	for _, f := range flowsOf(c) {
		for _, from := range f.from {
			addresses := addressesOf(from)
			for _, to := range f.to {
				admits := func(address netip.Addr) bool { return firewalls[to].Admits(f.protocol, f.port, address) }
				if from != to && len(addresses) > 0 && !slices.ContainsFunc(addresses, admits) {
					about := finding.Labels{Cause: portBlocked, Node: to.Name, Subject: f.service}
					if mayBeTranslated(addresses, &to.Talos.Network.Data, f) {
						about.Severity = finding.Info
					}
					r.Report(FirewallBlocks, about, to.Target(), check.NoStart,
						fmt.Sprintf("%s port %d%s at %s", strings.ToUpper(f.protocol), f.port, shutOut(from.Name), addresses[0]))
				}
			}
		}
	}
}

// mayBeTranslated reports a caller that has only private addresses, on other networks,
// where the port is open to a public one. That may be the address of its NAT.
func mayBeTranslated(from []netip.Addr, to *state.Network, f flow) bool {
	isDirect := func(address netip.Addr) bool {
		return address.Is4() && isPublic(address) || isOnLink(to, address)
	}
	return !slices.ContainsFunc(from, isDirect) && slices.ContainsFunc(to.Firewall.Rules, func(rule state.FirewallRule) bool {
		return slices.ContainsFunc(rule.From, func(source netip.Prefix) bool {
			return source.Addr().Is4() && isPublic(source.Addr()) && !isOnLink(to, source.Addr()) && to.Firewall.Admits(f.protocol, f.port, source.Addr())
		})
	})
}

// judgeReplies holds the calls that time out against the rules.
func judgeReplies(c *state.Cluster, r *check.Result, n *state.Node, firewall state.Firewall) {
	const firstEphemeral, lastEphemeral, admitsRepliesFrom = 32768, 60999, 14
	if firewall.Blocks || len(firewall.Rules) == 0 || state.MinorOf(n.TalosVersion()) >= admitsRepliesFrom {
		return
	}
	for _, call := range unansweredCalls(c, n) {
		if call.timedOut && !firewall.Admits(call.protocol, firstEphemeral, call.server) && !firewall.Admits(call.protocol, lastEphemeral, call.server) {
			r.Report(FirewallBlocks, finding.Labels{Cause: repliesDropped, Node: n.Name, Subject: "replies"}, n.Target(), call.First,
				fmt.Sprintf("%s ports %d to %d are closed to %s", strings.ToUpper(call.protocol), firstEphemeral, lastEphemeral, call.server), signs.Quote(call.Line))
		}
	}
}

// addressesOf gives all that a node may call from, whether or not it answers.
func addressesOf(n *state.Node) (addresses []netip.Addr) {
	if n.Talos == nil {
		return nil
	}
	for _, text := range slices.Concat(n.Talos.Addresses, n.Talos.Held) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
