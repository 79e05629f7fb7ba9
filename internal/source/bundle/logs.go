package bundle

import (
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	controllerLog = "controller-runtime.log"
	exitedSuffix  = "-exited"
)

// Log implements read.Client.
func (n *node) Log(log state.Log, lines int, w io.Writer) error {
	var files []archive.File
	switch {
	case log.Kind == state.OfKernel, log == state.ServiceLog("kernel"):
		// An exporter would have followed it since boot.
		files, lines = n.files[servicesFolder+"dmesg.log"], state.WholeLog
	case log.Kind == state.OfProcesses:
		return read.WriteLargestProcesses(n, w)
	case log.Kind == state.OfService:
		files = n.files[servicesFolder+log.Name+".log"]
	case log.Kind == state.OfContainer:
		if files = n.runs(log, ""); len(files) > 0 {
			break
		}
		fallthrough
	case log.Kind == state.OfExitedContainer:
		files = n.runs(log, exitedSuffix)
	}
	if len(files) == 0 {
		return ErrNotSaved
	}
	// Nothing says which run or container of a pod a file is of, and the one that fails wrote last.
	file := slices.MaxFunc(files, func(a, b archive.File) int { return lastTime(a).Compare(lastTime(b)) })
	if err := copyLast(file, lines, w); err != nil {
		return n.damaged(fmt.Sprint("the log of ", log.Name), err)
	}
	return nil
}

// runs returns a container's logs, which are named for it up to talosctl 1.11,
// and then for its pod.
func (n *node) runs(log state.Log, suffix string) []archive.File {
	if log.Namespace != metav1.NamespaceSystem {
		return nil
	}
	return slices.Concat(n.files[containersFolder+log.Pod+suffix+".log"], n.files[containersFolder+log.Name+suffix+".log"])
}

// containersOf stands in for the runtime's list, which a bundle shows only by the logs that it has.
func (n *node) containersOf(pod state.StaticPod) state.Containers {
	if pod.Namespace != metav1.NamespaceSystem || !n.complete {
		return state.ContainersUnread
	}
	running, exited := 0, 0
	for _, container := range pod.Pod.Spec.Containers {
		log := state.ContainerLog(pod.Namespace, pod.Name+"-"+n.view.Name, container.Name)
		running, exited = running+min(len(n.runs(log, "")), 1), exited+len(n.runs(log, exitedSuffix))
	}
	switch {
	case running+exited == 0:
		return state.NoSandbox
	case running < len(pod.Pod.Spec.Containers):
		return state.ContainersStopped
	}
	return state.ContainersRunning
}

func (n *node) unread(requests state.LogRequests) state.Logs {
	unread := state.Logs{}
	for _, request := range requests[n.view.Name] {
		if view, known := n.view.Logs[request]; !known {
			unread[request] = view
		}
	}
	return unread
}

func (n *node) readLogs(requests state.Logs) {
	asked := *n.view
	asked.Logs = requests
	n.job(&asked).Run([]*read.Reader{read.RequestedLogs})(&asked)
	for request, view := range asked.Logs {
		n.view.SetLog(request, view)
	}
}

// scan reads a log for the source's own use.
func (n *node) scan(log state.Log, query *state.LogQuery) []cause.Line {
	request := state.LogRequest{Log: log, Query: query}
	n.readLogs(state.Logs{request: {}})
	return n.view.Logs[request].Current()
}
