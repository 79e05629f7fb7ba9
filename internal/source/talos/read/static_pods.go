package read

import (
	"cmp"
	"errors"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	staticPodsKey  = Key{"k8s", "StaticPods.kubernetes.talos.dev", ""}
	podStatusesKey = Key{"k8s", "StaticPodStatuses.kubernetes.talos.dev", ""}
)

// StaticPods reads the pods that Talos wants to run, and whether they do.
var StaticPods = &Reader{
	Input: state.StaticPods,
	Fill:  Into(func(n *state.TalosNode) *state.View[[]state.StaticPod] { return &n.StaticPods }, readStaticPods),
	Repeat: func(n *state.TalosNode) bool {
		return staticPodsAreUnwell(n) || controlPlaneIsUnwell(n) || wantsKubeletLog(n)
	},
	Watch: []Key{staticPodsKey, podStatusesKey},
	// Talos copies their status from the kubelet every 15 s.
	Lags: true,
}

const maxStaticPods = 256

// podStatus is a StaticPodStatus, whose id is the pod's as the runtime has it.
type podStatus struct {
	id     string
	health state.PodHealth
}

func readStaticPods(j *Job) ([]state.StaticPod, error) {
	var (
		node     = j.Node
		pods     []state.StaticPod
		statuses []podStatus
		errs     [2]error
	)
	Together(
		func() { pods, errs[0] = List(j, staticPodsKey, staticPodOf) },
		func() {
			if node.ControlPlane {
				statuses, errs[1] = List(j, podStatusesKey, podStatusOf)
			}
		},
	)
	if err := cmp.Or(errs[0], optional(errs[1])); err != nil {
		return nil, err
	}

	pods = slices.Clone(AtMost(pods, maxStaticPods))
	id := func(pod state.StaticPod) string { return pod.Namespace + "/" + pod.Name + "-" + node.Name }
	for i, pod := range pods {
		if k := slices.IndexFunc(statuses, func(status podStatus) bool { return status.id == id(pod) }); k >= 0 {
			pods[i].Status = new(statuses[k].health)
		}
	}
	if !slices.ContainsFunc(pods, func(pod state.StaticPod) bool { return pod.Status == nil }) {
		return pods, nil
	}
	// Without the list, the pods are still worth having, as ContainersUnread.
	if listed, err := Containers(j); err == nil {
		for i, pod := range pods {
			pods[i].Containers = containersOf(id(pod), pod.Pod, listed)
		}
	}
	return pods, nil
}

// staticPodOf keeps the name of a pod that does not decode: Talos passes on
// whatever is in machine.pods, and such a pod is the fault to report.
func staticPodOf(resource Resource) (state.StaticPod, error) {
	text := []byte(resource.Spec)
	pod := &corev1.Pod{}
	if kubeyaml.Unmarshal(text, pod) != nil {
		var named struct {
			Metadata struct{ Namespace, Name string }
		}
		_ = kubeyaml.Unmarshal(text, &named) // The resource's id stands in.
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: named.Metadata.Namespace, Name: named.Metadata.Name}}
	}
	pod.Namespace = redact.Name(cmp.Or(pod.Namespace, metav1.NamespaceDefault))
	pod.Name = redact.Name(cmp.Or(pod.Name, resource.ID))
	return state.StaticPod{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Updated:   resource.Updated,
		Pod:       state.SlimStaticPod(pod),
	}, nil
}

func podStatusOf(resource Resource) (podStatus, error) {
	var status corev1.PodStatus
	if kubeyaml.Unmarshal([]byte(resource.Spec), &status) != nil {
		return podStatus{}, errors.New("one is not a pod's status")
	}
	return podStatus{id: resource.ID, health: state.HealthOf(&status)}, nil
}

// containersOf counts a pod as running only if each of its containers is. The
// runtime also lists the sandbox, and earlier runs that have exited.
func containersOf(id string, pod *corev1.Pod, listed []*machine.ContainerInfo) state.Containers {
	known, running := false, map[string]bool{}
	for _, container := range listed {
		if container.GetPodId() == id {
			known = true
			if container.GetStatus() == "CONTAINER_RUNNING" {
				running[container.GetName()] = true
			}
		}
	}
	switch {
	case !known:
		return state.NoSandbox
	case len(running) == 0, slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return !running[c.Name] }):
		return state.ContainersStopped
	}
	return state.ContainersRunning
}

// Containers lists the sandboxes and containers of a node's pods.
func Containers(c Client) ([]*machine.ContainerInfo, error) {
	request := &machine.ContainersRequest{Namespace: constants.K8sContainerdNamespace, Driver: common.ContainerDriver_CRI}
	reply, err := Call(c, machine.MachineService_Containers_FullMethodName, request, &machine.ContainersResponse{})
	return reply.GetContainers(), err
}

func staticPodsAreUnwell(n *state.TalosNode) bool {
	if n.ControlPlane && n.StaticPods.Fresh() && len(n.StaticPods.Data) == 0 {
		return true
	}
	return slices.ContainsFunc(n.StaticPods.Current(), func(pod state.StaticPod) bool {
		if n.ControlPlane {
			return pod.Status == nil || !pod.Status.Ready
		}
		return pod.Containers != state.ContainersRunning
	})
}

// wantsKubeletLog is true while a check compares the pods with that log.
func wantsKubeletLog(n *state.TalosNode) bool {
	for request := range n.Logs {
		if request.Log == state.KubeletLog {
			return true
		}
	}
	return false
}
