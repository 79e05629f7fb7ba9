package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// flapBound outlasts the two minutes for which a node that was down stays muted,
// and the minute after a mute, in which a brief fault is put down to its reason.
const flapBound = 4 * time.Minute

func flappingFaults(e *exporter.Exporter) []*fault {
	return []*fault{flapping(e, scenario.AgentDown, "TalosCNIAgentDown"), flapping(e, scenario.NodeNotReady, "TalosNodeNotReady")}
}

// flapping has a fault come and go until its alert stays due in between, and then leaves it in place.
func flapping(e *exporter.Exporter, s scenario.Scenario, alert string) *fault {
	f := &fault{Scenario: s}
	f.Name, f.Touches = s.Name+"-flapping", slices.Concat(s.Touches, []string{kubernetesSource})
	f.Inject = func(ctx context.Context, c *cluster.Cluster) error {
		for began := time.Now(); time.Since(began) < flapBound; {
			if err := s.Inject(ctx, c); err != nil {
				return err
			}
			sleep(ctx, 2*time.Second)
			if err := s.Fix(ctx, c); err != nil {
				return err
			}
			sleep(ctx, 2*time.Second)
			metrics, err := e.Scrape(ctx)
			if err != nil {
				return err
			}
			node := s.Want.Findings[0].Node
			if len(metrics.Select("finding", exporter.Labels{"problem": string(s.Want.Findings[0].Problem), "node": node})) == 0 &&
				metrics.Select("alert", exporter.Labels{"alertname": alert, "object_node": node}).Sum() == 1 {
				return s.Inject(ctx, c)
			}
		}
		return fmt.Errorf("it came and went for %s, and %s never stayed due in between", flapBound, alert)
	}
	return f
}
