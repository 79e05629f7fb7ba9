package etcd

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// unreachablePeers finds what a member logs every few seconds of each peer that it
// cannot reach. Without quorum, those lines are soon buried under timeouts.
var unreachablePeers = &state.LogQuery{Match: matchUnreachablePeer, Keep: state.KeepLatest(16), Lines: state.WholeLog, Window: 2 * time.Minute}

var dialledPeer = regexp.MustCompile(`(?:tcp |//|->)\[?([\w.:-]+?)\]?:2380\b`)

func matchUnreachablePeer(line []byte) (cause.Line, bool) {
	if !bytes.Contains(line, []byte("prober detected unhealthy status")) {
		return cause.Line{}, false
	}
	id, found := cause.JSONString(string(line), "remote-peer-id")
	message, _ := cause.JSONString(string(line), "error")
	return cause.Line{Cause: finding.Other, Subject: id, Message: message}, found
}

// seatLoggedPeers adds the members that only the survivors' logs know of. etcd
// lists none without a leader, and Talos forgets an API server that has stopped.
func (s *Members) seatLoggedPeers(r *check.Result) {
	var peers []*state.EtcdMember
	for _, seat := range s.Seats {
		if seat.status == nil && !seat.failsItsOnlyCheck() {
			continue
		}
		for _, line := range r.Log(seat.Node, state.ServiceLog(state.EtcdService), unreachablePeers).Current() {
			id, err := strconv.ParseUint(line.Subject, 16, 64)
			if err != nil || slices.ContainsFunc(peers, func(peer *state.EtcdMember) bool { return peer.ID == id }) {
				continue
			}
			peer := &state.EtcdMember{ID: id}
			if dialled := dialledPeer.FindStringSubmatch(line.Message); dialled != nil {
				peer.PeerHosts = dialled[1:]
			}
			peers = append(peers, peer)
		}
	}

	// A node that gives no ID may be a peer on another network, so it takes one too.
	unidentified := func(seat *Seat, _ *state.EtcdMember) bool { return seat.ownID() == 0 && !seat.failsItsOnlyCheck() }
	for _, fits := range []func(*Seat, *state.EtcdMember) bool{(*Seat).hasID, (*Seat).resembles, unidentified} {
		for _, seat := range s.Seats {
			if i := slices.IndexFunc(peers, func(peer *state.EtcdMember) bool { return fits(seat, peer) }); i >= 0 && seat.Member == nil {
				seat.Member, peers = peers[i], slices.Delete(peers, i, i+1)
			}
		}
	}
	for _, peer := range peers {
		s.Seats = append(s.Seats, &Seat{Member: peer})
	}
}
