package talos

import (
	"context"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// manyMembers is where listing discovery's members every interval gets costly.
const manyMembers = 100

type discoveryProgress struct {
	at             time.Time
	reading, tried bool
	doubted        bool
}

// discover asks each endpoint which node it is, and one of them for the cluster's
// members. It reports whether every first answer is in.
func (s *Source) discover(ctx context.Context, now time.Time) (settled bool) {
	settled = true
	var chosen *link
	for _, e := range s.pool.endpoints {
		if e.link == nil {
			continue
		}
		if chosen == nil || chosen.refuses.Load() {
			chosen = e.link
		}
		// Omni is no node, and hands each call to a node of its choice.
		if s.pool.credential.omni != nil {
			continue
		}
		settled = settled && !e.surveyAt.IsZero()
		if !e.surveying && !now.Before(e.surveyAt) {
			e.surveying = true
			r := &route{link: e.link}
			s.control.submit(func() { s.survey(ctx, e, r) })
		}
	}

	progress := &s.roster.discovery
	if chosen != nil && !progress.reading && !now.Before(progress.at) {
		progress.reading = true
		s.control.submit(func() { s.listMembers(ctx, &route{link: chosen}) })
	}
	return settled && progress.tried
}

func (s *Source) survey(ctx context.Context, e *endpoint, r *route) {
	var id *identity
	name, err := readNodename(ctx, r)
	if err == nil {
		id, err = readIdentity(ctx, r, name)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.nudge()
	e.surveying, e.surveyAt = false, time.Now().Add(s.opts.Interval)
	if err != nil || id.Name == "" {
		return
	}
	e.node, e.surveyAt = id.Name, time.Now().Add(s.opts.SlowInterval)
	r.link.refuses.Store(!id.controlPlane)
	if n := s.roster.node(id.Name); n.view.Liveness != state.Up && n.self == nil {
		s.roster.learn(n, id)
	}
	if len(id.addresses) == 0 {
		s.roster.sight(id.Name, hostOf(e.address))
	}
}

func (s *Source) listMembers(ctx context.Context, r *route) {
	members, err := readMembers(ctx, r)

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.nudge()
	roster, progress := &s.roster, &s.roster.discovery
	progress.reading = false
	if progress.doubted = r.broken.Load() && !progress.doubted; progress.doubted {
		return
	}
	progress.tried, progress.at = true, time.Now().Add(s.opts.Interval)
	if len(members) > manyMembers {
		progress.at = time.Now().Add(s.opts.SlowInterval)
	}
	// A node that cannot reach its registry still lists itself.
	fresh := err == nil && len(members) > 1
	if err != nil {
		members = nil
	}
	if fresh != roster.membersFresh || !slices.EqualFunc(members, roster.members, member.equal) {
		roster.members, roster.membersFresh, roster.dirty = members, fresh, true
	}
}
