package read

import (
	"errors"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Readers is all that is read of a node beside its liveness, identity and etcd.
var Readers = []*Reader{
	timeSync,
	diagnostics,
	memory,
	disk,
	StaticPods,
	bootstrap,
	storage,
	filesystems,
	network,
	kubeSpan,
	kubePrism,
	clockOffset,

	controllers,
	kernel,
	RequestedLogs,
}

// Reader fills one field of a node. It runs every slow interval, and whenever the
// node has changed.
type Reader struct {
	// Input is what a check declares to have it read. With none, it always is.
	Input state.Input
	Fill  Filler
	// On picks the nodes to read. The default is all of them.
	On func(*state.TalosNode) bool
	// Repeat is true while a fault is worth reading every interval, so that its
	// end shows soon. A read that failed always is.
	Repeat func(*state.TalosNode) bool
	// Budget replaces the slow interval: it is how many such reads the whole
	// cluster gets in an interval, at which workers take turns.
	Budget func(*state.TalosNode) int
	// Rarely keeps a small cluster from spending its Budget in every interval.
	Rarely bool
	// Watch has a control plane read as soon as one of these changes.
	Watch []Key
	// Lags is set if Talos shows a change some seconds after Kubernetes does.
	Lags bool
	// isLog has it run after the rest, and alone: it shares the Memory, and apid
	// has little room for streams.
	isLog bool
}

// Job is one round of reads of a node.
type Job struct {
	Client
	// Node is what was known before.
	Node               *state.TalosNode
	Memory             Memory
	IgnoredControllers config.Patterns
	// Began is on the local clock, and zero unless the node is live.
	Began time.Time
	// result is what is known now.
	result state.TalosNode
}

// Memory is what is kept of a node's logs between jobs, until it reboots. Copies
// of it are independent.
type Memory struct {
	clock       logs.Clock
	controllers controllerMemory
	kernel      logs.Follower
	mounts      backOff
	requested   map[state.Log]logs.Follower
}

// MemoryAt is for logs that were saved at that time, by the node's clock.
func MemoryAt(now time.Time) Memory { return Memory{clock: logs.StoppedAt(now)} }

// Filler reads something, and knows its place in a node.
type Filler struct {
	read func(*Job)
	copy func(to, from *state.TalosNode)
	err  func(*state.TalosNode) error
}

// Into makes the Filler that keeps the outcomes of read in a field.
func Into[T any](field func(*state.TalosNode) *state.View[T], read func(*Job) (T, error)) Filler {
	return Filler{
		read: func(j *Job) {
			view := state.Outcome(read(j))
			view.FreshAt = field(&j.result).FreshAt
			if view.Fresh() {
				view.FreshAt = j.Began
			}
			field(&j.result).Update(view)
		},
		copy: func(to, from *state.TalosNode) { *field(to) = *field(from) },
		err:  func(n *state.TalosNode) error { return field(n).Err() },
	}
}

// Applies reports whether the reader is for this node.
func (r *Reader) Applies(n *state.TalosNode) bool { return r.On == nil || r.On(n) }

// WantsRepeat reports whether the node is worth reading every interval for now.
func (r *Reader) WantsRepeat(n *state.TalosNode) bool {
	err := r.Fill.err(n)
	return Failed(err) && !errors.Is(err, state.ErrNotRead) || !errors.Is(err, state.ErrUnavailable) && r.Repeat != nil && r.Repeat(n)
}

// Run reads, and returns the function that puts what it read into a node.
func (j *Job) Run(readers []*Reader) (store func(*state.TalosNode)) {
	j.result = *j.Node
	var reads []func()
	for _, r := range readers {
		if !r.isLog {
			reads = append(reads, func() { r.Fill.read(j) })
		}
	}
	Together(reads...)
	for _, r := range readers {
		if r.isLog {
			r.Fill.read(j)
		}
	}
	j.endFixedRuns()
	return func(n *state.TalosNode) {
		n.Controllers = j.result.Controllers
		for _, r := range readers {
			r.Fill.copy(n, &j.result)
		}
	}
}

// budget is a Budget that is the same for every node.
func budget(reads int) func(*state.TalosNode) int {
	return func(*state.TalosNode) int { return reads }
}

func isInTransition(n *state.TalosNode) bool {
	return n.Machine.Fresh() && n.Machine.Data.Stage != state.StageRunning
}

func isControlPlane(n *state.TalosNode) bool { return n.ControlPlane }

// controlPlaneIsUnwell is true while a static pod or a controller fails, since
// one is often the sign or the cause of the other.
func controlPlaneIsUnwell(n *state.TalosNode) bool {
	return n.ControlPlane && (staticPodsAreUnwell(n) || anyHeeded(n.Controllers.Current()))
}
