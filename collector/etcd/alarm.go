package etcd

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var alarmCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdMemberAlarm},
	Problems:  []*check.Problem{EtcdAlarm},
	Judge:     judgeAlarms,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdAlarm",
		Severity:    finding.Critical,
		Summary:     "etcd has raised an alarm and refuses writes.",
		Description: "etcd has raised {alarm}, so nothing in the cluster can change.",
		Labels:      []check.Label{{Name: "alarm", Value: alarmName}},
		Next:        "talosctl -n {address} etcd status",
		When:        inService,
		For:         time.Minute,
		Mutes:       check.EtcdOutage,
		Judged:      answers,
		Guide: check.Guide{
			Meaning: "A member has raised NOSPACE or CORRUPT. Talos still calls the etcd service healthy.",
			Fix:     "Remove the cause, and only then disarm the alarm.",
			Proof:   finding.Step{Say: "The list of alarms is empty.", Run: "talosctl -n {address} etcd alarm list"},
		},
	}},
}

func alarmName(_ *state.Cluster, f *finding.Finding) string {
	for _, alarm := range alarmCauses {
		if alarm.cause == f.Cause {
			return alarm.name
		}
	}
	return "UNKNOWN"
}

var etcdMemberAlarm = metric.Gauge("etcd_member_alarm", "1 when the member has raised the alarm, NOSPACE or CORRUPT.", "node", "member_id", "alarm")

const etcdCorrupt finding.Cause = "etcd_corrupt"

var EtcdAlarm = &check.Problem{
	ID:     "etcd_alarm",
	Title:  "etcd has raised an alarm",
	Impact: "etcd refuses writes, so nothing in the cluster can change, although its health check may pass.",
	Steps:  []finding.Step{{Say: "List the alarms.", Run: "talosctl -n {address} etcd alarm list"}},
	Causes: []finding.CauseEntry{
		{
			Cause:   cause.EtcdNoSpace,
			Meaning: "The database outgrew its quota. The alarm stays until it is disarmed, even once there is room.",
			Steps:   []finding.Step{readEtcdStatus, defragment, {Say: "Do the same for every other member that is over the quota."}, raiseQuota, disarm},
		},
		{
			Cause:   etcdCorrupt,
			Meaning: "A member's data differs from that of its peers.",
			Steps: []finding.Step{
				{Say: "Take a snapshot from a sound member first.", Run: "talosctl -n {peer} etcd snapshot etcd-before-repair.snapshot"},
				readEtcdLog,
				finding.OwnPartition("ETCD"),
				{Say: "Then remove the corrupt member and reset the EPHEMERAL partition of {node}, so that it joins afresh. Disarm the alarm last."},
			},
		},
	},
	Explains: []check.Link{
		{Effects: []finding.Problem{"lease_not_renewed", "lease_flapping", "etcd_writes_failing"}, Anywhere: true},
		{Effects: []finding.Problem{"controller_failing", "manifest_not_applied", "static_pod_not_running"}, Causes: []finding.Cause{cause.EtcdNoSpace}, Anywhere: true},
		{
			// These two exit when they lose their lease.
			Effects: []finding.Problem{"static_pod_not_running"}, Causes: check.Symptoms, Anywhere: true,
			If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
				return slices.Contains(state.CorePods[1:], effect.Subject)
			},
		},
	},
}

var (
	defragment = finding.Step{
		Say: "Defragment the member on {node}. It blocks meanwhile, so do one member at a time, the leader last.",
		Run: "talosctl -n {address} etcd defrag",
	}
	disarm     = finding.Step{Say: "Disarm the alarm, once. It returns if any member is still over its quota.", Run: "talosctl -n {address} etcd alarm disarm"}
	raiseQuota = finding.Step{Say: "If the size in use is itself near the quota, raise quota-backend-bytes under cluster.etcd.extraArgs, to 8 GiB at most, and reboot the control-plane nodes one by one."}
	// FindCorruptMember is the fix for a CORRUPT alarm that points to no node.
	FindCorruptMember = []finding.Step{
		{Say: "Take a snapshot first.", Run: "talosctl -n {address} etcd snapshot etcd-before-repair.snapshot"},
		{Say: "On each control-plane node, see whose data etcd found to differ.", Run: "talosctl -n {address} logs etcd | grep -iE 'corrupt|mismatch|inconsisten' | tail"},
		{Say: "Once no member that differs is left, run talosctl etcd alarm disarm."},
	}
)

var (
	alarmCauses = []struct {
		name  string
		cause finding.Cause
	}{{"NOSPACE", cause.EtcdNoSpace}, {"CORRUPT", etcdCorrupt}}

	alarmInStatus = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)
)

