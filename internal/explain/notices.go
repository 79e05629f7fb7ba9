package explain

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/apiserver"
	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A notice is a line that tells of a state which the checks read from an API.

var pressures = map[string]struct {
	cause finding.Cause
	signs []string
}{
	"DiskPressure": {"disk_pressure", []string{
		"low on resource: ephemeral-storage", "[DiskPressure]", "reclaim ephemeral-storage", "FreeDiskSpaceFailed", "kubernetes.io/disk-pressure",
		`resourceName="ephemeral-storage"`, `"resourceName":"ephemeral-storage"`, "garbage collect required amount of images",
	}},
	"MemoryPressure": {"memory_pressure", []string{
		"low on resource: memory", "[MemoryPressure]", "reclaim memory", "kubernetes.io/memory-pressure", `resourceName="memory"`, `"resourceName":"memory"`,
	}},
	"PIDPressure": {"pid_pressure", []string{"low on resource: pids", "[PIDPressure]", "kubernetes.io/pid-pressure"}},
}

func pressure(condition, name string) sighting {
	return sighting{origin: origin{node: name}, problem: node.NodeUnderPressure.ID, cause: pressures[condition].cause, subject: condition}
}

// nodeTrouble reads what an eviction or the scheduler says of a node.
func nodeTrouble(text string) (sighting, bool) {
	for _, condition := range []string{"DiskPressure", "MemoryPressure", "PIDPressure"} {
		if containsAny(text, pressures[condition].signs...) {
			return pressure(condition, ""), true
		}
	}
	return uninitialized(""), strings.Contains(text, "taint {node.cloudprovider.kubernetes.io/uninitialized")
}

var slowRead = sighting{problem: etcd.EtcdSlow.ID, cause: finding.Unknown, transient: true, isSymptom: true}

// plainNotices are those that a phrase tells all of.
var plainNotices = []struct {
	phrase string
	sighting
}{
	{"found high clock drift", sighting{problem: hostnet.ClockDrifting.ID, cause: "clock_offset", subject: "time", transient: true}},
	{"no serving certificate available for the kubelet", sighting{problem: node.KubeletCSRPending.ID, cause: cause.KubeletServingCert, subject: "kubelet", transient: true}},
	{"timed out waiting for read index", slowRead},
	{"ReadIndex response took too long", slowRead},
	{`Still waiting on: "kubernetes"`, sighting{
		problem: network.AddonNotReady.ID, cause: cause.APIServerUnreachable, subject: "coredns", namespace: "kube-system", transient: true, harmless: usualAtStartup,
	}},
}

var (
	// notHealthy is how kubeadm gives up on a control-plane pod.
	notHealthy  = regexp.MustCompile(`-check\] (?:The API server|(kube-[a-z-]+)) is not healthy after`)
	backOff     = regexp.MustCompile(`(?i)back-off (?:(\w+) )?restarting failed container[= ]\S+ (?:pod=|in pod )([\w.-]+?)_([\w-]+)\(`)
	unavailable = regexp.MustCompile(`(?:resource list for|server APIs:) ([\w.-]+)/(v\w+): (?:the server is currently unable|stale GroupVersion)`)
)

// findIfHolds spares most lines an expression that has no fixed opening to search for.
func findIfHolds(expr *regexp.Regexp, r cause.Record, phrases ...string) []string {
	if !containsAny(r.Text, phrases...) {
		return nil
	}
	return expr.FindStringSubmatch(r.Message())
}

// longBackOff is longer than a pod reaches while it waits for a new API server.
const longBackOff = 160 * time.Second

// notice reads a line of the kubelet or of a client, whatever its level.
func (p *parser) notice(r cause.Record) bool {
	if p.recovery(r) || p.election(r) {
		return true
	}
	// client-go and CoreDNS give this error no level of its own.
	if r.Level == cause.InfoLevel && strings.Contains(r.Text, "failed to list *") {
		r.Level = cause.WarnLevel
		p.programLine(r)
		return true
	}
	// The kubelet's table leaves out what it says of pods.
	if line, found := cause.PodSyncError([]byte(r.Text)); found && line.Cause != finding.Other {
		namespace, pod, _ := strings.Cut(line.Subject, "/")
		c := componentOfPod(pod)
		c.namespace, line.Family, line.Subject, line.Weight = namespace, cause.ContainerMessage, "", cause.Recognised
		p.reportLine(r, line, c)
		return true
	}
	s, found := nodeTrouble(r.Text)
	for _, known := range plainNotices {
		if strings.Contains(r.Text, known.phrase) {
			s, found = known.sighting, true
		}
	}
	if match := notHealthy.FindStringSubmatch(r.Text); match != nil {
		s, found = componentOfPod(cmp.Or(match[1], "kube-apiserver")).sighting(), true
		s.cause, s.isSymptom = cause.NotReady, true
	}
	if match := findIfHolds(backOff, r, "estarting failed container"); match != nil {
		c := componentOfPod(match[2])
		if c.problem == nil {
			return false
		}
		c.namespace = match[3]
		s, found = c.sighting(), true
		s.cause, s.isSymptom = cause.CrashLoop, true
		if wait, err := time.ParseDuration(match[1]); err == nil && wait < longBackOff {
			s.harmless = usualAtStartup
		}
	} else if match := findIfHolds(unavailable, r, "is currently unable", "stale GroupVersion"); match != nil {
		name := match[2] + "." + match[1]
		s, found = sighting{problem: apiserver.APIServiceUnavailable.ID, cause: finding.Unknown, subject: name, name: name, transient: true}, true
	}
	if found {
		s.text = r.Message()
		p.reportAt(r, s)
	}
	return found
}

// machineNotice reads what Talos logs of its diagnostics, of a small machine and of a sequence that fails.
func (p *parser) machineNotice(r cause.Record) bool {
	var s sighting
	switch text := r.Text; {
	case strings.HasPrefix(text, "new diagnostic"), strings.HasPrefix(text, "diagnostic still active"):
		s = diagnostic(text)
		s.text, _ = cause.JSONString(text, "message")
		s.transient = true
	case strings.HasPrefix(text, "node IP skipped"):
		s = sighting{problem: hostnet.NodeIPWrong.ID, cause: finding.Unknown, subject: "kubelet", text: r.Message()}
		s.harmless = "The node has several addresses, and Talos took the first for the kubelet. That matters only if it is the wrong one."
	case strings.Contains(text, " is less than recommended"):
		s = sighting{problem: node.NodeUndersized.ID, cause: finding.Unknown, subject: "disk", text: text, transient: true}
		if strings.Contains(text, "memory size") {
			s.subject = "memory"
		}
	// A boot or a reboot also ends like this when another sequence cancels it.
	case text == "install sequence: failed", text == "upgrade sequence: failed":
		s = sighting{problem: node.MachineStuck.ID, cause: finding.Other, text: text, isSymptom: true}
	default:
		return false
	}
	p.reportAt(r, s)
	return true
}

var kubeSpanPeer = sighting{problem: hostnet.KubeSpanPeerDown.ID, subject: "kubespan"}

func uninitialized(name string) sighting {
	return sighting{origin: origin{node: name}, problem: node.NodeUninitialized.ID, cause: "cloud_controller_silent", subject: name}
}
