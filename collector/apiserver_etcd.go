package collector

import (
	"fmt"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A counter's rise is lasting once it shows in this many recent samples, and
// over after this many quiet ones. One bad moment, as during an install, is
// neither.
const (
	lastingIntervals = 3
	quietIntervals   = 3
)

func lasting(activity state.Activity) bool {
	return activity.Intervals >= lastingIntervals && activity.Quiet < quietIntervals
}

// comparedMetrics returns the API servers' own counts that can be judged.
func comparedMetrics(c *Cluster, r *Result, what string) []*state.APIServerMetrics {
	if !r.seeKube(c, state.APIServerCounts) {
		return nil
	}
	var usable []*state.APIServerMetrics
	waiting := len(c.Kube.APIServerCounts.Data) == 0
	for _, server := range c.Kube.APIServerCounts.Data {
		switch {
		case server.Node != "" && c.Config.Ignore.Nodes.Match(server.Node):
		case server.Err != nil:
			r.uncheck(server.Node, what+": "+server.Err.Error())
		case server.Compared:
			usable = append(usable, server)
		default:
			waiting = true
		}
	}
	if waiting {
		r.skip("", what+": it takes two samples of the API server's metrics")
	}
	return usable
}

func judgeEtcdWrites(c *Cluster, r *Result) {
	for _, server := range comparedMetrics(c, r, "slow and failing etcd writes") {
		r.set(etcdWrites, server.EtcdWrites.Total, server.Node, server.Address)
		r.set(etcdSlowWrites, server.SlowEtcdWrites.Total, server.Node, server.Address)
		r.set(etcdFailedWrites, server.FailedEtcdWrites.Total, server.Node, server.Address)
		r.setBool(etcdWritesSlow, lasting(server.SlowEtcdWrites), server.Node, server.Address)
		r.setBool(etcdWritesFailing, lasting(server.FailedEtcdWrites), server.Node, server.Address)

		reportWrites := func(problem finding.Problem, activity state.Activity, what string) {
			about := labels{Problem: problem, Severity: finding.Info, Node: server.Node, Subject: server.Address}
			if lasting(activity) {
				about.Severity = finding.Warning
			}
			r.report(about, c.node(server.Node).target(), activity.Since, fmt.Sprintf("%d of %d recent writes %s, in %d of the last %d samples",
				activity.Recent, max(server.EtcdWrites.Recent, activity.Recent), what, activity.Intervals, state.MetricsWindow)).Count = activity.Recent
		}
		if server.SlowEtcdWrites.Recent > 0 {
			reportWrites(finding.EtcdSlow, server.SlowEtcdWrites, "took over "+server.SlowWrite.String())
		}
		// A lone failure is ordinary: a client that hangs up causes one.
		if lasting(server.FailedEtcdWrites) {
			reportWrites(finding.EtcdWritesFailing, server.FailedEtcdWrites, "failed")
		}
	}
}
