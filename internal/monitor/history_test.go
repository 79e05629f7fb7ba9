package monitor

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	start       = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	longAgo     = start.Add(-72 * time.Hour)
	flannelRole = state.RBACKey{Kind: "ClusterRole", Name: "flannel"}
)

// A watcher shows a history a cluster of cp1, cp2 and w1, a minute at a time.
type watcher struct {
	history
	now      time.Time
	kube     *state.Kubernetes
	talos    *state.Talos
	settings *config.Config
	// covered are found, and left out of the report.
	covered []finding.Finding
	// blind is what the check of mirror pods cannot see.
	blind []finding.Unchecked
}

func newWatcher() *watcher {
	w := &watcher{now: start, kube: &state.Kubernetes{}, talos: &state.Talos{}, settings: config.Default()}
	w.talos.SetErr(nil)
	for _, input := range state.KubeInputs {
		w.kube.Freshness(input).SetErr(nil)
	}
	for i, name := range []string{"cp1", "cp2", "w1"} {
		w.kube.Nodes.Data = append(w.kube.Nodes.Data, &state.KubeNode{Name: name, Created: longAgo, TalosVersion: "v1.12.6", KubeletVersion: "v1.34.3", BootID: "a"})
		n := &state.TalosNode{Name: name, Named: true, Liveness: state.Up, ControlPlane: i < 2}
		for _, view := range n.Views() {
			view.SetErr(nil)
		}
		n.Version.Data.Tag, n.Machine.Data.Booted, n.Etcd.Status.Data.Leader = "v1.12.6", longAgo, 1
		n.Etcd.Members.Data = []state.EtcdMember{{ID: 1, Hostname: "cp1"}, {ID: 2, Hostname: "cp2"}}
		w.talos.Nodes = append(w.talos.Nodes, n)
	}
	w.setImage("v1.34.3")
	w.kube.RBAC.Data = map[state.RBACKey]*state.RBACObject{flannelRole: {RBACKey: flannelRole, Created: longAgo, Edit: state.Edit{At: longAgo, Manager: "talos"}}}
	return w
}

func (w *watcher) setImage(tag string) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "registry.example.com:5000/kube-apiserver:" + tag}}}}
	w.talos.Nodes[0].StaticPods.Data = []state.StaticPod{{Namespace: "kube-system", Name: "kube-apiserver", Pod: pod}}
}

func (w *watcher) setRevision(number string) {
	w.talos.Nodes[0].StaticPods.Data[0].Pod.Annotations = map[string]string{"talos.dev/config-version": number}
}

func (w *watcher) reload(ignored ...string) {
	w.settings = config.Default()
	w.settings.Ignore.Nodes = ignored
}

func (w *watcher) addLimitRange(namespace string, at time.Time) {
	w.kube.Policies.Data.LimitRanges = append(w.kube.Policies.Data.LimitRanges, &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "defaults", CreationTimestamp: metav1.NewTime(at),
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "flux", Time: new(metav1.NewTime(at))}},
	}})
}

func (w *watcher) look(findings ...finding.Finding) *check.Report {
	report := check.Run(state.Join(w.now, w.kube, w.talos, w.settings), nil)
	report.Findings = findings
	for _, c := range only("mirror_pod") {
		report.Results = append(report.Results, &check.Result{Check: c, Unchecked: w.blind, Findings: w.covered})
	}
	w.update(report)
	w.settled, w.now = true, w.now.Add(time.Minute)
	return report
}

func summaries(events []finding.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, e.Summary)
	}
	return lines
}

func (w *watcher) kinds() string {
	var kinds []string
	for _, e := range w.Events {
		kinds = append(kinds, fmt.Sprint(strings.TrimPrefix(string(e.Kind), "finding_"), e.Count))
	}
	return strings.Join(kinds, " ")
}

func missingMirror(node string, why finding.Cause) finding.Finding {
	return finding.Finding{Labels: finding.Labels{Problem: "mirror_pod_missing", Cause: why, Node: node}}
}

