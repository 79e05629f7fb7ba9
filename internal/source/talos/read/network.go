package read

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	linksKey            = Key{"network", "LinkStatuses.net.talos.dev", ""}
	configuredKey       = Key{"network", "AddressSpecs.net.talos.dev", ""}
	currentAddressesKey = Key{"network", "NodeAddresses.net.talos.dev", "current"}
	pastAddressesKey    = Key{"network", "NodeAddresses.net.talos.dev", "accumulative-no-k8s"}
	nodeIPConfigKey     = Key{"k8s", "NodeIPConfigs.kubernetes.talos.dev", "kubelet"}
	kubePrismStatusKey  = Key{"k8s", "KubePrismStatuses.kubernetes.talos.dev", "k8s-loadbalancer"}
	kubeSpanPeersKey    = Key{"kubespan", "KubeSpanPeerStatuses.kubespan.talos.dev", ""}
)

const (
	maxLinks = 64
	maxPeers = 64
)

var network = &Reader{
	Input: state.Networks,
	Fill:  Into(func(n *state.TalosNode) *state.View[state.Network] { return &n.Network }, readNetwork),
	// A VIP moves, and must not seem to be on two nodes for long.
	Repeat: func(n *state.TalosNode) bool {
		return n.Network.Fresh() && (len(n.Network.Data.NodeIPs) == 0 || len(n.Network.Data.VIPs) > 0 || slices.ContainsFunc(n.Network.Data.Links, state.Link.Broken))
	},
	Budget: budget(10),
	Rarely: true,
}

var kubeSpan = &Reader{
	Input:  state.Networks,
	Fill:   Into(func(n *state.TalosNode) *state.View[[]state.KubeSpanPeer] { return &n.KubeSpan }, readKubeSpan),
	Budget: budget(10),
	Rarely: true,
}

var kubePrism = &Reader{
	Input:  state.Networks,
	Fill:   Into(func(n *state.TalosNode) *state.View[bool] { return &n.KubePrismDown }, readKubePrismDown),
	Repeat: func(n *state.TalosNode) bool { return n.KubePrismDown.Current() || anyHeeded(n.Controllers.Current()) },
	Budget: budget(25),
	Rarely: true,
}

type configuredAddress struct {
	Address netip.Prefix `yaml:"address"`
	Link    string       `yaml:"linkName"`
}

func readNetwork(j *Job) (n state.Network, err error) {
	var (
		errs    [6]error
		past    addressList
		current struct {
			Addresses []netip.Prefix `yaml:"addresses"`
		}
		nodeIPs struct {
			Addresses []netip.Addr `yaml:"addresses"`
		}
	)
	Together(
		func() { _, errs[0] = Get(j, currentAddressesKey, &current) },
		func() { _, errs[1] = Get(j, kubeletIPsKey, &nodeIPs) },
		func() { n.Firewall, errs[5] = readFirewall(j) },
		func() { n.Links, errs[2] = readLinks(j) },
		func() {
			if j.Node.ControlPlane {
				n.VIPs, errs[3] = List(j, addressSpecsKey, vipOf)
				_, errs[4] = Get(j, pastAddressesKey, &past)
			}
		},
	)
	if err := cmp.Or(unlessAbsent(errs[0]), unlessAbsent(errs[1]), optional(errs[2]), optional(errs[3]), optional(errs[4]), optional(errs[5])); err != nil {
		return n, err
	}
	n.NodeIPs, n.VIPs, n.SinceBoot = AtMost(nodeIPs.Addresses, 2), host.Append(nil, n.VIPs...), host.Append(nil, past.Addresses...)
	// kube-proxy in IPVS mode puts every Service's address on the node, each by itself.
	slices.SortStableFunc(current.Addresses, func(a, b netip.Prefix) int { return cmp.Compare(lateness(a, n), lateness(b, n)) })
	n.Addresses = slices.Clone(AtMost(current.Addresses, maxLinks))
	if len(n.Addresses) > len(n.NodeIPs) {
		n.Pinned, err = isNodeIPPinned(j)
	}
	return n, err
}

// lateness puts first the addresses that are surely the node's own.
func lateness(address netip.Prefix, n state.Network) int {
	if address.IsSingleIP() && !slices.Contains(n.NodeIPs, address.Addr()) &&
		!slices.ContainsFunc(n.Links, func(l state.Link) bool { return slices.Contains(l.Configured, address) }) {
		return 1
	}
	return 0
}

