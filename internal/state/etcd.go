package state

import "errors"

// ErrEtcdUnable means that etcd was not asked, because it is not running, has no
// leader or is a learner. It is a result, not blindness.
var ErrEtcdUnable = errors.New("etcd cannot answer")

// Etcd is what a control-plane node says about etcd.
type Etcd struct {
	// MemberID is the node's own, known even while etcd is down; 0 if it has
	// never joined.
	MemberID   uint64
	QuotaBytes int64
	Status     View[EtcdStatus]
	// Members is the list as this node's own member has it.
	Members View[[]EtcdMember]
	Alarms  View[[]EtcdAlarm]
}

// EtcdStatus describes a node's own member.
type EtcdStatus struct {
	MemberID, Leader        uint64
	Learner                 bool
	SizeBytes, InUseBytes   int64
	RaftIndex, AppliedIndex uint64
	// PreviousRaftIndex is RaftIndex as of an interval or more before, or 0.
	// Members are polled at different moments, so only a member that is behind
	// what another had a whole interval ago really lags.
	PreviousRaftIndex uint64
	Errors            []string
}

// EtcdMember is an entry in the member list.
type EtcdMember struct {
	ID       uint64
	Hostname string
	// PeerHosts are the hosts of its peer URLs.
	PeerHosts []string
	Learner   bool
}

// EtcdAlarm is a raised alarm.
type EtcdAlarm struct {
	MemberID uint64
	// Name is "NOSPACE" or "CORRUPT".
	Name string
}
