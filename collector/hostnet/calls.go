package hostnet

import (
	"net/netip"
	"regexp"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// callers are the problems of all on a node that calls out of it.
var callers = []finding.Problem{
	"machine_not_ready", "dns_failing", "ntp_failing", "time_not_synced", "discovery_failing", "service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member",
	"static_pod_not_running", "cni_agent_down", "addon_not_ready", "sandbox_failing", "machine_stuck", "controller_failing", "dns_forwarding_failing",
}

// unresolved are the causes of a caller that gets no answer from DNS, and unanswered those of one that gets none at all.
var (
	unresolved = []finding.Cause{cause.NTPLookupFailed, cause.DiscoveryLookupFailed, cause.RegistryDNS, cause.DNSLookupFailed, cause.DNSUpstreamUnreachable, cause.ImagePullPending}
	unanswered = append([]finding.Cause{cause.NTPUnreachable, cause.DiscoveryUnreachable, cause.RegistryUnreachable}, unresolved...)
)

// call is one that Talos keeps making to another machine, and that gets no answer.
type call struct {
	cause.Line
	protocol string
	server   netip.Addr
	// timedOut is false where there is no route to the server.
	timedOut bool
}

// failedCall matches an error of Go's network stack.
var failedCall = regexp.MustCompile(`(?:read|write|dial) (tcp|udp) (?:\S+->)?(\S+): (?:\w+: )?(i/o timeout|no route to host)`)

// unansweredCalls returns those to DNS servers, then to time servers and to discovery.
func unansweredCalls(c *state.Cluster, n *state.Node) (calls []call) {
	for _, line := range slices.Concat(failingLookups(c, n), signs.Recent(c, n, cause.TimeMessage, signs.Ongoing), signs.Recent(c, n, cause.DiscoveryMessage, signs.Ongoing)) {
		parts := failedCall.FindStringSubmatch(line.Message)
		if parts == nil {
			continue
		}
		if server, err := netip.ParseAddrPort(parts[2]); err == nil && server.Addr().IsGlobalUnicast() {
			calls = append(calls, call{line, parts[1], server.Addr(), parts[3] == "i/o timeout"})
		}
	}
	return calls
}
