package hostnet

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var ntpCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.KernelLog},
	Problems:  []*check.Problem{NTPFailing},
	Alerts: []check.Alert{{
		Name: "TalosNTPFailing", Lists: check.ByNode, For: time.Hour, MutedBy: check.ColdStart,
		Next: cause.TimeErrors,
	}},
	Judge: judgeNTP,
}

var NTPFailing = &check.Problem{
	ID:       "ntp_failing",
	Title:    "A node has lost its time server",
	Impact:   "Its clock drifts. After its next boot, it starts neither etcd nor the kubelet.",
	Steps:    entryOf(cause.TimeMessage, cause.NTPUnreachable).Steps,
	Family:   cause.TimeMessage,
	Explains: []check.Link{{Effects: []finding.Problem{"clock_drifting"}}},
}

// Talos calls a clock synchronised for good once it has been, so only its log tells.
func judgeNTP(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		if lines := signs.Recent(c, n, cause.TimeMessage, signs.Ongoing); len(lines) > 0 {
			signs.Report(r, NTPFailing, n, "time", lines).CoveredBy(finding.Labels{Problem: "time_not_synced", Node: n.Name})
		}
	}
}
