package bench

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

//go:embed testdata/pod.yaml
var podYAML []byte

const (
	namespaces = 50
	// appsPerNode makes 30 pods a node, with flannel's and kube-proxy's.
	appsPerNode = 28
	// statusInterval is how often a kubelet posts a status that has not changed.
	statusInterval = 5 * time.Minute
)

// fleet is the lab's Talos cluster, with workers added by the thousand.
type fleet struct {
	sheet
	*cluster.Cluster
	store   store
	workers []*standin.Node
	booted  time.Time

	// The templates have been through the API server, for its defaults and managed fields.
	node                *corev1.Node
	app, flannel, proxy *corev1.Pod
}

func startFleet(s sheet, workers int) *fleet {
	shape := cluster.TalosShape
	shape.Workers, shape.EtcdQuota = 1, 8<<30
	f := &fleet{sheet: s, Cluster: must(cluster.Start(s.Context(), shape)), booted: time.Now().Add(-3 * time.Hour)}
	s.Cleanup(func() { noError(f.Close()) })
	f.store.etcd = f.Etcd.Client()
	f.makeTemplates(s.Context())
	f.workers = addWorkers(f.Talos, workers)
	f.eachWorker(f.register)

	sets := f.Client.AppsV1().DaemonSets(metav1.NamespaceSystem)
	for _, set := range must(sets.List(s.Context(), metav1.ListOptions{})).Items {
		count := int32(len(f.Nodes()) + workers)
		set.Status.DesiredNumberScheduled, set.Status.CurrentNumberScheduled = count, count
		set.Status.UpdatedNumberScheduled, set.Status.NumberReady, set.Status.NumberAvailable = count, count, count
		must(sets.UpdateStatus(s.Context(), &set, metav1.UpdateOptions{}))
	}
	turn := 0
	f.Repeat("node statuses", statusInterval/time.Duration(len(f.workers)), func(ctx context.Context) error {
		turn++
		patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().Format(time.RFC3339))
		_, err := f.Client.CoreV1().Nodes().PatchStatus(ctx, f.workers[turn%len(f.workers)].Name(), []byte(patch))
		return err
	})
	return f
}

// addWorkers gives each two extension services beside Talos's nine. They have no
// listener, so their addresses need not be reserved.
func addWorkers(talos *standin.Cluster, count int) []*standin.Node {
	workers, address := make([]*standin.Node, count), netip.MustParseAddr("127.0.64.0")
	for i := range workers {
		address = address.Next()
		workers[i] = must(talos.AddNode(standin.NodeConfig{Name: fmt.Sprintf("worker-%04d", i), Addresses: []netip.Addr{address}}))
		for _, extension := range []string{"ext-iscsid", "ext-qemu-guest-agent"} {
			workers[i].SetService(extension, standin.Service{State: standin.StateRunning})
		}
	}
	return workers
}

func (f *fleet) eachWorker(work func(ctx context.Context, worker int) error) {
	group, ctx := errgroup.WithContext(f.Context())
	// etcd commits the writes that wait together.
	group.SetLimit(128)
	for i := range f.workers {
		group.Go(func() error { return work(ctx, i) })
	}
	noError(group.Wait())
}

