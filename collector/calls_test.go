package collector

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) failDNS(node, server, err string) {
	w.repeatKernel(node, 5*time.Second, fmt.Sprintf(`[talos] error serving dns request {"component": "dns-resolve-cache", "error": "read udp 192.0.2.4:40000->%s:53: %s"}`, server, err))
}

func (w *world) failNTP(node, server string) {
	w.repeatKernel(node, 20*time.Second, fmt.Sprintf(`[talos] time query error with server %q {"controller": "time.SyncController", "error": "read udp 192.0.2.4:40001->%[1]s:123: i/o timeout"}`, server))
}

func (w *world) failDiscovery(node string) {
	w.repeatKernel(node, time.Minute, `[talos] hello failed {"controller": "cluster.DiscoveryServiceController", "error": "rpc error: code = Unavailable desc = dial tcp 203.0.113.9:443: i/o timeout"}`)
}

const (
	dnsFails, ntpFails = "warning dns_failing dns_upstream_unreachable w1 dns", "warning ntp_failing ntp_unreachable w1 time"
	discoveryFails     = "info discovery_failing discovery_unreachable w1 discovery"
	noAnswer           = "i/o timeout"
)

func TestTheWayOut(t *testing.T) {
	const noWayOut = "warning no_connectivity no_way_out w1 network"
	loseRoute := func(w *world) {
		w.machine("w1").Machine.Data.Unmet = []state.Condition{{Name: "network", Reason: "waiting on: connectivity"}}
	}
	noRoute := []string{"warning no_connectivity no_default_route w1 network", "warning machine_not_ready unknown w1 network"}
	refuseRoute := func(bits int) func(*world) {
		return func(w *world) {
			loseRoute(w)
			w.failControllerWith("w1", "network.RouteSpecController", fmt.Sprintf("error adding route: netlink receive: network is unreachable, message {Family:2 DstLength:%d SrcLength:0}", bits))
		}
	}
	refused := append([]string{"warning controller_failing gateway_unreachable w1 network.RouteSpecController"}, noRoute...)
	pull := func(err string) func(*world) {
		return func(w *world) {
			w.failDNS("w1", "192.0.2.53", noAnswer)
			w.failControllerWith("w1", "siderolink.ManagerController", "error accessing SideroLink API: lookup omni.example.test on 127.0.0.53:53: "+err)
		}
	}
	const cannotJoin = "warning controller_failing siderolink_failed w1 siderolink.ManagerController"
	tell(t, []story{{
		name: "two servers beyond the gateway are silent", change: func(w *world) { w.failDNS("w1", "198.51.100.53", noAnswer); w.failNTP("w1", "203.0.113.123") },
		findings: []string{noWayOut, dnsFails, ntpFails}, links: []string{"dns_failing w1 < no_connectivity w1", "ntp_failing w1 < no_connectivity w1"},
	}, {
		name: "one machine served both", change: func(w *world) { w.failDNS("w1", "10.9.0.53", noAnswer); w.failNTP("w1", "10.9.0.53") },
		findings: []string{dnsFails, ntpFails}, links: []string{},
	}, {
		name: "the local DNS server of a cluster that never had a way out", change: func(w *world) { w.failDNS("w1", "192.0.2.53", noAnswer); w.failDiscovery("w1") },
		findings: []string{dnsFails, discoveryFails}, links: []string{},
	}, {
		name: "no route to a public server", change: func(w *world) { w.failDNS("w1", "198.51.100.53", "read: no route to host") }, findings: []string{noWayOut, dnsFails},
	}, {
		name: "or to a private one, which may be off", change: func(w *world) { w.failDNS("w1", "10.9.0.53", "read: no route to host") }, findings: []string{dnsFails},
	}, {
		name: "no default route is needed for a local server", change: func(w *world) { loseRoute(w); w.failDNS("w1", "192.0.2.53", noAnswer) },
		findings: append([]string{dnsFails}, noRoute...), links: []string{"machine_not_ready w1 < no_connectivity w1"},
	}, {
		name: "the kernel refuses the default route", change: refuseRoute(0),
		findings: refused, links: []string{"no_connectivity w1 < controller_failing w1", "machine_not_ready w1 < controller_failing w1"},
	}, {
		name: "or another", change: refuseRoute(24), findings: refused, links: []string{"machine_not_ready w1 < no_connectivity w1"},
	}, {
		name: "a controller quotes the DNS cache", change: pull("server misbehaving"), findings: []string{dnsFails, cannotJoin}, links: []string{"controller_failing w1 < dns_failing w1"},
	}, {
		name: "which has answered", change: pull("no such host"), findings: []string{dnsFails, cannotJoin}, links: []string{},
	}})
}

func ingressRule(protocol string, lo, hi uint16, from string) state.FirewallRule {
	return state.FirewallRule{Protocol: protocol, Ports: []state.PortRange{{Lo: lo, Hi: hi}}, From: []netip.Prefix{netip.MustParsePrefix(from)}}
}

func TestRepliesThatAFirewallDrops(t *testing.T) {
	const dropped = "warning firewall_blocks_cluster ingress_drops_replies w1 replies"
	guard := func(lo, hi uint16, more func(*world)) func(*world) {
		return func(w *world) {
			w.network("w1").Firewall.Rules = []state.FirewallRule{ingressRule("udp", lo, hi, "192.0.2.0/24")}
			more(w)
		}
	}
	silent := func(w *world) { w.failDNS("w1", "198.51.100.53", noAnswer) }
	tell(t, []story{{
		name: "a rule for all UDP ports", change: guard(1, 65535, func(w *world) { silent(w); w.failNTP("w1", "203.0.113.123") }),
		findings: []string{dropped, dnsFails, ntpFails, "warning no_connectivity no_way_out w1 network"}, says: []string{"UDP ports 32768 to 60999 are closed to 198.51.100.53"},
		links: []string{"dns_failing w1 < firewall_blocks_cluster w1", "no_connectivity w1 < firewall_blocks_cluster w1", "ntp_failing w1 < firewall_blocks_cluster w1"},
	}, {
		name: "where nothing fails", change: guard(1, 65535, func(*world) {}),
	}, {
		name: "a server that it admits", change: guard(1, 65535, func(w *world) { w.failDNS("w1", "192.0.2.53", noAnswer) }), findings: []string{dnsFails},
	}, {
		name: "a rule for node ports", change: guard(30000, 32767, silent), findings: []string{dnsFails},
	}, {
		name: "a Talos that admits replies", change: guard(1, 65535, func(w *world) { silent(w); w.setTalosVersion("v1.14.0", everyNode...) }), findings: []string{dnsFails},
	}})
}
