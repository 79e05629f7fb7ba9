package talossource

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func TestAChangeOnAControlPlaneShowsWithinTenSeconds(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.start(l.kubernetes(), func(o *talos.Options) { o.Interval, o.SlowInterval = talos.DefaultInterval, talos.DefaultSlowInterval })
	l.await("the watches", func(*state.Talos) bool { return l.Traffic().Count(standin.Call{Node: "cp2", Method: "Watch"}) == 7 })
	cp2 := l.Node("cp2")
	scheduler := cp2.StaticPods()[2].Pod
	for what, c := range map[string]struct {
		change func()
		shows  func(*state.TalosNode) bool
	}{
		"a static pod that crashes": {
			func() {
				must(t, cp2.SetStaticPodStatus(scheduler.Namespace, scheduler.Name, standin.CrashLoopStatus(scheduler, cp2.Address(), time.Now())))
			},
			func(n *state.TalosNode) bool {
				return slices.ContainsFunc(n.StaticPods.Data, func(p state.StaticPod) bool { return p.Status != nil && !p.Status.Ready })
			},
		},
		"a manifest that is not applied": {
			func() { cp2.SetManifest(standin.Manifest{ID: "99-bad"}, false) },
			func(n *state.TalosNode) bool {
				return slices.ContainsFunc(n.Bootstrap.Data.Manifests, func(m state.Manifest) bool { return !m.Applied })
			},
		},
		"a diagnostic": {
			func() { cp2.SetDiagnostics(standin.Diagnostic{ID: "address-overlap"}) },
			func(n *state.TalosNode) bool { return len(n.Diagnostics.Data) > 0 },
		},
		"a service that stops": {
			func() { cp2.SetService("trustd", standin.Service{State: standin.StatePreparing}) },
			func(n *state.TalosNode) bool {
				return slices.ContainsFunc(n.Services.Data, func(s state.Service) bool { return s.State == "Preparing" })
			},
		},
	} {
		began := time.Now()
		c.change()
		if l.awaitNode("cp2", what, c.shows); time.Since(began) > 10*time.Second {
			t.Errorf("%s took %s", what, time.Since(began))
		}
	}
}

func TestWatchesAreCappedAndComeBackWithTheirNode(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	for i := range byte(6) {
		l.add(standin.NodeConfig{Name: fmt.Sprint("cp", i+4), ControlPlane: true, Addresses: l.addresses(controlPlaneHosts + 3 + i)})
	}
	l.start(l.kubernetes())
	l.holds("cp1 cp2 cp3 cp4 cp5 cp6 cp7 cp8 cp9 w1 w2")
	l.ResetTraffic()
	l.Node("cp2").Reboot()
	l.Node("cp9").Reboot()
	l.Node("w1").Reboot()
	l.await("new watches", func(*state.Talos) bool { return l.Traffic().Count(standin.Call{Node: "cp2", Method: "Watch"}) == 7 })
	l.holds("cp1 cp2 cp3 cp4 cp5 cp6 cp7 cp8 cp9 w1 w2")
	if watches := l.Traffic().Count(standin.Call{Method: "Watch"}); watches != 7 {
		t.Errorf("got %d watches, want only those of cp2", watches)
	}

	l.Node("cp2").SetDiagnostics(standin.Diagnostic{ID: "address-overlap"})
	l.awaitNode("cp2", "the diagnostic", func(n *state.TalosNode) bool { return len(n.Diagnostics.Data) > 0 })
}

func TestTheQuotaIsThatOfTheRunningEtcd(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.Node("cp1").ConfigureEtcdQuota(8 << 30)
	l.Node("cp2").ConfigureEtcdQuota(8 << 30)
	l.Node("cp2").SetService("etcd", standin.Service{State: standin.StateWaiting})
	s := l.start(l.kubernetes(), withEtcd)
	if running, stopped := find(s, "cp1").Etcd.QuotaBytes, find(s, "cp2").Etcd.QuotaBytes; running != 2<<30 || stopped != 8<<30 {
		t.Errorf("got %d where etcd has yet to restart, and %d where it is stopped", running, stopped)
	}
}

func TestABadCertificateIsAnAnswer(t *testing.T) {
	t.Parallel()
	for fault, want := range map[standin.CertificateFault]state.BadCertificate{
		standin.IssuedIn1970: state.ErrCertificateTime, standin.OfAnotherAddress: state.ErrCertificateAddress, standin.OfAnotherAuthority: state.ErrCertificateAuthority,
	} {
		l := newLab(t, nil)
		must(t, l.Node("cp1").SetCertificateFault(fault))
		must(t, l.Node("w1").SetCertificateFault(fault))
		l.setAPID(standin.APIDDown, "w2")
		requests := l.kubernetes()
		requests.Nodes[3].Addresses = []string{l.network.Addr(spareHost).String(), l.address("w1")}
		s := l.start(requests)
		wantSummary(t, s, "cp1:down cp2 cp3 w1:down w2:down")
		for _, err := range []error{find(s, "cp1").Err, find(s, "w1").Err, s.Endpoints[0].Err} {
			if !errors.Is(err, want) || !strings.Contains(err.Error(), "x509: ") {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		if bad, is := errors.AsType[state.BadCertificate](find(s, "w2").Err); is {
			t.Errorf("a refused connection passed for %v", bad)
		}

		must(t, l.Node("cp1").SetCertificateFault(standin.SoundCertificate))
		must(t, l.Node("w1").SetCertificateFault(standin.SoundCertificate))
		l.awaitSummary("cp1 cp2 cp3 w1 w2:down")
	}
}

func TestDeadControlPlanesAreKnownWithoutQuorumOrKubernetes(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.setAPID(standin.APIDDown, "cp2", "cp3")
	s := l.start(talos.Requests{}, withEtcd)
	wantSummary(t, s, l.address("cp2")+":down "+l.address("cp3")+":down cp1")
	if !s.Nodes[0].ControlPlane || s.Nodes[0].Named {
		t.Errorf("got %+v", s.Nodes[0])
	}
}
