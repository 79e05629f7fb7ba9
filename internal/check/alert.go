package check

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Alert declares when findings call for a person. Its rule, runbook and
// inhibitions are generated from it. Name and For are required.
type Alert struct {
	Name string
	// Severity is a warning unless it is set.
	Severity finding.Severity
	// Summary is one fixed sentence, by default its problem's title. Description
	// says the same of one instance, with {label} for each of Labels.
	// {label? on } gives " on " and the label, unless that is empty.
	Summary, Description string
	// Labels are the alert's identity: findings that agree on them share one.
	Labels []Label
	// Lists is a heading, and what the description names under it for each finding.
	Lists Label
	// Next is the command to run first, with the placeholders of a fix and
	// {subject}. The default describes the culprit, if there is one.
	Next  string
	Guide Guide

	// Problems are those whose findings make it due, and default to the check's.
	// When narrows them. A finding of severity info never counts.
	Problems []*Problem
	When     func(*state.Cluster, *finding.Finding) bool
	// Enough, if set, says whether the findings that are not muted add up to the alert.
	Enough func(*state.Cluster, []*finding.Finding) bool
	// Moving makes it due only while the fault keeps moving from node to node.
	Moving bool

	// For is how long it must be due before it fires. Linger keeps it firing
	// after the fault, for one that is known to come back.
	For, Linger time.Duration

	// MutedBy and ExplainedBy keep it from starting. They never end it.
	MutedBy     Mute
	ExplainedBy []Explanation
	// MuteLimit, if set, ends maintenance sooner for this alert.
	MuteLimit time.Duration
	// Mutes is the mute that its fault puts in force.
	Mutes Mute

	// Judged, if set, has the last word on whether the lack of a finding proves
	// anything, given whether the check had all its inputs. Warmup is how long a
	// new process needs before it does.
	Judged func(c *state.Cluster, hadInputs bool) bool
	Warmup time.Duration
	// Persists, if set, says that a fault that went out of sight must still be there.
	Persists func(*state.Cluster) bool
	// Probed marks a fault that could be the exporter's own network. A replica
	// that does not see it overrules one that does.
	Probed bool
}

// IsCritical is a When, for the worse form of a problem.
func IsCritical(_ *state.Cluster, f *finding.Finding) bool { return f.Severity == finding.Critical }

// Label takes one value from a finding.
type Label struct {
	Name  string
	Value func(*state.Cluster, *finding.Finding) string
}

// ByNode gives each node an alert of its own.
var ByNode = Label{"node", func(_ *state.Cluster, f *finding.Finding) string { return f.Node }}

// BySubject gives each subject an alert of its own, under this label.
func BySubject(name string) Label {
	return Label{name, func(_ *state.Cluster, f *finding.Finding) string { return f.Subject }}
}

// ByNamespace is that of the object that a finding's fix is aimed at.
var ByNamespace = Label{"object_namespace", func(_ *state.Cluster, f *finding.Finding) string { return f.Target.Namespace }}

// ByName goes with ByNamespace.
func ByName(name string) Label {
	return Label{name, func(_ *state.Cluster, f *finding.Finding) string { return f.Target.Name }}
}

// Explanation names another alert that stands for this one. They must agree on
// the labels that both have and, if the other is about a node, on the node.
type Explanation struct {
	Alert string
	// Label and Values, if set, narrow it to some instances of the other.
	Label  string
	Values []string
	// AnyNode lets the other be on a different node.
	AnyNode bool
	// IfBlamed narrows it to where the other's finding is a consequence of this one's.
	IfBlamed bool
}

// Explanations that many alerts share.
var (
	ClockNotSynced = Explanation{Alert: "TalosClockNotSynced"}
	KubeletDown    = Explanation{Alert: "TalosServiceUnhealthy", Label: "talos_service", Values: []string{"kubelet", "cri"}}
	EtcdMemberDown = Explanation{Alert: "TalosEtcdMemberUnhealthy"}
	EtcdNotJoined  = Explanation{Alert: "TalosEtcdNodeWithoutMember"}
)

// Mute is a set of reasons for which an alert may not start.
type Mute uint8

// The mutes. The first three are of one node, and the others of the whole cluster.
const (
	Maintenance Mute = 1 << iota
	Joining
	NodeDown
	ColdStart
	EtcdOutage
	APIOutage

	// NodeMutes suits what a node does by itself, and ClusterMutes what needs the control plane.
	NodeMutes    = Maintenance | NodeDown | ColdStart
	ClusterMutes = ColdStart | EtcdOutage | APIOutage
	AnyMute      = NodeMutes | Joining | ClusterMutes
)

var muteReasons = map[Mute]string{
	Maintenance: "maintenance", Joining: "joining", NodeDown: "node_down",
	ColdStart: "cold_start", EtcdOutage: "etcd_outage", APIOutage: "api_outage",
}

// String is the reason label of a single mute.
func (m Mute) String() string { return muteReasons[m] }

// Guide is what a runbook says beyond its problems' impact, causes and steps.
// All of it is optional.
type Guide struct {
	// Meaning says when the alert fires, and what it stands for.
	Meaning, Impact string
	Diagnosis       []finding.Step
	// Cause, if set, is the only one that the alert can have.
	Cause finding.Cause
	// Names says what NAME and the like stand for in the commands.
	Names string
	// Fix is what to do whatever the cause.
	Fix   string
	Proof finding.Step
}
