package read

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
)

var (
	nodenameKey     = Key{"k8s", "Nodenames.kubernetes.talos.dev", "nodename"}
	kubeletIPsKey   = Key{"k8s", "NodeIPs.kubernetes.talos.dev", "kubelet"}
	kubePrismKey    = Key{"k8s", "KubePrismEndpoints.kubernetes.talos.dev", "k8s-cluster"}
	apiServersKey   = Key{"controlplane", "Endpoints.kubernetes.talos.dev", "kube-apiserver"}
	machineTypeKey  = Key{"config", "MachineTypes.config.talos.dev", "machine-type"}
	machineIDKey    = Key{"cluster", "Identities.cluster.talos.dev", "local"}
	clusterInfoKey  = Key{"cluster", "Infos.cluster.talos.dev", "current"}
	membersKey      = Key{"cluster", "Members.cluster.talos.dev", ""}
	hostnameKey     = Key{"network", "HostnameStatuses.net.talos.dev", "hostname"}
	addressesKey    = Key{"network", "NodeAddresses.net.talos.dev", "routed-no-k8s"}
	addressSpecsKey = Key{"network-config", "AddressSpecs.net.talos.dev", ""}
)

// Nodename is the name under which a machine registers with Kubernetes. It is
// empty early in a boot.
type Nodename struct {
	Name             string `yaml:"nodename"`
	SkipRegistration bool   `yaml:"skipNodeRegistration"`
}

// Identity is what a machine says about itself.
type Identity struct {
	Nodename
	// MachineID lasts until the machine is reset.
	MachineID    string
	Hostname     string
	Addresses    []string
	ControlPlane bool

	// The rest is read on control planes, which alone can hold a VIP.
	VIPs, KubeletIPs, APIServers []string
	ClusterName, ClusterEndpoint string
}

// Member is a machine as cluster discovery has it.
type Member struct {
	Name      string   `yaml:"-"`
	Hostname  string   `yaml:"hostname"`
	Addresses []string `yaml:"addresses"`
	Type      string   `yaml:"machineType"`
}

// IsControlPlane reports whether a machine type is that of a control plane.
func IsControlPlane(machineType string) bool {
	return machineType == "controlplane" || machineType == "init"
}

type addressList struct {
	Addresses []string `yaml:"addresses"`
}

// Name reads the name under which a machine registers.
func Name(c Client) (Nodename, error) {
	var name Nodename
	_, err := Get(c, nodenameKey, &name)
	name.Name = redact.Name(name.Name)
	return name, optional(err)
}

// Self reads the rest of what a machine says about itself.
func Self(c Client, name Nodename) (*Identity, error) {
	var (
		id          = &Identity{Nodename: name}
		errs        [5]error
		machineType string
		addresses   addressList
		named       struct {
			Hostname string `yaml:"hostname"`
		}
		self struct {
			ID string `yaml:"nodeId"`
		}
	)
	Together(
		func() { _, errs[0] = Get(c, machineIDKey, &self) },
		func() { _, errs[1] = Get(c, hostnameKey, &named) },
		func() { _, errs[2] = Get(c, addressesKey, &addresses) },
		func() {
			_, errs[3] = Get(c, machineTypeKey, &machineType)
			if id.ControlPlane = IsControlPlane(machineType); id.ControlPlane {
				errs[4] = id.readControlPlane(c)
			}
		},
	)
	if err := cmp.Or(optional(errs[0]), optional(errs[1]), optional(errs[2]), errs[3], errs[4]); err != nil {
		return nil, err
	}
	id.MachineID, id.Hostname = redact.Name(self.ID), redact.Name(named.Hostname)
	id.Addresses = host.Append(nil, addresses.Addresses...)
	return id, nil
}

func (id *Identity) readControlPlane(c Client) error {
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
	Together(
		func() { _, errs[0] = Get(c, kubeletIPsKey, &kubeletIPs) },
		func() { _, errs[1] = Get(c, apiServersKey, &apiServers) },
		func() { _, errs[2] = Get(c, kubePrismKey, &prism) },
		func() { id.ClusterName = ClusterName(c) },
		func() { vips, errs[3] = List(c, addressSpecsKey, vipOf) },
	)
	id.KubeletIPs, id.APIServers, id.VIPs = host.Append(nil, kubeletIPs.Addresses...), host.Append(nil, apiServers.Addresses...), host.Append(nil, vips...)
	// Talos lists the cluster's endpoint first, whether KubePrism is on or not,
	// and then localhost.
	if len(prism.Endpoints) > 0 {
		if first := prism.Endpoints[0]; first.Host != "localhost" && host.IsValid(first.Host) {
			id.ClusterEndpoint = net.JoinHostPort(host.Canonical(first.Host), strconv.Itoa(first.Port))
		}
	}
	return cmp.Or(optional(errs[0]), optional(errs[1]), optional(errs[2]), optional(errs[3]))
}

// ClusterName is empty if it cannot be read, since nothing is judged by it. A worker may not know it.
func ClusterName(c Client) string {
	var info struct {
		Name string `yaml:"clusterName"`
	}
	_, _ = Get(c, clusterInfoKey, &info)
	return redact.Name(info.Name)
}

// vipOf returns the address of a spec that Talos's VIP operator made, else "".
func vipOf(resource Resource) (string, error) {
	var spec struct {
		Address string `yaml:"address"`
	}
	if !strings.HasPrefix(resource.ID, "vip/") {
		return "", nil
	}
	err := resource.Decode(&spec)
	return spec.Address, err
}

// Members lists the machines that cluster discovery knows.
func Members(c Client) ([]Member, error) {
	return List(c, membersKey, func(resource Resource) (Member, error) {
		var m Member
		err := resource.Decode(&m)
		m.Name = redact.Name(resource.ID)
		m.Hostname, m.Addresses = redact.Name(m.Hostname), host.Append(nil, m.Addresses...)
		return m, err
	})
}
