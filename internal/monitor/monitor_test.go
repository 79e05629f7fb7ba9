package monitor

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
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

func missingMirror(why finding.Cause) *check.Report {
	return &check.Report{Findings: []finding.Finding{{Labels: finding.Labels{Problem: "mirror_pod_missing", Cause: why, Node: "cp1"}}}}
}

func TestSinceOutlastsALateCauseButNotARecovery(t *testing.T) {
	var h history
	start := time.Now()
	h.fillSince(&check.Report{}, start.Add(-time.Second))
	h.fillSince(missingMirror(finding.Unknown), start)
	late := missingMirror(cause.LimitRange)
	h.fillSince(late, start.Add(time.Minute))
	h.fillSince(&check.Report{}, start.Add(2*time.Minute))
	again := missingMirror(cause.LimitRange)
	h.fillSince(again, start.Add(time.Hour))
	if !late.Findings[0].Since.Equal(start) || !again.Findings[0].Since.Equal(start.Add(time.Hour)) {
		t.Errorf("since %v, then %v", late.Findings[0].Since, again.Findings[0].Since)
	}
}

func unchecked(collector, node string) *check.Report {
	report := &check.Report{}
	for _, c := range only(collector) {
		report.Results = append(report.Results, &check.Result{Check: c, Unchecked: []finding.Unchecked{{Node: node}}})
	}
	return report
}

func TestAFaultIsDatedWhileSomethingElseIsUnchecked(t *testing.T) {
	for _, before := range []*check.Report{unchecked("webhook", ""), unchecked("etcd", "cp1"), unchecked("mirror_pod", "cp2")} {
		var h history
		report := missingMirror(finding.Unknown)
		h.fillSince(before, time.Now())
		if h.fillSince(report, time.Now()); report.Findings[0].Since.IsZero() {
			t.Errorf("undated after %s was unchecked", before.Results[0].Check.Collector)
		}
	}
}

func TestAFaultWhoseStartWasNotSeenIsUndated(t *testing.T) {
	for name, earlier := range map[string][]*check.Report{
		"at the first look":     nil,
		"after being blind":     {{}, unchecked("mirror_pod", "")},
		"on a node that's back": {{}, unchecked("mirror_pod", "cp1")},
	} {
		var h history
		last := missingMirror(finding.Unknown)
		for _, report := range append(earlier, missingMirror(finding.Unknown), last) {
			h.fillSince(report, time.Now())
		}
		if since := last.Findings[0].Since; !since.IsZero() {
			t.Errorf("%s: since %v", name, since)
		}
	}
}

func TestOnlyChangesAreLogged(t *testing.T) {
	var (
		output bytes.Buffer
		log    changeLog
	)
	talosState := func(err error) []check.SourceState {
		return sourceStates(&state.Cluster{Talos: &state.Talos{Freshness: state.Outcome(0, err).Freshness}}, nil)
	}
	starting := &check.Report{Sources: talosState(state.ErrNotRead)}
	fresh := &check.Report{Sources: talosState(nil)}
	broken := missingMirror(finding.Unknown)
	broken.Sources = talosState(errors.New("no endpoint answers"))
	for _, report := range []*check.Report{starting, fresh, broken, broken, fresh} {
		log.update(slog.New(slog.NewTextHandler(&output, nil)), report)
	}
	for _, message := range []string{"New finding", "Cannot read an input", "Finding no longer reported", "Reading an input again"} {
		if strings.Count(output.String(), message) != 1 {
			t.Errorf("%q is not logged once:\n%s", message, &output)
		}
	}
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