func TestChanges(t *testing.T) {
	type steps = []func(*watcher)
	for name, test := range map[string]struct {
		steps steps
		want  []string
	}{
		"an upgrade that each source tells in turn": {steps{
			func(w *watcher) { w.talos.Nodes[0].Liveness = state.Down },
			func(w *watcher) { *w.talos.Nodes[0] = state.TalosNode{Name: "cp1", Liveness: state.Up} },
			func(w *watcher) {
				w.talos.Nodes[0].Version.Data.Tag, w.talos.Nodes[0].Machine.Data.Booted = "v1.13.9", w.now
			},
			func(w *watcher) { w.kube.Nodes.Data[0].TalosVersion, w.kube.Nodes.Data[0].BootID = "v1.13.9", "b" },
		}, []string{"cp1 rebooted", "cp1 went from Talos 1.12.6 to 1.13.9"}},
		"an upgrade with Talos out of reach": {steps{func(w *watcher) {
			w.talos.SetErr(errors.New("no endpoint answers"))
			n := w.kube.Nodes.Data[2]
			n.TalosVersion, n.KubeletVersion, n.BootID = "v1.13.9", "v1.35.0", "b"
		}}, []string{"w1 rebooted", "w1 went from Talos 1.12.6 to 1.13.9", "w1 went from kubelet 1.34.3 to 1.35.0"}},
		"a static pod": {steps{
			func(w *watcher) { w.talos.Nodes[0].StaticPods.Data = nil },
			func(w *watcher) { w.setImage("v1.35.0") },
		}, []string{"kube-apiserver on cp1 went from image 1.34.3 to 1.35.0"}},
		"a revision": {steps{func(w *watcher) { w.setRevision("2") }}, []string{"kube-apiserver on cp1 got a new revision"}},
		"revisions that a boot numbers afresh": {steps{
			func(w *watcher) { w.talos.Nodes[0].Machine.Data.Booted = w.now },
			func(w *watcher) { w.setRevision("1") },
		}, []string{"cp1 rebooted"}},
		"a node that is ignored for a while": {steps{func(w *watcher) { w.reload("w1") }, func(w *watcher) { w.reload() }}, nil},
		"nodes": {steps{
			func(w *watcher) { w.kube.Nodes.Data = append(w.kube.Nodes.Data, &state.KubeNode{Name: "w2"}) },
			func(w *watcher) { w.kube.Nodes.Data[3].Cordoned = true },
			func(w *watcher) { w.kube.Nodes.Data[3].Cordoned = false },
			func(w *watcher) { w.kube.Nodes.Data = w.kube.Nodes.Data[:2] },
		}, []string{"w2 joined", "w2 was cordoned", "w2 was uncordoned", "w1 left", "w2 left"}},
		"etcd, once its members agree": {steps{
			func(w *watcher) { w.talos.Nodes[0].Etcd.Status.Data.Leader = 2 },
			func(w *watcher) {
				for _, n := range w.talos.Nodes {
					n.Etcd.Status.Data.Leader, n.Etcd.Members.Data = 2, []state.EtcdMember{{ID: 2, Hostname: "cp2"}, {ID: 3, Hostname: "cp3", Learner: true}}
				}
			},
		}, []string{"cp1 left etcd", "cp3 joined etcd as a learner", "etcd's leader moved from cp1 to cp2"}},
		"objects": {steps{
			func(w *watcher) { w.addLimitRange("kube-system", w.now); w.addLimitRange("shop", w.now) },
			func(w *watcher) {
				w.kube.RBAC.Data[flannelRole] = &state.RBACObject{RBACKey: flannelRole, Created: longAgo, Edit: state.Edit{At: w.now, Manager: "helm"}, Rules: make([]rbacv1.PolicyRule, 1)}
			},
			func(w *watcher) {
				w.kube.RBAC.Data[flannelRole] = new(*w.kube.RBAC.Data[flannelRole])
				w.kube.RBAC.Data[flannelRole].Rules = nil
			},
			func(w *watcher) { w.kube.RBAC.Data = nil },
		}, []string{
			"LimitRange/kube-system/defaults was created by flux", "ClusterRole/flannel was changed by helm", "ClusterRole/flannel was changed", "ClusterRole/flannel was deleted",
		}},
		"being blind changes nothing": {steps{func(w *watcher) { w.kube, w.talos = &state.Kubernetes{}, &state.Talos{} }}, nil},
	} {
		w := newWatcher()
		w.look()
		for _, step := range test.steps {
			step(w)
			w.look()
		}
		if w.look(); !slices.Equal(summaries(w.Events), test.want) {
			t.Errorf("%s: got %q, want %q", name, summaries(w.Events), test.want)
		}
	}
}

