package hostnet

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var kubePrismCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks, state.Machines},
	Problems:  []*check.Problem{KubePrismUnhealthy},
	Alerts: []check.Alert{{
		Name: "TalosKubePrismUnhealthy", Labels: []check.Label{check.ByNode}, For: 5 * time.Minute, MutedBy: check.AnyMute,
		Next: "talosctl -n {address} get kubeprismendpoints -o yaml",
	}},
	Judge: judgeKubePrism,
}

var KubePrismUnhealthy = &check.Problem{
	ID:     "kubeprism_unhealthy",
	Title:  "A node reaches no API server",
	Impact: "Its kubelet, its CNI agent and Talos itself go through KubePrism, and are cut off from Kubernetes.",
	Steps: []finding.Step{
		{Say: "See which addresses KubePrism tries on {node}.", Run: "talosctl -n {address} get kubeprismendpoints -o yaml"},
		{Say: "Let the node reach them, through every firewall on the way. If only the endpoint of the cluster is listed, discovery is off or failing."},
	},
	Causes:   []finding.CauseEntry{{Cause: cause.APIServerUnreachable, Meaning: "An API server is up, and this node can open a connection to none."}},
	Explains: signs.TakesDown(func(*state.Node, *finding.Finding) bool { return true }),
}

func judgeKubePrism(c *state.Cluster, r *check.Result) {
	// Where no API server is up, that is the fault.
	serverIsUp := anAPIServerIsUp(c)
	for n, down := range check.Each(r, c.Nodes, "KubePrism", func(n *state.TalosNode) *state.View[bool] { return &n.KubePrismDown }) {
		if *down && serverIsUp && isInPlace(c, n) {
			r.Report(KubePrismUnhealthy, finding.Labels{Cause: cause.APIServerUnreachable, Node: n.Name, Subject: "kubeprism"}, n.Target(), check.NoStart,
				"KubePrism has no healthy upstream")
		}
	}
}

func anAPIServerIsUp(c *state.Cluster) bool {
	return c.Fresh(state.Nodes) || c.Kube == nil && slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool {
		return n.APIDUp && n.Talos.Machine.Current().Ready && !n.Talos.KubePrismDown.Data
	})
}
