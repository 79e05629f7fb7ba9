package hostnet

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var dnsCheck = &check.Check{
	Collector: "network",
	Needs:     []state.Input{state.KernelLog},
	Problems:  []*check.Problem{DNSFailing},
	Alerts: []check.Alert{{
		Name: "TalosDNSFailing", Lists: check.ByNode, For: 10 * time.Minute, MutedBy: check.ColdStart,
		Next: "talosctl -n {address} get resolvers",
	}},
	Judge: judgeDNS,
}

var DNSFailing = &check.Problem{
	ID:     "dns_failing",
	Title:  "A node's DNS servers do not answer",
	Impact: "It cannot pull images or find its time server, and pods cannot look up outside names where CoreDNS forwards to the host.",
	Steps:  entryOf(cause.DNSMessage, cause.DNSUpstreamUnreachable).Steps,
	Family: cause.DNSMessage,
	Explains: []check.Link{{Effects: callers, Causes: unresolved}, {
		// Whatever its cause, it quotes the node's own DNS cache.
		Effects: callers,
		If: func(_ *state.Cluster, _, effect *finding.Finding) bool {
			return effect.Says(" on 127.0.0.53:53: ") && !effect.Says("no such host")
		},
	}},
}

// Talos's own verdict on each server, in DNSUpstreams, is false on sound nodes too.
func judgeDNS(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		if lines := failingLookups(c, n); len(lines) > 0 {
			signs.Report(r, DNSFailing, n, "dns", lines)
		}
	}
}

func failingLookups(c *state.Cluster, n *state.Node) []cause.Line {
	// A sound server lets a query time out now and then.
	const longestGap = 30 * time.Second
	return slices.DeleteFunc(signs.Recent(c, n, cause.DNSMessage, signs.Ongoing), func(line cause.Line) bool {
		return line.Time.Sub(line.First) > time.Duration(line.Count)*longestGap
	})
}
