package etcd

import "github.com/taloshealthexporter/talos-health-exporter/internal/state"

// Voters returns the seats that count towards quorum.
func (s Members) Voters() (voters []*Seat) {
	for _, seat := range s.Seats {
		if !seat.learner() && (!s.listed || seat.Member != nil) {
			voters = append(voters, seat)
		}
	}
	return voters
}

// Leader returns nil unless the leader has itself said that it is.
func (s Members) Leader() *state.Node {
	for _, seat := range s.Seats {
		if seat.status != nil && seat.status.Leader != 0 && seat.status.Leader == seat.status.MemberID {
			return seat.Node
		}
	}
	return nil
}
