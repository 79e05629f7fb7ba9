package standin

import (
	"cmp"
	"context"
	"runtime"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/protobuf/types/known/emptypb"
)

// machineServer is Talos's MachineService for whichever node a call names.
type machineServer struct {
	machine.UnimplementedMachineServiceServer
}

func (machineServer) Version(ctx context.Context, _ *emptypb.Empty) (*machine.VersionResponse, error) {
	n := targetOf(ctx)
	platform := string(n.config.Platform)
	return &machine.VersionResponse{Messages: []*machine.Version{{
		Version:  &machine.VersionInfo{Tag: n.Version(), Sha: "undefined", GoVersion: runtime.Version(), Os: "linux", Arch: runtime.GOARCH},
		Platform: &machine.PlatformInfo{Name: platform, Mode: platform},
		Features: &machine.FeaturesInfo{Rbac: true},
	}}}, nil
}

func (machineServer) Hostname(ctx context.Context, _ *emptypb.Empty) (*machine.HostnameResponse, error) {
	return &machine.HostnameResponse{Messages: []*machine.Hostname{{Hostname: targetOf(ctx).Name()}}}, nil
}

func (machineServer) ServiceList(ctx context.Context, _ *emptypb.Empty) (*machine.ServiceListResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	return &machine.ServiceListResponse{Messages: []*machine.ServiceList{{Services: n.serviceList()}}}, nil
}

func (machineServer) Memory(ctx context.Context, _ *emptypb.Empty) (*machine.MemoryResponse, error) {
	kibibytes := targetOf(ctx).config.MemoryBytes >> 10
	return &machine.MemoryResponse{Messages: []*machine.Memory{{Meminfo: &machine.MemInfo{
		Memtotal: kibibytes, Memfree: kibibytes / 2, Cached: kibibytes / 4, Memavailable: kibibytes / 4 * 3,
	}}}}, nil
}

// SystemStat gives only the time of the kernel's start.
func (machineServer) SystemStat(ctx context.Context, _ *emptypb.Empty) (*machine.SystemStatResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	return &machine.SystemStatResponse{Messages: []*machine.SystemStat{{BootTime: uint64(n.booted.Add(n.clockOffset).Unix())}}}, nil
}

func (machineServer) Mounts(ctx context.Context, _ *emptypb.Empty) (*machine.MountsResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	config := n.config
	device := ephemeralDevice
	if config.Platform == Container {
		device = "overlay"
	}
	return &machine.MountsResponse{Messages: []*machine.Mounts{{Stats: []*machine.MountStat{
		{Filesystem: "tmpfs", MountedOn: "/run", Size: config.MemoryBytes / 2, Available: config.MemoryBytes / 2},
		{Filesystem: device, MountedOn: constants.EphemeralMountPoint, Size: config.DiskBytes, Available: uint64(float64(config.DiskBytes) * (1 - cmp.Or(n.diskUsed, 0.25)))},
	}}}}, nil
}

func (machineServer) Containers(ctx context.Context, request *machine.ContainersRequest) (*machine.ContainersResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	reply := &machine.Container{}
	if request.GetNamespace() == constants.K8sContainerdNamespace {
		reply.Containers = n.podContainers()
	}
	return &machine.ContainersResponse{Messages: []*machine.Container{reply}}, nil
}
