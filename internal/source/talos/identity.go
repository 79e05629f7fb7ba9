package talos

import (
	"cmp"
	"context"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// nodename is the name under which a machine registers with Kubernetes. It is
// empty early in a boot.
type nodename struct {
	Name             string `yaml:"nodename"`
	SkipRegistration bool   `yaml:"skipNodeRegistration"`
}

// identity is what a machine says about itself.
type identity struct {
	nodename
	// machineID lasts until the machine is reset.
	machineID    string
	hostname     string
	addresses    []string
	controlPlane bool

	// The rest is read on control planes, which alone can hold a VIP.
	vips, kubeletIPs, apiServers []string
	clusterEndpoint              string
}

// member is a machine as cluster discovery has it.
type member struct {
	name      string
	Hostname  string   `yaml:"hostname"`
	Addresses []string `yaml:"addresses"`
	Type      string   `yaml:"machineType"`
}

type addressList struct {
	Addresses []string `yaml:"addresses"`
}

func isControlPlane(machineType string) bool {
	return machineType == "controlplane" || machineType == "init"
}

func readNodename(ctx context.Context, r *route) (nodename, error) {
	var name nodename
	_, err := get(ctx, r, nodenameKey, &name)
	name.Name = redact.Name(name.Name)
	return name, optional(err)
}

func readVersion(ctx context.Context, r *route) (state.Version, error) {
	reply, err := ask(ctx, r, r.machine().Version, &emptypb.Empty{})
	return state.Version{
		Tag:       redact.Name(reply.GetVersion().GetTag()),
		Container: reply.GetPlatform().GetMode() == "container",
	}, err
}

func readIdentity(ctx context.Context, r *route, name nodename) (*identity, error) {
	var (
		id          = &identity{nodename: name}
		errs        [5]error
		machineType string
		addresses   addressList
		host        struct {
			Hostname string `yaml:"hostname"`
		}
		machine struct {
			ID string `yaml:"nodeId"`
		}
	)
	together(
		func() { _, errs[0] = get(ctx, r, machineIDKey, &machine) },
		func() { _, errs[1] = get(ctx, r, hostnameKey, &host) },
		func() { _, errs[2] = get(ctx, r, addressesKey, &addresses) },
		func() {
			_, errs[3] = get(ctx, r, machineTypeKey, &machineType)
			if id.controlPlane = isControlPlane(machineType); id.controlPlane {
				errs[4] = id.readControlPlane(ctx, r)
			}
		},
	)
	if err := cmp.Or(optional(errs[0]), optional(errs[1]), optional(errs[2]), errs[3], errs[4]); err != nil {
		return nil, err
	}
	id.machineID, id.hostname = redact.Name(machine.ID), redact.Name(host.Hostname)
	id.addresses = hostsOf(addresses.Addresses)
	return id, nil
}

func (id *identity) readControlPlane(ctx context.Context, r *route) error {
	var (
		errs                   [4]error
		kubeletIPs, apiServers addressList
		vips                   []string
		prism                  struct {
			Endpoints []struct {
				Host string `yaml:"host"`
				Port int    `yaml:"port"`
			} `yaml:"endpoints"`
		}
	)
	together(
		func() { _, errs[0] = get(ctx, r, kubeletIPsKey, &kubeletIPs) },
		func() { _, errs[1] = get(ctx, r, apiServersKey, &apiServers) },
		func() { _, errs[2] = get(ctx, r, kubePrismKey, &prism) },
		func() { vips, errs[3] = list(ctx, r, addressSpecsKey, vipOf) },
	)
	id.kubeletIPs, id.apiServers, id.vips = hostsOf(kubeletIPs.Addresses), hostsOf(apiServers.Addresses), hostsOf(vips)
	// Talos lists the cluster's endpoint first, whether KubePrism is on or not,
	// and then localhost.
	if len(prism.Endpoints) > 0 {
		if first := prism.Endpoints[0]; first.Host != "localhost" && isHost(first.Host) {
			id.clusterEndpoint = net.JoinHostPort(canonical(first.Host), strconv.Itoa(first.Port))
		}
	}
	return cmp.Or(optional(errs[0]), optional(errs[1]), optional(errs[2]), optional(errs[3]))
}

// vipOf returns the address of a spec that Talos's VIP operator made, else "".
func vipOf(resource *cosi.Resource) (string, error) {
	var spec struct {
		Address string `yaml:"address"`
	}
	if !strings.HasPrefix(resource.GetMetadata().GetId(), "vip/") {
		return "", nil
	}
	err := decodeSpec(resource, &spec)
	return spec.Address, err
}

func readMembers(ctx context.Context, r *route) ([]member, error) {
	return list(ctx, r, membersKey, func(resource *cosi.Resource) (member, error) {
		var m member
		err := decodeSpec(resource, &m)
		m.name = redact.Name(resource.GetMetadata().GetId())
		m.Hostname, m.Addresses = redact.Name(m.Hostname), hostsOf(m.Addresses)
		return m, err
	})
}

// maxAddresses bounds what one machine can claim.
const maxAddresses = 64

// hostsOf returns the addresses of a list of addresses or prefixes.
func hostsOf(prefixes []string) []string {
	var hosts []string
	for _, prefix := range prefixes {
		if host, _, _ := strings.Cut(prefix, "/"); len(hosts) < maxAddresses {
			hosts = appendHosts(hosts, host)
		}
	}
	return slices.Clip(hosts)
}

func (id *identity) equal(other *identity) bool {
	return reflect.DeepEqual(id, other)
}

func (m member) equal(other member) bool {
	return m.name == other.name && m.Hostname == other.Hostname && m.Type == other.Type && slices.Equal(m.Addresses, other.Addresses)
}
