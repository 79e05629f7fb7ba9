package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/controller"
	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/kernel"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/pasted"
	"github.com/taloshealthexporter/talos-health-exporter/collector/volume"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (p *parser) reportLine(r cause.Record, line cause.Line, c component) {
	if line.Cause != finding.Other {
		p.recognised++
	}
	// What Talos refuses to begin leaves no machine stuck.
	if line.Family == cause.TaskMessage && r.Writer == cause.AnyWriter && line.Subject == "" && has(pasted.CommandFailing, line.Cause) {
		line.Family = cause.ClientMessage
	}
	s := sightingOf(line, c)
	if r.Level == cause.WarnLevel && (strings.HasPrefix(r.Caller, "version.go") || r.IsPlain() && strings.Contains(r.Text, "]: ")) {
		s.harmless = "kubeadm only warns of this, and goes on."
	}
	if s.problem == etcd.EtcdMemberUnhealthy.ID || s.problem == etcd.EtcdAlarm.ID {
		s.subject = p.memberID(r)
	}
	if line.Cause == cause.BootTimeout && p.services.awaited != "" {
		s.note = "The boot was waiting for " + p.services.awaited + "."
	}
	if s.problem == node.APIDDown.ID {
		r.Node = line.Subject
	}
	p.reportAt(r, s)
}

// reportAt gives a sighting the time and the node of its line.
func (p *parser) reportAt(r cause.Record, s sighting) {
	s.time, s.clock, s.address = r.Time(), r.Clock(), r.Node
	if r.Program != "" {
		s.node, s.address = nameOrNone(r.Node), ""
	}
	p.report(s)
}

// memberID returns the ID of the etcd member that wrote the line, if it has told.
func (p *parser) memberID(r cause.Record) string {
	if id, _ := cause.JSONString(r.Text, "local-member-id"); isMemberID(id) && len(p.members) < maxNames {
		p.members[strings.Clone(r.Node)] = strings.Clone(id)
	}
	return p.members[r.Node]
}

func isMemberID(word string) bool {
	return len(word) > 12 && len(word) <= 16 && strings.Trim(word, "0123456789abcdef") == ""
}

// sightingOf gives a line the problem and the subject that check would.
func sightingOf(line cause.Line, c component) sighting {
	s := placed(line, c)
	s.cause, s.text = line.Cause, line.Message
	s.isSymptom = line.Cause == finding.Other || line.Cause == cause.InstallerFailed
	if !has(collector.Catalogue.Find(s.problem), s.cause) {
		s.cause = finding.Unknown // the problem says it all
	}
	isUsual := (line.Entry().UsualAtStartup || line.Cause == cause.LinkFlapping) && !containsAny(line.Message, "no route to host", "i/o timeout")
	switch {
	case line.Family == cause.ContainerOOMMessage:
		s.harmless = "This is no fault of the node."
	case line.Cause == cause.RoleDenied || line.Cause == cause.NotControlPlane || line.Cause == cause.ServiceNotStarted:
		s.harmless = "A sound cluster answers like this."
	case line.Weight == cause.Transient && (isUsual || containsAny(line.Message, "network is unreachable", "on [::1]:53")):
		s.harmless, s.transient = usualAtStartup, true
	case line.Weight == cause.Transient:
		s.transient = true
	// These two exit until the API server is up.
	case line.Weight == cause.Fatal && isUsual && strings.Contains(line.Message, "extension-apiserver-authentication"):
		s.harmless = usualAtStartup
	}
	return s
}

// A home is the problem that check reports for a cause, and its subject if that is fixed.
type home struct {
	problem *check.Problem
	subject string
}

var causeHomes = map[finding.Cause]home{
	cause.EtcdNoSpace:         {etcd.EtcdAlarm, ""},
	cause.EtcdStillLearner:    {etcd.EtcdLearner, ""},
	cause.TalosAPIUnreachable: {node.APIDDown, "apid"},
	cause.KubeletServingCert:  {node.KubeletCSRPending, "kubelet"},
	cause.NodeIPMissing:       {hostnet.NodeIPWrong, ""},
	cause.LinkNotFound:        {hostnet.LinkDown, ""},
}

var familyHomes = map[cause.Family]home{
	cause.DiskMessage:         {kernel.DiskFailing, ""},
	cause.FilesystemMessage:   {kernel.FilesystemDamaged, ""},
	cause.MemoryMessage:       {kernel.OutOfMemory, "memory"},
	cause.StorageMessage:      {kernel.StorageStalled, "storage"},
	cause.NICMessage:          {kernel.PacketsDropped, ""},
	cause.KernelMessage:       {kernel.KernelFault, "kernel"},
	cause.VolumeMessage:       {volume.VolumeNotReady, ""},
	cause.DNSMessage:          {hostnet.DNSFailing, "dns"},
	cause.TimeMessage:         {hostnet.NTPFailing, "time"},
	cause.DiscoveryMessage:    {hostnet.DiscoveryFailing, "discovery"},
	cause.TaskMessage:         {node.MachineStuck, ""},
	cause.NetworkMessage:      {hostnet.NetworkSetupFailing, ""},
	cause.ImageMessage:        {pasted.ImagePullFailing, ""},
	cause.ContainerMessage:    {pasted.ProgramFailing, ""},
	cause.ContainerOOMMessage: {pasted.ContainerAtLimit, ""},
	cause.ControllerMessage:   {controller.ControllerFailing, ""},
	cause.ClientMessage:       {pasted.CommandFailing, ""},
}

func placed(line cause.Line, c component) sighting {
	if c.problem == nil || c.log.Family() != line.Family {
		c = componentOfLine(line)
	}
	at, found := causeHomes[line.Cause]
	switch {
	case found:
	case line.Family == cause.NetworkMessage && line.Cause == cause.NoNodeIP:
		at = home{hostnet.NodeIPWrong, "kubelet"}
	case line.Family == cause.ContainerMessage && line.Cause == cause.DNSUpstreamUnreachable:
		at = home{network.DNSForwardingFailing, "coredns"}
	case line.Family == cause.DiskMessage:
		at = home{kernel.DiskFailing, kernel.DiskOf(state.Storage{}, line.Subject)}
	case line.Family == cause.NICMessage:
		at = home{kernel.PacketsDropped, cmp.Or(line.Subject, "network")}
	case c.problem != nil && has(c.problem, line.Cause):
		return c.sighting()
	default:
		at = cmp.Or(familyHomes[line.Family], home{problem: pasted.ProgramFailing})
	}
	return sighting{problem: at.problem.ID, subject: cmp.Or(at.subject, line.Subject), name: line.Subject}
}

func has(problem *check.Problem, why finding.Cause) bool {
	_, listed := problem.Cause(why)
	return listed
}

// componentOfLine goes by the cause, where only one kind of program can have it.
func componentOfLine(line cause.Line) component {
	switch line.Family {
	case cause.EtcdMessage:
		return service("etcd")
	case cause.ServiceMessage:
		if cause.IsKubelets(line.Cause) {
			return service("kubelet")
		}
		return service("")
	case cause.ImageMessage:
		image, _, _ := strings.Cut(line.Subject, "@")
		if !strings.Contains(line.Message, "pre-pulling") {
			return componentNamed(image)
		}
	case cause.ContainerMessage:
		if slices.Contains(cniCauses, line.Cause) {
			return component{log: cause.ContainerLog, problem: network.CNIAgentDown}
		}
	}
	return component{}
}

var cniCauses = []finding.Cause{cause.PodCIDRMissing, cause.PodCIDRMismatch, cause.InterfaceNotFound, cause.BPFLoadFailed}
