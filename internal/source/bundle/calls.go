package bundle

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/proto"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
)

var (
	platformKey = read.Key{Namespace: "runtime", Kind: "PlatformMetadatas.talos.dev", ID: "platformmetadata"}
	memoryKey   = read.Key{Namespace: "perf", Kind: "MemoryStats.perf.talos.dev", ID: "latest"}
)

// Call implements read.Client, by making the replies again from what talosctl printed of them.
func (n *node) Call(_ string, _, reply proto.Message) (err error) {
	switch reply := reply.(type) {
	case *machine.ServiceListResponse:
		reply.Messages, err = one(n.services())
	case *machine.VersionResponse:
		reply.Messages, err = one(n.version())
	case *machine.MemoryResponse:
		reply.Messages, err = one(n.memory())
	case *machine.MountsResponse:
		reply.Messages, err = one(n.mounts())
	case *machine.ProcessesResponse:
		reply.Messages, err = one(n.processes())
	default:
		err = ErrNotSaved
	}
	return err
}

func one[T any](message *T, err error) ([]*T, error) { return []*T{message}, err }

func (n *node) version() (*machine.Version, error) {
	summary, err := n.files.text("summary", maxText)
	_, server, _ := strings.Cut(summary, "Server:")
	_, rest, _ := strings.Cut(server, "Tag:")
	tag, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
	var metadata struct{ Platform string }
	_, _ = read.Get(n, platformKey, &metadata) // Only a container differs.
	return &machine.Version{Version: &machine.VersionInfo{Tag: strings.Clone(tag)}, Platform: &machine.PlatformInfo{Mode: metadata.Platform}}, err
}

func (n *node) memory() (*machine.Memory, error) {
	var kibibytes struct{ Total, Available uint64 }
	_, err := read.Get(n, memoryKey, &kibibytes)
	if errors.Is(err, read.ErrNotFound) {
		err = ErrNotSaved
	}
	return &machine.Memory{Meminfo: &machine.MemInfo{Memtotal: kibibytes.Total, Memavailable: kibibytes.Available}}, err
}

// rows splits the lines of a table into words, and leaves out its heading.
func (n *node) rows(name string, atLeast int) (rows [][]string, _ error) {
	text, err := n.files.text(name, maxText)
	_, body, _ := strings.Cut(text, "\n")
	for line := range strings.Lines(body) {
		if words := strings.Fields(line); len(words) >= atLeast {
			rows = append(rows, words)
		}
	}
	return rows, err
}

func (n *node) mounts() (*machine.Mounts, error) {
	rows, err := n.rows("mounts", 6)
	mounts := &machine.Mounts{}
	for _, row := range rows {
		// The share that is used has more digits than the sizes of a small filesystem.
		size := bytesOf(row[1], "GB")
		used, _ := strconv.ParseFloat(strings.TrimSuffix(row[4], "%"), 64)
		mounts.Stats = append(mounts.Stats, &machine.MountStat{
			Filesystem: row[0], Size: size, Available: uint64(float64(size) * (1 - used/100)), MountedOn: strings.Join(row[5:], " "),
		})
	}
	return mounts, err
}

func (n *node) processes() (*machine.Process, error) {
	rows, err := n.rows("processes", 9)
	processes := &machine.Process{}
	for _, row := range rows {
		pid, _ := strconv.ParseInt(row[0], 10, 32)
		threads, _ := strconv.ParseInt(row[2], 10, 32)
		processes.Processes = append(processes.Processes, &machine.ProcessInfo{
			Pid: int32(pid), State: row[1], Threads: int32(threads), VirtualMemory: bytesOf(row[4], row[5]), ResidentMemory: bytesOf(row[6], row[7]),
			Command: path.Base(row[8]), Executable: row[8], Args: strings.Join(row[8:], " "),
		})
	}
	return processes, err
}

var units = map[string]float64{"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}

func bytesOf(number, unit string) uint64 {
	value, _ := strconv.ParseFloat(number, 64)
	return uint64(max(value, 0) * units[unit])
}
