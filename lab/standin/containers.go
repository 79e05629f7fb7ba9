package standin

import (
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// ContainerRun is one run of a pod's container.
type ContainerRun struct {
	// Pod has the node suffix if it is a static pod.
	Namespace, Pod, Name string
	Exited               bool
	// Log is what it wrote to stderr, at At, which defaults to now.
	Log []string
	At  time.Time
}

// SetContainer gives a container a running or an exited run, with its log. It
// replaces the run of that kind, be it one that a static pod's status implies.
func (n *Node) SetContainer(run ContainerRun) {
	defer n.lock()()
	info := run.info()
	n.containers = slices.DeleteFunc(n.containers, func(c *machine.ContainerInfo) bool { return sameRun(c, info) })
	n.addContainer(info, run)
}

// AddContainer is SetContainer before the kubelet has collected the earlier run.
func (n *Node) AddContainer(run ContainerRun) {
	defer n.lock()()
	n.addContainer(run.info(), run)
}

func (n *Node) addContainer(info *machine.ContainerInfo, run ContainerRun) {
	n.containers = append(n.containers, info)
	for _, line := range run.Log {
		n.appendEntry(containerLogs+info.GetId(), entry{at: run.At, format: func(clock time.Time) string {
			return clock.UTC().Format(time.RFC3339Nano) + " stderr F " + line
		}})
	}
}

func (run ContainerRun) info() *machine.ContainerInfo {
	pod, id := run.Namespace+"/"+run.Pod, digest(fmt.Sprint(run, time.Now()))
	info := &machine.ContainerInfo{
		Namespace: constants.K8sContainerdNamespace, Id: pod + ":" + run.Name + ":" + id[:12], PodId: pod, Name: run.Name,
		InternalId: id, Image: "registry.invalid/" + run.Name, Pid: 4000, Status: "CONTAINER_RUNNING",
	}
	if run.Exited {
		info.Pid, info.Status = 0, "CONTAINER_EXITED"
	}
	return info
}

func sameRun(a, b *machine.ContainerInfo) bool {
	return a.GetPodId() == b.GetPodId() && a.GetName() == b.GetName() && a.GetStatus() == b.GetStatus()
}

// containerLogID takes the first run that is listed for an ID without its last part.
func (n *Node) containerLogID(id string) (string, error) {
	for _, c := range n.podContainers() {
		if c.GetId() == id || c.GetPodId()+":"+c.GetName() == id {
			return containerLogs + c.GetId(), nil
		}
	}
	return "", fmt.Errorf("container %q not found", id)
}
