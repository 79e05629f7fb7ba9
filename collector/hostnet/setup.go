package hostnet

import (
	"cmp"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var setupCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.KernelLog},
	Uses:      []state.Input{state.Services},
	Problems:  []*check.Problem{NetworkSetupFailing},
	Judge:     judgeSetup,
}

var NetworkSetupFailing = &check.Problem{
	ID:      "network_setup_failing",
	Title:   "Talos cannot set up a part of a node's network",
	Impact:  "The node lacks that address or that tunnel.",
	Steps:   []finding.Step{showLinks},
	Family:  cause.NetworkMessage,
	NoAlert: "Talos asks for an address on spare links too. Where the address is needed, its lack has an alert of its own.",
}

func judgeSetup(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		etcd, _ := n.Service(state.EtcdService)
		for _, line := range signs.Recent(c, n, cause.NetworkMessage, signs.Ongoing) {
			// State shows the other causes. Without etcd, no node can stand for the VIP.
			if line.Cause == cause.DHCPNoOffer || line.Cause == cause.DHCPFailed || line.Cause == cause.VIPElectionFailed && etcd.Healthy {
				signs.Report(r, NetworkSetupFailing, n, cmp.Or(line.Subject, "network"), []cause.Line{line}).Severity = finding.Info
			}
		}
	}
}