func TestAFindingsLife(t *testing.T) {
	w := newWatcher()
	w.look()
	w.look(missingMirror("cp1", finding.Unknown))
	late := w.look(missingMirror("cp1", "limit_range"))
	w.blind = []finding.Unchecked{{Node: "cp1"}}
	if w.look(); w.kinds() != "began1 changed1" {
		t.Errorf("while it cannot be seen: %s", w.kinds())
	}
	w.blind = nil
	if w.look(); w.kinds() != "began1 changed1 ended1" || !late.Findings[0].Since.Equal(start.Add(time.Minute)) {
		t.Errorf("%s, since %v", w.kinds(), late.Findings[0].Since)
	}
	for range 2000 {
		again := w.now
		if since := w.look(missingMirror("cp1", finding.Unknown)).Findings[0].Since; !since.Equal(again) {
			t.Fatalf("back at %v, since %v", again, since)
		}
		w.look()
	}
	w.now = w.now.Add(repeatWindow)
	if w.look(missingMirror("cp1", finding.Unknown)); w.kinds() != "flapping2001 began1" || !w.Events[0].First.Equal(start.Add(time.Minute)) {
		t.Errorf("after flapping: %+v", w.Events)
	}
}

func TestAFloodDoesNotPushOutTheRest(t *testing.T) {
	w := newWatcher()
	w.look()
	w.kube.Nodes.Data[2].BootID = "b"
	w.look(finding.Finding{Labels: finding.Labels{Problem: "etcd_alarm"}})
	for round := range 3 {
		var flood []finding.Finding
		for i := range 2000 {
			flood = append(flood, missingMirror(fmt.Sprint("n", round, "-", i), finding.Unknown))
		}
		w.look(flood...)
	}
	if len(w.Events) != MaxEvents || w.Dropped != 3+5*2000-MaxEvents || !strings.HasPrefix(w.kinds(), "node_rebooted1 began1 ended1 ") || len(w.episodes.open) != 2000 {
		t.Errorf("%d events, %d dropped, %d open: %.80s", len(w.Events), w.Dropped, len(w.episodes.open), w.kinds())
	}
}

func TestOnlyAStartThatWasSeenIsDated(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*watcher, *finding.Finding)
		dated  bool
	}{
		"at the first look":             {func(*watcher, *finding.Finding) {}, false},
		"before the sources settle":     {func(w *watcher, _ *finding.Finding) { w.look(); w.settled = false }, false},
		"after being blind":             {func(w *watcher, _ *finding.Finding) { w.blind = []finding.Unchecked{{}}; w.look() }, false},
		"on a node that is back":        {func(w *watcher, _ *finding.Finding) { w.blind = []finding.Unchecked{{Node: "cp1"}}; w.look() }, false},
		"on a node that was not known":  {func(w *watcher, f *finding.Finding) { w.look(); f.Node = "cp9" }, false},
		"from a counter that was going": {func(w *watcher, f *finding.Finding) { w.look(); f.Undated = true }, false},
		"by its latest restart":         {func(w *watcher, f *finding.Finding) { w.look(*f); f.Since = w.now }, false},
		"by a clock that is ahead":      {func(w *watcher, f *finding.Finding) { f.Since = w.now.Add(time.Hour) }, false},
		"under a new configuration":     {func(w *watcher, _ *finding.Finding) { w.look(); w.reload() }, false},
		"from behind another finding":   {func(w *watcher, f *finding.Finding) { w.covered = []finding.Finding{*f}; w.look() }, false},
		"by the cluster's evidence":     {func(_ *watcher, f *finding.Finding) { f.Since = longAgo }, true},
		"while another node is away":    {func(w *watcher, _ *finding.Finding) { w.blind = []finding.Unchecked{{Node: "cp2"}}; w.look() }, true},
	} {
		w, f := newWatcher(), missingMirror("cp1", finding.Unknown)
		test.before(w, &f)
		w.look(f)
		if since := w.look(f).Findings[0].Since; since.IsZero() == test.dated {
			t.Errorf("%s: since %v", name, since)
		}
	}
}

