package reference

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/notify"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

func TestReferenceIsCurrent(t *testing.T) {
	for file, page := range map[string]string{"metrics.md": Metrics(), "findings.md": Findings()} {
		if err := Compare(filepath.Join("../../docs", file), page, *update); err != nil {
			t.Error(err)
		}
	}
}

func TestCompareNoticesDrift(t *testing.T) {
	file := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(file, []byte("one\r\ntwo\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Compare(file, "one\ntwo\n", false); err != nil {
		t.Errorf("line endings count as drift: %v", err)
	}
	if Compare(file, "one\nthree\n", false) == nil {
		t.Error("a changed line went unnoticed")
	}
}

func TestMetricsFollowTheConventions(t *testing.T) {
	scrapers := []string{"namespace", "pod", "service", "container", "endpoint", "instance", "job", "cluster"}
	descs := slices.Concat(monitor.Metrics(), notify.Metrics, alerting.NewSeries(collector.Checks).Descs())
	for _, c := range collector.All {
		descs = append(descs, check.Gauges(collector.Of(c))...)
	}
	seen := map[string]bool{}
	for _, d := range descs {
		for _, label := range d.Labels {
			if slices.Contains(scrapers, label) {
				t.Errorf("%s has the label %s, which belongs to the scraper", d.Name, label)
			}
		}
		if strings.HasSuffix(d.Name, "_total") != (d.Type == prometheus.CounterValue) {
			t.Errorf("%s: counters, and only they, end in _total", d.Name)
		}
		if seen[d.Name] {
			t.Errorf("%s is described twice", d.Name)
		}
		seen[d.Name] = true
	}
}
