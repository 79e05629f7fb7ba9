package hostnet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var kubeSpanCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.Networks},
	Uses:      []state.Input{state.KernelLog},
	Problems:  []*check.Problem{KubeSpanPeerDown},
	Alerts: []check.Alert{{
		Name: "TalosKubeSpanPeerDown", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.Maintenance | check.Joining | check.ColdStart,
		Next: "talosctl -n {address} get kubespanpeerstatuses",
	}},
	Judge: judgeKubeSpan,
}

const (
	neverConnected finding.Cause = "kubespan_never_connected"
	tunnelLost     finding.Cause = "kubespan_tunnel_lost"

	// handshakeLimit is past the 275 s after which Talos calls a peer down.
	handshakeLimit = 5 * time.Minute
)

var KubeSpanPeerDown = &check.Problem{
	ID:     "kubespan_peer_down",
	Title:  "A node has no KubeSpan tunnel to some of the others",
	Impact: "Those nodes, and their pods, cannot reach it.",
	Steps: []finding.Step{
		{Say: "See which endpoints are on offer, and which is being tried.", Run: "talosctl -n {address} get kubespanpeerspecs && talosctl -n {address} get kubespanpeerstatuses"},
		{Say: "One end has to be reachable on UDP port 51820. Two nodes behind one NAT need a forwarded port each."},
		{Say: "Leave out the endpoints that lead nowhere, with the endpoint filters of KubeSpan in the machine configuration."},
	},
	Causes: []finding.CauseEntry{
		{Cause: neverConnected, Meaning: "No endpoint that the node announces has ever answered: a firewall or NAT is in the way, or the endpoint is of no use from there."},
		{Cause: tunnelLost, Meaning: "The tunnel worked, and has had no handshake for five minutes, although the node is running."},
	},
	Explains: append(
		signs.TakesDown(func(n *state.Node, _ *finding.Finding) bool { return n.APIDDown }),
		check.Link{Effects: []finding.Problem{"apid_down"}},
	),
}

// tunnel is one that is down, as a node sees it.
type tunnel struct {
	from, to *state.Node
	state.KubeSpanPeer
}

func judgeKubeSpan(c *state.Cluster, r *check.Result) {
	var down []tunnel
	ends, alive, wasUp := map[*state.Node]int{}, map[*state.Node]bool{}, map[*state.Node]bool{}
	for n, peers := range check.Each(r, c.Nodes, "KubeSpan", func(n *state.TalosNode) *state.View[[]state.KubeSpanPeer] { return &n.KubeSpan }) {
		readAt := c.ReadAt(n.Talos.KubeSpan.Freshness)
		for _, peer := range *peers {
			// A node that has been removed lingers in discovery.
			to := c.Node(peer.Name)
			if to == nil {
				continue
			}
			alive[to] = alive[to] || to.APIDUp || to.Ready() || peer.Up && c.Now.Sub(peer.Handshake) < handshakeLimit/2
			wasUp[to] = wasUp[to] || !peer.Handshake.IsZero()
			// Each new endpoint sets the state back to unknown, so only the handshake tells.
			if !peer.Up && readAt.Sub(cmp.Or(peer.Handshake, peer.Listed)) > handshakeLimit {
				down = append(down, tunnel{n, to, peer})
			}
		}
	}
	// A node that has simply gone off has a finding of its own.
	down = slices.DeleteFunc(down, func(t tunnel) bool { return wasUp[t.to] && !alive[t.to] })
	for _, t := range down {
		ends[t.from]++
		ends[t.to]++
	}
	for _, t := range down {
		// The end that has lost more tunnels is the one that is cut off.
		blamed := slices.MaxFunc([]*state.Node{t.from, t.to}, func(a, b *state.Node) int {
			return cmp.Or(cmp.Compare(metric.OneIf(!a.APIDUp), metric.OneIf(!b.APIDUp)), ends[a]-ends[b],
				cmp.Compare(metric.OneIf(!a.ControlPlane()), metric.OneIf(!b.ControlPlane())), cmp.Compare(a.Name, b.Name))
		})
		why, last := neverConnected, "never had a handshake"
		if !t.Handshake.IsZero() {
			why, last = tunnelLost, "had no handshake since "+t.Handshake.UTC().Format("Jan 2 15:04:05 UTC")
		}
		evidence := []string{fmt.Sprintf("%s has %s with %s, last tried at %s", t.from.Name, last, t.to.Name, cmp.Or(t.Endpoint, "no endpoint"))}
		for _, line := range signs.Recent(c, t.from, cause.NetworkMessage, signs.Event) {
			if line.Cause == cause.PeerAddressOverlap {
				evidence = append(evidence, t.from.Name+" "+signs.Quote(line))
			}
		}
		r.Report(KubeSpanPeerDown, finding.Labels{Cause: why, Node: blamed.Name, Subject: "kubespan"}, t.from.Target(), t.Handshake, evidence...)
	}
}
