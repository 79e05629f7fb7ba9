package hostnet

import (
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var linkCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks, state.Machines},
	Problems:  []*check.Problem{LinkDown},
	Alerts: []check.Alert{{
		Name: "TalosLinkDown", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} get links",
	}},
	Judge: judgeLinks,
}

const noCarrier finding.Cause = "no_carrier"

var showLinks = finding.Step{Say: "See the links of {node}.", Run: "talosctl -n {address} get links"}

var LinkDown = &check.Problem{
	ID:     "link_down",
	Title:  "A network link that a node uses is down",
	Impact: "The node is cut off from that network, or its bond has no spare port.",
	Steps:  []finding.Step{showLinks, {Say: "Check the cable and the switch port of {name}, or the adapter of the virtual machine."}},
	Causes: []finding.CauseEntry{
		{Cause: noCarrier, Meaning: "The link has an address, or is a port of a bond or a bridge, and is down."},
		entryOf(cause.NetworkMessage, cause.LinkNotFound),
	},
	Explains: []check.Link{{
		Effects: []finding.Problem{"link_down"}, Causes: []finding.Cause{noCarrier},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool { return root.Says(portOf(effect.Subject)) },
	}, {
		// The address that is lacking is one of this link's.
		Effects: []finding.Problem{"node_ip_wrong", "etcd_address_wrong"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Says(" " + effect.Subject + "/")
		},
	}},
}

// entryOf takes a cause that messages show too, for a problem that has it from state.
func entryOf(family cause.Family, why finding.Cause) finding.CauseEntry {
	table := cause.Causes[family]
	return table[slices.IndexFunc(table, func(entry finding.CauseEntry) bool { return entry.Cause == why })]
}

func portOf(master string) string { return "it is a port of " + master + "," }

func judgeLinks(c *state.Cluster, r *check.Result) {
	for n, network := range networks(r, c.Nodes) {
		for _, link := range network.Links {
			if !link.Broken() || !isInPlace(c, n) {
				continue
			}
			why, evidence := noCarrier, []string{link.Name + " is down"}
			if link.Missing {
				why, evidence = cause.LinkNotFound, []string{fmt.Sprintf("there is no link %s, only %s", link.Name, describeLinks(network))}
			}
			if link.Master != "" {
				evidence = append(evidence, portOf(link.Master)+" and carries none of its traffic")
			}
			for _, address := range link.Configured {
				evidence = append(evidence, "it is to have the address "+address.String())
			}
			f := r.Report(LinkDown, finding.Labels{Cause: why, Node: n.Name, Subject: link.Name}, n.TargetObject("", link.Name), link.Since, evidence...)
			if mayBeUncabled(n, network, link) {
				f.Severity, f.Evidence = finding.Info, append(f.Evidence, "it has been down since the machine booted")
			}
		}
	}
}

// mayBeUncabled reports a port that has been down since the boot, beside one that
// works. A selector takes in every port of a card, whether or not it has a cable.
func mayBeUncabled(n *state.Node, network *state.Network, port state.Link) bool {
	return port.Master != "" && port.Since.Sub(n.Talos.Machine.Data.Booted).Abs() <= setUp &&
		slices.ContainsFunc(network.Links, func(other state.Link) bool { return other.Master == port.Master && !other.Down })
}
