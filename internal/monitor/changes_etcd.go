package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// etcdChanges notices a new leader or member. Nodes are polled at different
// moments, so only what all that answer agree on counts.
type etcdChanges struct {
	leader  uint64
	members map[uint64]memberFacts
}

type memberFacts struct {
	name    string
	learner bool
}

func (t *etcdChanges) update(c *state.Cluster) (events []finding.Event) {
	var (
		leaders []uint64
		lists   []map[uint64]memberFacts
	)
	for _, n := range c.ControlPlanes {
		if !n.APIDUp {
			continue
		}
		if leader := n.Talos.Etcd.Status.Current().Leader; leader != 0 {
			leaders = append(leaders, leader)
		}
		list := map[uint64]memberFacts{}
		for _, member := range n.Talos.Etcd.Members.Current() {
			list[member.ID] = memberFacts{member.Hostname, member.Learner}
		}
		if len(list) > 0 {
			lists = append(lists, list)
		}
	}
	before := t.members
	if lists = slices.CompactFunc(lists, maps.Equal); len(lists) == 1 {
		t.members = lists[0]
	}
	name := func(id uint64) string { return cmp.Or(t.members[id].name, before[id].name, fmt.Sprintf("%016x", id)) }
	add := func(kind finding.EventKind, id uint64, summary string) {
		events = append(events, finding.Event{Time: c.Now, Kind: kind, Node: cmp.Or(t.members[id].name, before[id].name), Subject: fmt.Sprintf("%016x", id), Summary: summary})
	}

	for _, id := range slices.Sorted(maps.Keys(before)) {
		if _, stays := t.members[id]; !stays {
			add(finding.MembersChanged, id, name(id)+" left etcd")
		}
	}
	for _, id := range slices.Sorted(maps.Keys(t.members)) {
		switch old, known := before[id]; {
		case before == nil:
		case !known && t.members[id].learner:
			add(finding.MembersChanged, id, name(id)+" joined etcd as a learner")
		case !known:
			add(finding.MembersChanged, id, name(id)+" joined etcd")
		case old.learner && !t.members[id].learner:
			add(finding.MembersChanged, id, name(id)+" got its vote in etcd")
		}
	}
	if leaders = slices.Compact(leaders); len(leaders) == 1 {
		if old, changed := moved(&t.leader, leaders[0]); changed {
			add(finding.LeaderChanged, t.leader, fmt.Sprintf("etcd's leader moved from %s to %s", name(old), name(t.leader)))
		}
	}
	return events
}