func judgeAlarms(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	alarms, known := etcd.alarms()
	if c.Saved {
		judgeLoggedAlarms(r, etcd)
	}
	for _, seat := range etcd.watched() {
		if known && seat.id() != "" {
			judgeMemberAlarms(c, r, seat, alarms)
		}
	}
	for alarm := range alarms {
		if !slices.ContainsFunc(etcd.watched(), func(seat *Seat) bool { return seat.id() == memberID(alarm.MemberID) }) {
			reportStrayAlarm(c, r, alarm)
		}
	}
	for i, f := range r.Findings {
		if f.Cause == cause.EtcdNoSpace {
			r.Findings[i].Fix = cmp.Or(etcd.freeSpace(c, alarms), f.Fix)
		}
	}
}

// freeSpace is the fix for NOSPACE. Often only one member has raised it, and any
// other that is left full raises it again.
func (s Members) freeSpace(c *state.Cluster, alarms map[state.EtcdAlarm]bool) string {
	var (
		followers, leader []string
		last              finding.Target
	)
	for _, seat := range s.Seats {
		if !seat.mayBeFull(c, alarms) {
			continue
		}
		if last = seat.Node.Target(); seat.status != nil && seat.status.Leader == seat.status.MemberID {
			leader = append(leader, last.Script(defragment))
		} else {
			followers = append(followers, last.Script(defragment))
		}
	}
	if last.Node == "" {
		return ""
	}
	return strings.Join(slices.Concat([]string{last.Script(readEtcdStatus)}, followers, leader, []string{last.Script(raiseQuota, disarm)}), "\n")
}

// mayBeFull is true of a member that runs, unless it is seen to have room.
func (s *Seat) mayBeFull(c *state.Cluster, alarms map[state.EtcdAlarm]bool) bool {
	if s.status == nil {
		return s.Health.OK
	}
	return float64(s.status.SizeBytes) >= float64(s.Node.Talos.Etcd.QuotaBytes)*c.Config.Thresholds.EtcdSpaceRatio ||
		alarms[state.EtcdAlarm{MemberID: s.status.MemberID, Name: "NOSPACE"}]
}

func judgeMemberAlarms(c *state.Cluster, r *check.Result, seat *Seat, raised map[state.EtcdAlarm]bool) {
	name := seat.Node.Name
	for _, alarm := range alarmCauses {
		active := false
		for candidate := range raised {
			active = active || (candidate.Name == alarm.name && memberID(candidate.MemberID) == seat.id())
		}
		r.SetBool(etcdMemberAlarm, active, name, seat.id(), alarm.name)
		if !active {
			continue
		}
		evidence := []string{"member " + seat.id() + " raised " + alarm.name}
		if seat.status != nil {
			evidence = append(evidence, seat.describeSize())
		}
		r.Report(EtcdAlarm, finding.Labels{Severity: finding.Critical, Cause: alarm.cause, Node: name, Subject: seat.id()},
			etcdTarget(c, seat.Node, seat.id()), check.NoStart, evidence...)
	}
}

// reportStrayAlarm covers an alarm of no watched node, which stops the whole
// cluster all the same. One outlives the member that raised it, and etcd gives
// member 0 for corruption that it can pin on none.
func reportStrayAlarm(c *state.Cluster, r *check.Result, alarm state.EtcdAlarm) {
	id, evidence := "", "etcd raised "+alarm.Name+" without naming a member"
	if alarm.MemberID != 0 {
		id = memberID(alarm.MemberID)
		evidence = "member " + id + " raised " + alarm.Name + ", and is on no node that is watched"
	}
	about := finding.Labels{Severity: finding.Critical, Subject: cmp.Or(id, state.EtcdService)}
	for _, known := range alarmCauses {
		if known.name == alarm.Name {
			about.Cause = known.cause
		}
	}
	r.Set(etcdMemberAlarm, 1, "", id, alarm.Name)
	target := c.WorkingControlPlane(nil).Target()
	f := r.Report(EtcdAlarm, about, target, check.NoStart, evidence)
	// The usual fix would have this node, which may be sound, wiped.
	if about.Cause == etcdCorrupt {
		f.Fix = target.Script(FindCorruptMember...)
	}
}

// alarms also reads them from each status, which works without quorum.
func (s Members) alarms() (raised map[state.EtcdAlarm]bool, known bool) {
	raised = map[state.EtcdAlarm]bool{}
	for _, seat := range s.Seats {
		if seat.status == nil {
			continue
		}
		known = true
		if read := seat.Node.Talos.Etcd.Alarms; read.Fresh() {
			for _, alarm := range read.Data {
				raised[alarm] = true
			}
		}
		for _, text := range seat.status.Errors {
			if match := alarmInStatus.FindStringSubmatch(text); match != nil {
				if id, err := strconv.ParseUint(cmp.Or(match[1], "0"), 10, 64); err == nil {
					raised[state.EtcdAlarm{MemberID: id, Name: match[2]}] = true
				}
			}
		}
	}
	return raised, known
}
