package bundle

import (
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Snapshot is one cluster as it was when it was saved.
type Snapshot struct {
	// Name is the path of the bundle or dump.
	Name string
	// Cluster is Talos's name for it, if known.
	Cluster string
	// Time is when it was taken, as far as its newest records tell.
	Time time.Time
	// Kube or Talos is nil where it has nothing of that API.
	Kube  *state.Kubernetes
	Talos *state.Talos

	nodes   []*node
	podLogs podLogs
	damage  []error
}

// ErrNotSaved is the outcome of reading what a bundle or a dump never has.
const ErrNotSaved = state.Unavailable("not in a support bundle or dump")

// Request reads the logs that have not been read yet, and reports whether there were any.
func (s *Snapshot) Request(requests state.LogRequests, ofPods []state.LogRequest) (read bool) {
	for _, request := range ofPods {
		if _, known := s.Kube.PodLogs[request]; !known {
			s.Kube.PodLogs[request], read = state.Outcome(s.podLogs.read(request)), true
		}
	}
	var asked []*node
	for _, n := range s.nodes {
		if len(n.unread(requests)) > 0 {
			asked = append(asked, n)
		}
	}
	eachNode(asked, func(n *node) { n.readLogs(n.unread(requests)) })
	return read || len(asked) > 0
}

// eachNode works on a few nodes at once, each of which takes some memory.
func eachNode(nodes []*node, work func(*node)) {
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for _, n := range nodes {
		group.Go(func() error { work(n); return nil })
	}
	_ = group.Wait()
}
