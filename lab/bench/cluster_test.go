package bench

import (
	"math"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// BenchmarkCluster fills one cluster, and takes it from quiet to a CNI outage and back.
func BenchmarkCluster(b *testing.B) {
	s := sheet{b}
	f := startFleet(s, scaled(1000))
	nodes := len(f.Talos.Nodes())
	allReady := exporter.Gauge{Name: "node_ready", Sum: float64(nodes)}

	f.runApps(appsPerNode, func(serial int) bool { return serial%10 == 0 })
	small := f.startExporter(f.Exporter.WithoutTalos())
	smallPeak, smallSeries := small.youngFootprint(allReady)
	small.stop()
	smallPods := f.countPods()
	f.runApps(appsPerNode, func(serial int) bool { return serial%10 != 0 })
	pods := f.countPods()

	theirs := f.startStateMetrics(pods)
	full := f.startWatched(f.Exporter)
	full.awaitChecked(allReady, exporter.Gauge{Name: "apid_up", Sum: float64(nodes)})
	ours := f.startExporter(f.Exporter.WithoutTalos())

	// The two take turns, so that neither scrape waits for the other.
	time.Sleep(time.Until(ours.started.Add(scrapeInterval / 2)))
	stopTheirScrapes := f.poll(theirs.url)
	// The second round of slow reads begins one interval after the first.
	time.Sleep(time.Until(full.started.Add(talos.DefaultInterval)))
	full.resetLoad()
	cpuBefore := cpuTime(full.PID())

	s.heading("Ten times the application pods: %v pods in all against %v", pods, smallPods)
	peak, series := ours.youngFootprint(allReady)
	s.note("peak memory with the fewer", smallPeak, "MiB")
	s.atMost("change in peak memory", 100*math.Abs(peak/smallPeak-1), "%", 10)
	s.atMost("change in series", 100*math.Abs(series/smallSeries-1), "%", 10)

	f.throttled()
	time.Sleep(time.Until(full.since.Add(*window)))

	s.heading("%d nodes and %v pods with Talos, quiet for %s", nodes, pods, time.Since(full.since).Round(time.Second))
	full.reportQuiet(cpuTime(full.PID()) - cpuBefore)

	s.heading("Without Talos, beside a kube-state-metrics cut down to like work")
	theirScrape, ourScrape := percentile(stopTheirScrapes(), 0.5), percentile(ours.stopScrapes(), 0.5)
	s.note("series of kube-state-metrics", float64(theirs.series), "")
	s.note("series", series, "")
	s.note("peak memory of kube-state-metrics", peakMiB(theirs.PID()), "MiB")
	s.note("peak memory", peakMiB(ours.PID()), "MiB")
	s.atLeast("times less memory", peakMiB(theirs.PID())/peakMiB(ours.PID()), "", 10)
	s.note("median scrape of kube-state-metrics", milliseconds(theirScrape), "ms")
	s.note("median scrape", milliseconds(ourScrape), "ms")
	s.atLeast("times faster", float64(theirScrape)/float64(ourScrape), "", 15)
	theirs.Kill()
	ours.stop()

	full.changeToGauge()
	full.slowEtcd()
	full.restartAPIServer()
	full.outage()
}

// youngFootprint is taken at a fixed age, since a peak can only grow.
func (e *subject) youngFootprint(seen exporter.Gauge) (peak, series float64) {
	time.Sleep(time.Until(e.started.Add(2*scrapeInterval + 5*time.Second)))
	e.awaitChecked(seen)
	return peakMiB(e.PID()), float64(len(e.metrics()))
}

func (w *watched) reportQuiet(cpu time.Duration) {
	w.atMost("peak memory", peakMiB(w.PID()), "MiB", 120)
	w.atMost("CPU", 100*cpu.Seconds()/time.Since(w.since).Seconds(), "% core", 5)

	// A node's place in the interval is kept to the second, so a gap can be that much longer.
	const slack = 2 * time.Second
	calls, fewest, longest := w.fleet.Talos.Traffic().Calls, math.MaxInt, time.Duration(0)
	intervals := int((time.Since(w.since) - slack) / talos.DefaultInterval)
	for _, node := range w.fleet.Talos.Nodes() {
		reads := calls[standin.Call{Node: node.Name(), Method: "ServiceList"}]
		fewest, longest = min(fewest, reads.Count), max(longest, reads.LongestGap, time.Since(reads.Last))
	}
	w.atLeast("fewest reads of a node's liveness and services", float64(fewest), "", float64(intervals))
	w.atMost("longest gap between two", longest.Seconds(), "s", (talos.DefaultInterval + slack).Seconds())

	metrics, worker := w.metrics(), w.fleet.workers[0].Name()
	own := 0
	for _, sample := range metrics {
		if string(sample.Metric["node"]) == worker {
			own++
		}
	}
	w.note("services of a worker", float64(len(metrics.Select("service_healthy", exporter.Labels{"node": worker}))), "")
	w.atMost("series of a healthy worker", float64(own), "", 22)
	w.note("series", float64(len(metrics)), "")
	w.atMost("LIST requests", w.lists(), "", 0)
	w.reportLoad(quiet)
}
