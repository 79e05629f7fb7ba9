package collector

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	alarmCauses = []struct {
		name  string
		cause finding.Cause
	}{{"NOSPACE", finding.EtcdNoSpace}, {"CORRUPT", finding.EtcdCorrupt}}

	alarmInStatus = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)
)

// judgeEtcdStorage covers alarms, size and raft lag.
func judgeEtcdStorage(c *Cluster, r *Result, etcd etcdState) {
	alarms, alarmsKnown := etcd.alarms()
	var clusterIndex uint64
	for _, seat := range etcd.seats {
		if seat.status != nil && seat.member != nil {
			clusterIndex = max(clusterIndex, seat.status.PreviousRaftIndex)
		}
	}
	for _, seat := range etcd.seats {
		if seat.node == nil || seat.node.ignored {
			continue
		}
		if alarmsKnown && seat.id() != "" {
			judgeAlarms(c, r, seat, alarms)
		}
		if seat.status == nil {
			continue
		}
		judgeEtcdSize(c, r, seat, len(alarms) > 0)
		if clusterIndex > 0 && seat.member != nil {
			judgeRaftLag(c, r, seat, clusterIndex)
		}
	}
	for alarm := range alarms {
		if !slices.ContainsFunc(etcd.seats, func(seat *etcdSeat) bool {
			return seat.node != nil && !seat.node.ignored && seat.id() == memberID(alarm.MemberID)
		}) {
			reportStrayAlarm(c, r, alarm)
		}
	}
}

// reportStrayAlarm covers an alarm of no watched node, which stops the whole
// cluster all the same. One outlives the member that raised it, and etcd gives
// member 0 for corruption that it can pin on none.
func reportStrayAlarm(c *Cluster, r *Result, alarm state.EtcdAlarm) {
	id, evidence := "", "etcd raised "+alarm.Name+" without naming a member"
	if alarm.MemberID != 0 {
		id = memberID(alarm.MemberID)
		evidence = "member " + id + " raised " + alarm.Name + ", and is on no node that is watched"
	}
	about := labels{Problem: finding.EtcdAlarm, Severity: finding.Critical, Subject: cmp.Or(id, etcdService)}
	for _, known := range alarmCauses {
		if known.name == alarm.Name {
			about.Cause = known.cause
		}
	}
	r.set(etcdMemberAlarm, 1, "", id, alarm.Name)
	target := c.workingControlPlane(nil).target()
	f := r.report(about, target, noStart, evidence)
	// The usual fix would have this node, which may be sound, wiped.
	if about.Cause == finding.EtcdCorrupt {
		f.Fix = target.Script(finding.FindCorruptMember...)
	}
}

// alarms also reads them from each status, which works without quorum.
func (s etcdState) alarms() (raised map[state.EtcdAlarm]bool, known bool) {
	raised = map[state.EtcdAlarm]bool{}
	for _, seat := range s.seats {
		if seat.status == nil {
			continue
		}
		known = true
		if read := seat.node.talos.Etcd.Alarms; read.Err() == nil {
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

func judgeAlarms(c *Cluster, r *Result, seat *etcdSeat, raised map[state.EtcdAlarm]bool) {
	name := seat.node.name
	for _, alarm := range alarmCauses {
		active := false
		for candidate := range raised {
			active = active || (candidate.Name == alarm.name && memberID(candidate.MemberID) == seat.id())
		}
		r.setBool(etcdMemberAlarm, active, name, seat.id(), alarm.name)
		if !active {
			continue
		}
		evidence := []string{"member " + seat.id() + " raised " + alarm.name}
		if seat.status != nil {
			evidence = append(evidence, seat.describeSize())
		}
		r.report(labels{Problem: finding.EtcdAlarm, Severity: finding.Critical, Cause: alarm.cause, Node: name, Subject: seat.id()},
			c.etcdTarget(seat.node, seat.id()), noStart, evidence...)
	}
}

func judgeEtcdSize(c *Cluster, r *Result, seat *etcdSeat, alarmed bool) {
	n, status := seat.node, seat.status
	r.set(etcdDBSize, float64(status.SizeBytes), n.name, seat.id())
	r.set(etcdDBInUse, float64(status.InUseBytes), n.name, seat.id())
	quota := float64(n.talos.Etcd.QuotaBytes)
	if quota <= 0 {
		return
	}
	r.set(etcdDBQuota, quota, n.name, seat.id())
	limit := quota * c.Config.Thresholds.EtcdSpaceRatio
	if alarmed || float64(status.SizeBytes) < limit {
		return
	}
	// Defragmenting is worth it only if it leaves real room below the limit.
	cause := finding.DataGrowth
	if float64(status.InUseBytes) < limit*0.9 {
		cause = finding.Fragmented
	}
	r.report(labels{Problem: finding.EtcdSpaceLow, Cause: cause, Node: n.name, Subject: seat.id()}, n.target(), noStart, seat.describeSize())
}

func (s *etcdSeat) describeSize() string {
	return fmt.Sprintf("its database is %s, with %s in use; the quota is %s",
		mebibytes(s.status.SizeBytes), mebibytes(s.status.InUseBytes), mebibytes(s.node.talos.Etcd.QuotaBytes))
}

func mebibytes[T int64 | uint64](bytes T) string {
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

func judgeRaftLag(c *Cluster, r *Result, seat *etcdSeat, clusterIndex uint64) {
	lag := clusterIndex - min(seat.status.AppliedIndex, clusterIndex)
	r.set(etcdMemberLag, float64(lag), seat.node.name, seat.id())
	if lag > uint64(c.Config.Thresholds.EtcdRaftLag) && seat.health.running && !seat.learner() {
		r.report(labels{Problem: finding.EtcdMemberLagging, Node: seat.node.name, Subject: seat.id()}, seat.node.target(), noStart,
			fmt.Sprintf("it has applied raft index %d, and another member had %d a poll ago", seat.status.AppliedIndex, clusterIndex))
	}
}
