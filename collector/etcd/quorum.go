package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var quorumCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdHasQuorum, etcdFailureTolerance},
	Problems:  []*check.Problem{EtcdQuorumLost},
	Judge:     judgeQuorum,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdQuorumLost",
		Severity:    finding.Critical,
		Summary:     "etcd has lost quorum.",
		Description: "etcd has no leader, so nothing in the cluster can change.",
		Lists:       check.Label{Name: "Unhealthy members", Value: unhealthyMembers},
		Next:        "talosctl -n {address} service etcd",
		For:         90 * time.Second,
		MutedBy:     check.ColdStart,
		Mutes:       check.EtcdOutage,
		Persists:    (*state.Cluster).MayLackNodes,
		Probed:      true,
		Guide: check.Guide{
			Meaning: "No etcd member sees a leader. This alert stands for its consequences: API servers that are not ready, a dead endpoint, lapsed leases and a blind exporter. Talos goes on calling kube-apiserver Ready.",
			Fix:     "Restore a majority of the members. Use `talosctl -e` with a node's own address, since a Talos VIP needs etcd. A Talos ServiceAccount's certificate cannot be renewed meanwhile, so the exporter may go blind within hours.",
			Proof:   finding.Step{Say: "Each member names the same leader, and shows no errors.", Run: "talosctl -n {address} etcd status"},
		},
	}},
}

func unhealthyMembers(c *state.Cluster, _ *finding.Finding) (names string) {
	for _, seat := range Join(c).judged() {
		if !seat.Health.OK {
			names += " " + seat.Node.Name
		}
	}
	return names
}

// answers is the Judged of the alerts that any one member's status decides.
func answers(c *state.Cluster, hadInputs bool) bool {
	return hadInputs && (c.Talos == nil || slices.ContainsFunc(Join(c).Seats, func(seat *Seat) bool { return seat.status != nil }))
}

var (
	etcdHasQuorum        = metric.Gauge("etcd_has_quorum", "1 when etcd has a leader. Absent before bootstrap, and when too little answers to tell.")
	etcdFailureTolerance = metric.Gauge("etcd_failure_tolerance", "How many more voters etcd can lose, counting only those seen to be healthy. Negative without quorum.")
)

const membersDown finding.Cause = "members_down"

var EtcdQuorumLost = &check.Problem{
	ID:     "etcd_quorum_lost",
	Title:  "etcd has lost quorum",
	Impact: "Kubernetes can store nothing: no pod is scheduled or replaced. Running pods carry on.",
	Steps:  []finding.Step{readEtcdStatus, readEtcdLog, {Say: "Check that the control-plane nodes reach each other on TCP port 2380."}},
	Causes: []finding.CauseEntry{{
		Cause:   membersDown,
		Meaning: "Half or more of the voting members are stopped or out of reach.",
		Steps: []finding.Step{
			{Say: "Bring back enough of the members in the evidence to make a majority. Quorum then returns by itself."},
			readEtcdService, readEtcdLog,
			{Say: "Reset no node and remove no member meanwhile. Only if they are gone for good, recover from a snapshot with talosctl bootstrap --recover-from."},
		},
	}},
	Family: cause.EtcdMessage, Only: cause.OfLeaderlessEtcd,
	Explains: []check.Link{
		{Effects: []finding.Problem{"lease_not_renewed", "lease_flapping", "etcd_writes_failing", "etcd_slow", "cluster_endpoint_down"}, Anywhere: true},
		withoutEtcd(true),
		running.Outage(func(*state.Cluster, *finding.Finding) bool { return true }),
	},
}

var (
	readEtcdService = finding.Step{Say: "See what the etcd service on {node} last did.", Run: "talosctl -n {address} service etcd"}
	readEtcdLog     = finding.Step{Say: "Read the log of that member.", Run: "talosctl -n {address} logs etcd --tail 50"}
	readEtcdStatus  = finding.Step{Say: "See the size and raft position of the member on {node}.", Run: "talosctl -n {address} etcd status"}
)

