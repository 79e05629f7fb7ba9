package finding

import "time"

// EventKind is what sort of thing happened.
type EventKind string

// What can happen to a finding.
const (
	Began   EventKind = "finding_began"
	Changed EventKind = "finding_changed"
	Ended   EventKind = "finding_ended"
	// Flapping replaces the other three for a finding that keeps coming back.
	Flapping EventKind = "finding_flapping"
)

// What can change in a cluster.
const (
	NodeJoined       EventKind = "node_joined"
	NodeLeft         EventKind = "node_left"
	NodeCordoned     EventKind = "node_cordoned"
	NodeUncordoned   EventKind = "node_uncordoned"
	NodeRebooted     EventKind = "node_rebooted"
	TalosChanged     EventKind = "talos_version"
	KubeletChanged   EventKind = "kubelet_version"
	StaticPodChanged EventKind = "static_pod"
	LeaderChanged    EventKind = "etcd_leader"
	MembersChanged   EventKind = "etcd_members"
	AdmissionChanged EventKind = "admission"
	RBACChanged      EventKind = "rbac"
)

// Event is something that happened to a finding, or a change to the cluster.
type Event struct {
	// Time is when it last happened and First when it first did, on the cluster's clock.
	Time  time.Time `json:"time"`
	First time.Time `json:"first"`
	Count int       `json:"count"`
	Kind  EventKind `json:"kind"`
	// Summary is a sentence with no full stop.
	Summary string `json:"summary"`
	Node    string `json:"node"`
	Subject string `json:"subject"`
	// Manager is the field manager that wrote an object, if that is known.
	Manager string `json:"manager"`

	// These are empty in a change to the cluster.
	FindingID string   `json:"finding_id,omitempty"`
	Problem   Problem  `json:"problem,omitempty"`
	Severity  Severity `json:"severity,omitempty"`
	Cause     Cause    `json:"cause,omitempty"`
	Culprit   string   `json:"culprit,omitempty"`

	// Serial rises with each event that a history takes in.
	Serial uint64 `json:"-"`
}

// History is what has happened lately.
type History struct {
	// Since is when the record begins.
	Since time.Time `json:"since"`
	// Limit is how many events it can hold, and Dropped how many it has given up for room.
	Limit   int `json:"limit"`
	Dropped int `json:"dropped"`
	// Events are oldest first.
	Events []Event `json:"events"`
}
