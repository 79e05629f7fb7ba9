package etcd

import (
	"fmt"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/counts"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var writesCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.APIServers, state.APIServerCounts},
	Uses:      []state.Input{state.Nodes, state.Services},
	Gauges:    []*metric.Desc{etcdWrites, etcdSlowWrites, etcdFailedWrites, etcdWritesSlow, etcdWritesFailing},
	Problems:  []*check.Problem{EtcdWritesFailing, EtcdSlow},
	Judge:     judgeEtcdWrites,

	Alerts: []check.Alert{{
		Name:        "TalosEtcdWritesFailing",
		Summary:     "Writes to etcd keep failing.",
		Description: "API servers' writes to etcd keep failing.",
		Lists:       check.BySubject("API servers"),
		Problems:    []*check.Problem{EtcdWritesFailing},
		For:         5 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.EtcdMemberDown, check.EtcdNotJoined},
		Judged:      counts.Sampled,
		Guide: check.Guide{
			Meaning: "An API server's own metrics show writes to etcd failing again and again. A single failure does not count.",
			Fix:     "Fix what etcd's log names. If one API server alone is affected, start with the member on its node.",
			Proof:   finding.Step{Say: "The counts stand still between two runs, a minute apart.", Run: "kubectl get --raw /metrics | grep ^etcd_request_errors_total"},
		},
	}, {
		Name:        "TalosEtcdSlow",
		Summary:     "Writes to etcd are slow.",
		Description: "API servers' writes to etcd keep being slow.",
		Lists:       check.BySubject("API servers"),
		Problems:    []*check.Problem{EtcdSlow},
		For:         5 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.EtcdMemberDown, check.EtcdNotJoined, {Alert: "TalosEtcdWritesFailing"}},
		Judged:      counts.Sampled,
		Guide: check.Guide{
			Meaning: "An API server's own metrics show slow writes to etcd again and again. A single slow write does not count.",
			Fix:     "Keep storage systems, logs and image pulls off the disk that etcd uses, or move etcd to a faster one.",
			Proof:   finding.Step{Say: "No finding says that writes are slow. That takes a few minutes of quick ones.", Run: "talos-health-exporter check"},
		},
	}},
}

var (
	apiServerLabels   = []string{"node", "address"}
	etcdWrites        = metric.Counter("apiserver_etcd_writes_total", "The instance's writes to etcd, as of the last read of its metrics.", apiServerLabels...)
	etcdSlowWrites    = metric.Counter("apiserver_etcd_slow_writes_total", "Those writes that took longer than the slow-write threshold.", apiServerLabels...)
	etcdFailedWrites  = metric.Counter("apiserver_etcd_failed_writes_total", "Those writes that failed.", apiServerLabels...)
	etcdWritesSlow    = metric.Gauge("apiserver_etcd_slow", "1 when slow writes keep occurring: in at least 3 of the last 10 samples, and in one of the last 3.", apiServerLabels...)
	etcdWritesFailing = metric.Gauge("apiserver_etcd_failing", "1 when failed writes keep occurring, judged as slow ones are.", apiServerLabels...)
)

var EtcdWritesFailing = &check.Problem{
	ID:     "etcd_writes_failing",
	Title:  "An API server's writes to etcd fail",
	Impact: "Some changes are refused, and controllers can lose their leases.",
	Steps:  troubledEtcdWrites,
}

var EtcdSlow = &check.Problem{
	ID:     "etcd_slow",
	Title:  "Writes to etcd are slow",
	Impact: "Every change waits, and leaders can lose their leases. The API server's readiness checks do not notice.",
	Steps:  troubledEtcdWrites,
	Family: cause.EtcdMessage, Only: []finding.Cause{cause.EtcdDiskSlow},
	Explains: []check.Link{{
		Effects: []finding.Problem{"lease_flapping", "static_pod_not_running"}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Severity != finding.Info && (effect.Problem == "lease_flapping" || effect.Cause == cause.LeaderElectionLost || effect.Cause == cause.EtcdDiskSlow)
		},
	}},
}

var troubledEtcdWrites = []finding.Step{
	{Say: "Look for slow disk syncs, elections and lost peers in the log of etcd.", Run: "talosctl -n {address} logs etcd --tail 2000 | grep -E 'slow fdatasync|took too long|elected|lost|space'"},
	{Say: "Where etcd is a static pod, look there.", Run: "kubectl -n kube-system logs -l component=etcd --tail 2000 --prefix | grep -E 'slow fdatasync|took too long|elected|lost|space'"},
	{Say: "Slow syncs mean that the disk is too slow or shared with a busy workload. Elections mean that the network or the CPU is."},
}

func judgeEtcdWrites(c *state.Cluster, r *check.Result) {
	for _, server := range counts.Compared(c, r, "slow and failing etcd writes") {
		r.Set(etcdWrites, server.EtcdWrites.Total, server.Node, server.Address)
		r.Set(etcdSlowWrites, server.SlowEtcdWrites.Total, server.Node, server.Address)
		r.Set(etcdFailedWrites, server.FailedEtcdWrites.Total, server.Node, server.Address)
		r.SetBool(etcdWritesSlow, counts.Lasting(server.SlowEtcdWrites), server.Node, server.Address)
		r.SetBool(etcdWritesFailing, counts.Lasting(server.FailedEtcdWrites), server.Node, server.Address)

		reportWrites := func(problem *check.Problem, activity state.Activity, what string) {
			about := finding.Labels{Severity: finding.Info, Node: server.Node, Subject: server.Address}
			if counts.Lasting(activity) {
				about.Severity = finding.Warning
			}
			n, logged := c.Node(server.Node), ""
			if problem == EtcdSlow && about.Severity == finding.Warning {
				if member, sync := running.SlowDisk(c, r, n); member != nil {
					about.Cause, n, logged = cause.EtcdDiskSlow, member, "etcd on "+member.Name+": "+sync.Message
				}
			}
			f := r.Report(problem, about, n.Target(), activity.Since, fmt.Sprintf("%d of %d recent writes %s, in %d of the last %d samples",
				activity.Recent, max(server.EtcdWrites.Recent, activity.Recent), what, activity.Intervals, state.MetricsWindow), logged)
			f.Count, f.Undated = activity.Recent, activity.Since.IsZero()
		}
		if server.SlowEtcdWrites.Recent > 0 {
			reportWrites(EtcdSlow, server.SlowEtcdWrites, "took over "+server.SlowWrite.String())
		}
		// A lone failure is ordinary: a client that hangs up causes one.
		if counts.Lasting(server.FailedEtcdWrites) {
			reportWrites(EtcdWritesFailing, server.FailedEtcdWrites, "failed")
		}
	}
}
