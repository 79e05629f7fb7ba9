package faults

import (
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "4")
	os.Exit(m.Run())
}

type (
	findings = []finding.Labels
	gauges   = []exporter.Gauge
	labels   = exporter.Labels
)

// small is the cheapest cluster that has both kinds of node.
var small = cluster.Shape{Name: "small", Distribution: cluster.Talos, ControlPlanes: 1, Workers: 2, Discovery: true}

// busyMachine are findings that come true when the tests starve the real etcd.
var busyMachine = findings{{Problem: "etcd_slow"}, {Problem: "etcd_writes_failing", Severity: finding.Info}}

// A lab is a cluster as one test uses it.
type lab struct {
	*cluster.Cluster
	t *testing.T
}

func newLab(t *testing.T, shape cluster.Shape) lab {
	t.Helper()
	c, err := cluster.Start(t.Context(), shape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return lab{c, t}
}

// run lends the cluster to a subtest, which must leave it healthy.
func (l lab) run(name string, test func(lab)) {
	if !l.t.Run(name, func(t *testing.T) { test(lab{l.Cluster, t}) }) {
		l.t.FailNow()
	}
}

func (l lab) must(errs ...error) {
	l.t.Helper()
	if err := errors.Join(errs...); err != nil {
		l.t.Fatal(err)
	}
}

func (l lab) eventually(try func(context.Context) error) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), 90*time.Second)
	defer cancel()
	l.must(process.Poll(ctx, try))
}

func (l lab) setAPID(state standin.APIDState, nodes ...*cluster.Node) {
	l.t.Helper()
	for _, n := range nodes {
		l.must(n.Talos.SetAPID(state))
	}
}

// proxied returns a proxy, and the options of an exporter that goes through it.
func (l lab) proxied() (*apiproxy.Proxy, exporter.Options) {
	l.t.Helper()
	proxy, err := apiproxy.Start(l.ControlPlane)
	l.must(err)
	l.t.Cleanup(func() { _ = proxy.Close() })
	options := l.Exporter
	options.Kubeconfig, err = proxy.Kubeconfig(options.Kubeconfig)
	l.must(err)
	return proxy, options
}

// healthy is all that an exporter with both sources shows of a sound cluster.
func (l lab) healthy() exporter.Want {
	return exporter.Want{Gauges: gauges{
		{Name: "apid_up", Sum: float64(len(l.Nodes()))},
		{Name: "node_ready", Sum: float64(len(l.Nodes()))},
		{Name: "etcd_member_healthy", Sum: float64(len(l.ControlPlanes()))},
		{Name: "apiserver_ready", Sum: float64(len(l.ControlPlanes()))},
		{Name: "rbac_object_missing", Sum: 0},
		{Name: "mirror_pod_mismatch", Sum: 0},
	}}
}

// success wants collector_success at that value, and lets anything go unchecked.
func success(value float64, collectors ...string) exporter.Want {
	want := exporter.Want{Blind: true}
	for _, name := range collectors {
		want.Gauges = append(want.Gauges, exporter.Gauge{Name: "collector_success", Labels: labels{"collector": name}, Sum: value})
	}
	return want
}

// stale wants those inputs blind. A collector is blind as soon as one of its inputs
// is, and its series last until their own watches have ended too.
func stale(inputs ...state.Input) exporter.Want {
	want := exporter.Want{Blind: true}
	for _, input := range inputs {
		want.Gauges = append(want.Gauges, exporter.Gauge{Name: "source_fresh", Labels: labels{"input": string(input)}, Sum: 0})
	}
	return want
}

// A subject is an exporter under test.
type subject struct {
	*exporter.Exporter
	lab lab
	// truths are the patterns of all that it may ever report.
	truths findings
}

