package hostnet

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var nodeIPCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks, state.Machines},
	Uses:      []state.Input{state.Services, state.Nodes},
	Problems:  []*check.Problem{NodeIPWrong},
	Alerts: []check.Alert{{
		Name: "TalosNodeIPWrong", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeDown | check.ClusterMutes,
		Next: "talosctl -n {address} get nodeips",
	}},
	Judge: judgeNodeIPs,
}

const (
	nodeIPFloating     finding.Cause = "node_ip_floating"
	nodeIPOtherNetwork finding.Cause = "node_ip_on_other_network"
	nodeIPShared       finding.Cause = "node_ip_shared"
)

var NodeIPWrong = &check.Problem{
	ID:     "node_ip_wrong",
	Title:  "A node has the wrong node IP, or none",
	Impact: "Logs, exec and the pod network go to the wrong address. With none, the kubelet does not start, and it restarts whenever the address changes.",
	Steps: []finding.Step{
		{Say: "Compare the node IP of {node} with its addresses.", Run: "talosctl -n {address} get nodeips && talosctl -n {address} get addresses"},
		{Say: "Name the network of the nodes under machine.kubelet.nodeIP.validSubnets, and on a control plane under cluster.etcd.advertisedSubnets too."},
	},
	Causes: []finding.CauseEntry{
		entryOf(cause.NetworkMessage, cause.NoNodeIP),
		entryOf(cause.ServiceMessage, cause.NodeIPMissing),
		{Cause: nodeIPFloating, Meaning: "Talos picked an address that something else put on the node, such as that of a LoadBalancer or of kube-vip."},
		{Cause: nodeIPOtherNetwork, Meaning: "The node is on the network of the control planes, and Talos picked its address on another."},
		{Cause: nodeIPShared, Meaning: "Several machines have the same node IP, as virtual machines do on a NAT adapter, or those with one static address in their configuration."},
	},
	Explains: append(
		signs.TakesDown(func(_ *state.Node, f *finding.Finding) bool { return f.Cause == cause.NoNodeIP }, cause.NoNodeIP),
		check.Link{
			Effects: []finding.Problem{"service_unhealthy"}, Causes: append([]finding.Cause{cause.NodeIPMissing}, check.Symptoms...),
			If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
				return root.Cause != nodeIPOtherNetwork && root.Cause != nodeIPShared && effect.Subject == state.KubeletService
			},
		},
	),
}

func judgeNodeIPs(c *state.Cluster, r *check.Result) {
	shared := sharedNodeIPs(c)
	for n, network := range networks(r, c.Nodes) {
		if len(network.Addresses) == 0 || !isInPlace(c, n) || n.LeavesOut(state.KubeletService) {
			continue
		}
		why, address, evidence := judgeNodeIP(c, n, network)
		if ip := reportedIP(n); shared[ip] != nil && why != cause.NodeIPMissing {
			why, address, evidence = nodeIPShared, ip, "it is the node IP of "+check.ListSome(shared[ip], len(shared[ip]), 5)
		}
		if why == "" {
			continue
		}
		f := r.Report(NodeIPWrong, finding.Labels{Cause: why, Node: n.Name, Subject: address}, n.Target(), check.NoStart, evidence, "the machine has "+describeAddresses(network))
		reaches := func(other *state.Network) bool {
			return isOnLink(other, network.NodeIPs[0]) && !other.Holds(network.NodeIPs[0])
		}
		if why == nodeIPOtherNetwork && allOthers(c, n, reaches) {
			f.Severity, f.Evidence = finding.Info, append(f.Evidence, "the control planes are on that network too")
		}
	}
}

// reportedIP is the address in the Node of a machine that answers, and whose kubelet is heard from.
func reportedIP(n *state.Node) string {
	if !n.APIDUp || !n.KubeFresh || n.Silent() || len(n.Kube.Addresses) == 0 {
		return ""
	}
	return n.Kube.Addresses[0]
}

// sharedNodeIPs names the machines that have each address that several report.
func sharedNodeIPs(c *state.Cluster) map[string][]string {
	first, shared := make(map[string]*state.Node, len(c.Nodes)), map[string][]string{}
	for _, n := range c.Nodes {
		switch ip := reportedIP(n); {
		case ip == "" || !has(n, ip):
		case first[ip] == nil:
			first[ip] = n
		case shared[ip] == nil:
			shared[ip] = []string{first[ip].Name, n.Name}
		default:
			shared[ip] = append(shared[ip], n.Name)
		}
	}
	return shared
}

// judgeNodeIP returns no cause for a node IP that is right.
func judgeNodeIP(c *state.Cluster, n *state.Node, network *state.Network) (why finding.Cause, address, evidence string) {
	if len(network.NodeIPs) == 0 {
		// A kubelet that is given --node-ip starts without one.
		if n.ServiceWorks(state.KubeletService) {
			return "", "", ""
		}
		return cause.NoNodeIP, state.KubeletService, "Talos has found no address for the kubelet"
	}
	ip := network.NodeIPs[0]
	switch {
	case !network.Holds(ip):
		return cause.NodeIPMissing, ip.String(), "the kubelet is to use " + ip.String()
	case n.KubeFresh && len(n.Kube.Addresses) > 0 && !slices.ContainsFunc(n.Kube.Addresses, func(address string) bool { return has(n, address) }):
		return cause.NodeIPMissing, n.Kube.Addresses[0], "its Node has the address " + n.Kube.Addresses[0]
	case network.Pinned || len(network.Addresses) == 1:
	case n.KubeFresh && len(n.Kube.Addresses) > 0 && n.Kube.Addresses[0] != ip.String():
		// A cloud controller, or an argument of the kubelet, overrules Talos's pick.
	case isFloating(network, ip) && !allOthers(c, n, func(other *state.Network) bool { return isFloating(other, other.NodeIPs[0]) }):
		return nodeIPFloating, ip.String(), fmt.Sprintf("the node IP is %s, which Talos did not configure", ip)
	default:
		for _, prefix := range network.Addresses {
			if !prefix.Contains(ip) && allOthers(c, n, func(other *state.Network) bool { return prefix.Contains(other.NodeIPs[0]) }) && prefix.Addr().Is4() == ip.Is4() {
				return nodeIPOtherNetwork, ip.String(), fmt.Sprintf("the node IP is %s, and those of the control planes are in %s", ip, prefix.Masked())
			}
		}
	}
	return "", "", ""
}

// has takes either read of the node's addresses, since one may be minutes older.
// What is no IP address gets the benefit of the doubt.
func has(n *state.Node, address string) bool {
	ip, err := netip.ParseAddr(address)
	return err != nil || n.Talos.Network.Data.Holds(ip) || slices.Contains(n.Talos.Held, address)
}

// isFloating reports a lone address that Talos did not put there, beside one that it did.
func isFloating(network *state.Network, ip netip.Addr) bool {
	own, other := false, false
	for _, link := range network.Links {
		for _, address := range link.Configured {
			own, other = own || address.Addr() == ip, other || address.Addr().Is4()
		}
	}
	return !own && other && ip.Is4() && slices.Contains(network.Addresses, netip.PrefixFrom(ip, ip.BitLen()))
}

// allOthers reports that there are other control planes with a node IP, and that all pass the test.
func allOthers(c *state.Cluster, n *state.Node, test func(*state.Network) bool) (all bool) {
	for _, other := range c.ControlPlanes {
		if other == n || !other.APIDUp || len(other.Talos.Network.Data.NodeIPs) == 0 {
			continue
		}
		if all = test(&other.Talos.Network.Data); !all {
			break
		}
	}
	return all
}
