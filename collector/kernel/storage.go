package kernel

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var storageCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog},
	Uses:      []state.Input{state.Machines},
	Problems:  []*check.Problem{StorageStalled},
	Alerts:    []check.Alert{{Name: "TalosStorageStalled", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeDown | check.ColdStart}},
	Judge:     judgeStorage,
}

var StorageStalled = &check.Problem{
	ID:     "storage_stalled",
	Title:  "A node's network storage is stalled",
	Impact: "Pods that use it hang and cannot be stopped, and so does a reboot or an upgrade of the node.",
	Steps:  readLog,
	Family: cause.StorageMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"machine_stuck"}, Causes: []finding.Cause{"task_waiting", cause.UnmountBusy, cause.PodsNotStopping, finding.Unknown, finding.Other},
		If: func(c *state.Cluster, root, _ *finding.Finding) bool { return isStopping(c.Node(root.Node)) },
	}, {
		Effects: []finding.Problem{"volume_mount_failing"}, Causes: []finding.Cause{cause.StorageUnreachable},
	}},
}

func isStopping(n *state.Node) bool {
	return n.InTransition() && n.Talos.Machine.Data.Stage != "booting"
}

func judgeStorage(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		lines := signs.Where(n, cause.StorageMessage, func(line cause.Line) bool {
			// NFS says so only once. Every node loses its storage as it stops, but not for long.
			holdsUp := isStopping(n) && line.Time.After(n.Talos.Machine.Data.StageSince) && c.Now.Sub(line.First) > signs.Ongoing
			return holdsUp || line.Lasting() && signs.Age(c, n, line) <= signs.Ongoing
		})
		if len(lines) > 0 {
			signs.Report(r, StorageStalled, n, "storage", lines)
		}
	}
}
