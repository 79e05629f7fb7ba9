package standin

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// StaticPod is a pod that Talos hands to the kubelet.
type StaticPod struct {
	// Pod is the definition. Its name has no node suffix.
	Pod *corev1.Pod
	// Status is the kubelet's view, from which the node's containers follow too.
	// It is nil for a pod that the kubelet never accepted.
	Status *corev1.PodStatus
}

func (p StaticPod) clone() StaticPod {
	return StaticPod{Pod: p.Pod.DeepCopy(), Status: p.Status.DeepCopy()}
}

func (p StaticPod) namespace() string { return cmp.Or(p.Pod.Namespace, metav1.NamespaceDefault) }

func (p StaticPod) is(namespace, name string) bool {
	return p.namespace() == cmp.Or(namespace, metav1.NamespaceDefault) && p.Pod.Name == name
}

func (p StaticPod) isComponent() bool {
	return p.Pod.Namespace == systemNamespace && slices.Contains([]string{apiServer, controllerManager, scheduler}, p.Pod.Name)
}

// StaticPods returns copies of the pods that the node renders now. The three
// control-plane pods are among them from etcd's first passed health check until its service stops.
func (n *Node) StaticPods() []StaticPod {
	defer n.lock()()
	pods := n.renderedPods()
	for i := range pods {
		pods[i] = pods[i].clone()
	}
	return pods
}

// SetStaticPod adds a pod, or replaces the one with the same namespace and name.
func (n *Node) SetStaticPod(pod StaticPod) {
	n.update(func() {
		if i := n.staticPodIndex(pod.Pod.Namespace, pod.Pod.Name); i >= 0 {
			n.staticPods[i] = pod.clone()
		} else {
			n.staticPods = append(n.staticPods, pod.clone())
		}
	})
}

// SetStaticPodStatus changes only the status of a pod, which is named without the node suffix.
func (n *Node) SetStaticPodStatus(namespace, name string, status *corev1.PodStatus) error {
	err := fmt.Errorf("node %q has no static pod %s/%s", n.Name(), namespace, name)
	n.update(func() {
		if i := n.staticPodIndex(namespace, name); i >= 0 {
			n.staticPods[i].Status, err = status.DeepCopy(), nil
		}
	})
	return err
}

// RemoveStaticPod removes a pod with its status and containers.
func (n *Node) RemoveStaticPod(namespace, name string) {
	n.update(func() {
		n.staticPods = slices.DeleteFunc(n.staticPods, func(p StaticPod) bool { return p.is(namespace, name) })
	})
}

// HideStaticPodStatuses empties StaticPodStatus while the containers run on, as
// when Talos cannot reach the kubelet or the kubelet has rejected its pod list.
func (n *Node) HideStaticPodStatuses(hidden bool) {
	n.update(func() { n.statusesHidden = hidden })
}

// SetExtraContainers sets what Containers lists beside the static pods' own.
func (n *Node) SetExtraContainers(containers ...*machine.ContainerInfo) {
	defer n.lock()()
	n.containers = slices.Clone(containers)
}

func (n *Node) staticPodIndex(namespace, name string) int {
	return slices.IndexFunc(n.staticPods, func(p StaticPod) bool { return p.is(namespace, name) })
}

func (n *Node) renderedPods() []StaticPod {
	return slices.DeleteFunc(slices.Clone(n.staticPods), func(p StaticPod) bool {
		return n.ControlPlane() && p.isComponent() && !n.etcdWasHealthy
	})
}

// reportedPods returns the pods that have a StaticPodStatus.
func (n *Node) reportedPods() []StaticPod {
	if !n.ControlPlane() || n.statusesHidden {
		return nil
	}
	if kubelet := n.currentServices()["kubelet"]; kubelet == nil || kubelet.State != StateRunning {
		return nil
	}
	return slices.DeleteFunc(n.renderedPods(), func(p StaticPod) bool { return p.Status == nil })
}

func (n *Node) podID(p StaticPod) string { return p.namespace() + "/" + p.Pod.Name + "-" + n.Name() }