func TestTwoCausesKeepTheirOwnStarts(t *testing.T) {
	w, old, recent := newWatcher(), missingMirror("cp1", "resource_quota"), missingMirror("cp1", "limit_range")
	old.Since, recent.Since = longAgo, start.Add(time.Minute)
	w.look(old)
	got := w.look(recent, old).Findings
	if !got[0].Since.Equal(recent.Since) || !got[1].Since.Equal(longAgo) || w.kinds() != "began1" {
		t.Errorf("since %v and %v, after %s", got[0].Since, got[1].Since, w.kinds())
	}
}

func TestWhichChangesAreLeads(t *testing.T) {
	type labels = finding.Labels
	var (
		revise     = func(w *watcher) { w.setRevision("2") }
		cordon     = func(w *watcher) { w.kube.Nodes.Data[0].Cordoned = true }
		limit      = func(w *watcher) { w.addLimitRange("kube-system", w.now) }
		deleteRole = func(w *watcher) { w.kube.RBAC.Data = nil }
	)
	for _, test := range []struct {
		change func(*watcher)
		labels
		evidence string
		lead     bool
	}{
		{revise, labels{Problem: "static_pod_not_running", Node: "cp1", Subject: "kube-apiserver"}, "", true},
		{revise, labels{Problem: "static_pod_not_running", Node: "cp1", Subject: "kube-scheduler"}, "", false},
		{revise, labels{Problem: "static_pod_not_running", Node: "cp2", Subject: "kube-apiserver"}, "", false},
		{revise, labels{Problem: "apiserver_down", Node: "cp1", Subject: "192.0.2.1:6443"}, "", true},
		{revise, labels{Problem: "cluster_endpoint_down"}, "", true},
		{revise, labels{Problem: "link_down", Node: "cp1", Subject: "eth0"}, "", false},
		{revise, labels{Problem: "rbac_object_missing", Subject: "ClusterRole/flannel"}, "", false},
		{cordon, labels{Problem: "node_not_ready", Node: "cp1"}, "", true},
		{cordon, labels{Problem: "node_in_maintenance", Node: "cp1"}, "", false},
		{limit, labels{Problem: "mirror_pod_missing", Node: "cp1"}, "", true},
		{limit, labels{Problem: "mirror_pod_missing", Node: "cp1", Culprit: "LimitRange/kube-system/defaults"}, "", true},
		{limit, labels{Problem: "mirror_pod_missing", Node: "cp1", Culprit: "ResourceQuota/kube-system/pods"}, "", false},
		{deleteRole, labels{Problem: "cni_agent_down", Node: "w1"}, `nodes is forbidden: User "agent" cannot list resource "nodes"`, true},
		{deleteRole, labels{Problem: "mirror_pod_missing", Node: "cp1"}, `pods "web-cp1" is forbidden: exceeded quota: pods`, false},
	} {
		w := newWatcher()
		w.look()
		test.change(w)
		w.look()
		if leads := w.look(finding.Finding{Labels: test.labels, Evidence: []string{test.evidence}}).Findings[0].Leads; (len(leads) > 0) != test.lead {
			t.Errorf("%+v has the leads %q", test.labels, summaries(leads))
		}
	}
}

