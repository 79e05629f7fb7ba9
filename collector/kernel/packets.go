package kernel

import (
	"cmp"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var packetsCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog},
	Problems:  []*check.Problem{PacketsDropped},
	Alerts:    []check.Alert{{Name: "TalosPacketsDropped", Labels: []check.Label{check.ByNode}, For: 5 * time.Minute, MutedBy: check.NodeMutes}},
	Judge:     judgePackets,
}

var PacketsDropped = &check.Problem{
	ID:     "packets_dropped",
	Title:  "A node's kernel is dropping traffic",
	Impact: "Connections to and from the node and its pods time out, now and then or for good.",
	Steps:  readLog,
	Family: cause.NICMessage,
}

func judgePackets(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		for _, line := range signs.Recent(c, n, cause.NICMessage, signs.Event) {
			f := signs.Report(r, PacketsDropped, n, cmp.Or(line.Subject, "network"), []cause.Line{line})
			// The node answers, so that card may well be a spare one.
			if line.Cause == cause.FirmwareMissing {
				f.Severity = finding.Info
			}
		}
	}
}
