package standin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

// Platform is what a node runs on.
type Platform string

// The platforms. A container has no disks and no kernel log.
const (
	Metal     Platform = "metal"
	Container Platform = "container"
)

// NodeConfig describes a node. Name and one address are required.
type NodeConfig struct {
	// Name is the hostname and the Kubernetes node name.
	Name string
	// Addresses are loopback addresses. The first is the kubelet's.
	Addresses []netip.Addr
	// Reported are further addresses in its NodeAddresses. They are never listened on or dialled.
	Reported []netip.Addr
	// ControlPlane nodes always listen, and proxy to other nodes.
	ControlPlane bool
	// Listen gives a worker listeners. Without them it is reached only through a control plane.
	Listen bool
	// Etcd is a control plane's member. With none, the node waits to be bootstrapped.
	Etcd Etcd
	// Version defaults to the cluster's.
	Version string
	// Platform defaults to Metal.
	Platform Platform
	// NoKubernetes leaves out the kubelet and etcd, and OwnPartitions gives a partition to
	// any of the volumes ETCD, CRI and KUBELET. Both need Talos 1.14.
	NoKubernetes  bool
	OwnPartitions []string
	// APIServerPort is the local kube-apiserver's port, 6443 by default.
	APIServerPort int
	// MemoryBytes defaults to 8 GiB.
	MemoryBytes uint64
	// DiskBytes is the size of the EPHEMERAL volume, 40 GiB by default.
	DiskBytes uint64
	// Uptime is how long ago the node booted, an hour by default.
	Uptime time.Duration
}

func (config NodeConfig) bootTime() time.Time { return time.Now().Add(-config.Uptime) }

// Node is one simulated machine.
type Node struct {
	cluster *Cluster
	config  NodeConfig
	id      string
	gate    gate

	// The cluster's mutex guards the rest.
	gone        bool
	version     version
	booted      time.Time
	clockOffset time.Duration

	apid             APIDState
	diedAt           time.Time
	apidChanged      chan struct{}
	streams          map[*targetStream]context.CancelCauseFunc
	listeners        map[netip.Addr]*listener
	certificate      *tls.Certificate
	certificateFault CertificateFault

	etcd            Etcd
	configuredQuota int64
	etcdMemberID    uint64
	stopEtcdCheck   context.CancelFunc
	// etcdWasHealthy holds from a passed check until the service stops.
	etcdWasHealthy bool
	bootstrapped   bool

	services      map[string]*service
	stage         *runtime.MachineStage
	unmet         []runtime.UnmetCondition
	timeUnsynced  bool
	notReady      bool
	unschedulable bool
	diagnostics   []Diagnostic

	diskUsed       float64
	extraResources []resource.Resource

	staticPods     []StaticPod
	statusesHidden bool
	containers     []*machine.ContainerInfo
	extraManifests []Manifest
	unapplied      map[string]bool

	logs      map[string]*ring
	failures  map[string]int
	resources *store
}

