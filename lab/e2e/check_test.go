package e2e

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

var (
	pageEntry = regexp.MustCompile(`data-problem="(\w+)"`)
	textEntry = regexp.MustCompile(`(?m)^(?:CRITICAL|WARNING|INFO) .*\((\w+)\)$`)
)

// problemsIn lists, in order, the problem of each entry of a page or a text report.
func problemsIn(text string, entry *regexp.Regexp) (problems []finding.Problem) {
	for _, match := range entry.FindAllStringSubmatch(text, -1) {
		problems = append(problems, finding.Problem(match[1]))
	}
	return problems
}

func labelsOf(report exporter.Report) (labels []finding.Labels) {
	for _, f := range report.Findings {
		labels = append(labels, f.Labels)
	}
	return labels
}

func TestFiveFaultsAtOnce(t *testing.T) {
	l := borrow(t)
	faults := []scenario.Scenario{
		scenario.EtcdMemberDown, scenario.SchedulerCrashLoop, scenario.WebhookWithoutService, scenario.TimeNotSynced, scenario.OrphanedMirror,
	}
	var want exporter.Want
	for _, s := range faults {
		l.do(t, s.Inject)
		want = want.And(s.Want)
	}
	served := labelsOf(await(t, l.exporter, want))
	if len(served) != len(faults) {
		t.Fatalf("%d findings, want one for each of %d faults: %v", len(served), len(faults), served)
	}
	var problems []finding.Problem
	for _, labels := range served {
		problems = append(problems, labels.Problem)
	}

	exported := scrape(t, l.exporter).Findings()
	slices.SortFunc(exported, collector.Catalogue.Compare)
	page, err := l.exporter.Get(t.Context(), "/")
	must(t, err)
	text := check(t, l.Exporter, 1).Stdout
	for view, diff := range map[string]string{
		"/metrics":            cmp.Diff(served, exported),
		"check --output json": cmp.Diff(served, labelsOf(checkReports(t, l.Exporter, 1, want))),
		"the page":            cmp.Diff(problems, problemsIn(page, pageEntry)),
		"check":               cmp.Diff(problems, problemsIn(text, textEntry)),
	} {
		if diff != "" {
			t.Errorf("%s differs from /api/v1/findings (-api +it):\n%s", view, diff)
		}
	}
	if strings.Contains(text, "\x1b") {
		t.Error("check writes colour into a pipe")
	}
	for _, s := range faults {
		l.do(t, s.Fix)
	}
}

func TestCheckExitCodes(t *testing.T) {
	l := borrow(t)
	check(t, l.Exporter, 0)

	blind := l.Exporter
	blind.Talosconfig = l.Group.Path("absent.talosconfig")
	check(t, blind, 2)

	l.do(t, scenario.LimitRangeAtRisk.Inject)
	await(t, l.exporter, scenario.LimitRangeAtRisk.Want)
	text := check(t, l.Exporter, 1).Stdout
	if got := problemsIn(text, textEntry); len(got) != 1 {
		t.Errorf("one cause on three nodes is %d entries, want 1:\n%s", len(got), text)
	}
	if !strings.Contains(text, "\nkubectl --kubeconfig "+l.Exporter.Kubeconfig+" ") {
		t.Errorf("a flag chose the cluster, and the fix does not carry it:\n%s", text)
	}
	check(t, l.Exporter, 0, "--fail-on=critical")
	// A finding outranks blindness, and blindness a finding that does not count.
	check(t, blind, 1)
	check(t, blind, 2, "--fail-on=critical")
	l.do(t, scenario.LimitRangeAtRisk.Fix)
}

func TestCheckWait(t *testing.T) {
	l := borrow(t)
	l.do(t, scenario.TimeNotSynced.Inject)
	if result := check(t, l.Exporter, 1, "--wait=2s"); result.Took < 2*time.Second || !strings.Contains(result.Stdout, string("time_not_synced")) {
		t.Errorf("a wait that runs out should take its time, and then report: %s", result)
	}

	gate, err := l.Exporter.StartCheck(l.Group, "--wait=3m")
	must(t, err)
	must(t, gate.WaitReady(t.Context(), func(context.Context) error {
		if !strings.Contains(gate.Log(), "Waiting") {
			return errors.New("it shows no progress")
		}
		return nil
	}))
	l.do(t, scenario.TimeNotSynced.Fix)
	if code := gate.Wait(); code != 0 {
		t.Errorf("the fault was fixed during the wait, and check exited with %d:\n%s", code, gate.Log())
	}
}