func (n *Node) staticPodResources() ([]resource.Resource, error) {
	var resources []resource.Resource
	for _, p := range n.renderedPods() {
		id := p.namespace() + "-" + p.Pod.Name
		if n.ControlPlane() && p.isComponent() {
			id = p.Pod.Name
		}
		pod, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p.Pod)
		if err != nil {
			return nil, fmt.Errorf("static pod %s: %w", id, err)
		}
		pod["apiVersion"], pod["kind"] = "v1", "Pod"
		resources = append(resources, with(k8s.NewStaticPod(k8s.NamespaceName, id), k8s.StaticPodSpec{Pod: pod}))
	}
	for _, p := range n.reportedPods() {
		status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p.Status)
		if err != nil {
			return nil, fmt.Errorf("status of %s: %w", n.podID(p), err)
		}
		resources = append(resources, with(k8s.NewStaticPodStatus(k8s.NamespaceName, n.podID(p)), k8s.StaticPodStatusSpec{PodStatus: status}))
	}
	return resources, nil
}

func (n *Node) staticPodProblems() []string {
	var problems []string
	for _, p := range n.reportedPods() {
		ready := slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		switch phase := p.Status.Phase; {
		case phase == corev1.PodRunning && !ready:
			problems = append(problems, n.podID(p)+" not ready")
		case phase != corev1.PodRunning && phase != corev1.PodSucceeded:
			problems = append(problems, n.podID(p)+" "+strings.ToLower(string(phase)))
		}
	}
	return problems
}

// podContainers lists each pod's sandbox, its running containers and the last ones that exited.
func (n *Node) podContainers() []*machine.ContainerInfo {
	var list []*machine.ContainerInfo
	for _, p := range n.renderedPods() {
		if p.Status == nil {
			continue
		}
		pod := n.podID(p)
		list = append(list, &machine.ContainerInfo{
			Namespace: constants.K8sContainerdNamespace, Id: pod, PodId: pod, Name: pod, Uid: digest(pod)[:32], InternalId: digest(pod),
			Image: "registry.k8s.io/pause:3.10", Pid: uint32(3000 + len(list)), Status: "SANDBOX_READY",
		})
		for _, container := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			add := func(state string, pid int) {
				id := digest(fmt.Sprint(pod, container.Name, container.RestartCount, state))
				list = append(list, &machine.ContainerInfo{
					Namespace: constants.K8sContainerdNamespace, Id: pod + ":" + container.Name + ":" + id[:12], PodId: pod,
					Name: container.Name, InternalId: id, Image: container.Image, Pid: uint32(pid), Status: state,
				})
			}
			if container.State.Running != nil {
				add("CONTAINER_RUNNING", 3000+len(list))
			}
			if container.State.Terminated != nil || container.LastTerminationState.Terminated != nil {
				add("CONTAINER_EXITED", 0)
			}
		}
	}
	list = slices.DeleteFunc(list, func(implied *machine.ContainerInfo) bool {
		return slices.ContainsFunc(n.containers, func(c *machine.ContainerInfo) bool { return sameRun(c, implied) })
	})
	return append(list, n.containers...)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// RunningStatus returns the status of a pod that has been ready on a host since the given time.
func RunningStatus(pod *corev1.Pod, host netip.Addr, since time.Time) *corev1.PodStatus {
	at := metav1.NewTime(since.Truncate(time.Second))
	status := &corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &at, HostIP: host.String(), HostIPs: []corev1.HostIP{{IP: host.String()}}}
	if pod.Spec.HostNetwork {
		status.PodIP, status.PodIPs = host.String(), []corev1.PodIP{{IP: host.String()}}
	}
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: at})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			ContainerID: "containerd://" + digest(host.String()+pod.Name+container.Name),
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at}},
		})
	}
	return status
}

// CrashLoopStatus returns the status of a pod whose containers have kept
// exiting since the given time. Its phase is still Running.
func CrashLoopStatus(pod *corev1.Pod, host netip.Addr, since time.Time) *corev1.PodStatus {
	status := RunningStatus(pod, host, since)
	var names []string
	for i := range status.ContainerStatuses {
		container := &status.ContainerStatuses[i]
		names = append(names, container.Name)
		container.Ready, container.Started, container.RestartCount = false, new(false), 5
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "back-off 2m40s restarting failed container=" + container.Name + " pod=" + pod.Name,
		}}
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 1, Reason: "Error", StartedAt: *status.StartTime, FinishedAt: *status.StartTime,
		}
	}
	for i := range status.Conditions {
		if c := &status.Conditions[i]; c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			c.Status, c.Reason, c.Message = corev1.ConditionFalse, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", names)
		}
	}
	return status
}
