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
	return []*fault{
		flapping(e, scenario.AgentDown, exporter.Labels{"alertname": "TalosCNIAgentDown"}),
		// Earlier faults can leave the kubelet's alert due, which stands for the node's.
		flapping(e, scenario.NodeNotReady, exporter.Labels{"alertname": "TalosNodeNotReady"}, exporter.Labels{"alertname": "TalosServiceUnhealthy", "talos_service": "kubelet"}),
	}
}

// flapping has a fault come and go until one of the alerts stays due for its node in between,
// and then leaves it in place.
func flapping(e *exporter.Exporter, s scenario.Scenario, alerts ...exporter.Labels) *fault {
	f := &fault{Scenario: s}
	f.Name, f.Touches = s.Name+"-flapping", slices.Concat(s.Touches, []string{kubernetesSource})
	f.Inject = func(ctx context.Context, c *cluster.Cluster) error {
		node := s.Want.Findings[0].Node
		var ofNode exporter.Metrics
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
			ofNode = metrics.Select("alert", exporter.Labels{"object_node": node})
			if len(metrics.Select("finding", exporter.Labels{"problem": string(s.Want.Findings[0].Problem), "node": node})) == 0 &&
				slices.ContainsFunc(alerts, func(alert exporter.Labels) bool { return ofNode.Select("alert", alert).Sum() == 1 }) {
				return s.Inject(ctx, c)
			}
		}
		return fmt.Errorf("it came and went for %s, and none of %v stayed due in between; %s has %v", flapBound, alerts, node, ofNode)
	}
	return f
}
