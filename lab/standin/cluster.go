// Package standin answers the Talos API for a cluster of simulated nodes.
//
// It is built from Talos's own protobufs and resource types, listens on
// loopback addresses with mutual TLS, and takes its etcd answers from real etcd
// members. Proxying is done in memory: a target named by a client is never
// dialled. All methods are safe for concurrent use.
package standin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// Config describes a cluster. The zero value is a default Talos cluster with
// discovery off.
type Config struct {
	// Name defaults to "lab".
	Name string
	// Endpoint is the cluster's Kubernetes endpoint, https://127.0.0.1:6443 by default.
	Endpoint string
	// Kubeconfig is what an admin gets from the Kubeconfig call.
	Kubeconfig []byte
	// Version is the Talos version of nodes that name none, v1.12.6 by default.
	Version string
	// KubernetesVersion tags the images, v1.34.3 by default.
	KubernetesVersion string
	// Discovery makes every node list all nodes as Members.
	Discovery bool
	// Addons selects the optional bootstrap manifests.
	Addons Addons
	// VIP is shared by the control planes. The first one added holds it until MoveVIP.
	VIP netip.Addr
	// PodSecurityEnforce is the default Pod Security level, "baseline" by default.
	PodSecurityEnforce string
	// DialTimeout is how long calls to a node block after it dies, 20 s by default.
	DialTimeout time.Duration
	// EtcdCheckInterval separates etcd's health checks, 1 s by default (Talos: 20 s).
	EtcdCheckInterval time.Duration
	// EtcdCheckTimeout bounds one such check, 5 s by default.
	EtcdCheckTimeout time.Duration
}

// Cluster is a set of stand-in nodes under one certificate authority.
type Cluster struct {
	config    Config
	endpoint  k8s.KubePrismEndpoint
	authority *authority
	token     string
	traffic   traffic
	checks    sync.WaitGroup

	// mu guards the fields below and every node. It is never held across I/O.
	mu            sync.Mutex
	closed        bool
	nodes         map[string]*Node
	byAddress     map[netip.Addr]*Node
	controlPlanes []*Node
	vipHolder     *Node
	members       *store
	definitions   map[string]*store
}

// New returns a cluster with no nodes. Close it when done.
func New(config Config) (*Cluster, error) {
	config.Name = cmp.Or(config.Name, "lab")
	config.Endpoint = cmp.Or(config.Endpoint, "https://127.0.0.1:6443")
	config.Version = cmp.Or(config.Version, "v1.12.6")
	config.KubernetesVersion = cmp.Or(config.KubernetesVersion, "v1.34.3")
	config.PodSecurityEnforce = cmp.Or(config.PodSecurityEnforce, "baseline")
	config.DialTimeout = cmp.Or(config.DialTimeout, 20*time.Second)
	config.EtcdCheckInterval = cmp.Or(config.EtcdCheckInterval, time.Second)
	config.EtcdCheckTimeout = cmp.Or(config.EtcdCheckTimeout, 5*time.Second)

	if _, err := parseVersion(config.Version); err != nil {
		return nil, err
	}
	if config.VIP.IsValid() && !config.VIP.IsLoopback() {
		return nil, fmt.Errorf("VIP %s is not a loopback address", config.VIP)
	}
	endpoint, err := parseLoopbackURL(config.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("cluster endpoint: %w", err)
	}
	port, err := strconv.ParseUint(cmp.Or(endpoint.Port(), "443"), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("cluster endpoint: %w", err)
	}
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	return &Cluster{
		config:      config,
		endpoint:    k8s.KubePrismEndpoint{Host: endpoint.Hostname(), Port: uint32(port)},
		authority:   authority,
		token:       newBootstrapToken(),
		nodes:       map[string]*Node{},
		byAddress:   map[netip.Addr]*Node{},
		members:     newStore(),
		definitions: map[string]*store{},
	}, nil
}

// Close stops every listener and health check. It may be called again.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.closed = true
	for _, n := range c.nodes {
		n.shutDown()
	}
	c.mu.Unlock()
	c.checks.Wait()
}

