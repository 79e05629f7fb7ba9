package bench

import (
	"context"
	"errors"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// A ceiling bounds the load of a minute, for 1,000 nodes and three API servers.
type ceiling struct {
	// kubeMiB comes on top of one copy of each pod and event that changed.
	kubeRequests, kubeMiB float64
	talosCalls, talosMiB  float64
}

var (
	quiet    = ceiling{kubeRequests: 60, kubeMiB: 5, talosCalls: 7500, talosMiB: 15}
	degraded = ceiling{kubeRequests: 400, kubeMiB: 20, talosCalls: 15_000, talosMiB: 100}
)

// watchFraming allows for what a watch adds to each object.
const watchFraming = 1.1

// watched is an exporter whose load is counted from outside.
type watched struct {
	*subject
	fleet *fleet
	proxy *apiproxy.Proxy

	since   time.Time
	written int64
}

func (f *fleet) startWatched(options exporter.Options) *watched {
	w := &watched{fleet: f, proxy: must(apiproxy.Start(f.ControlPlane))}
	f.Cleanup(func() { _ = w.proxy.Close() })
	options.Kubeconfig = must(w.proxy.Kubeconfig(options.Kubeconfig))
	w.subject = f.startExporter(options)
	return w
}

func (w *watched) resetLoad() {
	w.since, w.written = time.Now(), w.fleet.store.written.Load()
	w.proxy.ResetTraffic()
	if w.Options.Talosconfig != "" {
		w.fleet.Talos.ResetTraffic()
	}
}

// reportLoad gives the load since resetLoad, once that is a minute ago.
func (w *watched) reportLoad(limit ceiling) {
	time.Sleep(time.Until(w.since.Add(time.Minute)))
	minutes, kube := time.Since(w.since).Minutes(), w.proxy.Traffic().Sum(apiproxy.Call{})
	changed := float64(w.fleet.store.written.Load()-w.written) / mebibyte / minutes
	w.atMost("Kubernetes requests", float64(kube.Requests)/minutes, "/min", limit.kubeRequests)
	if changed > 0 {
		w.note("pods and events that changed", changed, "MiB/min")
	}
	w.atMost("Kubernetes responses", float64(kube.Bytes)/mebibyte/minutes, "MiB/min", limit.kubeMiB+changed*watchFraming)
	if w.Options.Talosconfig != "" {
		w.reportTalosLoad(w.fleet.Talos, minutes, limit)
	}
}

func (s sheet) reportTalosLoad(cluster *standin.Cluster, minutes float64, limit ceiling) {
	talos, calls := cluster.Traffic(), 0
	for _, stats := range talos.Calls {
		calls += stats.Count
	}
	s.atMost("Talos calls", float64(calls)/minutes, "/min", limit.talosCalls)
	s.atMost("Talos traffic, both ways", float64(talos.BytesSent+talos.BytesReceived)/mebibyte/minutes, "MiB/min", limit.talosMiB)
}

func (w *watched) lists() float64 {
	return float64(w.proxy.Traffic().Sum(apiproxy.Call{Verb: apiproxy.List}).Requests)
}

// throttled uses an exporter of its own, so that the others stay quiet.
func (f *fleet) throttled() {
	w := f.startWatched(f.Exporter.WithoutTalos())
	defer w.stop()
	w.awaitChecked()

	f.heading("Every watch ended and resumed")
	w.resetLoad()
	w.proxy.EndWatches()
	time.Sleep(5 * time.Second)
	w.awaitChecked()
	f.atLeast("watches opened", float64(w.proxy.Traffic().Sum(apiproxy.Call{Verb: apiproxy.Watch}).Requests), "", 1)
	f.atMost("LIST requests", w.lists(), "", 0)

	f.heading("Every request but the probes answered with 429, and every watch ended")
	w.resetLoad()
	w.proxy.Set(apiproxy.Faults{RetryAfter: time.Second, Only: apiproxy.NotProbes})
	w.proxy.EndWatches()
	w.reportLoad(degraded)

	f.heading("Recovery from the 429s")
	w.resetLoad()
	w.proxy.Set(apiproxy.Faults{})
	w.awaitChecked()
	w.reportLoad(degraded)
}

// slowEtcd stops every member for 0.9 s of each second.
func (w *watched) slowEtcd() {
	w.heading("Slow etcd")
	w.resetLoad()
	members := w.fleet.Etcd.Members()
	for time.Since(w.since) < time.Minute {
		for _, member := range members {
			noError(member.Process().Freeze())
		}
		time.Sleep(900 * time.Millisecond)
		for _, member := range members {
			noError(member.Process().Thaw())
		}
		time.Sleep(100 * time.Millisecond)
	}
	w.reportLoad(degraded)
}

// restartAPIServer also turns the server's streaming lists off, for what follows.
func (w *watched) restartAPIServer() {
	w.heading("The API server restarted")
	relists := func() float64 { return w.metrics().Select("kubernetes_relists_total", nil).Sum() }
	before := relists()
	w.resetLoad()
	noError(w.fleet.APIServer.Start(w.Context(), "--feature-gates=WatchList=false"))
	w.await("the exporter to list again", func(ctx context.Context) error {
		if relists() == before {
			return errors.New("no relist is counted")
		}
		return nil
	})
	w.awaitChecked()
	w.reportLoad(degraded)
	w.note("LIST requests, a page each", w.lists(), "")
	listed := 0
	for call := range w.proxy.Traffic() {
		if call.Verb == apiproxy.List {
			listed++
		}
	}
	w.atLeast("relists counted, against resources listed", relists()-before, "", float64(listed))
}
