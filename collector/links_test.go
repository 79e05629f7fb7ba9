package collector

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// loseControlPlane is what a control plane that is off leaves behind in both APIs.
func (w *world) loseControlPlane(name string) {
	w.powerOff(name)
	probes := w.kube.APIServers.Data.Instances
	probe := &probes[slices.IndexFunc(probes, func(p state.Probe) bool { return p.Node == name })]
	probe.Err, probe.Ready = errLost, false
}

func (w *world) lapseLeases() {
	for _, lease := range w.kube.Leases.Data {
		lease.Silence = time.Minute
	}
}

func (w *world) fillEtcd() {
	w.machine("cp1").Etcd.Alarms.Data = []state.EtcdAlarm{{MemberID: 1, Name: "NOSPACE"}}
	w.lapseLeases()
}

func TestOneIncidentIsOneEntry(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*world)
		roots  []string
	}{
		"a dead control plane": {func(w *world) { w.loseControlPlane("cp3") }, []string{"apid_down cp3"}},
		"one that was shut down": {func(w *world) {
			w.loseControlPlane("cp3")
			n := w.node("cp3")
			n.Ready, n.ReadyMessage, n.Cordoned = corev1.ConditionFalse, "node is shutting down", true
			w.machine("cp3").Machine.Data.Stage = "shutting down"
			w.pod("flannel-cp3").Health.Ready, w.pod("kube-proxy-cp3").Health.Ready = false, false
			for _, mirror := range w.kube.MirrorPods.Data[6:] {
				mirror.Health.Ready = false
			}
		}, []string{"apid_down cp3"}},
		"the same, without Talos": {func(w *world) {
			w.loseControlPlane("cp3")
			w.becomeKubeadm()
			n := w.node("cp3")
			n.Ready, n.ReadyMessage = corev1.ConditionFalse, "node is shutting down"
			w.pod("flannel-cp3").Health.Ready, w.pod("kube-proxy-cp3").Health.Ready = false, false
			for _, mirror := range w.kube.MirrorPods.Data[6:] {
				mirror.Health.Ready = false
			}
		}, []string{"node_not_ready cp3"}},
		"a dead control plane, without Talos": {func(w *world) { w.loseControlPlane("cp3"); w.becomeKubeadm() }, []string{"node_not_ready cp3"}},
		"a full etcd":                         {(*world).fillEtcd, []string{"etcd_alarm cp1"}},
		"a full etcd, and a dead worker":      {func(w *world) { w.fillEtcd(); w.powerOff("w2") }, []string{"etcd_alarm cp1", "apid_down w2"}},
		"a dead node, and etcd stopped on another": {
			func(w *world) { w.powerOff("w2"); w.stopEtcd("cp2") }, []string{"etcd_member_unhealthy cp2", "apid_down w2"},
		},
		"a dead worker, and leases that lapse": {
			func(w *world) { w.powerOff("w2"); w.lapseLeases() }, []string{"lease_not_renewed ", "lease_not_renewed ", "apid_down w2"},
		},
		"only apid is down, and the API server beside it": {
			func(w *world) { w.loseControlPlane("cp3"); w.node("cp3").Ready = corev1.ConditionTrue }, []string{"apiserver_down cp3", "apid_down cp3"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthyWorld()
			test.change(w)
			var roots []string
			var last string
			for _, f := range check.Run(w.cluster(), Checks).Findings {
				if f.CausedBy == "" {
					roots, last = append(roots, string(f.Problem)+" "+f.Node), f.ID
				} else if f.CausedBy != last {
					t.Errorf("%s does not follow its root", f.Problem)
				}
			}
			if !slices.Equal(roots, test.roots) {
				t.Errorf("roots are %q, want %q", roots, test.roots)
			}
		})
	}
}

func TestLinksNameWhatExists(t *testing.T) {
	inMessages := slices.Concat(slices.Collect(maps.Values(cause.Causes))...)
	for _, root := range Catalogue {
		for _, link := range root.Explains {
			for _, effect := range link.Effects {
				if !slices.Contains(Catalogue, Catalogue.Find(effect)) {
					t.Errorf("%s explains %s, which is no problem", root.ID, effect)
				}
			}
			for _, why := range link.Causes {
				if !slices.ContainsFunc(Catalogue, func(p *check.Problem) bool { _, has := p.Cause(why); return has }) &&
					!slices.ContainsFunc(inMessages, func(entry finding.CauseEntry) bool { return entry.Cause == why }) {
					t.Errorf("%s explains %s, which is no cause", root.ID, why)
				}
			}
		}
	}
}

func TestIDOutlastsAChangeOfCause(t *testing.T) {
	w := healthyWorld()
	w.machine("w1").Liveness = state.Down
	before := check.Run(w.cluster(), Checks).Findings[0]
	w.powerOff("w1")
	w.powerOff("w2")
	after := check.Run(w.cluster(), Checks).Findings
	if before.Cause == after[0].Cause || before.ID != after[0].ID || after[0].ID == after[1].ID {
		t.Errorf("%s (%s) became %s (%s), beside %s", before.ID, before.Cause, after[0].ID, after[0].Cause, after[1].ID)
	}
}

func TestSilences(t *testing.T) {
	for name, test := range map[string]struct {
		silence config.Silence
		open    []finding.Problem
	}{
		"a root takes its consequences": {config.Silence{Problem: "apid_down", Node: "cp*"}, nil},
		"a consequence alone":           {config.Silence{Problem: "etcd_*"}, []finding.Problem{"apid_down", "apiserver_down"}},
		"until later":                   {config.Silence{Node: "cp3", Until: config.End{Time: now.Add(time.Second)}}, nil},
		"expired":                       {config.Silence{Node: "cp3", Until: config.End{Time: ago(time.Second)}}, []finding.Problem{"apid_down", "etcd_member_unhealthy", "apiserver_down"}},
		"another node":                  {config.Silence{Problem: "apid_down", Node: "cp"}, []finding.Problem{"apid_down", "etcd_member_unhealthy", "apiserver_down"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthyWorld()
			w.loseControlPlane("cp3")
			w.config.Silences = config.Silences{test.silence}
			var open []finding.Problem
			findings := check.Run(w.cluster(), Checks).Findings
			for _, f := range findings {
				if f.Silenced == nil {
					open = append(open, f.Problem)
				}
			}
			if len(findings) != 3 || !slices.Equal(open, test.open) {
				t.Errorf("of %d findings, %q are not silenced, want %q of 3", len(findings), open, test.open)
			}
			if up, present := w.judge(t).series["apid_up{cp3}"]; up != 0 || !present {
				t.Error("the gauge is no longer true")
			}
		})
	}
}

func TestASilenceDoesNotHideWorseThatFollows(t *testing.T) {
	w := healthyWorld()
	w.loseControlPlane("cp3")
	w.kube.APIServers.Data.Endpoint = &state.Probe{Address: "192.0.2.3:6443", EverAnswered: true, Err: errLost}
	if first := check.Run(w.cluster(), Checks).Findings[0]; first.Problem != "apid_down" {
		t.Fatalf("the root is %s", first.Problem)
	}
	w.config.Silences = config.Silences{{Problem: "apid_down"}}
	if first := check.Run(w.cluster(), Checks).Findings[0]; first.Problem != "cluster_endpoint_down" || first.Silenced != nil || first.CausedBy != "" {
		t.Errorf("got %+v", first)
	}
}