// AddNode starts a healthy node. With an etcd URL, it returns after the first
// health check of that member.
func (c *Cluster) AddNode(config NodeConfig) (*Node, error) {
	n, err := newNode(c, config)
	if err != nil {
		return nil, fmt.Errorf("node %q: %w", config.Name, err)
	}
	if err := c.register(n); err != nil {
		return nil, fmt.Errorf("node %q: %w", config.Name, err)
	}
	if config.Etcd.ClientURL != "" {
		if err := n.attachEtcd(config.Etcd, n.config.bootTime()); err != nil {
			return nil, errors.Join(err, c.RemoveNode(config.Name))
		}
	}
	return n, nil
}

func (c *Cluster) register(n *Node) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errors.New("the cluster is closed")
	}
	if c.nodes[n.Name()] != nil {
		return errors.New("the name is taken")
	}
	for _, address := range n.config.Addresses {
		if c.byAddress[address] != nil || address == c.config.VIP {
			return fmt.Errorf("address %s is taken", address)
		}
	}
	c.nodes[n.Name()] = n
	for _, address := range n.config.Addresses {
		c.byAddress[address] = n
	}
	if n.ControlPlane() {
		c.controlPlanes = append(c.controlPlanes, n)
		if c.config.VIP.IsValid() && c.vipHolder == nil {
			c.vipHolder = n
		}
	}
	if err := n.syncListeners(); err != nil {
		c.forget(n)
		return err
	}
	c.broadcast(n)
	return nil
}

// RemoveNode takes a node out of the cluster. Its addresses become unknown
// targets, and a VIP that it held has no holder. Its etcd member is left alone.
func (c *Cluster) RemoveNode(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[name]
	if n == nil {
		return fmt.Errorf("no node is named %q", name)
	}
	c.forget(n)
	c.broadcast(n)
	return nil
}

func (c *Cluster) forget(n *Node) {
	n.shutDown()
	delete(c.nodes, n.Name())
	for _, address := range n.config.Addresses {
		delete(c.byAddress, address)
	}
	c.controlPlanes = slices.DeleteFunc(c.controlPlanes, func(other *Node) bool { return other == n })
	if c.vipHolder == n {
		c.vipHolder = nil
	}
}

// ReplaceNode puts a new machine in the place of the node with the same name.
func (c *Cluster) ReplaceNode(config NodeConfig) (*Node, error) {
	if err := c.RemoveNode(config.Name); err != nil {
		return nil, err
	}
	return c.AddNode(config)
}

// Node returns the named node, or nil.
func (c *Cluster) Node(name string) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

// Nodes returns every node, ordered by name.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.nodes), compareNames)
}

// MoveVIP hands the VIP to the named control plane, which breaks connections
// made to it. With an empty name nobody holds it.
func (c *Cluster) MoveVIP(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.nodes[name]
	if !c.config.VIP.IsValid() {
		return errors.New("the cluster has no VIP")
	}
	if name != "" && (next == nil || !next.ControlPlane()) {
		return fmt.Errorf("no control plane is named %q", name)
	}
	previous := c.vipHolder
	c.vipHolder = next
	for _, n := range []*Node{previous, next} {
		if n == nil {
			continue
		}
		if err := n.syncListeners(); err != nil {
			return err
		}
		c.broadcast(n)
	}
	return nil
}

// SetDiscovery turns the list of Members on or off.
func (c *Cluster) SetDiscovery(enabled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.config.Discovery = enabled
	for _, n := range c.nodes {
		c.syncMember(n)
		n.refresh()
	}
}

// broadcast tells the cluster that n came, went, or changed its version or addresses.
func (c *Cluster) broadcast(n *Node) {
	c.syncMember(n)
	n.refresh()
	if n.ControlPlane() {
		for _, other := range c.nodes {
			other.refresh()
		}
	}
}

func (c *Cluster) syncMember(n *Node) {
	if c.config.Discovery && c.nodes[n.Name()] == n {
		c.members.put(n.member())
	} else {
		c.members.remove(keyOf(n.member()))
	}
}

func parseLoopbackURL(raw string) (*url.URL, error) {
	parsed, err := url.Parse(raw)
	if err != nil {
		return nil, err
	}
	if address, err := netip.ParseAddr(parsed.Hostname()); parsed.Hostname() != "localhost" && (err != nil || !address.IsLoopback()) {
		return nil, fmt.Errorf("%q is not a loopback URL", raw)
	}
	return parsed, nil
}
