// Package etcd checks etcd: its quorum, members, alarms and size, and the writes to it.
package etcd

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	quorumCheck,
	alarmCheck,
	memberCheck,
	strayMemberCheck,
	unjoinedCheck,
	memberListsCheck,
	learnerCheck,
	lagCheck,
	spaceCheck,
	kubeadmCheck,
	dumpedAlarmCheck,
	writesCheck,
}
