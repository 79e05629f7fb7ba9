package standin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/protobuf/types/known/emptypb"
)

// The logs that have content of their own. Every service that has started has a log too.
const (
	KubeletLog    = "kubelet"
	ControllerLog = "controller-runtime"
	// KernelLog has the records of Dmesg, from Talos 1.12.
	KernelLog = "kernel"
)

const (
	kernelLog      = "/dev/kmsg"
	containerLogs  = "/var/log/pods/"
	ringBytes      = 1 << 20
	chunkBytes     = 1024
	followInterval = 100 * time.Millisecond
)

// entry is a log line that is written out when read, on the node's clock.
type entry struct {
	at     time.Time
	format func(clock time.Time) string
}

// ring holds the lines appended to one log, in order of time.
type ring struct {
	entries []entry
	bytes   int
}

func (r *ring) add(e entry) {
	i := sort.Search(len(r.entries), func(i int) bool { return r.entries[i].at.After(e.at) })
	r.entries = slices.Insert(r.entries, i, e)
	r.bytes += e.size()
	for r.bytes-r.entries[0].size() >= ringBytes {
		r.bytes -= r.entries[0].size()
		r.entries[0] = entry{}
		r.entries = r.entries[1:]
	}
}

func (e entry) size() int { return len(e.format(e.at)) + 1 }

// AppendLog adds lines to a log as they are, valid UTF-8 or not.
func (n *Node) AppendLog(id string, lines ...string) {
	defer n.lock()()
	for _, line := range lines {
		n.appendEntry(id, entry{format: func(time.Time) string { return line }})
	}
}

func (n *Node) appendEntry(id string, e entry) {
	if e.at.IsZero() {
		e.at = time.Now()
	}
	if n.logs == nil {
		n.logs = map[string]*ring{}
	}
	if n.logs[id] == nil {
		n.logs[id] = &ring{}
	}
	n.logs[id].add(e)
}

func (n *Node) logIDs() []string {
	ids := slices.AppendSeq([]string{ControllerLog}, maps.Keys(n.logs))
	for id, s := range n.currentServices() {
		if s.hasRun() {
			ids = append(ids, id)
		}
	}
	if n.keepsKernelLog() {
		ids = append(ids, KernelLog)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return strings.HasPrefix(id, "/") })
}

func (n *Node) keepsKernelLog() bool { return n.version.since(12) && n.config.Platform != Container }

// findLog returns the key under which a request's log is kept.
func (n *Node) findLog(request *machine.LogsRequest) (string, error) {
	defer n.lock()()
	switch id := request.GetId(); {
	case request.GetNamespace() != constants.SystemContainerdNamespace:
		return n.containerLogID(id)
	case !slices.Contains(n.logIDs(), id):
		return "", fmt.Errorf("log %q was not registered", id)
	case id == KernelLog:
		return kernelLog, nil
	default:
		return id, nil
	}
}

// readLog returns the last tail lines (all, if negative) written after the
// given time, and the time up to which it has read.
func (n *Node) readLog(id string, after time.Time, tail int) ([]string, time.Time) {
	unlock := n.lock()
	now, booted, offset := time.Now(), n.booted, n.clockOffset
	var appended []entry
	if r := n.logs[id]; r != nil {
		appended = slices.Clone(r.entries)
	}
	unlock()

	entries := append(n.routineEntries(id, booted, now), appended...)
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	var lines []string
	room := ringBytes
	for _, e := range slices.Backward(entries) {
		if len(lines) == tail || room == 0 || !e.at.After(after) {
			break
		}
		// The ring holds bytes, so its oldest line may have lost its beginning.
		line := e.format(e.at.Add(offset)) + "\n"
		line = line[max(0, len(line)-room):]
		room -= len(line)
		lines = append(lines, line)
		if e.at.After(now) {
			now = e.at
		}
	}
	slices.Reverse(lines)
	return lines, now
}

// streamLog sends a log's tail and then, if asked to follow, whatever is added.
func (n *Node) streamLog(ctx context.Context, id string, tail int, follow bool, send func(lines []string) error) error {
	var (
		lines []string
		read  time.Time
	)
	for {
		lines, read = n.readLog(id, read, tail)
		if err := send(lines); err != nil || !follow || !sleep(ctx, followInterval) {
			return err
		}
		tail = -1
	}
}

func (machineServer) Logs(request *machine.LogsRequest, stream machine.MachineService_LogsServer) error {
	n := targetOf(stream.Context())
	id, err := n.findLog(request)
	if err != nil {
		return err
	}
	return n.streamLog(stream.Context(), id, int(request.GetTailLines()), request.GetFollow(), func(lines []string) error {
		for chunk := range slices.Chunk([]byte(strings.Join(lines, "")), chunkBytes) {
			if err := stream.Send(&common.Data{Bytes: chunk}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (machineServer) LogsContainers(ctx context.Context, _ *emptypb.Empty) (*machine.LogsContainersResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	return &machine.LogsContainersResponse{Messages: []*machine.LogsContainer{{Ids: n.logIDs()}}}, nil
}

func (machineServer) Dmesg(request *machine.DmesgRequest, stream machine.MachineService_DmesgServer) error {
	n := targetOf(stream.Context())
	if n.config.Platform == Container {
		return errors.New("error opening /dev/kmsg reader: open /dev/kmsg: no such file or directory")
	}
	tail := -1
	if request.GetTail() {
		tail = 0
	}
	return n.streamLog(stream.Context(), kernelLog, tail, request.GetFollow(), func(lines []string) error {
		for _, line := range lines {
			if err := stream.Send(&common.Data{Bytes: []byte(line)}); err != nil {
				return err
			}
		}
		return nil
	})
}
