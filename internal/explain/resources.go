package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/collector/volume"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// resource is the object that a paste of YAML is in the middle of.
type resource struct {
	node, kind, namespace, name string
	// condition is the entry of a machine's unmetConditions.
	condition string
	// peer is the label of a KubeSpan peer, and isDown its state.
	peer   string
	isDown bool
}

// property reads a line of YAML or of kubectl describe, and reports whether it
// has told all that it can.
func (p *parser) property(line string) bool {
	key, value, found := strings.Cut(strings.TrimLeft(line, " \t-"), ":")
	if !found || len(key) > len("lastHandshakeTime") || strings.Contains(key, " ") {
		return false
	}
	value = strings.Trim(value, " \t'")
	o := &p.resource
	switch key {
	case "node":
		*o = resource{node: strings.Clone(addressOrNone(value))}
	case "kind":
		*o = resource{kind: strings.Clone(nameOrNone(value))}
	case "type":
		if kind, _, isTalos := strings.Cut(value, "."); isTalos {
			o.kind = strings.Clone(nameOrNone(kind))
		}
	case "id":
		o.name = strings.Clone(nameOrNone(value))
	case "name":
		o.condition = strings.Clone(nameOrNone(value))
		o.name = cmp.Or(o.name, o.condition)
	case "namespace":
		if o.namespace = strings.Clone(nameOrNone(value)); o.kind == "LimitRange" && o.name != "" {
			p.limitRanges.add(finding.ObjectRef(o.kind, o.namespace, o.name))
		}
	case "reason":
		if slices.Contains([]string{"time", "network", "services", "staticPods", "nodeReady"}, o.condition) {
			p.showOf(unmetCondition(o.condition, value), []string{o.condition + ":", value})
		}
	case "errorMessage":
		p.showOf(volumeFailure(o.name, value), []string{value})
	case "phase":
		if o.kind == "VolumeStatuses" && value == "waiting" && isUserVolume(o.name) {
			p.showOf(volumeWaiting(o.name), []string{o.name, "has", strings.TrimSpace(line)})
		}
	case "synced":
		if o.kind == "TimeStatuses" && value == "false" {
			p.showOf(unmetCondition("time", ""), strings.Fields(line))
		}
	case "label":
		o.peer = strings.Clone(nameOrNone(value))
	case "state":
		o.isDown = value == "down" || value == "unknown"
	case "lastHandshakeTime":
		if o.isDown {
			p.showOf(kubeSpanPeer, []string{"The peer", o.peer, "is not up, and has", line})
		}
	case "Name":
		p.about = componentOfPod(strings.Clone(value))
	case "Namespace":
		p.about.namespace = strings.Clone(nameOrNone(value))
	case "Reason":
		if value == "OOMKilled" {
			p.report(sightingOf(cause.Line{Family: cause.ContainerMessage, Cause: cause.OOMKilled, Weight: cause.Fatal, Message: "Reason: OOMKilled"}, p.about))
		} else if why := podStatuses[value]; why != "" && p.about.log == cause.ContainerLog && p.about.problem != nil {
			s := p.about.sighting()
			s.cause, s.isSymptom = why, true
			p.show(s, strings.Fields(line))
		}
	case "Message":
		p.record(cause.ParseRecord(value))
	case "Taints":
		if strings.Contains(value, "cloudprovider.kubernetes.io/uninitialized") {
			p.show(uninitialized(p.described.name), strings.Fields(line))
		}
	default:
		return false
	}
	return true
}

func (p *parser) showOf(s sighting, cells []string) {
	s.address = p.resource.node
	p.show(s, cells)
}

func volumeFailure(id, message string) sighting {
	why := cause.Classify(cause.VolumeMessage, message)
	return sighting{problem: volume.VolumeNotReady.ID, cause: why, subject: id, name: id, isSymptom: why == finding.Other || why == finding.Unknown}
}

// isUserVolume leaves out Talos's own volumes, which in a container wait for good.
func isUserVolume(id string) bool { return strings.Index(id, "-") == 1 }

func volumeWaiting(id string) sighting {
	return sighting{problem: volume.VolumeNotReady.ID, cause: "volume_waiting", subject: id, name: id, transient: true}
}

// resourceRow reads NODE NAMESPACE TYPE ID VERSION and more, from talosctl get.
func (p *parser) resourceRow(line string, cells []string) bool {
	if len(cells) < 6 || strings.Trim(cells[4], "0123456789") != "" {
		return false
	}
	id, rest := nameOrNone(cells[3]), cells[5:]
	var s sighting
	switch kind := cells[2]; {
	case kind == "VolumeStatus" && slices.Contains(rest, "failed"):
		s = volumeFailure(id, "")
	case kind == "VolumeStatus" && slices.Contains(rest, "waiting") && isUserVolume(id):
		s = volumeWaiting(id)
	case kind == "KubeSpanPeerStatus" && slices.Contains(rest, "down"):
		s = kubeSpanPeer
	case kind == "KubePrismStatus" && slices.Contains(rest, "false"):
		s = sighting{problem: hostnet.KubePrismUnhealthy.ID, cause: cause.APIServerUnreachable, subject: "kubeprism"}
	case kind == "TimeStatus" && rest[0] == "false":
		s = unmetCondition("time", "")
	case kind == "MachineStatus" && slices.Contains(rest, "false"):
		s = sighting{problem: node.MachineNotReady.ID, isSymptom: true}
	case kind == "OOMAction":
		s = sightingOf(cause.Line{Family: cause.MemoryMessage, Cause: cause.TalosOOMKill}, component{})
	case kind == "Diagnostic":
		s = diagnostic(line)
	case kind == "DNSUpstream" && rest[0] == "false":
		s = sightingOf(cause.Line{Family: cause.DNSMessage, Cause: cause.DNSUpstreamUnreachable}, component{})
	case kind == "StaticPodStatus" && rest[0] == "False" && componentNamed(cells[3]).problem == staticpod.StaticPodNotRunning:
		s = componentNamed(cells[3]).sighting()
		s.cause, s.isSymptom = cause.NotReady, true
	default:
		return false
	}
	s.address = addressOrNone(cells[0])
	p.show(s, cells)
	return true
}
