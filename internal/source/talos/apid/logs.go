package apid

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/protobuf/proto"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxLogBytes is several times what Talos keeps of one log.
const maxLogBytes = 8 << 20

// Log implements read.Client.
func (r *Route) Log(log state.Log, lines int, w io.Writer) (err error) {
	if lines == state.WholeLog {
		lines = -1
	}
	switch log.Kind {
	case state.OfService:
		err = r.copyLog(machine.MachineService_Logs_FullMethodName, &machine.LogsRequest{
			Namespace: constants.SystemContainerdNamespace, Driver: common.ContainerDriver_CONTAINERD, Id: log.Name, TailLines: int32(lines),
		}, w)
	case state.OfProcesses:
		err = read.WriteLargestProcesses(r, w)
	case state.OfKernel:
		err = r.copyLog(machine.MachineService_Dmesg_FullMethodName, &machine.DmesgRequest{}, w)
	case state.OfContainer, state.OfExitedContainer:
		var id string
		if id, err = r.latestRun(log); err == nil {
			err = r.copyContainerLog(id, lines, w)
		}
	}
	if err != nil {
		return fmt.Errorf("reading the %s log: %w", cmp.Or(log.Name, "kernel"), err)
	}
	return nil
}

// latestRun returns a run's full ID, without which Talos would pick any.
func (r *Route) latestRun(log state.Log) (string, error) {
	listed, err := read.Containers(r)
	if err != nil {
		return "", err
	}
	var exited []string
	for _, run := range listed {
		switch {
		case run.GetPodId() != log.Namespace+"/"+log.Pod || run.GetName() != log.Name:
		case run.GetStatus() == "CONTAINER_RUNNING" && log.Kind == state.OfContainer:
			return run.GetId(), nil
		case run.GetStatus() == "CONTAINER_EXITED":
			exited = append(exited, run.GetId())
		}
	}
	switch len(exited) {
	case 0:
		return "", read.ErrNotFound
	case 1:
		return exited[0], nil
	}
	// The list has no times, but each line of a log starts with one.
	ended := map[string]time.Time{}
	for _, id := range read.AtMost(exited, 4) {
		var last strings.Builder
		if r.copyContainerLog(id, 1, &last) == nil {
			ended[id] = cause.FindTime(last.String())
		}
	}
	return slices.MaxFunc(exited, func(a, b string) int { return ended[a].Compare(ended[b]) }), nil
}

func (r *Route) copyContainerLog(id string, lines int, w io.Writer) error {
	return r.copyLog(machine.MachineService_Logs_FullMethodName, &machine.LogsRequest{
		Namespace: constants.K8sContainerdNamespace, Driver: common.ContainerDriver_CRI, Id: id, TailLines: int32(lines),
	}, w)
}

func (r *Route) copyLog(method string, request proto.Message, w io.Writer) error {
	size := 0
	return stream(r, method, request, func(chunk *common.Data) error {
		if size += len(chunk.GetBytes()); size > maxLogBytes {
			return fmt.Errorf("it is longer than %d MiB", maxLogBytes>>20)
		}
		_, err := w.Write(chunk.GetBytes())
		return err
	})
}
