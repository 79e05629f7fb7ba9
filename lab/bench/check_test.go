package bench

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// BenchmarkCheck times the check command on the lab's five nodes.
func BenchmarkCheck(b *testing.B) {
	s := sheet{b}
	c := must(cluster.Start(b.Context(), cluster.TalosShape))
	defer func() { noError(c.Close()) }()
	options := c.Exporter
	options.DefaultIntervals = true
	slowest := func(runs, exitCode int) float64 {
		var longest time.Duration
		for range runs {
			result := must(options.Check(b.Context()))
			longest = max(longest, result.Took)
			if result.ExitCode != exitCode {
				b.Fatalf("check gave %+v, want exit code %d", result, exitCode)
			}
		}
		return longest.Seconds()
	}

	// The first run may have to build the exporter.
	must(options.Check(b.Context()))
	s.heading("check")
	s.atMost("Healthy, the slowest of 10", slowest(10, 0), "s", 2)
	noError(scenario.NodeDown.Inject(b.Context(), c))
	s.atMost("With a node dead, the slowest of 3", slowest(3, 1), "s", 15)
}
