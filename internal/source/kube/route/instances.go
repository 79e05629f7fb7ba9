package route

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	defaultAPIPort = 6443
	maxInstances   = 32
)

// Cluster is what is known of where the API servers are.
type Cluster struct {
	Nodes   []*state.KubeNode
	Mirrors []*state.MirrorPod
	// Machines are the control planes that Talos knows, which stand in while no Node is known.
	Machines []*state.KubeNode
	// Advertised are the hosts of the running servers, and Port their port if known.
	Advertised      []string
	Port            int
	AdvertisedFresh bool
}

// An instance is the address of a kube-apiserver, and its node if known.
type instance struct {
	address, node string
	listed        bool
}

// instances gives each node one address: the one it advertises, else the one it
// last advertised, else its Node's. One with no Node is kept if listed since expired.
func (c *Cluster) instances(previous []*target, expired time.Time) []instance {
	var found []instance
	add := func(i instance) {
		if len(found) < maxInstances && !slices.ContainsFunc(found, func(other instance) bool {
			return other.address == i.address || i.node != "" && other.node == i.node
		}) {
			found = append(found, i)
		}
	}
	port := cmp.Or(c.Port, defaultAPIPort)
	for _, host := range c.Advertised {
		if address, ok := joinIP(host, port); ok {
			add(instance{address: address, node: c.nodeAt(host), listed: true})
		}
	}

	// With no control-plane Node, a provider runs the servers, and replaces them at will.
	hosted := len(found) > 0 && !slices.ContainsFunc(c.Nodes, func(node *state.KubeNode) bool { return node.ControlPlane })
	for _, t := range previous {
		host, _, _ := net.SplitHostPort(t.Address)
		node := c.nodeAt(host)
		switch {
		case t.node != "" && node == t.node && (!t.listedAt.IsZero() || t.everAnswered):
			add(instance{address: t.Address, node: node})
		case t.hadNode:
			// Its Node is gone, and may have gone before its entry in the slice did.
		case t.node == "" && !hosted && (t.listedAt.After(expired) || !c.AdvertisedFresh):
			add(instance{address: t.Address, node: node})
		}
	}

	// An advertised address that is on no Node could be that of any of them, and a
	// guess at that node's address would then name one server twice.
	if slices.ContainsFunc(found, func(i instance) bool { return i.node == "" && i.listed }) {
		return found
	}
	for _, node := range c.apiServerNodes() {
		if address, ok := joinIP(node.Addresses[0], port); ok {
			add(instance{address: address, node: node.Name})
		}
	}
	return found
}

// apiServerNodes are those that should be running a kube-apiserver.
func (c *Cluster) apiServerNodes() []*state.KubeNode {
	if len(c.Nodes) == 0 {
		return c.Machines
	}
	mirrored := map[string]bool{}
	for _, mirror := range c.Mirrors {
		if mirror.Namespace == metav1.NamespaceSystem && mirror.StaticPod == "kube-apiserver" {
			mirrored[mirror.Node] = true
		}
	}
	var nodes []*state.KubeNode
	for _, node := range c.Nodes {
		if node.ControlPlane && len(node.Addresses) > 0 && (node.TalosVersion != "" || mirrored[node.Name]) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (c *Cluster) nodeAt(host string) string {
	nodes := c.Nodes
	if len(nodes) == 0 {
		nodes = c.Machines
	}
	for _, node := range nodes {
		if slices.Contains(node.Addresses, host) {
			return node.Name
		}
	}
	return ""
}

func joinIP(host string, port int) (string, bool) {
	ip, err := netip.ParseAddr(host)
	return netip.AddrPortFrom(ip, uint16(port)).String(), err == nil && ip.Zone() == ""
}

// EndpointAddress returns host:port for a host, host:port or URL, or "" for
// anything else.
func EndpointAddress(endpoint string) string {
	if address, ok := joinIP(endpoint, defaultAPIPort); ok {
		return address
	}
	port := "443"
	if !strings.Contains(endpoint, "://") {
		endpoint, port = "https://"+endpoint, strconv.Itoa(defaultAPIPort)
	}
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Hostname() == "" || redact.Name(parsed.Hostname()) != parsed.Hostname() {
		return ""
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port))
}
