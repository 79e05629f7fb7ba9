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
	NodeIPs []netip.Addr
	Pinned  bool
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
