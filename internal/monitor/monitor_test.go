package monitor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func expectMetrics(t *testing.T, report *check.Report, maxFindings int, want string, names ...string) {
	t.Helper()
	var expected strings.Builder
	for _, desc := range ownMetrics {
		fmt.Fprintf(&expected, "# HELP %s %s\n# TYPE %[1]s gauge\n", desc.Name, desc.Help)
	}
	exposed := prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { Expose(metrics, report, config.Thresholds{}, maxFindings) })
	if err := testutil.CollectAndCompare(exposed, strings.NewReader(expected.String()+want), names...); err != nil {
		t.Error(err)
	}
}

func only(names ...string) (chosen []*check.Check) {
	for _, c := range collector.All {
		if strings.Contains(" "+strings.Join(names, " ")+" ", " "+c.Name+" ") {
			chosen = append(chosen, collector.Of(c)...)
		}
	}
	return chosen
}

func TestBlindAndSkippedCollectors(t *testing.T) {
	views := &state.Kubernetes{}
	views.APIServices.SetErr(nil)
	views.RBAC.SetErr(errors.New("Get https://me:hunter2@example.com: forbidden"))
	report := check.Run(state.Join(time.Now(), views, nil, config.Default()), only("etcd", "rbac", "apiservice"))

	expectMetrics(t, report, 10, `
talos_health_collector_success{collector="apiservice"} 1
talos_health_collector_success{collector="rbac"} 0
talos_health_unchecked{collector="rbac",node=""} 1
`, collectorSuccess.Name, uncheckedGauge.Name)
	if u := report.Unchecked; len(u) != 2 || u[0].Skipped || !u[1].Skipped || strings.Contains(u[0].Reason, "hunter2") {
		t.Errorf("unchecked: %+v", u)
	}
}

func TestNamesThatCollideOnceCleanedDoNotFailTheScrape(t *testing.T) {
	views := &state.Kubernetes{}
	views.APIServices = state.Outcome([]*state.APIService{{Name: "a\xff"}, {Name: "a\xfe"}}, nil)
	report := check.Run(state.Join(time.Now(), views, nil, config.Default()), only("apiservice"))
	exposed := prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { Expose(metrics, report, config.Thresholds{}, 10) })
	if got := testutil.CollectAndCount(exposed, "talos_health_apiservice_available"); got != 1 {
		t.Errorf("%d series", got)
	}
}

func TestTheCapLeavesRoomForEveryKindOfFinding(t *testing.T) {
	findings := []finding.Finding{{Labels: finding.Labels{Problem: "rbac_object_missing", Severity: finding.Warning}}}
	for i := range 50 {
		findings = append(findings, finding.Finding{Labels: finding.Labels{Problem: "sandbox_failing", Severity: finding.Critical, Node: fmt.Sprintf("w%02d", i)}})
	}
	expectMetrics(t, &check.Report{Findings: collector.Catalogue.Merge(findings)}, 3, `
talos_health_finding{cause="unknown",culprit="",node="",plugin="",problem="rbac_object_missing",severity="warning",subject=""} 1
talos_health_finding{cause="unknown",culprit="",node="w00",plugin="",problem="sandbox_failing",severity="critical",subject=""} 1
talos_health_finding{cause="unknown",culprit="",node="w01",plugin="",problem="sandbox_failing",severity="critical",subject=""} 1
talos_health_findings_omitted 48
talos_health_findings{severity="critical"} 50
talos_health_findings{severity="warning"} 1
talos_health_findings{severity="info"} 0
`, findingGauge.Name, findingsOmitted.Name, findingsGauge.Name)
}

func TestHintsFollowTalosNodesAndTheirMirrors(t *testing.T) {
	views := &state.Kubernetes{}
	views.Nodes.Data = []*state.KubeNode{{Name: "cp1", TalosVersion: "v1.12.6"}, {Name: "ubuntu"}, {Name: "w1", TalosVersion: "v1.12.6"}}
	views.MirrorPods.Data = []*state.MirrorPod{{Node: "cp1", UID: "a"}}
	views.Nodes.SetErr(nil)
	var cache hintCache
	requests := func() talos.Requests { return cache.requests(views, &check.Report{}) }

	before := requests()
	views.MirrorPods.Data = []*state.MirrorPod{{Node: "cp1", UID: "b"}}
	views.Nodes.SetErr(errors.New("stale"))
	after := requests()
	if len(after.Nodes) != 2 || after.Nodes[0].State == before.Nodes[0].State || after.Nodes[1].State != before.Nodes[1].State || !before.NodesFresh || after.NodesFresh {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

func TestOnlyTheDefaultIntervalGrowsWithTheCluster(t *testing.T) {
	growing, given := Options{Interval: DefaultInterval, IntervalGrows: true}, Options{Interval: time.Second}
	for nodes, want := range map[int]time.Duration{0: 2 * time.Second, 249: 2 * time.Second, 500: 6 * time.Second, 5000: 10 * time.Second} {
		if got := growing.intervalFor(nodes); got != want || given.intervalFor(nodes) != time.Second {
			t.Errorf("for %d nodes: %s, and %s where 1s is given", nodes, got, given.intervalFor(nodes))
		}
	}
}
