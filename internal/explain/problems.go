package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/pasted"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func (p *parser) reportLine(r cause.Record, line cause.Line, c component) {
	if line.Cause != finding.Other {
		p.recognised++
	}
	s := sightingOf(line, c)
	if s.problem == etcd.EtcdMemberUnhealthy.ID || s.problem == etcd.EtcdAlarm.ID {
		s.subject = p.memberID(r)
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
	s.isSymptom = line.Cause == finding.Other
	if _, listed := collector.Catalogue.Find(s.problem).Cause(s.cause); !listed {
		s.cause = finding.Unknown // the problem says it all
	}
	isUsual := line.Entry().UsualAtStartup && !containsAny(line.Message, "no route to host", "i/o timeout")
	switch {
	case line.Family == cause.ContainerOOMMessage:
		s.harmless = "This is no fault of the node."
	case line.Cause == cause.RoleDenied || line.Cause == cause.NotControlPlane:
		s.harmless = "A sound cluster answers like this."
	case line.Weight == cause.Transient && (isUsual || strings.Contains(line.Message, "network is unreachable")):
		s.harmless, s.transient = usualAtStartup, true
	case line.Weight == cause.Transient:
		s.transient = true
	// These two exit until the API server is up.
	case line.Weight == cause.Fatal && isUsual && strings.Contains(line.Message, "extension-apiserver-authentication"):
		s.harmless = usualAtStartup
	}
	return s
}

func placed(line cause.Line, c component) sighting {
	switch line.Cause {
	case cause.EtcdNoSpace:
		return sighting{problem: etcd.EtcdAlarm.ID}
	case cause.EtcdStillLearner:
		return sighting{problem: etcd.EtcdLearner.ID}
	case cause.TalosAPIUnreachable:
		return sighting{problem: node.APIDDown.ID, subject: "apid"}
	case cause.KubeletServingCert:
		return sighting{problem: node.KubeletCSRPending.ID, subject: "kubelet"}
	}
	if c.problem == nil || c.log.Family() != line.Family {
		c = componentOfLine(line)
	}
	if c.problem != nil {
		return c.sighting()
	}
	return sighting{problem: problemOf(line.Family).ID, subject: line.Subject, name: line.Subject}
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

// problemOf returns the problem whose causes are those of a family.
func problemOf(family cause.Family) *check.Problem {
	has := func(problem *check.Problem) bool { return problem.Family == family }
	var found *check.Problem
	for _, problems := range [][]*check.Problem{pasted.Problems, collector.Catalogue} {
		if i := slices.IndexFunc(problems, has); i >= 0 {
			found = cmp.Or(found, problems[i])
		}
	}
	return cmp.Or(found, pasted.ProgramFailing)
}