func newNode(c *Cluster, config NodeConfig) (*Node, error) {
	config.Addresses = slices.Clone(config.Addresses)
	config.Platform = cmp.Or(config.Platform, Metal)
	config.APIServerPort = cmp.Or(config.APIServerPort, 6443)
	config.MemoryBytes = cmp.Or(config.MemoryBytes, 8<<30)
	config.DiskBytes = cmp.Or(config.DiskBytes, 40<<30)
	config.Uptime = cmp.Or(config.Uptime, time.Hour)

	if config.Name == "" || len(config.Addresses) == 0 {
		return nil, errors.New("a name and an address are required")
	}
	for _, address := range config.Addresses {
		if !address.IsLoopback() {
			return nil, fmt.Errorf("%s is not a loopback address", address)
		}
	}
	version, err := parseVersion(cmp.Or(config.Version, c.config.Version))
	if err != nil {
		return nil, err
	}
	if (config.NoKubernetes || len(config.OwnPartitions) > 0) && !version.since(14) {
		return nil, errors.New("before Talos 1.14, a node has Kubernetes and keeps its data on EPHEMERAL")
	}
	n := &Node{
		cluster:     c,
		config:      config,
		id:          rand.Text(),
		version:     version,
		booted:      config.bootTime(),
		apidChanged: make(chan struct{}),
	}
	if config.ControlPlane && !config.NoKubernetes {
		for _, pod := range controlPlanePods(c.config.KubernetesVersion, c.config.Endpoint, config.APIServerPort) {
			n.staticPods = append(n.staticPods, StaticPod{Pod: pod, Status: RunningStatus(pod, n.Address(), n.booted)})
		}
	}
	return n, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// Address returns the node's first address.
func (n *Node) Address() netip.Addr { return n.config.Addresses[0] }

// ControlPlane reports whether the node is a control plane.
func (n *Node) ControlPlane() bool { return n.config.ControlPlane }

// Version returns the node's Talos version, such as "v1.12.6".
func (n *Node) Version() string {
	defer n.lock()()
	return n.version.tag
}

// SetVersion changes the Talos version, and with it the roles, resource types and manifests.
func (n *Node) SetVersion(tag string) error {
	version, err := parseVersion(tag)
	if err != nil {
		return err
	}
	n.update(func() {
		n.version = version
		n.cluster.broadcast(n)
	})
	return nil
}

// SetClockOffset puts the node's clock ahead by offset. It shifts log lines,
// service events and resource times, past ones too. Times given to this
// package are always on the true clock.
func (n *Node) SetClockOffset(offset time.Duration) {
	defer n.lock()()
	n.clockOffset = offset
}

// SetStage sets MachineStatus's stage. Until then the stage is running, or
// booting on a control plane that was never bootstrapped.
func (n *Node) SetStage(stage runtime.MachineStage) {
	n.update(func() { n.stage = &stage })
}

// SetUnmetConditions sets conditions to list beside those that follow from the
// node's time, services, static pods and readiness.
func (n *Node) SetUnmetConditions(conditions ...runtime.UnmetCondition) {
	n.update(func() { n.unmet = slices.Clone(conditions) })
}

// SetTimeSynced says whether the clock is in sync.
func (n *Node) SetTimeSynced(synced bool) {
	n.update(func() { n.timeUnsynced = !synced })
}

// SetNodeStatus sets the node's cached copy of its Kubernetes Node.
func (n *Node) SetNodeStatus(ready, unschedulable bool) {
	n.update(func() { n.notReady, n.unschedulable = !ready, unschedulable })
}

// Diagnostic is a problem that Talos itself noticed, such as "kubelet-csr".
type Diagnostic struct {
	ID      string
	Message string
	Details []string
}

// SetDiagnostics replaces the node's diagnostics.
func (n *Node) SetDiagnostics(diagnostics ...Diagnostic) {
	n.update(func() { n.diagnostics = slices.Clone(diagnostics) })
}

// Reboot makes the node one that has just booted: its logs, service states,
// stage and added conditions are lost. It takes no time and leaves apid as it is.
func (n *Node) Reboot() {
	n.update(func() {
		n.booted = time.Now()
		n.logs, n.failures, n.services, n.stage, n.unmet = nil, nil, nil, nil, nil
		if n.etcd.ClientURL != "" {
			n.setService("etcd", Service{State: StateRunning}, n.booted)
		} else if n.etcdWasHealthy {
			n.setService("etcd", Service{State: StateRunning, Health: Healthy}, n.booted)
		}
	})
}

func (n *Node) lock() (unlock func()) {
	n.cluster.mu.Lock()
	return n.cluster.mu.Unlock
}

// update applies a change that resources may show. They are built beforehand,
// so that their versions and update times record it.
func (n *Node) update(change func()) {
	defer n.lock()()
	n.store()
	change()
	n.refresh()
}

// addresses returns what the node's interfaces carry, in Talos's order, in
// which the VIP may come first.
func (n *Node) addresses() []netip.Addr {
	addresses := slices.Clone(n.config.Addresses)
	if n.cluster.vipHolder == n {
		addresses = append(addresses, n.cluster.config.VIP)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

func (n *Node) shutDown() {
	n.gone = true
	if n.stopEtcdCheck != nil {
		n.stopEtcdCheck()
	}
	n.closeListeners()
	n.setAPID(APIDDown)
}