// serve starts an exporter and reads its findings until the test ends. The test
// fails if one of them, even for a moment, matches none of truths.
func (l lab) serve(options exporter.Options, truths ...finding.Labels) subject {
	l.t.Helper()
	e, err := exporter.Start(l.t.Context(), options)
	l.must(err)
	s := subject{e, l, slices.Concat(truths, busyMachine)}
	var reading sync.WaitGroup
	reading.Go(func() {
		for ctx := l.t.Context(); ctx.Err() == nil && e.Running(); time.Sleep(200 * time.Millisecond) {
			// Whether it answers at all is for the test to say.
			if report, err := e.Report(ctx); err == nil {
				if err := (exporter.Want{Allowed: s.truths, Blind: true}).Verify(report); err != nil {
					l.t.Errorf("at %s it reported something false:\n%v", time.Now().Format(time.TimeOnly), err)
					return
				}
			}
		}
	})
	l.t.Cleanup(func() {
		reading.Wait()
		if l.t.Failed() {
			l.t.Logf("the exporter's log ends:\n%.6000s", e.Tail(20))
		}
		_ = e.Close()
	})
	return s
}

// settled is serve for an exporter that first finds the cluster healthy.
func (l lab) settled(options exporter.Options, truths ...finding.Labels) subject {
	l.t.Helper()
	s := l.serve(options, append(truths, witness.Findings...)...)
	s.await(l.healthy())
	return s
}

func (s subject) await(want exporter.Want) exporter.Report {
	s.lab.t.Helper()
	report, err := s.Wait(s.lab.t.Context(), want.And(exporter.Want{Allowed: busyMachine}))
	s.lab.must(err)
	return report
}

// awaitAmongTruths is await, with no regard to which other true findings there are.
func (s subject) awaitAmongTruths(want exporter.Want) exporter.Report {
	s.lab.t.Helper()
	return s.await(want.And(exporter.Want{Allowed: s.truths}))
}

// holds insists on want at every moment of a period.
func (s subject) holds(period time.Duration, want exporter.Want) {
	s.lab.t.Helper()
	want = want.And(exporter.Want{Allowed: busyMachine})
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		report, err := s.Report(s.lab.t.Context())
		s.lab.must(err, want.Verify(report))
		metrics := s.scrape()
		for _, gauge := range want.Gauges {
			s.lab.must(gauge.Verify(metrics))
		}
	}
}

func (s subject) scrape() exporter.Metrics {
	s.lab.t.Helper()
	metrics, err := s.Scrape(s.lab.t.Context())
	s.lab.must(err)
	return metrics
}

// lacks insists that the metrics have no series now.
func (s subject) lacks(names ...string) {
	s.lab.t.Helper()
	metrics := s.scrape()
	for _, name := range names {
		if series := metrics.Select(name, nil); len(series) > 0 {
			s.lab.t.Errorf("%s should be absent, and has %v", name, series)
		}
	}
}

// explains insists that the collector gives a reason with these words for what it has not checked.
func (s subject) explains(collector, words string) {
	s.lab.t.Helper()
	s.lab.eventually(func(ctx context.Context) error {
		report, err := s.Report(ctx)
		var reasons []string
		for _, u := range report.Unchecked {
			if u.Collector == collector && strings.Contains(u.Reason, words) {
				return nil
			}
			reasons = append(reasons, u.Collector+": "+u.Reason)
		}
		return errors.Join(err, errors.New("no reason of "+collector+" says "+words+":\n"+strings.Join(reasons, "\n")))
	})
}

// witness is one fault that only Kubernetes shows, and one that only Talos does.
var witness = scenario.WebhookWithoutService.Want.And(scenario.TimeNotSynced.Want)

// recovers shows that the exporter is not merely quiet: it finds the cluster
// healthy, sees new faults through both APIs, and sees them fixed.
func (s subject) recovers() {
	l := s.lab
	l.t.Helper()
	s.await(l.healthy())
	ctx := l.t.Context()
	l.must(scenario.WebhookWithoutService.Inject(ctx, l.Cluster), scenario.TimeNotSynced.Inject(ctx, l.Cluster))
	s.await(witness)
	l.must(scenario.WebhookWithoutService.Fix(ctx, l.Cluster), scenario.TimeNotSynced.Fix(ctx, l.Cluster))
	s.await(l.healthy())
}
