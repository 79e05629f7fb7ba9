package explain

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/pasted"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// healthChecks gives what each check of talosctl health shows when it fails.
var healthChecks = map[string]sighting{
	"etcd to be healthy":                          {problem: etcd.EtcdMemberUnhealthy.ID},
	"etcd members to be consistent across nodes":  {problem: etcd.EtcdMembersDiffer.ID, subject: "etcd"},
	"etcd members to be control plane nodes":      {problem: etcd.EtcdMemberWithoutNode.ID},
	"apid to be ready":                            {problem: node.APIDDown.ID, subject: "apid"},
	"all nodes memory sizes":                      {problem: node.NodeUndersized.ID, subject: "memory"},
	"all nodes disk sizes":                        {problem: node.NodeUndersized.ID, subject: "disk"},
	"no diagnostics":                              {problem: node.DiagnosticRaised.ID},
	"kubelet to be healthy":                       {problem: node.ServiceUnhealthy.ID, subject: "kubelet", name: "kubelet"},
	"all nodes to finish boot sequence":           {problem: node.NodeInMaintenance.ID, cause: "booting"},
	"all k8s nodes to report":                     {problem: node.NodeUnregistered.ID},
	"all k8s nodes to report ready":               {problem: node.NodeNotReady.ID, subject: "kubelet"},
	"all k8s nodes to report schedulable":         {problem: node.NodeInMaintenance.ID, cause: "cordoned"},
	"all control plane static pods to be running": {problem: staticpod.StaticPodNotRunning.ID},
	"all control plane components to be ready":    {problem: staticpod.StaticPodNotRunning.ID, cause: cause.NotReady},
	"kube-proxy to report ready":                  {problem: network.AddonNotReady.ID, cause: cause.NotReady, subject: "kube-proxy"},
	"coredns to report ready":                     {problem: network.AddonNotReady.ID, cause: cause.NotReady, subject: "coredns"},
}

// health is what talosctl health last said of each check that has not passed.
type health struct {
	failing map[string]string
	// discovered is the line that lists the nodes which it knows of.
	discovered string
	// watched is the last line on each node that talosctl waits for.
	watched map[string]string
	// updating is the last line of upgrade-k8s, while it waits for a pod.
	updating string
}

func (p *parser) healthCheck(line string) bool {
	if strings.HasPrefix(line, "discovered nodes: ") {
		p.reportHealth() // of the run before
		p.health.discovered = strings.Clone(line)
		return true
	}
	// A spinner may come first.
	i := strings.Index(line[:min(len(line), 24)], "waiting for ")
	if i < 0 {
		return false
	}
	name, reason, _ := strings.Cut(line[i+len("waiting for "):], ": ")
	if _, known := healthChecks[name]; !known {
		return false
	}
	switch {
	case reason == "OK" || reason == "SKIP":
		delete(p.health.failing, name)
	// Its own deadline says less than the reason that came before.
	case reason == "..." || reason == "" || (p.health.failing[name] != "" && strings.HasSuffix(reason, "context deadline exceeded")):
	default:
		p.health.failing[strings.Clone(name)] = strings.Clone(reason)
	}
	return true
}

var (
	unexpectedState = regexp.MustCompile(`(\S*?):? ?service "([\w-]+)" not in expected state "\w+": current state \[(\w+)\] ([^*]*)`)
	podsOf          = regexp.MustCompile(`(kube-apiserver|kube-controller-manager|kube-scheduler)\b`)
)

func (p *parser) reportHealth() {
	for _, name := range slices.Sorted(maps.Keys(p.health.failing)) {
		reason := p.health.failing[name]
		s := healthChecks[name]
		s.isSymptom = true
		states := unexpectedState.FindAllStringSubmatch(reason, maxNames)
		for _, match := range states {
			key := serviceKey{addressOrNone(match[1]), match[2]}
			if _, isKnown := p.services.unwell[key]; !isKnown {
				p.services.show(key)
				p.services.shownEvent(match[3], strings.TrimSpace(match[4]), "", false)
			}
		}
		switch line, isNamed := causeOfCheck(reason); {
		case states != nil:
			continue
		case isNamed:
			s = sightingOf(line, component{})
			s.harmless, s.transient = "", false
		case p.health.knowsTooFewNodes(reason):
			s = sighting{problem: pasted.CommandFailing.ID, cause: cause.DiscoveryIncomplete, note: p.health.discovered}
		case memberElsewhere(reason) != "":
			s = sighting{problem: hostnet.EtcdAddressWrong.ID, cause: "etcd_on_other_network", subject: memberElsewhere(reason)}
		case strings.Contains(reason, "expected number of pods for "):
			s.problem, s.cause, s.namespace = staticpod.MirrorPodMissing.ID, finding.Unknown, "kube-system"
			fallthrough
		case s.problem == staticpod.StaticPodNotRunning.ID:
			s.subject = podsOf.FindString(reason)
		case s.problem == network.AddonNotReady.ID && strings.HasPrefix(reason, "no pods found"):
			s.cause, s.isSymptom = "pod_absent", false
		case strings.Contains(reason, "service is not healthy: "):
			s.cause = cause.HealthCheckFailing
		case s.problem == node.DiagnosticRaised.ID:
			s = diagnostic(reason)
		}
		p.show(s, []string{"waiting for", name + ":", reason})
	}
	clear(p.health.failing)
}

