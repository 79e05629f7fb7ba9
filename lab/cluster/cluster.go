// Package cluster simulates a whole cluster around a real etcd and a real
// kube-apiserver: its objects, its kubelets and, on Talos, the Talos API.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// Hosts within the lab's network. A control plane shares its etcd member's.
const (
	endpointHost    = 10
	firstWorkerHost = 21
	// hiddenHost is a managed cluster's API server, where nothing answers.
	hiddenHost = 99

	maxControlPlanes = 5
	maxWorkers       = hiddenHost - firstWorkerHost
)

// smallQuota lets a real NOSPACE alarm take a moment to raise.
const smallQuota = 64 << 20

// Cluster is a running cluster, healthy until something is done to it.
type Cluster struct {
	*controlplane.ControlPlane
	Shape Shape
	// Talos is nil unless the distribution is Talos.
	Talos *standin.Cluster
	// Endpoint is the cluster's VIP or load balancer.
	Endpoint *loopback.Forwarder
	// Exporter has the paths of least-privilege credentials. Its kubeconfig leads to Endpoint.
	Exporter exporter.Options

	dynamic dynamic.Interface
	// started backdates everything by hours, as on a cluster that has settled.
	started time.Time
	leases  leases
	syncing sync.Mutex

	mu    sync.Mutex
	nodes []*Node
	// tasks holds, by name, what stops each repeated task.
	tasks map[string]func()
}

// Start returns once every object is in place. ctx bounds only the start.
func Start(ctx context.Context, shape Shape) (*Cluster, error) {
	if shape.ControlPlanes > maxControlPlanes || shape.Workers+shape.ForeignWorkers > maxWorkers {
		return nil, fmt.Errorf("a shape has at most %d control planes and %d workers", maxControlPlanes, maxWorkers)
	}
	cp, err := controlplane.Start(ctx, controlplane.Options{
		EtcdMembers: shape.etcdMembers(), EtcdQuota: shape.etcdQuota(),
		// The one real server's identity lease would name this machine; each node gets one instead.
		APIServerFlags: append([]string{"--feature-gates=APIServerIdentity=false"}, shape.APIServerFlags...),
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		ControlPlane: cp, Shape: shape, started: time.Now().Add(-3 * time.Hour), tasks: map[string]func(){},
		Endpoint: &loopback.Forwarder{From: cp.Network.AddrPort(endpointHost, controlplane.APIServerPort), To: cp.APIServer.Address},
	}
	for _, step := range []func(context.Context) error{
		c.connect, c.startTalos, c.addNodes, c.applyManifests, c.runWorkloads, c.publishInstances, c.Sync, c.renewAllLeases, c.admitExporter,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("starting the %s cluster: %w", shape.Name, err), c.Close())
		}
	}
	c.Repeat("mirror pods", time.Second, c.Sync)
	c.Repeat("leader leases", 2*time.Second, c.renewLeaderLeases)
	c.Repeat("heartbeats", 10*time.Second, c.renewHeartbeats)
	c.Repeat("sandboxes", 5*time.Second, c.retrySandboxes)
	return c, nil
}

func (c *Cluster) connect(context.Context) error {
	config, err := c.RESTConfig(controlplane.Admin)
	if err != nil {
		return err
	}
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	return c.Endpoint.Start()
}

func (c *Cluster) startTalos(context.Context) (err error) {
	if c.Shape.Distribution != Talos {
		return nil
	}
	path, err := c.WriteKubeconfig("talos-admin", c.EndpointURL(), controlplane.Admin)
	if err != nil {
		return err
	}
	kubeconfig, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	c.Talos, err = standin.New(standin.Config{
		Kubeconfig: kubeconfig, Endpoint: c.EndpointURL(), VIP: c.Endpoint.From.Addr(),
		Version: c.Shape.talosVersion(), KubernetesVersion: kubernetesVersion(), Discovery: c.Shape.Discovery,
		Addons: standin.Addons{NoFlannel: c.Shape.Cilium, NoKubeProxy: c.Shape.NoKubeProxy},
	})
	return err
}

// EndpointURL is the URL of the cluster's endpoint.
func (c *Cluster) EndpointURL() string { return "https://" + c.Endpoint.From.String() }

// Nodes returns every node, control planes first.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// ControlPlanes returns the control-plane nodes.
func (c *Cluster) ControlPlanes() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return !n.ControlPlane })
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	for _, n := range c.Nodes() {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Close stops everything and removes every file.
func (c *Cluster) Close() error {
	c.stopTasks()
	c.Endpoint.Stop()
	for _, n := range c.ControlPlanes() {
		n.instance.Stop()
	}
	if c.Talos != nil {
		c.Talos.Close()
	}
	return c.ControlPlane.Close()
}