func TestAChangeAfterAFindingWasSeenIsNoLead(t *testing.T) {
	w, undated := newWatcher(), missingMirror("cp1", "limit_range")
	undated.Culprit = "LimitRange/kube-system/defaults"
	w.look(undated)
	w.addLimitRange("kube-system", w.now)
	if leads := w.look(undated).Findings[0].Leads; len(leads) > 0 {
		t.Error(summaries(leads))
	}
}

func TestLeads(t *testing.T) {
	w := newWatcher()
	w.look()
	w.kube.Nodes.Data[0].KubeletVersion = "v1.34.4"
	w.look()
	w.now = w.now.Add(leadWindow)
	w.talos.Nodes[0].Version.Data.Tag, w.talos.Nodes[2].Version.Data.Tag, w.kube.RBAC.Data = "v1.13.9", "v1.13.9", nil
	w.look()
	sandbox := finding.Finding{Labels: finding.Labels{Problem: "sandbox_failing", Node: "cp2", Plugin: "flannel"}}
	w.look(missingMirror("cp1", finding.Unknown), sandbox)
	w.kube.Nodes.Data[0].BootID = "later"
	for i, want := range []string{"cp1 went from Talos 1.12.6 to 1.13.9", "ClusterRole/flannel was deleted"} {
		if got := summaries(w.look(missingMirror("cp1", finding.Unknown), sandbox).Findings[i].Leads); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLeadsFromTheClustersTimestamps(t *testing.T) {
	w := newWatcher()
	w.addLimitRange("kube-system", start.Add(-3*time.Hour))
	w.talos.Nodes[0].Machine.Data.Booted = start.Add(-62 * time.Minute)
	dated, undated := missingMirror("cp1", finding.Unknown), missingMirror("cp1", "limit_range")
	dated.Since, undated.Subject, undated.Culprit = start.Add(-time.Hour), "kube-scheduler", "LimitRange/kube-system/defaults"
	report := w.look(dated, undated)
	for i, want := range []string{"cp1 booted Talos 1.12.6", "LimitRange/kube-system/defaults was created by flux"} {
		if got := summaries(report.Findings[i].Leads); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// BenchmarkHistory is one update with 1,000 nodes that have all rebooted, and all have a finding.
func BenchmarkHistory(b *testing.B) {
	w := newWatcher()
	var findings []finding.Finding
	for i := range 1000 {
		name, role := fmt.Sprint("node-", i), state.RBACKey{Kind: "ClusterRole", Name: fmt.Sprint("role-", i)}
		w.kube.Nodes.Data, w.kube.RBAC.Data[role] = append(w.kube.Nodes.Data, &state.KubeNode{Name: name, BootID: "a"}), &state.RBACObject{RBACKey: role}
		findings = append(findings, missingMirror(name, finding.Unknown))
	}
	w.look()
	for _, n := range w.kube.Nodes.Data {
		n.BootID = "b"
	}
	report := w.look(findings...)
	for b.Loop() {
		w.update(report)
	}
}

func TestEachChangeIsLoggedOnce(t *testing.T) {
	var (
		output bytes.Buffer
		log    changeLog
	)
	w, broken := newWatcher(), []finding.Finding{missingMirror("cp1", finding.Unknown)}
	for i, err := range []error{state.ErrNotRead, nil, errors.New("no endpoint answers"), errors.New("no endpoint answers"), nil, nil} {
		w.kube.Nodes.Data[2].Cordoned = i > 0
		report := w.look(broken[:i/2%2]...)
		report.Sources = sourceStates(&state.Cluster{Talos: &state.Talos{Freshness: state.Outcome(0, err).Freshness}}, nil)
		log.update(slog.New(slog.NewTextHandler(&output, nil)), report)
	}
	for _, message := range []string{"New finding", "Cannot read an input", "Finding no longer reported", "Reading an input again", "event=node_cordoned"} {
		if strings.Count(output.String(), message) != 1 {
			t.Errorf("%q is not logged once:\n%s", message, &output)
		}
	}
}
