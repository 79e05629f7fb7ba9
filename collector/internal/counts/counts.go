// Package counts judges the counters that API servers keep of their own work.
package counts

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A counter's rise is lasting once it shows in this many recent samples, and
// over after this many quiet ones. One bad moment, as during an install, is
// neither.
const (
	lastingIntervals = state.LastingSamples - 1
	quietIntervals   = 3
)

// Lasting reports whether the counter keeps rising.
func Lasting(activity state.Activity) bool {
	return activity.Intervals >= lastingIntervals && activity.Quiet < quietIntervals
}

// Ongoing reports whether it has risen lately.
func Ongoing(activity state.Activity) bool {
	return activity.Recent > 0 && activity.Quiet < quietIntervals
}

// Compared returns the API servers' own counts that can be judged.
func Compared(c *state.Cluster, r *check.Result, what string) []*state.APIServerMetrics {
	if !c.Fresh(state.APIServerCounts) {
		return nil
	}
	var usable []*state.APIServerMetrics
	waiting := len(c.Kube.APIServerCounts.Data) == 0
	for _, server := range c.Kube.APIServerCounts.Data {
		switch {
		case server.Node != "" && c.Config.Ignore.Nodes.Match(server.Node):
		case server.Err != nil:
			r.Uncheck(server.Node, what+": "+server.Err.Error())
		case server.Compared:
			usable = append(usable, server)
		default:
			waiting = true
		}
	}
	if waiting {
		r.Skip("", what+": it takes two samples of the API server's metrics")
	}
	return usable
}

// Sampled is an alert's Judged: a new process needs several samples to see a lasting rise again.
func Sampled(c *state.Cluster, hadInputs bool) bool {
	servers := c.Kube.APIServerCounts.Data
	return hadInputs && (len(servers) == 0 || slices.ContainsFunc(servers, func(s *state.APIServerMetrics) bool { return s.Reads >= state.MetricsWindow }))
}
