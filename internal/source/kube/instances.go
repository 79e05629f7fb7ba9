package kube

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	defaultAPIPort = 6443
	maxInstances   = 32
)

// probes are the servers that are asked for /readyz.
type probes struct {
	configured *target
	// endpoint is nil if none is known, and configured if that is its address.
	endpoint *target
	// instances are sorted by address.
	instances []*target

	slice *table[apiEndpoints]
	hints Hints
	// learnedFrom is the revision of the tables that instances came from.
	learnedFrom    uint64
	learnedAt      time.Time
	firstRoundDone bool
}

// apiEndpoints are the advertised addresses of the running API servers.
type apiEndpoints struct {
	hosts []string
	port  int
}

func (s *Source) watchAPIEndpoints() {
	s.probes.slice = watchTable(s, state.APIServers, named(endpointSlicesResource, metav1.NamespaceDefault, apiService),
		func(slice *discoveryv1.EndpointSlice) *apiEndpoints {
			endpoints := &apiEndpoints{port: defaultAPIPort}
			if len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
				endpoints.port = int(*slice.Ports[0].Port)
			}
			for _, endpoint := range slice.Endpoints {
				if len(endpoint.Addresses) > 0 {
					endpoints.hosts = append(endpoints.hosts, endpoint.Addresses[0])
				}
			}
			return endpoints
		})
}

func (p *probes) all() []*target {
	all := append([]*target{p.configured}, p.instances...)
	if p.endpoint != nil && p.endpoint != p.configured {
		all = append(all, p.endpoint)
	}
	return all
}

func (p *probes) anyInstanceAnswered() bool {
	return slices.ContainsFunc(p.instances, func(t *target) bool { return t.everAnswered })
}

func (p *probes) anyInstanceReady() bool {
	return slices.ContainsFunc(p.instances, func(t *target) bool { return t.latest != nil && t.latest.ready })
}

// updateProbes brings the targets up to date, and reports whether each that
// can be known for now has been probed.
func (s *Source) updateProbes() bool {
	p := &s.probes
	s.learnEndpoint()
	sources := feeds(p.slice, s.nodes, s.mirrorPods, s.kubeadm)
	// Until each has been read, an instance could not be told from its node.
	if !s.allSettled(sources) {
		return false
	}
	if revision := revisionOf(sources); revision != p.learnedFrom || time.Since(p.learnedAt) > s.options.ProbeInterval {
		s.learnInstances()
		p.learnedFrom, p.learnedAt = revision, time.Now()
	}
	probed := !slices.ContainsFunc(p.all(), func(t *target) bool { return t.latest == nil })
	p.firstRoundDone = p.firstRoundDone || probed
	return probed
}

// An instance is the address of a kube-apiserver, and its node if known.
type instance struct {
	address, node string
	listed        bool
}

func (s *Source) learnInstances() {
	p, now := &s.probes, time.Now()
	previous := p.instances
	p.instances = nil
	for _, found := range s.findInstances(previous, now) {
		i := slices.IndexFunc(previous, func(t *target) bool { return t.address == found.address })
		var t *target
		if i >= 0 {
			t = previous[i]
		} else {
			t = s.startProbing(server{address: found.address, learned: true, name: clusterServerName})
		}
		t.node, t.hadNode = found.node, t.hadNode || found.node != ""
		if found.listed {
			t.listedAt = now
		}
		p.instances = append(p.instances, t)
	}
	for _, t := range previous {
		if !slices.Contains(p.instances, t) {
			t.stop()
		}
	}
	slices.SortFunc(p.instances, func(a, b *target) int { return cmp.Compare(a.address, b.address) })
}

// findInstances gives each node one address: the one it advertises, else the
// one it last advertised, else its Node's.
func (s *Source) findInstances(previous []*target, now time.Time) []instance {
	var found []instance
	add := func(i instance) {
		if len(found) < maxInstances && !slices.ContainsFunc(found, func(other instance) bool {
			return other.address == i.address || i.node != "" && other.node == i.node
		}) {
			found = append(found, i)
		}
	}
	port := defaultAPIPort
	for _, endpoints := range s.probes.slice.sorted() {
		port = endpoints.port
		for _, host := range endpoints.hosts {
			if address, ok := joinIP(host, port); ok {
				add(instance{address: address, node: s.nodeAt(host), listed: true})
			}
		}
	}

	// With no control-plane Node, a provider runs the servers, and replaces them at will.
	hosted := len(found) > 0 && !slices.ContainsFunc(s.nodes.sorted(), func(node *state.KubeNode) bool { return node.ControlPlane })
	for _, t := range previous {
		host, _, _ := net.SplitHostPort(t.address)
		node := s.nodeAt(host)
		switch {
		case t.node != "" && node == t.node && (!t.listedAt.IsZero() || t.everAnswered):
			add(instance{address: t.address, node: node})
		case t.hadNode:
			// Its Node is gone, and may have gone before its entry in the slice did.
		case t.node == "" && !hosted && (now.Sub(t.listedAt) < 30*s.options.ProbeInterval || !s.isFresh(s.probes.slice.feed, now)):
			add(instance{address: t.address, node: node})
		}
	}

	// An advertised address that is on no Node could be that of any of them, and a
	// guess at that node's address would then name one server twice.
	if slices.ContainsFunc(found, func(i instance) bool { return i.node == "" && i.listed }) {
		return found
	}
	for _, node := range s.apiServerNodes() {
		if address, ok := joinIP(node.Addresses[0], port); ok {
			add(instance{address: address, node: node.Name})
		}
	}
	return found
}

// apiServerNodes are those that should be running a kube-apiserver.
func (s *Source) apiServerNodes() []*state.KubeNode {
	if len(s.nodes.sorted()) == 0 {
		return s.probes.hints.nodes()
	}
	mirrored := map[string]bool{}
	for _, mirror := range s.mirrorPods.sorted() {
		if mirror.Namespace == metav1.NamespaceSystem && mirror.StaticPod == "kube-apiserver" {
			mirrored[mirror.Node] = true
		}
	}
	var nodes []*state.KubeNode
	for _, node := range s.nodes.sorted() {
		if node.ControlPlane && len(node.Addresses) > 0 && (node.TalosVersion != "" || mirrored[node.Name]) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// advertises reports that the cluster lists the address among its running servers now.
func (s *Source) advertises(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return s.isFresh(s.probes.slice.feed, time.Now()) &&
		slices.ContainsFunc(s.probes.slice.sorted(), func(endpoints *apiEndpoints) bool { return slices.Contains(endpoints.hosts, host) })
}

func (s *Source) nodeAt(host string) string {
	nodes := s.nodes.sorted()
	if len(nodes) == 0 {
		nodes = s.probes.hints.nodes()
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

func (s *Source) learnEndpoint() {
	if !s.inputs[state.APIServers] {
		return
	}
	p := &s.probes
	named := cmp.Or(s.options.ClusterEndpoint, p.hints.ClusterEndpoint)
	for _, kubeadm := range s.kubeadm.sorted() {
		named = cmp.Or(named, kubeadm.ControlPlaneEndpoint)
	}
	address := endpointAddress(named)
	if p.endpoint != nil && p.endpoint.address == address {
		return
	}
	if p.endpoint != nil && p.endpoint != p.configured {
		p.endpoint.stop()
	}
	switch address {
	case "":
		p.endpoint = nil
	case p.configured.address:
		p.endpoint = p.configured
	default:
		p.endpoint = s.startProbing(server{address: address, learned: true})
	}
}

// endpointAddress returns host:port for a host, host:port or URL, or "" for
// anything else.
func endpointAddress(endpoint string) string {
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
