package etcd

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var learnerCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMemberLearner},
	Problems:  []*check.Problem{EtcdLearner},
	Judge:     judgeLearners,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdLearnerStuck",
		Summary:     "An etcd member is still a learner.",
		Description: "The etcd member on {node} has not been promoted, and keeps others from joining.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -n {address} etcd status",
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes | check.EtcdOutage,
		Guide: check.Guide{
			Meaning: "A new member joins as a learner, and is promoted once it has caught up. This one has not been.",
			Fix:     "Fix the path between the learner and the leader, and check that its peer address is on a network that the others reach.",
			Proof:   finding.Step{Say: "No member is a learner.", Run: "talosctl -n {peer} etcd members"},
		},
	}},
}

var etcdMemberLearner = metric.Gauge("etcd_member_learner", "1 when the member is a learner.", etcdMemberLabels...)

var EtcdLearner = &check.Problem{
	ID:     "etcd_learner",
	Title:  "An etcd member is still a learner",
	Impact: "It has no vote, and no further member can join until it is promoted. That normally takes under a minute.",
	Steps: []finding.Step{
		readEtcdStatus, readEtcdLog,
		{Say: "A raft index that stands still means that the leader cannot reach {node} on TCP port 2380. Talos stops trying after ten minutes, so reboot the node once that is fixed."},
	},
	Family: cause.EtcdMessage, Only: cause.OfEtcd,
	Explains: []check.Link{withoutEtcd(false), holdsUpBoot, blocksJoin, {Effects: []finding.Problem{"controller_failing"}, Causes: []finding.Cause{cause.EtcdStillLearner}}},
}

func judgeLearners(c *state.Cluster, r *check.Result) {
	r.Reachable(c.ControlPlanes)
	etcd := Join(c)
	for _, seat := range etcd.judged() {
		n, id := seat.Node, seat.id()
		if id != "" {
			r.SetBool(etcdMemberLearner, seat.learner(), n.Name, id)
		}
		if seat.learner() {
			why := etcd.follow(c, r, seat)
			r.Report(EtcdLearner, finding.Labels{Cause: shown(why), Node: n.Name, Subject: id}, etcdTarget(c, n, id), check.NoStart, "member "+id+" has not been promoted", why.Logged)
		}
	}
}
