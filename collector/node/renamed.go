package node

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var renamed = finding.CauseEntry{
	Cause:   "node_renamed",
	Meaning: "The machine is running under another name, as when its host name comes from DHCP or was changed. The Node of its old name is left behind.",
	Steps: []finding.Step{
		{Say: "Compare the two.", Run: "kubectl get nodes -o wide"},
		{Say: "If the change was not meant, set the old host name in the machine configuration. Otherwise move its labels and local volumes over, and delete the Node of the old name."},
	},
}

// rename is one machine under two names.
type rename struct {
	old, now *state.Node
	// sign is what the two have in common.
	sign string
}

func (r rename) String() string {
	return "the machine of Node " + r.old.Name + " is now named " + r.now.Name + ": both have " + r.sign
}

// renames pairs each silent Node with the running machine that it was, and lists
// the pair under both.
func renames(c *state.Cluster) map[*state.Node]rename {
	if !slices.ContainsFunc(c.Nodes, (*state.Node).Silent) {
		return nil
	}
	bySign := map[string][]*state.Node{}
	for _, n := range c.Nodes {
		for _, sign := range signsOf(n) {
			bySign[sign] = append(bySign[sign], n)
		}
	}
	found := map[*state.Node]rename{}
	for _, old := range c.Nodes {
		for _, sign := range signsOf(old) {
			// Clones and cheap boards share a UUID, and machines behind NAT an address.
			if pair := bySign[sign]; len(pair) == 2 && found[old].now == nil {
				if now := pair[1-slices.Index(pair, old)]; succeeds(now, old) {
					found[old], found[now] = rename{old, now, sign}, rename{old, now, sign}
				}
			}
		}
	}
	return found
}

func signsOf(n *state.Node) []string {
	signs := []string{"the address " + n.Address()}
	if n.Kube != nil && n.Kube.SystemUUID != "" {
		signs = append(signs, "the system UUID "+n.Kube.SystemUUID)
	}
	return signs
}

// succeeds reports whether a machine may have gone on where a Node fell silent.
func succeeds(now, old *state.Node) bool {
	// A Node is marked some time after its kubelet has stopped.
	const markedWithin = 5 * time.Minute
	switch {
	case !old.Silent() || old.APIDUp:
		return false
	case now.Kube == nil:
		return now.APIDUp && now.Talos.Named
	case now.Kube.SystemUUID != "" && old.Kube.SystemUUID != "" && now.Kube.SystemUUID != old.Kube.SystemUUID:
		return false
	}
	return (now.APIDUp || !now.Silent()) && now.Kube.Created.After(old.Kube.Created) && now.Kube.Created.After(old.Kube.ReadySince.Add(-markedWithin))
}
