package talos

import (
	"cmp"
	"context"
	"errors"
	"slices"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const maxStaticPods = 256

// podStatus is a StaticPodStatus, whose id is the pod's as the runtime has it.
type podStatus struct {
	id     string
	health state.PodHealth
}

func readStaticPods(ctx context.Context, r *route, node *state.TalosNode) ([]state.StaticPod, error) {
	var (
		pods     []state.StaticPod
		statuses []podStatus
		errs     [2]error
	)
	together(
		func() { pods, errs[0] = list(ctx, r, staticPodsKey, staticPodOf) },
		func() {
			if node.ControlPlane {
				statuses, errs[1] = list(ctx, r, podStatusesKey, podStatusOf)
			}
		},
	)
	if err := cmp.Or(errs[0], optional(errs[1])); err != nil {
		return nil, err
	}

	pods = slices.Clone(atMost(pods, maxStaticPods))
	id := func(pod state.StaticPod) string { return pod.Namespace + "/" + pod.Name + "-" + node.Name }
	for i, pod := range pods {
		if j := slices.IndexFunc(statuses, func(status podStatus) bool { return status.id == id(pod) }); j >= 0 {
			pods[i].Status = new(statuses[j].health)
		}
	}
	if !slices.ContainsFunc(pods, func(pod state.StaticPod) bool { return pod.Status == nil }) {
		return pods, nil
	}
	// Without the list, the pods are still worth having, as ContainersUnread.
	request := &machine.ContainersRequest{Namespace: constants.K8sContainerdNamespace, Driver: common.ContainerDriver_CRI}
	if reply, err := ask(ctx, r, r.machine().Containers, request); err == nil {
		for i, pod := range pods {
			pods[i].Containers = containersOf(id(pod), pod.Pod, reply.GetContainers())
		}
	}
	return pods, nil
}

// staticPodOf keeps the name of a pod that does not decode: Talos passes on
// whatever is in machine.pods, and such a pod is the fault to report.
func staticPodOf(resource *cosi.Resource) (state.StaticPod, error) {
	text := []byte(resource.GetSpec().GetYamlSpec())
	pod := &corev1.Pod{}
	if kubeyaml.Unmarshal(text, pod) != nil {
		var named struct {
			Metadata struct{ Namespace, Name string }
		}
		_ = kubeyaml.Unmarshal(text, &named) // The resource's id stands in.
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: named.Metadata.Namespace, Name: named.Metadata.Name}}
	}
	pod.Namespace = redact.Name(cmp.Or(pod.Namespace, metav1.NamespaceDefault))
	pod.Name = redact.Name(cmp.Or(pod.Name, resource.GetMetadata().GetId()))
	return state.StaticPod{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Updated:   timeOf(resource.GetMetadata().GetUpdated()),
		Pod:       kube.SlimStaticPod(pod),
	}, nil
}

func podStatusOf(resource *cosi.Resource) (podStatus, error) {
	var status corev1.PodStatus
	if kubeyaml.Unmarshal([]byte(resource.GetSpec().GetYamlSpec()), &status) != nil {
		return podStatus{}, errors.New("one is not a pod's status")
	}
	return podStatus{id: resource.GetMetadata().GetId(), health: state.HealthOf(&status)}, nil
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

// staticPodsAreWell is false while something about them is worth reading again soon.
func staticPodsAreWell(node *state.TalosNode) bool {
	if node.ControlPlane && len(node.StaticPods.Data) == 0 {
		return false
	}
	return !slices.ContainsFunc(node.StaticPods.Data, func(pod state.StaticPod) bool {
		if node.ControlPlane {
			return pod.Status == nil || !pod.Status.Ready
		}
		return pod.Containers != state.ContainersRunning
	})
}
