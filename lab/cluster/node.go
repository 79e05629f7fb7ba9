package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// Node is one machine.
type Node struct {
	Name         string
	Address      netip.Addr
	ControlPlane bool
	// Talos is nil on a node that runs something else.
	Talos *standin.Node
	// Etcd is nil except on a Talos control plane.
	Etcd *controlplane.Member
	// Client has the kubelet's identity.
	Client kubernetes.Interface

	cluster *Cluster
	uid     types.UID
	// instance makes a control plane answer as a kube-apiserver of its own.
	instance *loopback.Forwarder
	// silent stops all that the kubelet does, and mirrorsHeld only its mirroring.
	silent, mirrorsHeld atomic.Bool
	podsStarted         atomic.Int32

	mu sync.Mutex
	// staticPods are those of a node that is not Talos.
	staticPods []standin.StaticPod
	stuck      []*stuckPod
}

func (c *Cluster) addNodes(ctx context.Context) error {
	var nodes []*Node
	for i := range c.Shape.ControlPlanes {
		n := &Node{Name: fmt.Sprintf("cp%d", i+1), Address: c.Network.Addr(byte(controlplane.FirstEtcdHost + i)), ControlPlane: true}
		if c.Talos != nil {
			n.Etcd = c.Etcd.Members()[i]
		}
		nodes = append(nodes, n)
	}
	for i := range c.Shape.Workers + c.Shape.ForeignWorkers {
		nodes = append(nodes, &Node{Name: fmt.Sprintf("w%d", i+1), Address: c.Network.Addr(byte(firstWorkerHost + i))})
	}
	for i, n := range nodes {
		if err := c.boot(ctx, n, c.Talos != nil && i < c.Shape.ControlPlanes+c.Shape.Workers); err != nil {
			return fmt.Errorf("node %s: %w", n.Name, err)
		}
		c.nodes = append(c.nodes, n)
	}
	return nil
}

// boot starts a machine and registers its Node.
func (c *Cluster) boot(ctx context.Context, n *Node, talos bool) (err error) {
	n.cluster = c
	if n.Client, err = c.ClientFor(controlplane.Node(n.Name)); err != nil {
		return err
	}
	if talos {
		config := standin.NodeConfig{Name: n.Name, Addresses: []netip.Addr{n.Address}, ControlPlane: n.ControlPlane, Listen: true, Uptime: time.Since(c.started)}
		if n.Etcd != nil {
			config.Etcd = n.etcdForTalos()
		}
		if n.Talos, err = c.Talos.AddNode(config); err != nil {
			return err
		}
	}
	if n.ControlPlane && c.Shape.Distribution == Kubeadm {
		for _, pod := range kubeadmPods(c.Shape.etcdQuota()) {
			n.SetStaticPod(standin.StaticPod{Pod: pod, Status: standin.RunningStatus(pod, n.Address, c.started)})
		}
	}
	created, err := c.Client.CoreV1().Nodes().Create(ctx, n.object(), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	n.uid = created.UID
	// Admission taints a new Node as not ready, and no controller is here to undo that.
	if err := n.updateSpec(ctx, func(spec *corev1.NodeSpec) { setTaint(spec, corev1.TaintNodeNotReady, false) }); err != nil || !n.ControlPlane {
		return err
	}
	n.instance = &loopback.Forwarder{From: netip.AddrPortFrom(n.Address, controlplane.APIServerPort), To: c.APIServer.Address}
	return n.instance.Start()
}

func (n *Node) object() *corev1.Node {
	shape, since := n.cluster.Shape, metav1.NewTime(n.cluster.started)
	capacity := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("110")}
	condition := func(kind corev1.NodeConditionType, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, LastHeartbeatTime: metav1.Now(), LastTransitionTime: since}
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{
			corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Spec: corev1.NodeSpec{PodCIDR: fmt.Sprintf("10.244.%d.0/24", n.host())},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Address.String()}, {Type: corev1.NodeHostName, Address: n.Name}},
			Conditions: []corev1.NodeCondition{
				condition(corev1.NodeMemoryPressure, "KubeletHasSufficientMemory"),
				condition(corev1.NodeDiskPressure, "KubeletHasNoDiskPressure"),
				condition(corev1.NodePIDPressure, "KubeletHasSufficientPID"),
				readyCondition(true, since.Time),
			},
			NodeInfo: corev1.NodeSystemInfo{
				BootID: string(uuid.NewUUID()), OSImage: n.osImage(), OperatingSystem: "linux", Architecture: "amd64",
				KubeletVersion: kubernetesVersion(), ContainerRuntimeVersion: "containerd://2.1.5",
			},
		},
	}
	switch shape.Distribution {
	case K3s:
		node.Status.NodeInfo.KubeletVersion += "+k3s1"
	case Managed:
		node.Status.NodeInfo.KubeletVersion += "-eks-1a2b3c4"
	}
	if n.ControlPlane {
		node.Labels[controlPlaneRole] = ""
		if shape.Distribution == K3s {
			node.Labels[controlPlaneRole] = "true"
		}
		setTaint(&node.Spec, controlPlaneRole, shape.Workers > 0 && shape.Distribution != K3s)
	}
	return node
}

func (n *Node) host() byte { return n.Address.As4()[3] }

func (n *Node) osImage() string {
	if n.Talos != nil {
		return "Talos (" + n.Talos.Version() + ")"
	}
	return "Ubuntu 24.04.3 LTS"
}

func readyCondition(reporting bool, since time.Time) corev1.NodeCondition {
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.NewTime(since),
	}
	if !reporting {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
	}
	return ready
}

func setTaint(spec *corev1.NodeSpec, key string, present bool) {
	spec.Taints = slices.DeleteFunc(spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
	if present {
		spec.Taints = append(spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func (n *Node) updateSpec(ctx context.Context, change func(*corev1.NodeSpec)) error {
	nodes := n.cluster.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(&node.Spec)
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// UpdateStatus changes the Node's status.
func (n *Node) UpdateStatus(ctx context.Context, change func(*corev1.NodeStatus)) error {
	nodes := n.cluster.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(&node.Status)
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}
