package etcd

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var memberCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMemberHealthy, etcdMemberLeader},
	Problems:  []*check.Problem{EtcdMemberUnhealthy},
	Judge:     judgeMembers,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdMemberUnhealthy",
		Summary:     "An etcd member is unhealthy.",
		Description: "The etcd member on {node} is unhealthy.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -n {address} service etcd",
		For:         5 * time.Minute,
		MutedBy:     check.NodeMutes | check.EtcdOutage,
		ExplainedBy: []check.Explanation{check.ClockNotSynced},
		Guide: check.Guide{
			Meaning: "The member on a node that answers is stopped, fails its health check or sees no leader, while the cluster has quorum. This alert stands for that node's control-plane pods too.",
			Fix:     "Reboot or upgrade no other control-plane node until this member is back.",
			Proof:   finding.Step{Say: "The service is Running, and its health is OK.", Run: "talosctl -n {address} service etcd"},
		},
	}},
}

var (
	etcdMemberLabels  = []string{"node", "member_id"}
	etcdMemberHealthy = metric.Gauge("etcd_member_healthy", "1 when the member runs, passes its health check and sees a leader. Either label may be empty.", etcdMemberLabels...)
	etcdMemberLeader  = metric.Gauge("etcd_member_leader", "1 when the member is the leader.", etcdMemberLabels...)
)

const (
	notBootstrapped finding.Cause = "not_bootstrapped"
	noLeader        finding.Cause = "no_leader"
)

var EtcdMemberUnhealthy = &check.Problem{
	ID:     "etcd_member_unhealthy",
	Title:  "An etcd member is unhealthy",
	Impact: "The cluster can afford one failure fewer, and the API server on that node cannot work.",
	Steps:  []finding.Step{readEtcdService, readEtcdLog},
	Causes: []finding.CauseEntry{
		running.ServiceNotRunning, running.HealthCheckFailing,
		{Cause: cause.NodeDown, Meaning: running.NodeDown.Meaning, Steps: []finding.Step{
			running.NodeDown.Steps[0],
			{Say: "If it is gone for good, remove its member with talosctl etcd remove-member. This shows the ID.", Run: "talosctl -n {peer} etcd members"},
		}},
		{Cause: noLeader, Meaning: "The member sees no leader although others do: it is cut off from its peers.", Steps: []finding.Step{
			readEtcdLog, {Say: "Check that {node} and the other control-plane nodes reach each other on TCP port 2380."},
		}},
		{Cause: notBootstrapped, Meaning: "No control-plane node has ever run etcd: the cluster waits to be bootstrapped.", Steps: []finding.Step{
			readEtcdService,
			{Say: "On a new cluster, run talosctl bootstrap once, on one node. On one that has lost its data, add --recover-from with a snapshot."},
		}},
	},
	Family: cause.EtcdMessage, Only: cause.OfEtcd,
	Explains: []check.Link{
		withoutEtcd(false), holdsUpBoot, {Effects: []finding.Problem{"etcd_writes_failing"}},
		{Effects: []finding.Problem{"etcd_quorum_lost"}, Causes: []finding.Cause{membersDown}, Anywhere: true, If: costsQuorum},
		blocksJoin,
		running.Outage(func(c *state.Cluster, _ *finding.Finding) bool {
			return running.ServiceDownEverywhere(c, state.EtcdService)
		}),
	},
}

var (
	// blocksJoin is for a member that is down, gone or a learner, beside which etcd takes no other.
	blocksJoin  = check.Link{Effects: []finding.Problem{"etcd_node_without_member"}, Causes: []finding.Cause{cause.EtcdJoinBlocked}, Anywhere: true}
	holdsUpBoot = check.Link{
		Effects: []finding.Problem{"node_in_maintenance"}, Causes: []finding.Cause{"booting"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return !slices.Contains(check.Symptoms, root.Cause) && effect.Says(state.EtcdService)
		},
	}
)

// costsQuorum reports a member that is down for a known reason of its own, where
// enough machines are up to make a majority.
func costsQuorum(c *state.Cluster, member, _ *finding.Finding) bool {
	ofOthers := []finding.Cause{cause.NodeDown, noLeader, notBootstrapped, cause.EtcdJoinBlocked, cause.EtcdPeerUnreachable}
	return running.MostControlPlanesAnswer(c) && !slices.Contains(ofOthers, member.Cause) && (member.Root != nil || !slices.Contains(check.Symptoms, member.Cause))
}

func judgeMembers(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	for _, seat := range etcd.watched() {
		if n := seat.Node; r.Answers(n) && r.Readable(n, "services", n.Talos.Services.Err()) && cannotAsk(n.Talos.Etcd.Status.Err()) {
			r.Readable(n, "etcd status", n.Talos.Etcd.Status.Err())
		}
	}
	quorumLost := etcd.quorum(c.Fresh(state.Nodes)).lost
	for _, seat := range etcd.judged() {
		n, id, health := seat.Node, seat.id(), seat.Health
		r.SetBool(etcdMemberHealthy, health.OK, n.Name, id)
		if seat.status != nil {
			r.SetBool(etcdMemberLeader, seat.status.Leader == seat.status.MemberID, n.Name, id)
		}
		// Every member fails its check without quorum.
		byQuorum := quorumLost && (health.Cause == noLeader || health.Cause == cause.HealthCheckFailing && !seat.crashes(c.Now))
		if health.OK || byQuorum || etcd.lacks(seat) || seat.learner() {
			continue
		}
		if health = etcd.follow(c, r, seat); etcd.awaitsBootstrap() && health.Line.Family != cause.ImageMessage {
			health.Cause, health.Logged = notBootstrapped, ""
		}
		r.Report(EtcdMemberUnhealthy, finding.Labels{Cause: health.Cause, Node: n.Name, Subject: id}, etcdTarget(c, n, id), health.Since, health.Evidence, health.Logged)
	}
}

// withoutEtcd links the control plane's own pods to an etcd that does not serve
// them. Where one is down with its node, that says more.
func withoutEtcd(anywhere bool) check.Link {
	return check.Link{
		Effects: []finding.Problem{"apiserver_down", "apiserver_not_ready", "static_pod_not_running", "controller_failing"}, Causes: check.Symptoms, Anywhere: anywhere,
		If: func(c *state.Cluster, _, effect *finding.Finding) bool {
			if n := c.Node(effect.Node); n != nil && (n.Dead() || n.ShutDown()) {
				return false
			}
			switch effect.Problem {
			case "static_pod_not_running":
				return slices.Contains(state.CorePods, effect.Subject)
			case "controller_failing":
				return effect.Cause != finding.Unknown
			}
			return true
		},
	}
}
