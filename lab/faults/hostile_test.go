package faults

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const (
	markup = `<script>alert(1)</script><img src=x onerror=alert(2)>`
	// nasty has markup, terminal escapes, invalid UTF-8, a reversal of direction and a forged series.
	nasty = markup + " \x1b[2J\x1b]0;title\x07 \xff\xfe\xc3 \u009b \u202e \x00 \\\"} 1\nforged_series 1\r\n$(id) `id` end"

	pluginNames = 10_000
)

var megabyte = nasty + strings.Repeat(" padding", 1<<17) + nasty

func TestHostileText(t *testing.T) {
	t.Parallel()
	l := newLab(t, small)
	l.Exporter = l.Exporter.WithoutCounters()
	ctx, w1, w2 := t.Context(), l.Node("w1"), l.Node("w2")
	want := exporter.Want{Findings: findings{
		{Problem: "sandbox_failing", Node: "w1", Plugin: "other"},
		{Problem: "sandbox_failing", Node: "w1", Plugin: "flannel"},
		{Problem: "sandbox_failing", Node: "w1", Plugin: "calico"},
		{Problem: "node_not_ready", Node: "w2"},
		{Problem: "service_unhealthy", Node: "w2"},
		{Problem: "diagnostic_raised", Node: "w2"},
		{Problem: "manifest_not_applied", Node: "cp1"},
		{Problem: "controller_failing", Node: "cp1"},
	}, Allowed: findings{
		{Problem: "sandbox_failing", Cause: finding.Unknown, Node: "w1"}, {Problem: "controller_failing", Node: "w2"},
	}}
	s := l.settled(l.Exporter.With("--log.level=debug"), append(want.Allowed, want.Findings...)...)
	series, memory := len(s.scrape()), s.peakMemory()

	since := time.Now().Add(-2 * time.Minute)
	l.floodWithPlugins(l.stickPod("w1", "flooded", since))
	wordy := l.stickPod("w1", "wordy", since)
	for i := range 20 {
		l.failSandbox(wordy, fmt.Sprint(i), time.Now(), sandboxError("flannel", fmt.Sprint(i, megabyte)))
	}
	logged := l.stickPod("w1", "logged", since)
	w1.Talos.AppendLog(standin.KubeletLog, strings.ReplaceAll(megabyte, "\n", ""), nasty)
	w1.Talos.LogKubelet(standin.KubeletLine{Message: "Failed to create sandbox for pod", Namespace: logged.Namespace, Pod: logged.Name, Err: sandboxError("calico", nasty)})
	setReady := func(status corev1.ConditionStatus, text string) {
		l.must(w2.UpdateStatus(ctx, func(s *corev1.NodeStatus) {
			ready := &s.Conditions[len(s.Conditions)-1]
			ready.Status, ready.Reason, ready.Message = status, text[:min(len(text), 200)], text
		}))
	}
	setReady(corev1.ConditionFalse, megabyte)

	// Talos speaks proto3, which cannot carry invalid UTF-8 outside its logs.
	valid := func(text string) string { return strings.ToValidUTF8(text, "") }
	w2.Talos.SetService(valid("ext-"+nasty), standin.Service{State: standin.StateFailed, Message: valid(megabyte)})
	w2.Talos.SetDiagnostics(standin.Diagnostic{ID: valid(nasty), Message: valid(megabyte), Details: []string{valid(nasty)}})
	l.Node("cp1").Talos.SetManifest(standin.Manifest{ID: valid("99-" + nasty)}, false)
	l.failController("cp1", "k8s.NodeApplyController", nasty)
	var many []standin.ControllerFailure
	for i := range 1500 {
		many = append(many, standin.ControllerFailure{At: since.Add(time.Duration(i/500) * time.Minute), Controller: fmt.Sprint("x.Controller", i%500), Err: "no"})
	}
	w2.Talos.LogControllerFailure(many...)

	report := s.await(want.And(exporter.Want{Gauges: gauges{
		{Name: "cni_sandbox_failures_total", Labels: labels{"plugin": "other"}, Sum: pluginNames},
		{Name: "cni_sandbox_failing_pods", Sum: 3},
	}}))
	for _, f := range report.Findings {
		for _, line := range f.Evidence {
			if len(line) > redact.MaxText {
				t.Errorf("%s has %d bytes of evidence in one line", f.Problem, len(line))
			}
		}
	}
	outputs := s.outputs()
	for name, text := range outputs {
		staysText(t, name, text)
	}
	if page := outputs[pageOutput]; strings.Count(page, "<script") != 1 || strings.Contains(page, "<img") || !strings.Contains(page, "&lt;script&gt;") {
		t.Error("the page should show the markup as text")
	}
	problems, err := promlint.New(strings.NewReader(outputs[metricsOutput])).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("/metrics: %v %v", problems, err)
	}
	s.lacks("forged_series")
	grown, swollen := len(s.scrape())-series, (s.peakMemory()-memory)>>20
	t.Logf("%d more series, and a peak %d MiB higher", grown, swollen)
	// Each of 64 failing controllers has its gauge, its finding and two series for its alert.
	if grown > 350 || swollen > 48 {
		t.Error("that is not bounded")
	}

	l.must(l.Client.CoreV1().Pods(wordy.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: "status.podIP="}))
	setReady(corev1.ConditionTrue, "KubeletReady")
	w2.Talos.RemoveService(valid("ext-" + nasty))
	w2.Talos.SetDiagnostics()
	l.Node("cp1").Talos.RemoveManifest(valid("99-" + nasty))
	// Failing controllers end by age alone.
	s.await(l.healthy().And(exporter.Want{Allowed: findings{{Problem: "controller_failing"}}}))
}

func staysText(t *testing.T, name, text string) {
	t.Helper()
	if len(text) > 512<<10 {
		t.Errorf("%s has %d bytes", name, len(text))
	}
	if !utf8.ValidString(text) {
		t.Errorf("%s is not UTF-8", name)
	}
	if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }); i >= 0 {
		t.Errorf("%s has a control character: %.80q", name, text[max(i-40, 0):])
	}
	if strings.Contains(text, "\nforged_series") {
		t.Errorf("%s has a forged line", name)
	}
}

// floodWithPlugins writes straight to etcd, which takes a tenth of the time.
func (l lab) floodWithPlugins(pod *corev1.Pod) {
	var batch []clientv3.Op
	for i := range pluginNames {
		event := sandboxEvent(pod, fmt.Sprint(i), time.Now(), sandboxError(fmt.Sprint("plugin-", i), "it broke"))
		content, err := json.Marshal(event)
		l.must(err)
		if batch = append(batch, clientv3.OpPut("/registry/events/"+event.Namespace+"/"+event.Name, string(content))); len(batch) == 100 {
			_, err := l.Etcd.Client().Txn(l.t.Context()).Then(batch...).Commit()
			l.must(err)
			batch = nil
		}
	}
}
