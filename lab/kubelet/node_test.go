package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/pki"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const (
	// eventTTL is an hour by default.
	eventTTL  = 45 * time.Second
	subnetEnv = "/run/flannel/subnet.env"
)

var (
	// Services have loopback addresses, so that a forwarder can stand in for kube-proxy.
	inClusterAddress = netip.MustParseAddrPort("127.1.0.1:443")
	kubePrismAddress = netip.MustParseAddrPort("127.0.0.1:7445")
)

// node is a cluster of one machine. Only its Talos API is a stand-in, which also
// supplies the static pods and the bootstrap RBAC.
type node struct {
	*controlplane.ControlPlane
	images
	talos                *standin.Cluster
	machine              *standin.Node
	kubelet              *process.Process
	inCluster, kubePrism *loopback.Forwarder
}

func startNode(t *testing.T, built images) *node {
	cp, err := controlplane.Start(t.Context(), controlplane.Options{APIServerFlags: []string{
		"--service-cluster-ip-range=127.1.0.0/24", "--event-ttl=" + eventTTL.String(), "--lease-reuse-duration-seconds=1",
	}})
	check(t, err)
	t.Cleanup(func() { check(t, cp.Close()) })
	n := &node{ControlPlane: cp, images: built}
	t.Setenv("KUBECONFIG", cp.AdminKubeconfig)
	t.Cleanup(func() {
		if t.Failed() {
			n.describe(t)
		}
	})
	n.publishAPIServer(t)
	n.startControllers(t)
	n.startTalos(t)
	n.startContainerd(t)
	n.startKubelet(t)
	kubectl(t, "label", "node", nodeName, "node-role.kubernetes.io/control-plane=")
	return n
}

// publishAPIServer has it answer, and advertise itself, wherever a pod may look for it.
func (n *node) publishAPIServer(t *testing.T) {
	// The kubelet gives a pod its in-cluster address from this Service. A server that
	// is killed while it makes the Service can leave the address taken.
	check(t, n.APIServer.Process().WaitReady(t.Context(), func(ctx context.Context) error {
		_, err := n.Client.CoreV1().Services("default").Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	}))
	serving, err := n.CA.Issue(pki.Request{
		Name: "kube-apiserver", DNSNames: []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc"},
		Addresses: append(n.Network.All(), netip.MustParseAddr(nodeAddress), inClusterAddress.Addr(), kubePrismAddress.Addr()),
	})
	check(t, err)
	check(t, n.APIServer.Start(t.Context(),
		"--bind-address=0.0.0.0", "--advertise-address="+nodeAddress, "--endpoint-reconciler-type=lease", "--kubelet-preferred-address-types=InternalIP",
		"--tls-cert-file="+n.write(t, "serving.crt", serving.Cert), "--tls-private-key-file="+n.write(t, "serving.key", serving.Key)))
	n.inCluster = &loopback.Forwarder{From: inClusterAddress, To: n.APIServer.Address}
	n.kubePrism = &loopback.Forwarder{From: kubePrismAddress, To: n.APIServer.Address}
	for _, forwarder := range []*loopback.Forwarder{n.inCluster, n.kubePrism} {
		check(t, forwarder.Start())
		t.Cleanup(forwarder.Stop)
	}
}

func (n *node) startControllers(t *testing.T) {
	// A busy machine must not cost them their leases, which would end them.
	common := []string{"--kubeconfig=" + n.AdminKubeconfig, "--secure-port=0", "--leader-elect-lease-duration=2m", "--leader-elect-renew-deadline=100s"}
	n.start(t, "kube-scheduler", path(t, programs.KubeScheduler), common...)
	n.start(t, "kube-controller-manager", path(t, programs.KubeControllerManager), append(common,
		"--root-ca-file="+n.write(t, "ca.crt", n.CA.Cert), "--node-monitor-grace-period=2m",
		"--service-account-private-key-file="+n.Group.Path("service-account-signing-key-file.pem"),
		"--controllers=deployment,replicaset,serviceaccount,serviceaccount-token,root-ca-cert-publisher,nodelifecycle,clusterrole-aggregation")...)
}

