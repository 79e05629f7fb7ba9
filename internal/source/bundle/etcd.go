package bundle

import (
	"bytes"
	"strconv"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// These find the IDs of members, as the Subject. A peer's has its address as the Message.
var (
	ownID   = &state.LogQuery{Match: matchID("local-member-id"), Keep: state.KeepLatest(1), Lines: state.WholeLog}
	peerIDs = &state.LogQuery{Match: matchID("remote-peer-id"), Keep: state.KeepLatest(16), Lines: state.WholeLog}
)

func matchID(field string) func([]byte) (cause.Line, bool) {
	return func(line []byte) (cause.Line, bool) {
		if !bytes.Contains(line, []byte(field)) {
			return cause.Line{}, false
		}
		id, found := cause.JSONString(string(line), field)
		dial, failed := matchFailedDial(line)
		return cause.Line{Cause: finding.Other, Subject: id, Message: dial.Subject}, found && (failed || field == "local-member-id")
	}
}

// loggedID returns that of the member at an address, or with none the node's own, or 0.
// Talos withdraws the ID of a member that is unhealthy.
func (n *node) loggedID(query *state.LogQuery, address string) (id uint64) {
	for _, line := range n.scan(state.ServiceLog(state.EtcdService), query) {
		if address == "" || line.Message == address {
			id, _ = strconv.ParseUint(line.Subject, 16, 64)
		}
	}
	return id
}
