// Package e2e drives the built exporter against the lab's clusters.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// labsAtOnce does not follow the number of cores, since the tests mostly wait.
const labsAtOnce = 3

// lab is a Talos cluster and two exporters, which live through many tests and
// so must recover from each fault by themselves.
type lab struct {
	*cluster.Cluster
	exporter, withoutTalos *exporter.Exporter
	// spent keeps a lab that is no longer as new from being lent again.
	spent bool
}

var idle = make(chan *lab, labsAtOnce)

func TestMain(m *testing.M) {
	// Set before parsing, so that -parallel on the command line still wins.
	if err := flag.Set("test.parallel", fmt.Sprint(labsAtOnce)); err != nil {
		panic(err)
	}
	code := m.Run()
	close(idle)
	for l := range idle {
		if err := l.close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// healthy is what a Talos lab with no fault shows.
var healthy = exporter.Want{Gauges: []exporter.Gauge{
	{Name: "apid_up", Sum: 5},
	{Name: "etcd_member_healthy", Sum: 3},
	{Name: "etcd_failure_tolerance", Sum: 1},
	{Name: "mirror_pod_mismatch", Sum: 0},
	{Name: "mirror_pod_at_risk", Sum: 0},
	{Name: "rbac_object_missing", Sum: 0},
	{Name: "check_passing", Sum: 16},
}}

// borrow makes the test parallel and lends it a healthy lab. The test fails
// unless both exporters find the lab healthy again when it ends.
func borrow(t *testing.T) *lab {
	t.Helper()
	t.Parallel()
	var l *lab
	select {
	case l = <-idle:
	default:
		l = &lab{}
		if err := l.start(t.Context()); err != nil {
			t.Fatal(errors.Join(err, l.close()))
		}
	}
	t.Cleanup(func() {
		if !t.Failed() {
			if err := l.waitHealthy(context.Background()); err != nil {
				t.Errorf("after the test: %v", err)
			}
		}
		if !t.Failed() && !l.spent {
			select {
			case idle <- l:
				return
			default:
			}
		}
		if err := l.close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

func (l *lab) start(ctx context.Context) (err error) {
	if l.Cluster, err = cluster.Start(ctx, cluster.TalosShape); err != nil {
		return err
	}
	l.Exporter = l.Exporter.WithoutCounters()
	if l.exporter, err = exporter.Start(ctx, l.Exporter); err != nil {
		return err
	}
	if l.withoutTalos, err = exporter.Start(ctx, l.Exporter.WithoutTalos()); err != nil {
		return err
	}
	return l.waitHealthy(ctx)
}

func (l *lab) waitHealthy(ctx context.Context) error {
	if _, err := l.exporter.Wait(ctx, healthy); err != nil {
		return err
	}
	if _, err := l.withoutTalos.Wait(ctx, exporter.Want{}); err != nil {
		return fmt.Errorf("with no talosconfig: %w", err)
	}
	return nil
}

func (l *lab) close() (err error) {
	for _, e := range []*exporter.Exporter{l.exporter, l.withoutTalos} {
		if e != nil {
			err = errors.Join(err, e.Close())
		}
	}
	if l.Cluster != nil {
		err = errors.Join(err, l.Close())
	}
	return err
}

// do runs a scenario's Inject or Fix.
func (l *lab) do(t *testing.T, action scenario.Action) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must(t, action(ctx, l.Cluster))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts an exporter that ends with the test.
func serve(t *testing.T, options exporter.Options) *exporter.Exporter {
	t.Helper()
	e, err := exporter.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

func await(t *testing.T, e *exporter.Exporter, want exporter.Want) exporter.Report {
	t.Helper()
	report, err := e.Wait(t.Context(), want)
	must(t, err)
	return report
}

// awaitSteady outlasts the slowest of the short intervals.
func awaitSteady(t *testing.T, e *exporter.Exporter, want exporter.Want) exporter.Report {
	t.Helper()
	report, err := e.WaitSteady(t.Context(), want, 3*time.Second)
	must(t, err)
	return report
}

func scrape(t *testing.T, e *exporter.Exporter) exporter.Metrics {
	t.Helper()
	metrics, err := e.Scrape(t.Context())
	must(t, err)
	return metrics
}

// check runs the check command, and insists on its exit code.
func check(t *testing.T, options exporter.Options, exitCode int, flags ...string) exporter.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	if !options.DefaultIntervals {
		options = options.With("--check.timeout=1m")
	}
	result, err := options.Check(ctx, flags...)
	must(t, err)
	if result.ExitCode != exitCode {
		t.Fatalf("check %q should exit with %d: %s", flags, exitCode, result)
	}
	return result
}

// checkReports runs the check command, and insists on its findings too.
func checkReports(t *testing.T, options exporter.Options, exitCode int, want exporter.Want) exporter.Report {
	t.Helper()
	report, err := check(t, options, exitCode, "--output=json").Report()
	must(t, err)
	if err := want.Verify(report); err != nil {
		t.Fatalf("check:\n%v", err)
	}
	return report
}
