package cause

import (
	"slices"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// What Talos's own log shows of its network.
const (
	NTPUnreachable        finding.Cause = "ntp_unreachable"
	NTPLookupFailed       finding.Cause = "ntp_lookup_failed"
	NTSFailed             finding.Cause = "nts_failed"
	DiscoveryUnreachable  finding.Cause = "discovery_unreachable"
	DiscoveryLookupFailed finding.Cause = "discovery_lookup_failed"
	DiscoveryTLS          finding.Cause = "discovery_tls"
	DHCPNoOffer           finding.Cause = "dhcp_no_offer"
	DHCPFailed            finding.Cause = "dhcp_failed"
	NoNodeIP              finding.Cause = "no_node_ip"
	VIPElectionFailed     finding.Cause = "vip_election_failed"
	LinkNotFound          finding.Cause = "link_not_found"
	RouteConflict         finding.Cause = "route_conflict"
	GatewayUnreachable    finding.Cause = "gateway_unreachable"
	PeerAddressOverlap    finding.Cause = "peer_address_overlap"
)

var talosRules = sync.OnceValue(func() *ruleSet {
	volume := logRule{family: VolumeMessage, cause: finding.Other, weight: Transient, refine: newRuleSet(rulesOf(VolumeMessage, volumeCauses))}
	task := logRule{family: TaskMessage, cause: finding.Other, weight: Recognised, refine: newRuleSet(rulesOf(TaskMessage, taskTable))}
	return newRuleSet(
		// A failing controller has a reader of its own, and the rest is the log of API calls.
		rulesFor(logRule{cause: finding.Other}, `^ controller failed`, `^ machined .* \[/[\w.]+/\w+\] `, ` ok \[/`),
		// Talos goes on to reboot all the same.
		rulesFor(logRule{cause: finding.Other}, `^ failed to unmount pseudo`),
		pullRules(TaskMessage, failedTask+`.*(pull|installer|parse) image`), pullRules(ImageMessage, pullText...),
		rulesFor(volume, `^ volume status.*\(volume (?P<subject>\S+)\) \(phase \w+ -> failed`, `^ volume status: .*\(volume (?P<subject>[^ )]+)`),
		rulesFor(task, failedTask, `(?P<subject>\w+) failed, rebooting in \d+ minutes`, `error running phase \d+ in \w+ sequence`), rulesOf(TaskMessage, taskCauses),
		rulesOf(MemoryMessage, talosOOMCauses), rulesOf(TimeMessage, timeCauses), rulesOf(DiscoveryMessage, discoveryCauses),
		rulesOf(DNSMessage, dnsCauses), rulesOf(NetworkMessage, networkCauses), rulesOf(EtcdMessage, etcdCauses),
		rulesFor(logRule{family: ControllerMessage, cause: TalosBug, weight: Recognised}, `^ (operator|platform|discovery client|image pull) panicked`),
	)
})

const failedTask = `task (?P<subject>\w+) \(\d+/\d+\): failed(:| $)`

var dnsCauses = []finding.CauseEntry{{
	Cause:     DNSUpstreamUnreachable,
	Meaning:   "The node's DNS servers do not answer it.",
	Steps:     checkResolvers,
	Transient: []string{`error serving dns request.*(` + transportText + `|no destination available)`},
}}

// CheckTimeServers does without talosctl time, which asks by plain NTP, and never a server from DHCP.
var CheckTimeServers = steps(
	run("See which time servers {node} uses.", "talosctl -n {address} get timeservers -o yaml"),
	run("See why they fail.", TimeErrors),
	say("Let the node look them up and reach them on UDP port 123, or name one that it can reach under machine.time.servers."),
	finding.Step{
		Say:       "With useNTS, the default from Talos 1.14, it needs TCP port 4460 as well, and never falls back on plain NTP. Open that port, or turn useNTS off in TimeSyncConfig.",
		FromTalos: finding.DocumentsMinor,
	},
)

// TimeErrors is the command that shows why a node's clock is not synchronised.
const TimeErrors = "talosctl -n {address} logs controller-runtime | grep -e 'time query error' -e 'failed looking up' | tail -n 5"

var timeCauses = []finding.CauseEntry{
	{
		Cause:   NTSFailed,
		Meaning: "The node cannot authenticate its time server: TCP port 4460 is blocked, or a firewall answers NTP in the server's place.",
		Steps: steps(
			say("Let {node} reach its time server on TCP port 4460 and UDP port 123, with no redirection. Or name a local time server, without NTS."),
		),
		Transient: []string{`time query error.*( nts |nts-ke|key exchange|authentication)`, `nts query failed`},
	},
	{
		Cause:     NTPLookupFailed,
		Meaning:   "The node cannot look up the name of its time server.",
		Steps:     append(slices.Clone(checkResolvers), say("Or give the time server by its address.")),
		Transient: []string{`failed looking up \S+ ignored`, `time query error.*` + lookupText},
	},
	{Cause: NTPUnreachable, Meaning: "The node's time server gives no usable answer.", Steps: CheckTimeServers, Patterns: []string{`desc = error querying ntp server`}, Transient: []string{`time query error`}},
}

const discoveryText = `(hello failed|error watching discovery service state)`

var withoutDiscovery = say("A cluster with no way out can run a discovery service of its own, or turn off cluster.discovery. KubeSpan needs it.")

var discoveryCauses = []finding.CauseEntry{
	{
		Cause:     DiscoveryLookupFailed,
		Meaning:   "The node cannot look up the name of the discovery service.",
		Steps:     append(slices.Clone(checkResolvers), withoutDiscovery),
		Transient: []string{discoveryText + `.*` + lookupText},
	},
	{
		Cause:     DiscoveryTLS,
		Meaning:   "The node does not accept the certificate of the discovery service: a proxy inspects TLS, or the clock is wrong.",
		Steps:     steps(run("See that the clock of {node} is right.", "talosctl -n {address} time"), say("Exempt the discovery service from the proxy, or add its CA in a TrustedRootsConfig.")),
		Transient: []string{discoveryText + `.*` + certificateText},
	},
	{
		Cause:     DiscoveryUnreachable,
		Meaning:   "The node cannot reach the discovery service, so it does not learn of the other members.",
		Steps:     steps(say("Let {node} reach the endpoint in the evidence on TCP port 443, with HTTP/2. A handshake that times out points to a proxy or the MTU."), withoutDiscovery),
		Transient: []string{`hello failed(:| \{|")`},
	},
}

const onLink = `(.*link"?:? "?(?P<subject>[\w.-]+))?`

var networkCauses = []finding.CauseEntry{
	withTransient(noNodeIP, `no suitable node ip found`),
	{
		Cause:   DHCPNoOffer,
		Meaning: "No DHCP server answers on a link, so it gets no address, or loses the one it has.",
		Steps: steps(
			run("See which links of {node} are up.", "talosctl -n {address} get links"),
			say("Check the VLAN and the DHCP server of that link. If the link is a spare one, turn DHCP off for it."),
		),
		Transient: []string{`(unable to receive an offer|no matching response packet received)` + onLink},
	},
	{
		Cause:     DHCPFailed,
		Meaning:   "The node cannot take or renew the lease of a link, so it loses that address when the lease ends.",
		Steps:     steps(say("If the server refuses it, see its reservations. If the node cannot send on the link in the evidence, give that a static address.")),
		Transient: []string{`renew failed: ` + onLink},
	},
	{
		Cause:   LinkNotFound,
		Meaning: "The machine configuration names a link that the machine does not have.",
		Steps: steps(
			run("See the names that the links of {node} have.", "talosctl -n {address} get links"),
			say("Correct the name, or select the link by its hardware address. A card that is not listed needs its driver or firmware extension."),
		),
		Transient: []string{`^ link not found` + onLink, `no such network interface` + onLink, `no matching network device for defined selector`, `failed to select (an interface|interfaces) for a`},
	},
	{
		Cause:   PeerAddressOverlap,
		Meaning: "Two KubeSpan peers claim the same address, so one is ignored: a reinstalled machine is still in discovery, or two networks use the same range.",
		Steps: steps(
			run("See which members have the address in the evidence.", "talosctl -n {address} get affiliates"),
			say("An old entry expires after 30 minutes. Otherwise give the machines different addresses."),
		),
		Patterns: []string{`^ peer address overlap`},
	},
	{
		Cause:          VIPElectionFailed,
		Meaning:        "The node cannot stand for the VIP. The election is held in etcd, so no node holds the VIP while etcd is down.",
		Steps:          steps(run("See that etcd is healthy. Use the address of a node, not the VIP.", "talosctl -n {address} etcd status")),
		Transient:      []string{`campaign failure` + onLink},
		UsualAtStartup: true,
	},
}
