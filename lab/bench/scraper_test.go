package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const scrapeInterval = 15 * time.Second

// fetch asks as Prometheus does, and reads to the last byte without parsing.
func fetch(ctx context.Context, url string, body io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// The transport asks for gzip, and undoes it.
	request.Header.Set("Accept", "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	_, err = io.Copy(body, response.Body)
	return err
}

// poll fetches a URL at the scrape interval, until stop says how long each took.
func (s sheet) poll(url string) (stop func() []time.Duration) {
	ctx, cancel := context.WithCancel(s.Context())
	var (
		took    []time.Duration
		polling sync.WaitGroup
	)
	polling.Go(func() {
		for ticks := time.Tick(scrapeInterval); ; {
			asked := time.Now()
			if err := fetch(ctx, url, io.Discard); err == nil {
				took = append(took, time.Since(asked))
			} else if ctx.Err() == nil {
				s.Error(err)
			}
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	})
	stop = func() []time.Duration {
		cancel()
		polling.Wait()
		return took
	}
	s.Cleanup(func() { stop() })
	return stop
}

// subject is an exporter with its default intervals, which is being scraped.
type subject struct {
	sheet
	*exporter.Exporter
	started     time.Time
	stopScrapes func() []time.Duration
}

func (s sheet) startExporter(options exporter.Options) *subject {
	options.DefaultIntervals = true
	e := &subject{sheet: s, started: time.Now(), Exporter: must(exporter.Start(s.Context(), options))}
	s.Cleanup(func() { _ = e.Close() })
	e.stopScrapes = s.poll(e.URL("/metrics"))
	return e
}

func (e *subject) stop() {
	e.stopScrapes()
	e.Kill()
}

func (e *subject) metrics() exporter.Metrics { return must(e.Scrape(e.Context())) }

// awaitChecked returns once nothing is unchecked, and the gauges are as given.
func (e *subject) awaitChecked(gauges ...exporter.Gauge) {
	e.Helper()
	e.await("the exporter to see everything", func(ctx context.Context) error {
		metrics, err := e.Scrape(ctx)
		if err != nil {
			return err
		}
		if unchecked := metrics.Select("unchecked", nil); len(unchecked) > 0 {
			return fmt.Errorf("%d unchecked, such as %s", len(unchecked), unchecked[0])
		}
		for _, gauge := range gauges {
			if sum := metrics.Select(gauge.Name, gauge.Labels).Sum(); sum != gauge.Sum {
				return fmt.Errorf("%s adds up to %v, not %v", gauge.Name, sum, gauge.Sum)
			}
		}
		return nil
	})
}

// nearestAlertsNeed is what kube-prometheus-stack's alerts on nodes, pods and
// DaemonSets read, where they cover faults that the exporter also reports.
var nearestAlertsNeed = []string{
	// KubeNodeNotReady, KubeNodeUnreachable, KubeNodeReadinessFlapping and KubeNodePressure
	"kube_node_status_condition", "kube_node_spec_taint", "kube_node_spec_unschedulable",
	// KubePodNotReady, KubePodCrashLooping and KubeContainerWaiting
	"kube_pod_status_phase", "kube_pod_owner", "kube_pod_container_status_waiting_reason",
	// KubeDaemonSetRolloutStuck and KubeDaemonSetNotScheduled
	"kube_daemonset_status_desired_number_scheduled", "kube_daemonset_status_current_number_scheduled",
	"kube_daemonset_status_updated_number_scheduled", "kube_daemonset_status_number_available", "kube_daemonset_status_number_misscheduled",
}

// stateMetrics is kube-state-metrics, cut down to the work that is most like the exporter's.
type stateMetrics struct {
	*process.Process
	url    string
	series int
}

// startStateMetrics returns once every pod is in a scrape.
func (f *fleet) startStateMetrics(pods float64) *stateMetrics {
	host := f.Network.Addr(100).String()
	command := exec.Command(must(programs.KubeStateMetrics.Path(f.Context())), "--kubeconfig="+f.AdminKubeconfig, "--host="+host, "--telemetry-host="+host,
		"--resources=nodes,pods,daemonsets", "--metric-allowlist="+strings.Join(nearestAlertsNeed, ","))
	k := &stateMetrics{Process: must(f.Group.Start("kube-state-metrics", command)), url: "http://" + host + ":8080/metrics"}
	var body bytes.Buffer
	f.await("kube-state-metrics", func(ctx context.Context) error {
		body.Reset()
		if err := fetch(ctx, k.url, &body); err != nil {
			return fmt.Errorf("%w; its log ends:\n%s", err, k.Tail(5))
		}
		if seen := bytes.Count(body.Bytes(), []byte("\nkube_pod_owner{")); float64(seen) != pods {
			return fmt.Errorf("it has %d pods of %v", seen, pods)
		}
		return nil
	})
	for line := range strings.Lines(body.String()) {
		if line[0] != '#' {
			k.series++
		}
	}
	return k
}