func (f *fleet) makeTemplates(ctx context.Context) {
	core, w1 := f.Client.CoreV1(), f.Node("w1")
	for i := range namespaces {
		must(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace(i)}}, metav1.CreateOptions{}))
	}
	noError(w1.UpdateStatus(ctx, func(status *corev1.NodeStatus) {
		// A kubelet lists up to 50 images.
		for i := range 50 {
			repository := fmt.Sprintf("registry.example.test/team-%02d/service", i)
			status.Images = append(status.Images, corev1.ContainerImage{
				Names: []string{fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository))), repository + ":4.18.2"}, SizeBytes: 90 * mebibyte,
			})
		}
	}))
	f.node = must(core.Nodes().Patch(ctx, w1.Name, types.MergePatchType, []byte(`{"metadata": {
		"labels": {
			"beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "node.kubernetes.io/instance-type": "m-8x32",
			"topology.kubernetes.io/region": "north", "topology.kubernetes.io/zone": "north-a", "example.test/pool": "general",
			"extensions.talos.dev/iscsi-tools": "v0.2.0", "extensions.talos.dev/qemu-guest-agent": "10.1.2"},
		"annotations": {
			"flannel.alpha.coreos.com/backend-data": "{\"VNI\":1,\"VtepMAC\":\"02:00:00:00:00:01\"}", "flannel.alpha.coreos.com/backend-type": "vxlan",
			"flannel.alpha.coreos.com/kube-subnet-manager": "true", "node.alpha.kubernetes.io/ttl": "0",
			"volumes.kubernetes.io/controller-managed-attach-detach": "true"}}}`), metav1.PatchOptions{}))

	daemon := func(app string) *corev1.Pod {
		return &must(core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=" + app})).Items[0]
	}
	f.flannel, f.proxy = daemon("flannel"), daemon("kube-proxy")

	pods, pod := core.Pods(cluster.ApplicationNamespace), &corev1.Pod{}
	noError(yaml.UnmarshalStrict(podYAML, pod))
	pod = must(pods.Create(ctx, pod, metav1.CreateOptions{FieldManager: "kube-controller-manager"}))
	class := pod.Status.QOSClass
	pod.Status = *standin.RunningStatus(pod, w1.Address, f.booted)
	pod.Status.QOSClass, pod.Status.PodIP, pod.Status.PodIPs = class, "10.244.0.2", nil
	f.app = must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}))
	noError(pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
}

func namespace(i int) string { return fmt.Sprintf("team-%02d", i%namespaces) }

// register stores a worker's Node, its lease and its two daemons.
func (f *fleet) register(ctx context.Context, worker int) error {
	w, node := f.workers[worker], f.node.DeepCopy()
	node.Name, node.UID, node.Labels[corev1.LabelHostname] = w.Name(), uuid.NewUUID(), w.Name()
	node.Status.NodeInfo.BootID = string(uuid.NewUUID())
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: w.Address().String()}, {Type: corev1.NodeHostName, Address: w.Name()}}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name, UID: uuid.NewUUID()},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
	}
	for _, o := range []object{node, lease, f.daemonPod(f.flannel, worker), f.daemonPod(f.proxy, worker)} {
		if err := f.store.put(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// place copies a running pod to a worker. The same name gives the same UID.
func (f *fleet) place(template *corev1.Pod, worker int, namespace, name string) *corev1.Pod {
	pod, id := template.DeepCopy(), sha256.Sum256([]byte(name))
	pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, name, f.workers[worker].Name()
	pod.UID = types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]))
	pod.Status.HostIP = f.workers[worker].Address().String()
	pod.Status.HostIPs = []corev1.HostIP{{IP: pod.Status.HostIP}}
	return pod
}

func (f *fleet) daemonPod(template *corev1.Pod, worker int) *corev1.Pod {
	return f.place(template, worker, template.Namespace, fmt.Sprintf("%s-%05d", template.OwnerReferences[0].Name, worker))
}

func (f *fleet) appPod(worker, slot int) *corev1.Pod {
	pod := f.place(f.app, worker, namespace(worker+slot), fmt.Sprintf("%s%04d%02d", f.app.GenerateName, worker, slot))
	pod.Status.PodIP = fmt.Sprintf("10.%d.%d.%d", 128+worker/256, worker%256, 2+slot)
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	return pod
}

// runApps stores the running pods that wanted picks, of so many slots a worker.
func (f *fleet) runApps(slots int, wanted func(serial int) bool) {
	f.eachWorker(func(ctx context.Context, worker int) error {
		for slot := range slots {
			if !wanted(worker*slots + slot) {
				continue
			}
			if err := f.store.put(ctx, f.appPod(worker, slot)); err != nil {
				return err
			}
		}
		return nil
	})
	// A consistent list is answered once the server's cache has caught up.
	f.await("the API server to take the pods in", func(ctx context.Context) error {
		_, err := f.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		return err
	})
}

// countPods asks the API server.
func (f *fleet) countPods() float64 {
	return float64(1 + *must(f.Client.CoreV1().Pods("").List(f.Context(), metav1.ListOptions{Limit: 1})).RemainingItemCount)
}
