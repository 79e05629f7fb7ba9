package hostnet

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var vipCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks},
	Uses:      []state.Input{state.APIServers, state.Services, state.KernelLog, state.Nodes, state.EtcdMembers},
	Problems:  []*check.Problem{VIPNotHeld, VIPHeldTwice, TalosEndpointIsVIP},
	Alerts: []check.Alert{{
		Name: "TalosVIPNotHeld", Severity: finding.Critical, Problems: []*check.Problem{VIPNotHeld}, For: 3 * time.Minute, MutedBy: check.ClusterMutes,
	}, {
		Name: "TalosVIPHeldTwice", Problems: []*check.Problem{VIPHeldTwice}, For: 5 * time.Minute, MutedBy: check.ColdStart,
	}},
	Judge: judgeVIP,
}

const (
	vipUnclaimed  finding.Cause = "vip_unclaimed"
	endpointMoved finding.Cause = "control_plane_moved"
)

var VIPNotHeld = &check.Problem{
	ID:     "vip_not_held",
	Title:  "No node holds the address of the cluster's endpoint",
	Impact: "kubectl fails, and so does everything else that reaches the API server there.",
	Steps: []finding.Step{
		showLinks,
		{Say: "For a Talos VIP, see that the configuration puts it on one of those links, on every control plane.", Run: "talosctl -n {address} get operatorspecs -o yaml"},
		{Say: "With kube-vip, see that its pods run, and that vip_interface is such a link. If the address is that of a load balancer, it is that which is down."},
		{Say: "If it was the address of a control plane itself, give it back to that machine."},
	},
	Causes: []finding.CauseEntry{
		entryOf(cause.NetworkMessage, cause.VIPElectionFailed),
		{Cause: vipUnclaimed, Meaning: "The address is on the network of the control planes, and nothing has it. A VIP that is set on a link which the machines lack is never claimed."},
		{Cause: endpointMoved, Meaning: "The endpoint is the address that a control plane used to have, as when DHCP has given it another.", Steps: []finding.Step{
			{Say: "See which addresses {node} has now.", Run: "talosctl -n {address} get addresses"},
			{Say: "Give it the old one back, with a static address or a reservation. Otherwise change the endpoint in the configuration of every node, and in each kubeconfig."},
		}},
	},
	Explains: []check.Link{{Effects: []finding.Problem{"cluster_endpoint_down"}, Causes: append([]finding.Cause{"never_reached"}, check.Symptoms...), Anywhere: true}},
}

var VIPHeldTwice = &check.Problem{
	ID:     "vip_held_twice",
	Title:  "Several nodes hold the VIP",
	Impact: "Connections to it break at random.",
	Steps:  []finding.Step{{Say: "Talos elects the holder in etcd. See that all control planes are members of the same one.", Run: "talosctl -n {address} etcd members"}},
}

var TalosEndpointIsVIP = &check.Problem{
	ID:      "talos_endpoint_is_vip",
	Title:   "The talosconfig's endpoint is the VIP",
	Impact:  "The VIP moves during an upgrade, and is gone while etcd is down, so talosctl fails when it is needed most.",
	Steps:   []finding.Step{{Say: "Give talosctl config endpoint the addresses of the control planes themselves, such as {address}."}},
	NoAlert: "Nothing is broken yet.",
}

func judgeVIP(c *state.Cluster, r *check.Result) {
	var seen []*state.Node
	holders := map[string][]string{}
	for n, network := range networks(r, c.ControlPlanes) {
		seen = append(seen, n)
		for _, vip := range network.VIPs {
			holders[vip] = append(holders[vip], n.Name)
		}
	}
	for _, vip := range slices.Sorted(maps.Keys(holders)) {
		target := c.Node(holders[vip][0]).Target()
		if len(holders[vip]) > 1 {
			r.Report(VIPHeldTwice, finding.Labels{Subject: vip}, target, check.NoStart, vip+" is on "+strings.Join(holders[vip], " and "))
		}
		if len(c.Talos.Endpoints) == 1 && hostOf(c.Talos.Endpoints[0].Address) == vip {
			r.Report(TalosEndpointIsVIP, finding.Labels{Severity: finding.Info, Subject: vip}, target, check.NoStart, "the only endpoint is "+vip)
		}
	}
	// A node that is not seen may hold it. With no API server, none stands for it.
	if len(seen) > 0 && len(seen) == len(c.ControlPlanes) && c.Kube != nil {
		if probes := c.Kube.APIServers.Current(); probes.Endpoint != nil && probes.Endpoint.Err != nil &&
			slices.ContainsFunc(probes.Instances, func(probe state.Probe) bool { return probe.Err == nil && probe.Ready }) {
			judgeDeadEndpoint(c, r, *probes.Endpoint)
		}
	}
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

func judgeDeadEndpoint(c *state.Cluster, r *check.Result, endpoint state.Probe) {
	address := hostOf(endpoint.Address)
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return
	}
	var (
		floats, onLink bool
		why            = vipUnclaimed
		evidence       = []string{"no control plane has " + address}
	)
	for _, n := range c.ControlPlanes {
		network := &n.Talos.Network.Data
		if network.Holds(ip) {
			return
		}
		floats = floats || slices.Contains(network.SinceBoot, address)
		onLink = onLink || isOnLink(network, ip)
		evidence = append(evidence, fmt.Sprintf("%s has the links %s", n.Name, describeLinks(network)))
		for _, line := range signs.Recent(c, n, cause.NetworkMessage, signs.Ongoing) {
			if line.Cause == cause.VIPElectionFailed {
				floats, why, evidence = true, line.Cause, slices.Insert(evidence, 1, n.Name+" "+signs.Quote(line))
			}
		}
	}
	if n := formerHolder(c, address); n != nil {
		r.Report(VIPNotHeld, finding.Labels{Severity: finding.Critical, Cause: endpointMoved, Subject: address}, n.Target(), endpoint.Since,
			fmt.Sprintf("%s is known by %s, and now has %s", n.Name, address, describeAddresses(&n.Talos.Network.Data)))
		return
	}
	// Whatever refuses a connection has the address.
	dial, failed := errors.AsType[*net.OpError](endpoint.Err)
	if silent := failed && dial.Op == "dial" && !errors.Is(dial, syscall.ECONNREFUSED); floats || onLink && silent {
		r.Report(VIPNotHeld, finding.Labels{Severity: finding.Critical, Cause: why, Subject: address}, c.WorkingControlPlane(nil).Target(), endpoint.Since, evidence...)
	}
}

// formerHolder returns the control plane whose Node or etcd member has an address that it had as its own.
// A cloud's public address is in the Node and on no link, so only the first counts.
func formerHolder(c *state.Cluster, address string) *state.Node {
	members := membersOf(c)
	for _, n := range c.ControlPlanes {
		listed := slices.ContainsFunc(members, func(m state.EtcdMember) bool {
			return m.ID == n.Talos.Etcd.MemberID && slices.Contains(m.PeerHosts, address)
		})
		if (listed || n.Kube != nil && slices.Index(n.Kube.Addresses, address) == 0) && len(n.Talos.Network.Data.Addresses) > 0 && !has(n, address) {
			return n
		}
	}
	return nil
}