func isNodeIPPinned(c Client) (bool, error) {
	var spec struct {
		Subnets []string `yaml:"validSubnets"`
	}
	_, err := Get(c, nodeIPConfigKey, &spec)
	return slices.ContainsFunc(spec.Subnets, func(subnet string) bool { return !strings.HasSuffix(subnet, "/0") }), optional(err)
}

type linkStatus struct {
	name     string
	since    time.Time
	Alias    string   `yaml:"alias"`
	AltNames []string `yaml:"altNames"`
	Index    int      `yaml:"index"`
	Master   int      `yaml:"masterIndex"`
	Type     string   `yaml:"type"`
	Kind     string   `yaml:"kind"`
	State    string   `yaml:"operationalState"`
	MTU      int      `yaml:"mtu"`
}

func (l linkStatus) isCalled(name string) bool {
	return l.name == name || l.Alias == name || slices.Contains(l.AltNames, name)
}

// readLinks returns the physical links, and the others that Talos gives an address.
func readLinks(c Client) ([]state.Link, error) {
	configured, err := listSome(c, configuredKey, maxDevices, func(r Resource) (spec configuredAddress, _ bool, err error) {
		err = r.Decode(&spec)
		return spec, spec.Address.Addr().IsGlobalUnicast(), err
	})
	if err != nil {
		return nil, err
	}
	statuses, err := listSome(c, linksKey, maxListed, func(r Resource) (linkStatus, bool, error) {
		status := linkStatus{name: r.ID, since: r.Updated}
		// Every pod adds a link, and decoding is the dear part.
		if strings.Contains(r.Spec, "kind: veth\n") && !slices.ContainsFunc(configured, func(a configuredAddress) bool { return a.Link == r.ID }) {
			return status, false, nil
		}
		err := r.Decode(&status)
		return status, true, err
	})
	if len(statuses) == 0 {
		return nil, err
	}
	var links []state.Link
	for _, address := range configured {
		if !slices.ContainsFunc(statuses, func(status linkStatus) bool { return status.isCalled(address.Link) }) {
			links = append(links, state.Link{Name: redact.Name(address.Link), Configured: []netip.Prefix{address.Address}, Missing: true})
		}
	}
	for _, status := range statuses {
		link := state.Link{Name: redact.Name(status.name), MTU: status.MTU, Since: status.since, Down: status.State == "down" || status.State == "lowerLayerDown"}
		for _, address := range configured {
			if status.isCalled(address.Link) {
				link.Configured = append(link.Configured, address.Address)
			}
		}
		if i := slices.IndexFunc(statuses, func(master linkStatus) bool { return master.Index == status.Master }); i >= 0 && status.Master != 0 {
			link.Master = redact.Name(statuses[i].name)
		}
		if status.Type == "ether" && status.Kind == "" || len(link.Configured) > 0 {
			links = append(links, link)
		}
	}
	return AtMost(links, maxLinks), nil
}

func readKubeSpan(j *Job) ([]state.KubeSpanPeer, error) {
	peers, err := List(j, kubeSpanPeersKey, func(r Resource) (state.KubeSpanPeer, error) {
		var spec struct {
			Label     string    `yaml:"label"`
			State     string    `yaml:"state"`
			Endpoint  string    `yaml:"lastUsedEndpoint"`
			Handshake time.Time `yaml:"lastHandshakeTime"`
		}
		err := r.Decode(&spec)
		peer := state.KubeSpanPeer{Name: redact.Name(spec.Label), Endpoint: redact.Name(spec.Endpoint), Up: spec.State == "up", Listed: r.Created}
		if spec.Handshake.Unix() > 0 {
			peer.Handshake = spec.Handshake
		}
		return peer, err
	})
	// Those that are down come first, and are the ones kept of a large mesh.
	slices.SortStableFunc(peers, func(a, b state.KubeSpanPeer) int { return a.Handshake.Compare(b.Handshake) })
	return slices.Clone(AtMost(peers, maxPeers)), err
}

func readKubePrismDown(j *Job) (bool, error) {
	var spec struct {
		Healthy bool `yaml:"healthy"`
	}
	_, err := Get(j, kubePrismStatusKey, &spec)
	return err == nil && !spec.Healthy, unlessAbsent(err)
}
