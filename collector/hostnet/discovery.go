package hostnet

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var discoveryCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.KernelLog},
	Uses:      []state.Input{state.Networks},
	Problems:  []*check.Problem{DiscoveryFailing},
	Alerts: []check.Alert{{
		Name: "TalosDiscoveryFailing", Lists: check.ByNode, For: 20 * time.Minute, MutedBy: check.ColdStart,
		Next: "talosctl -n {address} get members",
	}},
	Judge: judgeDiscovery,
}

var DiscoveryFailing = &check.Problem{
	ID:     "discovery_failing",
	Title:  "A node cannot reach the discovery service",
	Impact: "After 30 minutes it and the others forget each other. KubeSpan then loses its peers, KubePrism its spare servers, and talosctl health fails.",
	Steps:  []finding.Step{{Say: "See which members {node} knows.", Run: "talosctl -n {address} get members"}},
	Family: cause.DiscoveryMessage,
}

// A cluster with no way out often leaves discovery on, and does without it. That is only
// worth knowing, unless KubeSpan needs it.
func judgeDiscovery(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		lines := signs.Recent(c, n, cause.DiscoveryMessage, signs.Ongoing)
		if len(lines) == 0 {
			continue
		}
		f := signs.Report(r, DiscoveryFailing, n, "discovery", lines)
		if !usesKubeSpan(&n.Talos.Network.Data) {
			f.Severity = finding.Info
		}
	}
}