func TestCheckWaitJudgesWebhookCalls(t *testing.T) {
	l := borrow(t)
	l.do(t, scenario.WebhookFailingOpen.Inject)
	check(t, l.Exporter, 0)
	options := l.Exporter
	options.Flags = []string{"--kube.metrics-interval=1s"}
	if result := check(t, options, 1, "--wait=20s"); !strings.Contains(result.Stdout, "(webhook_failing)") {
		t.Errorf("only the API server's counters show it, and a wait should read them: %s", result)
	}
	l.do(t, scenario.WebhookFailingOpen.Fix)
}

// TestCheckWithADeadNode uses the default timeouts, against calls that hang for 20 s.
func TestCheckWithADeadNode(t *testing.T) {
	l := borrow(t)
	options := l.Exporter
	options.DefaultIntervals = true
	l.do(t, scenario.NodeDown.Inject)
	checkReports(t, options, 1, scenario.NodeDown.Want)
	l.do(t, scenario.NodeDown.Fix)
}

// TestCheckWhenTheDeadNodeIsTheWayIn has the first Talos endpoint and the
// kubeconfig's server on one machine, which hangs.
func TestCheckWhenTheDeadNodeIsTheWayIn(t *testing.T) {
	l := borrow(t)
	l.spent = true
	options, cp1 := l.Exporter, l.Node("cp1")
	options.DefaultIntervals = true
	// It accepts connections, and says nothing.
	silent, err := net.Listen("tcp", net.JoinHostPort(cp1.Address.String(), "0"))
	must(t, err)
	defer silent.Close()
	options.Kubeconfig, err = l.WriteKubeconfig("dead", "https://"+silent.Addr().String(), controlplane.Exporter)
	must(t, err)
	must(t, cp1.PowerOff(t.Context()))

	result := check(t, options, 1, "--output=json")
	report, err := result.Report()
	must(t, err)
	t.Log(result.Took)
	if !slices.ContainsFunc(report.Findings, func(f finding.Finding) bool {
		return f.Problem == "apid_down" && f.Node == "cp1" && f.Cause == "node_down"
	}) {
		t.Errorf("cp1 is not named as down: %s", result)
	}
	for _, entry := range report.Unchecked {
		if entry.Node != "cp1" && !entry.Skipped {
			t.Errorf("unchecked: %+v", entry)
		}
	}
	must(t, cp1.PowerOn(t.Context()))
}

func TestCheckWithQuorumAlreadyLost(t *testing.T) {
	l := borrow(t)
	l.spent = true
	options, lost := l.Exporter, l.ControlPlanes()[1:]
	options.DefaultIntervals = true
	for _, n := range lost {
		must(t, n.PowerOff(t.Context()))
	}
	await(t, l.exporter, exporter.Want{Findings: []finding.Labels{{Problem: "etcd_quorum_lost"}}, Allowed: []finding.Labels{{}}, Blind: true})

	text := check(t, options, 1).Stdout
	_, entry, _ := strings.Cut(text, "(etcd_quorum_lost)")
	entry, _, _ = strings.Cut(entry, "\nWARNING")
	if !strings.Contains(entry, "2 of 3 voters") || !strings.Contains(entry, "-n "+lost[0].Address.String()+" service etcd") {
		t.Errorf("want the dead voters counted, and the fix aimed at one:\n%s", text)
	}
	for _, n := range lost {
		must(t, n.PowerOn(t.Context()))
	}
}

// TestCheckWaitsForTheLogsThatItAsksFor gives a process that knows nothing one look.
func TestCheckWaitsForTheLogsThatItAsksFor(t *testing.T) {
	l := borrow(t)
	faults := []scenario.Scenario{scenario.KubeletImage, scenario.SchedulerBadFlag}
	for _, s := range faults {
		l.do(t, s.Inject)
	}
	text := check(t, l.Exporter, 1).Stdout
	for _, line := range []string{"kubelet:v1.99.0: not found", "unknown flag: --policy-file"} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), line) {
			t.Errorf("nothing says %q:\n%s", line, text)
		}
	}
	t.Log(text)
	for _, s := range faults {
		l.do(t, s.Fix)
	}
}
