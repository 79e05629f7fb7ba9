package etcd

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var spaceCheck = &check.Check{
	Collector: "etcd",
	Needs:     []state.Input{state.Services, state.EtcdMembers},
	Uses:      []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{etcdDBSize, etcdDBInUse, etcdDBQuota},
	Problems:  []*check.Problem{EtcdSpaceLow},
	Judge:     judgeSpace,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdSpaceLow",
		Summary:     "etcd is close to its quota.",
		Description: "etcd's database takes most of its quota.",
		Next:        "talosctl -n {address} etcd status",
		When:        inService,
		For:         10 * time.Minute,
		MutedBy:     check.EtcdOutage,
		Judged:      answers,
		Guide: check.Guide{
			Meaning: "A member's database file has reached `thresholds.etcd_space_ratio` of its quota, by default 80%. The quota counts the whole file, with its free pages.",
			Fix:     "Make room before the quota is reached: after that, nothing can be written until the alarm is disarmed.",
			Proof:   finding.Step{Say: "Each member's database is well below its quota, which is 2 GiB by default.", Run: "talosctl -n {address} etcd status"},
		},
	}},
}

var (
	etcdDBSize  = metric.Gauge("etcd_db_size_bytes", "Size of the member's database file, which the quota limits.", etcdMemberLabels...)
	etcdDBInUse = metric.Gauge("etcd_db_in_use_bytes", "Part of the member's database file that holds data.", etcdMemberLabels...)
	etcdDBQuota = metric.Gauge("etcd_db_quota_bytes", "The member's quota.", etcdMemberLabels...)
)

const (
	fragmented finding.Cause = "fragmented"
	dataGrowth finding.Cause = "data_growth"
)

var EtcdSpaceLow = &check.Problem{
	ID:       "etcd_space_low",
	Predicts: true,
	Title:    "etcd is close to its quota",
	Impact:   "At the quota, etcd refuses every write in the cluster.",
	Steps:    []finding.Step{readEtcdStatus},
	Causes: []finding.CauseEntry{
		{Cause: fragmented, Meaning: "Much of the file is free pages, which only a defragmentation gives back.", Steps: []finding.Step{defragment}},
		{Cause: dataGrowth, Meaning: "The data itself nearly fills the quota, so defragmenting gains little.", Steps: []finding.Step{countStoredObjects, raiseQuota}},
	},
}

var countStoredObjects = finding.Step{
	Say: "See which kind of object takes the room.",
	Run: "kubectl get --raw /metrics | grep -E '^apiserver_(storage|resource)_objects' | sort -k2 -gr | head",
}

func judgeSpace(c *state.Cluster, r *check.Result) {
	etcd := Join(c)
	alarms, _ := etcd.alarms()
	for _, seat := range etcd.watched() {
		if seat.status != nil {
			judgeEtcdSize(c, r, seat, len(alarms) > 0)
		}
	}
}

func judgeEtcdSize(c *state.Cluster, r *check.Result, seat *Seat, alarmed bool) {
	n, status := seat.Node, seat.status
	r.Set(etcdDBSize, float64(status.SizeBytes), n.Name, seat.id())
	r.Set(etcdDBInUse, float64(status.InUseBytes), n.Name, seat.id())
	quota := float64(n.Talos.Etcd.QuotaBytes)
	if quota <= 0 {
		return
	}
	r.Set(etcdDBQuota, quota, n.Name, seat.id())
	limit := quota * c.Config.Thresholds.EtcdSpaceRatio
	if alarmed || float64(status.SizeBytes) < limit {
		return
	}
	// Defragmenting is worth it only if it leaves real room below the limit.
	why := dataGrowth
	if float64(status.InUseBytes) < limit*0.9 {
		why = fragmented
	}
	r.Report(EtcdSpaceLow, finding.Labels{Cause: why, Node: n.Name, Subject: seat.id()}, n.Target(), check.NoStart, seat.describeSize())
}

func (s *Seat) describeSize() string {
	return fmt.Sprintf("its database is %s, with %s in use; the quota is %s",
		check.Mebibytes(s.status.SizeBytes), check.Mebibytes(s.status.InUseBytes), check.Mebibytes(s.Node.Talos.Etcd.QuotaBytes))
}
