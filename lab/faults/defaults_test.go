package faults

import (
	"flag"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

var defaultIntervals = flag.Bool("default-intervals", false, "time loss and return at the default intervals, which takes four minutes")

func TestAtDefaultIntervals(t *testing.T) {
	if !*defaultIntervals {
		t.Skip("needs -default-intervals")
	}
	const (
		lossLimit, returnLimit = 60 * time.Second, 30 * time.Second
		// outage is long enough for every back-off to reach its longest.
		outage = 90 * time.Second
	)
	l := newLab(t, small)
	l.Exporter.DefaultIntervals = true
	s := l.settled(l.Exporter, append(findings{{Problem: "apid_down", Node: "cp1"}}, apiServerAway...)...)
	for _, round := range []struct {
		name        string
		lose, bring func() error
		apid        standin.APIDState
	}{
		{"killed", func() error { return l.APIServer.Process().Signal(os.Kill) }, func() error { return l.APIServer.Start(t.Context()) }, standin.APIDDown},
		{"frozen", func() error { return l.APIServer.Process().Freeze() }, func() error { return l.APIServer.Process().Thaw() }, standin.APIDFrozen},
	} {
		began := time.Now()
		l.must(round.lose())
		l.setAPID(round.apid, l.Node("cp1"))
		s.timeBoth(round.name+": loss", lossLimit, success(0, "cni", "lease", "webhook", "addon"), success(0, "apid", "etcd", "machine", "controller"))
		s.holds(outage-time.Since(began), success(0, "cni", "apid").And(exporter.Want{Allowed: s.truths}))

		l.must(round.bring())
		l.setAPID(standin.APIDUp, l.Node("cp1"))
		s.timeBoth(round.name+": return", returnLimit,
			success(1, "cni", "lease", "webhook", "addon", "apiserver").And(exporter.Want{Gauges: gauges{{Name: "apiserver_ready", Sum: 1}}}),
			success(1, "apid", "etcd", "machine", "controller").And(exporter.Want{Gauges: gauges{{Name: "apid_up", Sum: 3}}}))
		s.await(l.healthy())
	}
}

// timeBoth measures from now until each API's gauges are as wanted.
func (s subject) timeBoth(what string, limit time.Duration, kubernetes, talos exporter.Want) {
	t, began := s.lab.t, time.Now()
	var timers sync.WaitGroup
	for api, want := range map[string]exporter.Want{"Kubernetes": kubernetes, "Talos": talos} {
		timers.Go(func() {
			_, err := s.Wait(t.Context(), want.And(exporter.Want{Allowed: s.truths}))
			took := time.Since(began).Round(100 * time.Millisecond)
			t.Logf("%s %s noticed after %s", api, what, took)
			if err != nil || took > limit {
				t.Errorf("the limit is %s: %v", limit, err)
			}
		})
	}
	timers.Wait()
}
