package faults

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func TestTalosFaults(t *testing.T) {
	t.Parallel()
	shape := cluster.TalosShape
	shape.Workers = 9
	l := newLab(t, shape)
	l.Exporter = l.Exporter.WithoutCounters()
	l.run("an endpoint dead", func(l lab) { endpointLost(l, standin.APIDDead, l.Exporter) })
	l.run("an endpoint frozen", func(l lab) { endpointLost(l, standin.APIDFrozen, l.Exporter) })
	l.run("the only endpoint frozen", func(l lab) {
		endpointLost(l, standin.APIDFrozen, l.Exporter.With("--talos.endpoints="+l.Node("cp1").Address.String()))
	})
	l.run("every endpoint frozen", everyEndpointFrozen)
	l.run("a third of the nodes hanging", thirdHanging)
	l.run("the certificate expired", certificateExpired)
	l.run("the talosconfig half-written", halfWritten)
	l.run("an older Talos", olderTalos)
}

func apidDown(nodes ...*cluster.Node) (down findings) {
	for _, n := range nodes {
		down = append(down, finding.Labels{Problem: "apid_down", Cause: "apid_unreachable", Node: n.Name})
	}
	return down
}

// endpointLost must blame none of the nodes that were reached through cp1, nor cp1's etcd.
func endpointLost(l lab, state standin.APIDState, options exporter.Options) {
	lost := l.Node("cp1")
	s := l.settled(options, apidDown(lost)...)
	l.setAPID(state, lost)
	s.await(success(1, "apid", "etcd").And(exporter.Want{Findings: apidDown(lost), Gauges: gauges{
		{Name: "talos_endpoint_up", Labels: labels{"address": lost.Address.String()}, Sum: 0},
		{Name: "apid_up", Sum: float64(len(l.Nodes()) - 1)},
		{Name: "etcd_has_quorum", Sum: 1},
	}}))
	s.explains("apid", "does not answer")
	l.setAPID(standin.APIDUp, lost)
	s.recovers()
}

func (s subject) blindToTalos(besides exporter.Want) {
	s.lab.t.Helper()
	s.await(success(0, "apid", "etcd", "machine", "controller").And(success(1, "cni", "lease", "webhook", "apiserver")).And(besides))
	s.lacks("apid_up", "service_healthy", "etcd_member_healthy", "etcd_has_quorum", "machine_stage")
}

func everyEndpointFrozen(l lab) {
	s := l.settled(l.Exporter, apidDown(l.ControlPlanes()...)...)
	l.setAPID(standin.APIDFrozen, l.ControlPlanes()...)
	s.blindToTalos(exporter.Want{Gauges: gauges{{Name: "talos_endpoint_up", Sum: 0}}})
	l.setAPID(standin.APIDUp, l.ControlPlanes()...)
	s.recovers()
}

// thirdHanging has more nodes hang than are polled at once.
func thirdHanging(l lab) {
	const timeout = 8 * time.Second
	nodes := l.Nodes()
	rest, hanging := nodes[:len(nodes)*2/3], nodes[len(nodes)*2/3:]
	s := l.settled(l.Exporter.With("--talos.concurrency=2", "--talos.timeout="+timeout.String()), apidDown(hanging...)...)
	l.Talos.ResetTraffic()
	l.setAPID(standin.APIDFrozen, hanging...)
	want := success(1, "apid", "etcd").And(exporter.Want{Findings: apidDown(hanging...), Gauges: gauges{{Name: "apid_up", Sum: float64(len(rest))}}})
	s.await(want)
	l.must(scenario.TimeNotSynced.Inject(l.t.Context(), l.Cluster))
	s.await(want.And(scenario.TimeNotSynced.Want))

	// A node that had waited behind a hanging one would have gone unread for a timeout.
	traffic := l.Talos.Traffic()
	for _, n := range rest {
		polls := traffic.Calls[standin.Call{Node: n.Name, Method: "ServiceList"}]
		if gap := max(polls.LongestGap, time.Since(polls.Last)); gap > timeout*3/4 {
			l.t.Errorf("%s went unread for %s", n.Name, gap)
		}
	}
	l.must(scenario.TimeNotSynced.Fix(l.t.Context(), l.Cluster))
	l.setAPID(standin.APIDUp, hanging...)
	s.recovers()
}

// rotate writes the talosconfig of that name, and returns options that use it.
func (l lab) rotate(name string, lifetime time.Duration) exporter.Options {
	l.t.Helper()
	options := l.Exporter
	var err error
	options.Talosconfig, err = l.WriteTalosconfig(name, standin.Credential{Lifetime: lifetime})
	l.must(err)
	return options
}

func certificateExpired(l lab) {
	expiring := finding.Labels{Problem: "credential_expiring", Subject: "talos"}
	s := l.settled(l.rotate("expiring", 6*time.Hour), expiring)
	l.rotate("expiring", 4*time.Second)
	s.blindToTalos(exporter.Want{Findings: findings{expiring}})
	s.explains("apid", "certificate expired")
	l.rotate("expiring", 6*time.Hour)
	s.recovers()
}

func halfWritten(l lab) {
	s := l.settled(l.rotate("torn", 6*time.Hour))
	next, err := l.Talos.Talosconfig(standin.Credential{Lifetime: 48 * time.Hour})
	l.must(err)
	after := func(text string) int { return bytes.Index(next, []byte(text)) + len(text) }
	for _, length := range []int{0, after("lab:"), after("- 127."), after("crt: ") + 100, len(next) - 21} {
		l.must(os.WriteFile(s.Options.Talosconfig, next[:length], 0o600))
		s.holds(1500*time.Millisecond, l.healthy())
	}
	l.must(os.WriteFile(s.Options.Talosconfig, next, 0o600))
	l.eventually(func(context.Context) error {
		expiry := time.Unix(int64(s.scrape().Select("credential_expiry_timestamp_seconds", labels{"credential": "talos"}).Sum()), 0)
		if time.Until(expiry) < 24*time.Hour {
			return fmt.Errorf("the certificate in use still expires at %s", expiry)
		}
		return nil
	})
	s.recovers()
}

// olderTalos denies a reader etcd's status, and has neither diagnostics nor volumes.
func olderTalos(l lab) {
	ctx, memberDown := l.t.Context(), scenario.EtcdMemberDown
	setVersion := func(version string) {
		for _, n := range l.Nodes() {
			l.must(n.Talos.SetVersion(version))
		}
	}
	current := l.Node("cp1").Talos.Version()
	setVersion("v1.7.7")
	s := l.settled(l.Exporter, slices.Concat(memberDown.Want.Findings, memberDown.Want.Allowed, apiServerAway, findings{{Problem: "version_skew"}})...)
	s.explains("etcd", "status")
	s.lacks("etcd_db_size_bytes", "etcd_member_alarm")
	l.must(memberDown.Inject(ctx, l.Cluster))
	s.await(memberDown.Want)
	l.must(memberDown.Fix(ctx, l.Cluster))

	setVersion(current)
	s.await(exporter.Want{Gauges: gauges{{Name: "etcd_member_leader", Sum: 1}, {Name: "etcd_member_alarm", Sum: 0}}})
	s.recovers()
}
