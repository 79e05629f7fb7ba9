package hostnet

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var clockCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks, state.Machines},
	Problems:  []*check.Problem{ClockDrifting},
	Alerts: []check.Alert{{
		Name: "TalosClockDrifting", Labels: []check.Label{check.ByNode}, For: time.Hour, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} time",
	}},
	Judge: judgeClocks,
}

const (
	clockOffset finding.Cause = "clock_offset"

	largestOffset = 100 * time.Millisecond
	// slewing is how long Talos may take to work off the offset that it boots with.
	slewing = 30 * time.Minute
)

var ClockDrifting = &check.Problem{
	ID:     "clock_drifting",
	Title:  "A node's clock is off its time server's",
	Impact: "Ceph and other programs that compare clocks report skew, or refuse to work.",
	Steps: []finding.Step{
		{Say: "See how far off it is, and which servers {node} uses.", Run: "talosctl -n {address} get adjtimestatus && talosctl -n {address} get timeservers"},
		{Say: "Give all nodes the same, nearby time server. On a virtual machine, turn off the time sync of the hypervisor, which works against it."},
	},
	Causes: []finding.CauseEntry{{Cause: clockOffset, Meaning: "Talos has its time, and cannot keep the clock within 100 ms of it."}},
}

func judgeClocks(c *state.Cluster, r *check.Result) {
	for n, offset := range check.Each(r, c.Nodes, "clock offset", func(n *state.TalosNode) *state.View[time.Duration] { return &n.ClockOffset }) {
		if offset.Abs() > largestOffset && c.ReadAt(n.Talos.ClockOffset.Freshness).Sub(n.Talos.Machine.Data.Booted) > slewing {
			r.Report(ClockDrifting, finding.Labels{Cause: clockOffset, Node: n.Name, Subject: "time"}, n.Target(), check.NoStart,
				fmt.Sprintf("its clock is %s off", offset.Abs().Round(time.Millisecond)))
		}
	}
}
