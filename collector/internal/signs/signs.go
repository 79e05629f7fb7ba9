// Package signs reads what the kernel's log of a node shows. Such a line is the only
// sign of its fault, and none announces the end, so it expires by age.
package signs

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// How long a line counts.
const (
	// Ongoing is for a failure that is logged again and again while it lasts.
	Ongoing = 5 * time.Minute
	// Event is for something that happened, and may well again.
	Event = 15 * time.Minute
	// Damage is for hardware and the kernel itself.
	Damage = time.Hour
)

// Nodes yields the nodes whose log shows anything, and records those where it cannot be read.
func Nodes(c *state.Cluster, r *check.Result) iter.Seq[*state.Node] {
	return func(yield func(*state.Node) bool) {
		for n, lines := range check.Each(r, c.Nodes, "kernel log", func(n *state.TalosNode) *state.View[[]cause.Line] { return &n.Kernel }) {
			if len(*lines) > 0 && !yield(n) {
				return
			}
		}
	}
}

// Age is how old a line was when the log was last read, which in a large cluster is minutes ago.
func Age(c *state.Cluster, n *state.Node, line cause.Line) time.Duration {
	return c.ReadAt(n.Talos.Kernel.Freshness).Sub(line.Time)
}

// Where returns the lines of a family that count.
func Where(n *state.Node, family cause.Family, counts func(cause.Line) bool) []cause.Line {
	var lines []cause.Line
	for _, line := range n.Talos.Kernel.Current() {
		if line.Family == family && counts(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// Recent returns the lines of a family that are more than a passing failure, and not too old.
func Recent(c *state.Cluster, n *state.Node, family cause.Family, window time.Duration) []cause.Line {
	return Where(n, family, func(line cause.Line) bool { return line.Lasting() && Age(c, n, line) <= window })
}

// Quote words a line as evidence.
func Quote(line cause.Line) string {
	at := line.Time.UTC().Format("Jan 2 15:04:05 UTC")
	if line.Count > 1 {
		return fmt.Sprintf("logged %d times, last at %s: %s", line.Count, at, line.Message)
	}
	return fmt.Sprintf("logged at %s: %s", at, line.Message)
}

// Report makes one finding of lines, of which there must be some. Its cause is the
// one nearest the root.
func Report(r *check.Result, problem *check.Problem, n *state.Node, subject string, lines []cause.Line) *finding.Finding {
	slices.SortStableFunc(lines, func(a, b cause.Line) int { return cmp.Compare(a.Rank(), b.Rank()) })
	f := r.Report(problem, finding.Labels{Cause: lines[0].Cause, Node: n.Name, Subject: subject}, n.TargetObject("", subject), lines[0].First)
	f.Count = 0
	for _, line := range lines {
		f.Count, f.Evidence = f.Count+line.Count, append(f.Evidence, Quote(line))
	}
	return f
}

// Last words the faults that a node logged shortly before it stopped answering.
func Last(c *state.Cluster, n *state.Node) []string {
	const most = 4
	var quoted []string
	for _, line := range n.Talos.Kernel.Data {
		if line.IsOfNode() && line.Family != cause.DiscoveryMessage && Age(c, n, line) <= Event {
			quoted = append(quoted, fmt.Sprintf("a last sign, %s, %s", line.Cause, Quote(line)))
		}
	}
	return quoted[max(len(quoted)-most, 0):]
}

// Unwell reports that state shows the node not to work now.
func Unwell(n *state.Node) bool {
	kubelet, listed := n.Service(state.KubeletService)
	etcd, _ := n.Service(state.EtcdService)
	return n.InTransition() || n.KubeFresh && !n.Ready() || etcd.Unhealthy || listed && (kubelet.Unhealthy || kubelet.State != state.ServiceRunning)
}

// TakesDown links to a fault of a machine what runs on it, where that shows no fault
// of its own. It shows none if its cause is a symptom, or one of those given.
func TakesDown(holds func(*state.Node, *finding.Finding) bool, causes ...finding.Cause) []check.Link {
	causes = slices.Concat(causes, check.Symptoms, []finding.Cause{"kubelet_silent", "booting", "service_not_up", "task_waiting"})
	return []check.Link{{
		Effects: []finding.Problem{
			"service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member", "node_not_ready", "node_unregistered", "machine_not_ready", "machine_stuck",
			"node_in_maintenance", "static_pod_not_running", "apiserver_down", "apiserver_not_ready", "cni_agent_down", "controller_failing",
		},
		Causes: causes,
		If:     func(c *state.Cluster, root, _ *finding.Finding) bool { return holds(c.Node(root.Node), root) },
	}, {
		Effects: []finding.Problem{"etcd_quorum_lost"}, Causes: causes, Anywhere: true,
		If: func(c *state.Cluster, root, _ *finding.Finding) bool {
			return len(c.ControlPlanes) == 1 && c.ControlPlanes[0].Name == root.Node && holds(c.ControlPlanes[0], root)
		},
	}}
}
