package state

import (
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// LogKind says where a log comes from.
type LogKind uint8

// The kinds of log, in the order in which they are read: the runtime may hang.
const (
	OfService LogKind = iota
	OfKernel
	OfProcesses
	OfContainer
	OfExitedContainer
)

// Log names one log of a node.
type Log struct {
	Kind LogKind
	// Name is the service's, or the container's.
	Name           string
	Namespace, Pod string
}

// ServiceLog is the log that Talos keeps under an ID, such as "etcd" or "machined".
func ServiceLog(id string) Log { return Log{Kind: OfService, Name: id} }

// KubeletLog is that of the kubelet.
var KubeletLog = ServiceLog("kubelet")

// LargestProcesses has a line for each of the programs that hold the most memory,
// which starts with ByMemory, and for those with the most threads, ByThreads.
var LargestProcesses = Log{Kind: OfProcesses, Name: "processes"}

// How the lines of LargestProcesses start.
const (
	ByMemory  = "most memory: "
	ByThreads = "most threads: "
)

// ContainerLog is that of a container's latest run, whether or not it has exited.
func ContainerLog(namespace, pod, container string) Log {
	return Log{Kind: OfContainer, Name: container, Namespace: namespace, Pod: pod}
}

// ExitedContainerLog is that of the latest run that has ended.
func ExitedContainerLog(namespace, pod, container string) Log {
	return Log{Kind: OfExitedContainer, Name: container, Namespace: namespace, Pod: pod}
}

// The special values of LogQuery.Lines.
const (
	DefaultLogLines = 200
	// WholeLog misses no line, for what is logged only once.
	WholeLog = 1<<31 - 1
)

// LogQuery says which lines of a log to keep. It is known by its address, so a
// check declares it once.
type LogQuery struct {
	// Match sees every line, so it may leave the costly parts to the source,
	// which redacts what is kept, and classifies it by Family if it has no Cause.
	Match func(line []byte) (cause.Line, bool)
	// Keep adds a match to the few that are kept. The default is cause.Keep.
	Keep func(kept []cause.Line, match cause.Line) []cause.Line
	// Lines is how far back to look.
	Lines int
	// Window, if set, is how long a match is kept, by the node's clock.
	Window time.Duration
}

// KeepLatest keeps the latest match of each subject, for at most limit subjects.
func KeepLatest(limit int) func([]cause.Line, cause.Line) []cause.Line {
	return func(kept []cause.Line, match cause.Line) []cause.Line {
		kept = slices.DeleteFunc(kept, func(old cause.Line) bool { return old.Subject == match.Subject })
		return append(kept[max(len(kept)+1-limit, 0):], match)
	}
}

// Latest returns the last of the lines about a subject, or nil.
func Latest(lines []cause.Line, subject string) *cause.Line {
	for i := range slices.Backward(lines) {
		if lines[i].Subject == subject {
			return &lines[i]
		}
	}
	return nil
}

// LogRequest asks for the lines of a log that a query keeps.
type LogRequest struct {
	Log   Log
	Query *LogQuery
}

// LogRequests are the requests for each node, by name.
type LogRequests map[string][]LogRequest

// Add adds a request, once.
func (r LogRequests) Add(node string, request LogRequest) {
	if !slices.Contains(r[node], request) {
		r[node] = append(r[node], request)
	}
}

// Equal reports whether both ask for the same, in the same order.
func (r LogRequests) Equal(other LogRequests) bool { return maps.EqualFunc(r, other, slices.Equal) }

// Logs holds the matches of each request, oldest first.
type Logs map[LogRequest]View[[]cause.Line]

// SetLog records the outcome of a request, and leaves other copies of the node alone.
func (n *TalosNode) SetLog(request LogRequest, view View[[]cause.Line]) {
	logs := Logs{}
	maps.Copy(logs, n.Logs)
	logs[request], n.Logs = view, logs
}
