package node

import (
	"fmt"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var sizeCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Gauges:    []*metric.Desc{machineUndersized},
	Problems:  []*check.Problem{NodeUndersized},
	Judge:     judgeSizes,
}

var machineUndersized = metric.Gauge("machine_undersized", "1, only while the machine has less of the resource, memory or disk, than Talos needs.", "node", "resource")

var NodeUndersized = &check.Problem{
	ID:      "node_undersized",
	Title:   "A node is smaller than Talos needs",
	Impact:  "It may run out of memory or disk, and fails the size checks of talosctl health.",
	NoAlert: "A machine's size is chosen when it is built, and does not change by itself. What a small one leads to has alerts of its own.",
	Steps:   []finding.Step{{Say: "Give {node} at least the size in the evidence."}},
	Explains: []check.Link{{
		Effects: []finding.Problem{"out_of_memory", "node_under_pressure"}, Causes: []finding.Cause{cause.NodeOOM, cause.TalosOOMKill, memoryPressure},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Subject == "memory" },
	}},
}

func judgeSizes(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		for _, size := range []Size{MemorySize(n), DiskSize(n)} {
			if !size.Exempt && r.Readable(n, size.resource, size.Err) && size.Has < size.Needs {
				r.Set(machineUndersized, 1, n.Name, size.resource)
				r.Report(NodeUndersized, finding.Labels{Node: n.Name, Subject: size.resource}, n.Target(), check.NoStart,
					fmt.Sprintf("it has %s of %s, and needs %s", check.Mebibytes(size.Has), size.resource, check.Mebibytes(size.Needs)))
			}
		}
	}
}

// Size sets a resource against the minimum of talosctl health.
type Size struct {
	resource   string
	Has, Needs uint64
	Err        error
	// Exempt is set for a container, which has its host's sizes.
	Exempt bool
}

// MemorySize is the Size of a node's memory.
func MemorySize(n *state.Node) Size {
	read := n.Talos.MemoryBytes
	size := Size{resource: "memory", Has: read.Data, Needs: 874 << 20, Err: read.Err(), Exempt: n.Talos.Version.Data.Container}
	if n.ControlPlane() {
		size.Needs = 1698 << 20
	}
	return size
}

// DiskSize is the Size of its EPHEMERAL volume.
func DiskSize(n *state.Node) Size {
	read := n.Talos.Disk
	size := Size{resource: "disk", Has: read.Data.Bytes, Needs: 3932 << 20, Err: read.Err(), Exempt: n.Talos.Version.Data.Container}
	if read.Data.Filesystem {
		size.Needs = 4744 << 20
	}
	return size
}
