package read

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// RequestedLogs reads the logs that a node's Logs has keys for.
var RequestedLogs = &Reader{
	Fill:   Filler{read: readRequested, copy: copyRequested, err: func(*state.TalosNode) error { return nil }},
	On:     hasRequests,
	Repeat: hasRequests,
	isLog:  true,
}

var (
	controllerLog = state.ServiceLog("controller-runtime")
	kernelLog     = state.ServiceLog("kernel")
	dmesg         = state.Log{Kind: state.OfKernel}
)

// IsRoutine reports whether a log is read of healthy nodes too.
func IsRoutine(log state.Log) bool { return log == controllerLog || log == kernelLog || log == dmesg }

func hasRequests(n *state.TalosNode) bool { return len(n.Logs) > 0 }

func (j *Job) open(log state.Log) logs.Open {
	return func(lines int, w io.Writer) error { return j.Log(log, lines, w) }
}

// readRequested reads each log once for all its queries.
func readRequested(j *Job) {
	queries := map[state.Log][]*state.LogQuery{}
	for request := range j.Node.Logs {
		queries[request.Log] = append(queries[request.Log], request.Query)
	}
	followers := map[state.Log]logs.Follower{}
	for _, log := range slices.SortedFunc(maps.Keys(queries), func(a, b state.Log) int { return cmp.Compare(a.Kind, b.Kind) }) {
		// Other programs may log in any time zone, so they set only a copy.
		clock := new(j.Memory.clock)
		if log == state.KubeletLog {
			clock = &j.Memory.clock
		}
		follower, err := j.Memory.requested[log].Follow(j.open(log), clock, queries[log]...)
		// The other logs are short, and a container's is a new one at each run.
		if log.Kind == state.OfService {
			followers[log] = follower
		}
		for _, query := range queries[log] {
			request := state.LogRequest{Log: log, Query: query}
			view := j.Node.Logs[request]
			view.Update(state.Outcome(follower.Kept[query], err))
			j.result.SetLog(request, view)
		}
	}
	j.Memory.requested = followers
}

// copyRequested leaves out what is no longer requested.
func copyRequested(to, from *state.TalosNode) {
	for request, view := range from.Logs {
		if _, requested := to.Logs[request]; requested {
			to.SetLog(request, view)
		}
	}
}
