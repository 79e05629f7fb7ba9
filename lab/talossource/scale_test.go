package talossource

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// addWorkers adds nodes that have no listener, and whose addresses are never dialled.
func (l *lab) addWorkers(count int) (names []string) {
	for i := range count {
		address := netip.AddrFrom4([4]byte{127, 0, byte(1 + i/250), byte(1 + i%250)})
		names = append(names, l.add(standin.NodeConfig{Name: fmt.Sprintf("x%04d", i), Addresses: []netip.Addr{address}}).Name())
	}
	return names
}

func TestHangingNodesDoNotStarveTheRest(t *testing.T) {
	l := newLab(t, nil)
	names := l.addWorkers(90)
	hanging, healthy := names[:30], names[30:]
	// Four places that each waited out the timeout would need 30 s for a round.
	l.start(l.kubernetes(), func(o *talos.Options) { o.Interval, o.Timeout, o.Concurrency = time.Second, 4*time.Second, 4 })

	l.ResetTraffic()
	l.setAPID(standin.APIDFrozen, hanging...)
	s := l.await("a third to be down", func(s *state.Talos) bool {
		return !slices.ContainsFunc(hanging, func(name string) bool { return find(s, name).Liveness != state.Down })
	})
	calls := l.Traffic().Calls
	for _, name := range healthy {
		polls := calls[standin.Call{Node: name, Method: "ServiceList"}]
		if find(s, name).Liveness != state.Up || polls.Count < 2 || polls.LongestGap >= 4*time.Second {
			t.Errorf("%s: %+v", name, polls)
		}
	}
}

func TestAnOutageOnEveryNodeIsLimited(t *testing.T) {
	l := newLab(t, nil)
	names := l.addWorkers(400)
	const period = 3 * time.Second
	requests := l.kubernetes()
	for _, name := range names {
		requests.Logs.Add(name, sandboxes)
	}
	s := l.start(requests, func(o *talos.Options) { o.Interval, o.Timeout = period, 10*time.Second })
	for _, name := range names {
		must(t, find(s, name).Logs[sandboxes].Err())
	}

	l.ResetTraffic()
	began := time.Now()
	l.await("every node's turn", func(*state.Talos) bool {
		time.Sleep(100 * time.Millisecond)
		calls := l.Traffic().Calls
		return !slices.ContainsFunc(names, func(name string) bool {
			return calls[standin.Call{Node: name, Method: "Logs", Subject: standin.KubeletLog}].Count == 0
		})
	})
	// 200 an interval, beside a burst and what was already queued.
	reads := l.Traffic().Count(standin.Call{Subject: standin.KubeletLog})
	if limit := 220 + int(200*time.Since(began)/period); reads > limit {
		t.Errorf("%d reads of logs, want at most %d", reads, limit)
	}
}