func (n *node) startTalos(t *testing.T) {
	var err error
	n.talos, err = standin.New(standin.Config{KubernetesVersion: "v" + programs.KubernetesVersion})
	check(t, err)
	t.Cleanup(n.talos.Close)
	n.machine, err = n.talos.AddNode(standin.NodeConfig{
		Name: nodeName, ControlPlane: true, Addresses: []netip.Addr{n.Network.Addr(controlplane.FirstEtcdHost)},
		// A real machine has the address of its kubelet.
		Reported: []netip.Addr{netip.MustParseAddr(nodeAddress)},
		Etcd:     standin.Etcd{ClientURL: n.Etcd.Members()[0].ClientURL()},
	})
	check(t, err)

	for _, manifest := range n.machine.Manifests() {
		for _, object := range manifest.Objects {
			// The add-ons' images are not to be had.
			if strings.HasPrefix(object.GetAPIVersion(), "apps/") || object.GetKind() == "Service" {
				continue
			}
			text, err := object.MarshalJSON()
			check(t, err)
			n.apply(t, string(text))
		}
	}

	// Each static pod keeps its names, requests and priority, and only sleeps.
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for _, static := range n.machine.StaticPods() {
		pod := static.Pod.DeepCopy()
		container := pod.Spec.Containers[0]
		pod.Spec.Volumes, pod.Spec.Containers = nil, []corev1.Container{{Name: container.Name, Image: sleepImage, Resources: container.Resources}}
		list.Items = append(list.Items, *pod)
	}
	serve(t, "127.0.0.1:10680", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(list) })
}

func (n *node) startContainerd(t *testing.T) {
	plugins := filepath.Dir(path(t, programs.CNIPlugins))
	run(t, "install", "-D", "testdata/flannel.sh", "/run/cni/bin/flannel")
	run(t, "install", "-D", "testdata/flannel.conflist", "/run/cni/conf/10-flannel.conflist")
	for _, plugin := range []string{"ptp", "host-local", "loopback"} {
		check(t, os.Symlink(filepath.Join(plugins, plugin), "/run/cni/bin/"+plugin))
	}
	fixCNI(t)

	containerd := path(t, programs.Containerd)
	t.Setenv("PATH", filepath.Dir(containerd)+":"+filepath.Dir(path(t, programs.Runc))+":"+os.Getenv("PATH"))
	t.Setenv("CONTAINERD_NAMESPACE", "k8s.io")
	daemon := n.start(t, "containerd", containerd, "--config=testdata/containerd.toml")
	check(t, daemon.WaitReady(t.Context(), func(ctx context.Context) error {
		_, err := output(exec.CommandContext(ctx, "ctr", "version"))
		return err
	}))
	for _, archive := range n.archives {
		run(t, "ctr", "images", "import", "--snapshotter=native", archive)
	}
}

func (n *node) startKubelet(t *testing.T) {
	kubeconfig, err := n.WriteKubeconfig("kubelet", n.APIServer.URL(), controlplane.Node(nodeName))
	check(t, err)
	n.kubelet = n.start(t, "kubelet", path(t, programs.Kubelet), "--config=testdata/kubelet.yaml", "--kubeconfig="+kubeconfig,
		"--node-ip="+nodeAddress, "--register-with-taints=node-role.kubernetes.io/control-plane:NoSchedule")
	check(t, n.kubelet.WaitReady(t.Context(), func(ctx context.Context) error {
		return errors.Join(n.isReady(ctx, "kube-system", "kube-apiserver-cp1"), n.isReady(ctx, "kube-system", "kube-scheduler-cp1"),
			n.isReady(ctx, "kube-system", "kube-controller-manager-cp1"))
	}))
}

func breakCNI(t *testing.T) { check(t, os.Remove(subnetEnv)) }
func fixCNI(t *testing.T)   { run(t, "install", "-D", os.DevNull, subnetEnv) }

func (n *node) start(t *testing.T, name, program string, args ...string) *process.Process {
	t.Helper()
	p, err := n.Group.Start(name, exec.Command(program, args...))
	check(t, err)
	return p
}

func (n *node) write(t *testing.T, name string, content []byte) string {
	t.Helper()
	file, err := n.Group.WriteFile(name, content)
	check(t, err)
	return file
}

func (n *node) apply(t *testing.T, documents string) {
	t.Helper()
	kubectl(t, "apply", "--server-side", "-f", n.write(t, "objects.yaml", []byte(documents)))
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, path(t, programs.Kubectl), args...)
}

func (n *node) isReady(ctx context.Context, namespace, name string) error {
	pod, err := n.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("pod %s/%s is %s and not ready", namespace, name, pod.Status.Phase)
}

func serve(t *testing.T, address string, handler http.HandlerFunc) {
	listener, err := net.Listen("tcp", address)
	check(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// describe logs what a person would look at first. Nothing is left to look at later.
func (n *node) describe(t *testing.T) {
	program, err := programs.Kubectl.Path(context.Background())
	check(t, err)
	for _, args := range []string{"get nodes,pods -A -o wide", "get events -A", "-n kube-system logs --tail=30 deployment/talos-health-exporter"} {
		out, _ := exec.Command(program, strings.Fields(args+" --request-timeout=20s")...).CombinedOutput()
		t.Logf("kubectl %s\n%s", args, out)
	}
	for _, name := range []string{"containerd", "kube-controller-manager", "kubelet"} {
		out, _ := exec.Command("tail", "-n", "15", n.Group.Path(name+".log")).CombinedOutput()
		t.Logf("the log of %s ends:\n%s", name, out)
	}
}
