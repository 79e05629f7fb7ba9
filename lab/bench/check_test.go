package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// BenchmarkCommands times check and preflight on the lab's five nodes.
func BenchmarkCommands(b *testing.B) {
	s := sheet{b}
	c := must(cluster.Start(b.Context(), cluster.TalosShape))
	defer func() { noError(c.Close()) }()
	options := c.Exporter
	options.DefaultIntervals = true
	slowest := func(runs, exitCode int, command func(context.Context, ...string) (exporter.Result, error), flags ...string) float64 {
		var longest time.Duration
		for range runs {
			result := must(command(b.Context(), flags...))
			longest = max(longest, result.Took)
			if result.ExitCode != exitCode {
				b.Fatalf("want exit code %d, got %s", exitCode, result)
			}
		}
		return longest.Seconds()
	}

	// The first run may have to build the exporter.
	must(options.Check(b.Context()))

	// The exporter's own role may not list budgets.
	operator := options
	operator.Kubeconfig = must(c.WriteKubeconfig("operator", c.EndpointURL(), controlplane.Admin))
	next := version.MustParse(must(c.Client.Discovery().ServerVersion()).GitVersion).Minor() + 1
	s.heading("preflight")
	s.atMost("Healthy, the slowest of 10", slowest(10, 0, operator.Preflight, fmt.Sprintf("--to-kubernetes=v1.%d.0", next), "--to-talos=v1.13.9"), "s", 2)

	s.heading("check")
	s.atMost("Healthy, the slowest of 10", slowest(10, 0, options.Check), "s", 2)
	noError(scenario.NodeDown.Inject(b.Context(), c))
	s.atMost("With a node dead, the slowest of 3", slowest(3, 1, options.Check), "s", 15)
}
