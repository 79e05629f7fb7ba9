package bench

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// BenchmarkFailingServices crashes the kubelet of every worker, each with more log than is read.
func BenchmarkFailingServices(b *testing.B) {
	s, nodes := sheet{b}, scaled(1000)
	cluster := s.startTalos(nodes)
	e := s.startPolling(cluster)
	time.Sleep(scrapeInterval)
	e.await("every node to be read", func(ctx context.Context) error {
		return exporter.Gauge{Name: "apid_up", Sum: float64(nodes)}.Verify(e.metrics())
	})
	time.Sleep(scrapeInterval)

	run := append(slices.Repeat([]standin.KubeletLine{{Message: strings.Repeat("Starting one of the managers. ", 6)}}, 39), standin.KubeletLine{
		Message: "command failed", Err: "failed to validate kubelet configuration, error: invalid configuration: maxPods must not be a negative number",
	})
	for _, n := range cluster.Nodes()[1:] {
		n.LogKubelet(slices.Repeat(run, 8)...)
	}
	cluster.ResetTraffic()
	for _, n := range cluster.Nodes()[1:] {
		n.SetService("kubelet", standin.Service{
			State: standin.StateWaiting, Health: standin.Unhealthy, Message: `Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1`,
		})
	}
	for minute := 1; minute <= 3; minute++ {
		s.heading("Minute %d of a kubelet that crashes on each of %d workers", minute, nodes-1)
		cpu := cpuTime(e.PID())
		time.Sleep(time.Minute)
		s.reportTalosLoad(cluster, 1, degraded)
		cluster.ResetTraffic()
		s.note("CPU", 100*(cpuTime(e.PID())-cpu).Seconds()/60, "% core")
	}
	explained := 0
	for _, f := range must(e.Report(b.Context())).Findings {
		if f.Cause == cause.ConfigInvalid {
			explained++
		}
	}
	s.atLeast("workers with their cause", float64(explained), "", float64(nodes-1))
	s.atMost("peak memory", peakMiB(e.PID()), "MiB", outageMiB)
}
