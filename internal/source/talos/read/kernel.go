package read

import (
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var kernel = &Reader{
	Input: state.KernelLog,
	Fill:  Into(func(n *state.TalosNode) *state.View[[]cause.Line] { return &n.Kernel }, readKernel),
	Repeat: func(n *state.TalosNode) bool {
		if !keepsKernelLog(n.Version.Data) {
			return isInTransition(n) && !n.OnlyAwaitsServices()
		}
		return isInTransition(n) || kernelIsBusy(n) || slices.ContainsFunc(n.Services.Current(), isUnhealthy)
	},
	Budget: func(n *state.TalosNode) int {
		if keepsKernelLog(n.Version.Data) {
			return 100
		}
		return 6 // Each read is of the whole ring, 256 KiB.
	},
	isLog: true,
}

// kernelQuery looks back past the report of an OOM kill, which lists every process.
var kernelQuery = &state.LogQuery{Match: cause.KernelLog.Match, Lines: 500}

// keepsKernelLog is true where the kernel's log is a service's too, which has a tail.
func keepsKernelLog(v state.Version) bool { return !isBefore(v, "1.12.0") }

func isUnhealthy(service state.Service) bool { return service.Unhealthy }

// kernelIsBusy is true while a failure of the machine itself goes on, which may be its last.
func kernelIsBusy(n *state.TalosNode) bool {
	return slices.ContainsFunc(n.Kernel.Current(), func(line cause.Line) bool {
		return line.Weight == cause.Recognised && line.IsOfNode() && n.Kernel.FreshAt.Sub(line.Time).Abs() < 5*time.Minute
	})
}

func readKernel(j *Job) (_ []cause.Line, err error) {
	switch version := j.Node.Version.Data; {
	case version.Container:
		return nil, state.Unavailable("a container has no kernel of its own")
	case !keepsKernelLog(version):
		// Dmesg dates its records anew at each call, so no cursor would hold.
		read, err := logs.Follower{}.Follow(j.open(dmesg), &logs.Clock{}, kernelQuery)
		return read.Kept[kernelQuery], err
	}
	j.Memory.kernel, err = j.Memory.kernel.Follow(j.open(kernelLog), &logs.Clock{}, kernelQuery)
	lines := j.Memory.kernel.Kept[kernelQuery]
	if err != nil || !slices.ContainsFunc(lines, cause.Line.IsOfNode) {
		return lines, err
	}
	step := clockStep(j)
	lines = slices.Clone(lines)
	for i := range lines {
		lines[i].First, lines[i].Time = lines[i].First.Add(step), lines[i].Time.Add(step)
	}
	return lines, nil
}

// clockStep is how far the clock has been set since Talos started, as on a machine
// with no battery. The times in the kernel's service log miss that.
func clockStep(j *Job) time.Duration {
	// The kernel starts before Talos, by less than this.
	const longestStart = 5 * time.Minute
	stat, _ := Call(j, machine.MachineService_SystemStat_FullMethodName, &emptypb.Empty{}, &machine.SystemStatResponse{})
	started := j.Node.Machine.Data.Booted
	step := time.Unix(int64(stat.GetBootTime()), 0).Sub(started)
	if stat.GetBootTime() == 0 || started.IsZero() || step < 0 && step > -longestStart {
		return 0
	}
	return step
}