func judgeQuorum(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	if len(etcd.Seats) == 0 && slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool { return n.LeavesOut(state.EtcdService) }) {
		r.Skip("", "the machines are configured without etcd")
		return
	}
	if len(etcd.Seats) == 0 {
		r.CannotSee("no control-plane node is known")
		return
	}
	if etcd.awaitsBootstrap() {
		return
	}
	quorum := etcd.quorum(c.Fresh(state.Nodes))
	if quorum.lost && !etcd.listed {
		etcd.seatLoggedPeers(r)
		quorum = etcd.quorum(c.Fresh(state.Nodes))
	}
	if !quorum.held && !quorum.lost {
		r.Uncheck("", "quorum: too few members answer to tell")
		return
	}
	r.SetBool(etcdHasQuorum, quorum.held)
	tolerance := quorum.healthy - quorum.majority()
	if quorum.held {
		r.Set(etcdFailureTolerance, float64(max(tolerance, 0)))
		return
	}
	r.Set(etcdFailureTolerance, float64(min(tolerance, -1)))

	evidence := []string{fmt.Sprintf("no member sees a leader; %d of %d voters are needed", quorum.majority(), quorum.voters)}
	if quorum.voters == 1 && !etcd.listed && etcd.Seats[0].Health.Cause == noLeader {
		// A member that was alone would elect itself.
		evidence[0] = "no member sees a leader, and the other voters are not known"
	}
	var down []finding.Target
	for _, seat := range etcd.Seats {
		switch {
		case seat.Node == nil && !etcd.listed:
			evidence = append(evidence, strings.Join(append([]string{"member " + seat.id()}, seat.Member.PeerHosts...), " at ")+": etcd cannot reach it")
		case seat.Node == nil:
			evidence = append(evidence, "member "+seat.id()+" belongs to no node")
		case !seat.Checked:
			evidence = append(evidence, seat.Node.Name+": "+seat.Node.WhyUnreachable())
		default:
			evidence = append(evidence, seat.Node.Name+": "+seat.Health.Evidence)
		}
		if seat.status == nil && (seat.Health.Cause != cause.HealthCheckFailing || seat.crashes(c.Now)) && !seat.learner() {
			down = append(down, seat.target())
		}
	}
	why, target := finding.Unknown, c.WorkingControlPlane(nil).Target()
	if quorum.voters-len(down) < quorum.majority() {
		why, target = membersDown, finding.Target{Platform: finding.Talos}
	}
	if i := slices.IndexFunc(down, func(t finding.Target) bool { return t.Address != "" }); i >= 0 {
		target = down[i]
	}
	if why == finding.Unknown {
		if seat, apart := etcd.whyApart(c, r); seat != nil {
			why, target, evidence = apart.Cause, etcdTarget(c, seat.Node, ""), append(evidence, seat.Node.Name+": "+apart.Logged)
		}
	}
	r.Report(EtcdQuorumLost, finding.Labels{Severity: finding.Critical, Cause: why, Subject: state.EtcdService}, target, check.NoStart, evidence...)
}

// target aims at a seat's node, or else at where its member was.
func (s *Seat) target() finding.Target {
	if s.Node == nil && len(s.Member.PeerHosts) > 0 {
		return finding.Target{Platform: finding.Talos, Node: cmp.Or(s.Member.Hostname, s.Member.PeerHosts[0]), Address: s.Member.PeerHosts[0]}
	}
	return s.Node.Target()
}

// etcdQuorum is the arithmetic of a cluster's voters.
type etcdQuorum struct {
	voters, healthy, down int
	// Neither is set when too little answers to tell.
	held, lost bool
}

func (q etcdQuorum) majority() int { return q.voters/2 + 1 }

// quorum takes kubeWorks as a sign that the members out of reach may hold it: an
// API server that cannot read from etcd is not fresh.
func (s Members) quorum(kubeWorks bool) etcdQuorum {
	var q etcdQuorum
	leaderless := false
	for _, seat := range s.Voters() {
		q.voters++
		switch {
		case seat.Checked && seat.Health.OK:
			q.healthy++
		case seat.Checked:
			q.down++
		}
		if seat.status != nil {
			q.held = q.held || seat.status.Leader != 0
			leaderless = leaderless || seat.status.Leader == 0
		} else if seat.Node != nil {
			// Talos's health check is a read that needs quorum.
			q.held = q.held || (seat.Health.OK && seat.Node.EtcdHealthy())
			leaderless = leaderless || seat.failsItsOnlyCheck()
		}
	}
	q.lost = !q.held && ((leaderless && !kubeWorks) || q.voters-q.down < q.majority())
	return q
}

// failsItsOnlyCheck is how a member with no leader looks on a Talos that keeps etcd's status from readers.
func (s *Seat) failsItsOnlyCheck() bool {
	service, _ := s.Node.Service(state.EtcdService)
	return service.State == state.ServiceRunning && service.Unhealthy && errors.Is(s.Node.Talos.Etcd.Status.Err(), state.ErrUnavailable)
}
