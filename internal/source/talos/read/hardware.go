package read

import (
	"errors"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	volumeKey = Key{"runtime", "VolumeStatuses.block.talos.dev", "EPHEMERAL"}
	mountKey  = Key{"runtime", "MountStatuses.runtime.talos.dev", "EPHEMERAL"}
)

var memory = &Reader{
	Input: state.Machines,
	Fill:  Into(func(n *state.TalosNode) *state.View[uint64] { return &n.MemoryBytes }, readMemory),
}

var disk = &Reader{
	Input: state.Machines,
	Fill:  Into(func(n *state.TalosNode) *state.View[state.Disk] { return &n.Disk }, readDisk),
}

func readMemory(j *Job) (uint64, error) {
	reply, err := Call(j, machine.MachineService_Memory_FullMethodName, &emptypb.Empty{}, &machine.MemoryResponse{})
	if err != nil {
		return 0, fmt.Errorf("reading memory: %w", err)
	}
	return reply.GetMeminfo().GetMemtotal() << 10, nil
}

func readDisk(j *Job) (state.Disk, error) {
	if j.Node.Version.Data.Container {
		return state.Disk{}, fmt.Errorf("%w: a container has no disk", state.ErrUnavailable)
	}
	var volume struct {
		Size uint64 `yaml:"size"`
	}
	_, err := Get(j, volumeKey, &volume)
	if optional(err) != nil || volume.Size > 0 {
		return state.Disk{Bytes: volume.Size}, err
	}
	return readFilesystem(j)
}

// readFilesystem stands in for the volume's status, which Talos has from 1.8.
func readFilesystem(j *Job) (state.Disk, error) {
	var mount struct {
		Source string `yaml:"source"`
	}
	if _, err := Get(j, mountKey, &mount); err != nil {
		return state.Disk{}, err
	}
	reply, err := Call(j, machine.MachineService_Mounts_FullMethodName, &emptypb.Empty{}, &machine.MountsResponse{})
	if err != nil {
		return state.Disk{}, fmt.Errorf("listing mounts: %w", err)
	}
	for _, stat := range reply.GetStats() {
		if stat.GetFilesystem() == mount.Source {
			return state.Disk{Bytes: stat.GetSize(), Filesystem: true}, nil
		}
	}
	return state.Disk{}, errors.New("EPHEMERAL is not mounted")
}