// causeOfCheck also knows the errors of talosctl's own calls to Kubernetes.
func causeOfCheck(reason string) (cause.Line, bool) {
	if line, found := cause.MatchAny(reason); found {
		return line, true
	}
	line, _ := cause.ContainerLog.Read(reason)
	line.Family = cause.ClientMessage
	return line, strings.Contains(reason, `Get "https://`) && line.Cause != finding.Other && has(pasted.CommandFailing, line.Cause)
}

// knowsTooFewNodes reports whether a check failed on its own list of nodes.
func (h health) knowsTooFewNodes(reason string) bool {
	members, _, isUnmatched := strings.Cut(reason, " are not subset of ")
	return isUnmatched && h.discovered != "" && strings.Count(h.discovered, `"`) < strings.Count(members, `"`)
}

// memberElsewhere returns a member's public address, where the nodes have only private ones.
func memberElsewhere(reason string) string {
	members, nodes, found := strings.Cut(reason, " are not subset of ")
	if !found || publicAddress(nodes) != "" {
		return ""
	}
	return publicAddress(members)
}

func publicAddress(list string) string {
	for word := range strings.SplitSeq(list, `"`) {
		if addr, err := netip.ParseAddr(word); err == nil && addr.Zone() == "" && !addr.IsPrivate() {
			return word
		}
	}
	return ""
}

func diagnostic(text string) sighting {
	s := sighting{problem: node.DiagnosticRaised.ID, cause: finding.Other}
	switch {
	case strings.Contains(text, "address-overlap"):
		s.subject, s.cause = "address-overlap", "address_overlap"
	case strings.Contains(text, "kubelet-csr"):
		s.subject, s.cause = "kubelet-csr", cause.KubeletServingCert
	}
	return s
}

var unmetConditions = regexp.MustCompile(`name:"(\w+)" +reason:("(?:[^"\\]|\\.)*")`)

const nodeAway = "unavailable, retrying"

// watchedNode reads what talosctl prints while it waits for a reboot or an upgrade.
func (p *parser) watchedNode(line string, cells []string) bool {
	if !containsAny(line, "unmetCond: ", nodeAway, "post check passed") {
		return false
	}
	var address string
	if cells[0] == "*" {
		address = addressOrNone(strings.TrimSuffix(cells[1], ":"))
	}
	if _, known := p.health.watched[address]; known || len(p.health.watched) < MaxFindings {
		p.health.watched[strings.Clone(address)] = strings.Clone(line)
	}
	return true
}

// reportWatched goes by the last line, since every boot passes through unmet conditions.
func (p *parser) reportWatched() {
	for _, address := range slices.Sorted(maps.Keys(p.health.watched)) {
		line := p.health.watched[address]
		if strings.Contains(line, nodeAway) {
			s := sighting{origin: origin{address: address}, problem: node.APIDDown.ID, cause: cause.TalosAPIUnreachable, subject: "apid", isSymptom: true}
			p.show(s, strings.Fields(line))
		}
		for _, match := range unmetConditions.FindAllStringSubmatch(line, maxNames) {
			s := unmetCondition(match[1], cause.Unquote(match[2]))
			s.address = address
			p.show(s, strings.Fields(line))
		}
	}
}

func unmetCondition(name, reason string) sighting {
	if name == "time" {
		return sighting{problem: node.TimeNotSynced.ID, subject: name}
	}
	s := sighting{problem: node.MachineNotReady.ID, subject: name, isSymptom: true}
	if strings.Contains(reason, "status is not available yet") {
		s.note = "Talos has no status for its own Node. If Kubernetes has it Ready, Talos's watch is stuck, or is for another name."
	}
	return s
}

// podUpdate reads the progress of upgrade-k8s.
func (p *parser) podUpdate(line string, _ []string) bool {
	switch {
	case containsAny(line, ": waiting, config version mismatch", ": pod is not ready, waiting", ": pod not found, waiting"):
		p.health.updating = strings.Clone(line)
	case strings.HasSuffix(line, ": successfully updated"):
		p.health.updating = ""
	default:
		return false
	}
	return true
}

func (p *parser) reportUpdate() {
	if line := p.health.updating; line != "" {
		pod := podsOf.FindString(line)
		p.show(sighting{problem: pasted.CommandFailing.ID, cause: cause.StaticPodNotUpdated, subject: pod, name: pod, isSymptom: true}, strings.Fields(line))
	}
}
