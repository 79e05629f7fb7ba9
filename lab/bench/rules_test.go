package bench

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// BenchmarkRules has three of Prometheus scrape one exporter: with no rules, the
// released ones and today's. They start empty, which flatters the released
// rules, since those read up to a day of each node's series.
func BenchmarkRules(b *testing.B) {
	s := sheet{b}
	f := startFleet(s, scaled(1000))
	nodes := len(f.Talos.Nodes())
	e := f.startExporter(f.Exporter)
	e.awaitChecked(exporter.Gauge{Name: "apid_up", Sum: float64(nodes)})
	e.stopScrapes()

	var stacks []*alerting.Stack
	for _, rules := range []string{filepath.Join(b.TempDir(), "*.yml"), must(filepath.Abs("../release/testdata/released/rules/*.yml")), ""} {
		stack := must(alerting.Start(b.Context(), alerting.Options{Target: e.Address, Speed: alerting.RealTime, Rules: rules}))
		b.Cleanup(func() { _ = stack.Close() })
		stacks = append(stacks, stack)
	}
	measure := func() (released, current float64) {
		const evaluations = 8
		time.Sleep(2 * scrapeInterval)
		var before, share [3]float64
		for i, stack := range stacks {
			before[i] = cpuTime(stack.Prometheus.PID()).Seconds()
		}
		time.Sleep(evaluations * scrapeInterval)
		for i, stack := range stacks {
			share[i] = 100 * (cpuTime(stack.Prometheus.PID()).Seconds() - before[i]) / (evaluations * scrapeInterval).Seconds()
		}
		s.note("CPU of Prometheus with no rules", share[0], "% core")
		s.note("more with the released rules", share[1]-share[0], "% core")
		s.note("more with today's", share[2]-share[0], "% core")
		return share[1] - share[0], share[2] - share[0]
	}

	s.heading("The rules on %d healthy nodes", nodes)
	released, current := measure()
	s.atMost("share of the released rules' cost", 100*current/released, "%", 20)

	s.heading("The rules with flannel down on each, and an alert pending for each")
	f.eachWorker(func(ctx context.Context, worker int) error {
		agent := f.daemonPod(f.flannel, worker)
		agent.Status = *standin.CrashLoopStatus(agent, f.workers[worker].Address(), time.Now())
		return f.store.put(ctx, agent)
	})
	released, current = measure()
	s.note("share of the released rules' cost", 100*current/released, "%")
}
