package read

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// WriteLargestProcesses writes state.LargestProcesses. It gives only the names of
// programs, since their arguments hold secrets.
func WriteLargestProcesses(c Client, w io.Writer) error {
	const listed = 3
	reply, err := Call(c, machine.MachineService_Processes_FullMethodName, &emptypb.Empty{}, &machine.ProcessesResponse{})
	if err != nil {
		return err
	}
	processes, memory, threads := map[string]int{}, map[string]uint64{}, map[string]uint64{}
	for _, process := range reply.GetProcesses() {
		if name := process.GetCommand(); name != "" {
			processes[name]++
			memory[name] += process.GetResidentMemory()
			threads[name] += uint64(max(process.GetThreads(), 0))
		}
	}
	largest := func(use map[string]uint64) []string {
		return AtMost(slices.SortedFunc(maps.Keys(use), func(a, b string) int { return cmp.Or(cmp.Compare(use[b], use[a]), cmp.Compare(a, b)) }), listed)
	}
	var text strings.Builder
	for _, name := range largest(memory) {
		fmt.Fprintf(&text, "%s%q holds %d MiB, in %d of the processes\n", state.ByMemory, name, memory[name]>>20, processes[name])
	}
	for _, name := range largest(threads) {
		fmt.Fprintf(&text, "%s%q has %d, in %d of the processes\n", state.ByThreads, name, threads[name], processes[name])
	}
	_, err = io.WriteString(w, text.String())
	return err
}
