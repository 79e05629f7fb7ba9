package talossource

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/role"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const allBlind = "blind cp1:unchecked cp2:unchecked cp3:unchecked w1:unchecked w2:unchecked"

var faults = map[string]standin.APIDState{"down": standin.APIDDown, "frozen": standin.APIDFrozen, "dead": standin.APIDDead}

func TestFailureOfANodeOrAnEndpointTouchesNoOther(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, nil)
			l.start(l.kubernetes())

			l.setAPID(fault, "cp1", "w2")
			l.awaitSummary("cp1:down cp2 cp3 w1 w2:down")
			s := l.await("the endpoint to fail", func(s *state.Talos) bool { return s.Endpoints[0].Err != nil })
			if w2 := find(s, "w2"); w2.DownSince.IsZero() || w2.Err == nil || len(w2.Services.Data) == 0 {
				t.Errorf("w2 lacks its reason, its time or what was last known: %+v", w2)
			}

			l.setAPID(standin.APIDUp, "cp1", "w2")
			l.awaitSummary(allUp)
			l.await("the endpoint to return", func(s *state.Talos) bool { return s.Endpoints[0].Err == nil })
		})
	}
}

func TestSettlesWithTheOnlyEndpointFrozen(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.writeTalosconfig(standin.Credential{Endpoints: []string{l.address("cp1")}})
	l.setAPID(standin.APIDFrozen, "cp1")

	s := l.start(l.kubernetes())
	wantSummary(t, s, "cp1:down cp2 cp3 w1 w2")
	if len(s.Endpoints) != 3 || s.Endpoints[0].Err == nil || s.Endpoints[1].Err != nil || s.Endpoints[2].Err != nil {
		t.Errorf("want the failed endpoint and two fallbacks, got %+v", s.Endpoints)
	}

	l.setAPID(standin.APIDUp, "cp1")
	l.awaitSummary(allUp)
	l.await("the fallbacks to go", func(s *state.Talos) bool { return len(s.Endpoints) == 1 })
}

func TestAFlappingEndpointDownsNoWorker(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	must(t, l.RemoveNode("cp2"))
	must(t, l.RemoveNode("cp3"))
	l.writeTalosconfig(standin.Credential{})
	l.start(l.kubernetes())

	watch := func(period time.Duration) {
		until := time.Now().Add(period)
		l.await("time to pass", func(s *state.Talos) bool {
			if got := summary(s); strings.Contains(got, "w1:down") || strings.Contains(got, "w2:down") {
				t.Fatal(got, find(s, "w1").Err, find(s, "w2").Err)
			}
			return time.Now().After(until)
		})
	}
	for _, outage := range []time.Duration{interval / 10, interval, timeout, timeout + interval} {
		for _, fault := range []standin.APIDState{standin.APIDFrozen, standin.APIDDown} {
			l.setAPID(fault, "cp1")
			watch(outage)
			l.setAPID(standin.APIDUp, "cp1")
			watch(interval)
		}
	}
	l.awaitSummary("cp1 w1 w2")
}

func TestBlindWhileNoEndpointAnswers(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.setAPID(standin.APIDDown, "cp1", "cp2", "cp3")
	requests := l.kubernetes()
	wantSummary(t, l.start(requests), allBlind)

	l.setAPID(standin.APIDUp, "cp1", "cp2", "cp3")
	l.await("sight", func(s *state.Talos) bool { return summary(s) == allUp })

	l.setAPID(standin.APIDFrozen, "cp1", "cp2", "cp3")
	l.awaitSummary(allBlind)
	requests.Nodes = requests.Nodes[:4]
	l.Request(requests)
	wantSummary(t, l.settle(), allBlind)
}

func TestAWorkerServesOnlyItself(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	s := l.start(l.kubernetes(), func(o *talos.Options) { o.Endpoints = []string{l.address("w1")} })
	wantSummary(t, s, "cp1:unchecked cp2:unchecked cp3:unchecked w1 w2:unchecked")
	if err := find(s, "cp1").Err; !errors.Is(err, state.ErrDenied) {
		t.Errorf("got %v, want ErrDenied", err)
	}

	endpoints := []string{l.address("w1"), l.address("w2"), l.address("cp3")}
	wantSummary(t, l.start(l.kubernetes(), func(o *talos.Options) { o.Endpoints = endpoints }), allUp)
}

func TestTheServiceNameGivesWayToAddresses(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.writeTalosconfig(standin.Credential{Endpoints: []string{"talos.default"}})
	s := l.start(l.kubernetes())
	wantSummary(t, s, allUp)
	if len(s.Endpoints) != 3 || s.Endpoints[0].Address != l.address("cp1") {
		t.Errorf("got endpoints %+v", s.Endpoints)
	}

	l.Request(talos.Requests{})
	l.setAPID(standin.APIDDown, "cp1")
	l.awaitSummary("cp1:down cp2 cp3 w1 w2")
}

func TestTheTalosconfigComesExpiresAndIsRotated(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	must(t, os.Remove(l.path))
	blindWith := func(text string) {
		t.Helper()
		s := l.await(text, func(s *state.Talos) bool { return s.Err() != nil && strings.Contains(s.Err().Error(), text) })
		wantSummary(t, s, allBlind)
	}
	l.start(l.kubernetes())
	blindWith(l.path)

	l.writeTalosconfig(standin.Credential{Lifetime: -time.Minute})
	blindWith("expired")
	if calls := l.Traffic().Count(standin.Call{}); calls > 0 {
		t.Errorf("%d calls with a certificate known to have expired", calls)
	}

	l.writeTalosconfig(standin.Credential{Role: role.EtcdBackup})
	blindWith("os:reader")

	l.writeTalosconfig(standin.Credential{Lifetime: time.Hour})
	l.awaitSummary(allUp)

	text := l.writeTalosconfig(standin.Credential{Lifetime: 6 * time.Hour})
	l.await("the new expiry", func(s *state.Talos) bool {
		wantSummary(t, s, allUp)
		return time.Until(s.CredentialExpiry) > 5*time.Hour
	})
	must(t, os.WriteFile(l.path, text[:len(text)/2], 0o600))
	l.holds(allUp)
}
