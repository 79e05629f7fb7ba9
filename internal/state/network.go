package state

import (
	"net/netip"
	"slices"
	"time"
)

// Network is a node's links and addresses.
type Network struct {
	// Links leaves out those of pods.
	Links []Link
	// Addresses are all that it has on links that are up, whoever added them.
	Addresses []netip.Prefix
	// VIPs are the shared addresses that Talos has put on a control plane, and
	// SinceBoot all that it has ever had.
	VIPs, SinceBoot []string
	// NodeIPs are those that Talos picked for the kubelet. Pinned is set if the
	// configuration says from which subnets.
	NodeIPs  []netip.Addr
	Pinned   bool
	Firewall Firewall
}

// Holds reports whether the node has the address.
func (n Network) Holds(address netip.Addr) bool {
	return slices.ContainsFunc(n.Addresses, func(prefix netip.Prefix) bool { return prefix.Addr() == address })
}

// Link is a network interface.
type Link struct {
	Name string
	// Master is the bond or bridge that it is a port of.
	Master string
	// Configured are the addresses that Talos is to put on it.
	Configured []netip.Prefix
	MTU        int
	// Missing is set if the configuration names it, and the machine has no such link.
	Down, Missing bool
	Since         time.Time
}

// Broken is false for a spare port, which is down on purpose.
func (l Link) Broken() bool {
	return l.Missing || l.Down && (l.Master != "" || len(l.Configured) > 0)
}

// KubeSpanPeer is a node's view of its tunnel to another.
type KubeSpanPeer struct {
	// Name is the peer's node name, and Endpoint the address that was tried last.
	Name, Endpoint string
	Up             bool
	// Handshake is zero if there has been none since the peer was first Listed.
	Listed, Handshake time.Time
}

// Firewall is the part of Talos's ingress firewall that goes by port and source.
// The zero Firewall admits everything.
type Firewall struct {
	// Blocks is set if what no rule admits is dropped. If it is not, a rule
	// drops what comes to its ports from anywhere else.
	Blocks bool
	Rules  []FirewallRule
}

// FirewallRule says from where some ports may be reached.
type FirewallRule struct {
	Protocol     string
	Ports        []PortRange
	From, Except []netip.Prefix
}

// PortRange includes both ends.
type PortRange struct{ Lo, Hi uint16 }

// Admits reports whether a new connection gets in.
func (f Firewall) Admits(protocol string, port uint16, from netip.Addr) bool {
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(from) }
	for _, rule := range f.Rules {
		if rule.Protocol != protocol || !slices.ContainsFunc(rule.Ports, func(r PortRange) bool { return r.Lo <= port && port <= r.Hi }) {
			continue
		}
		if named := slices.ContainsFunc(rule.From, holds) && !slices.ContainsFunc(rule.Except, holds); named == f.Blocks {
			return named
		}
	}
	return !f.Blocks
}
