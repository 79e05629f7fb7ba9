package talos

import (
	"context"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/apid"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
)

// manyMembers is where listing discovery's members every interval gets costly.
const manyMembers = 100

// discovery is the progress of listing the cluster's members.
type discovery struct {
	// at is zero until the first outcome.
	at                time.Time
	reading, retrying bool
}

// discover asks each endpoint which node it is, and one of them for the cluster's
// members. It reports whether every first answer is in.
func (s *Source) discover(ctx context.Context, now time.Time) (settled bool) {
	links, best := s.pool.Links()
	if d := &s.discovery; !d.reading && !now.Before(d.at) {
		d.reading = true
		s.control.submit(func() { s.listMembers(best.Route(ctx, "")) })
	}
	settled = !s.discovery.at.IsZero()
	for _, link := range links {
		settled = settled && !link.Survey.At.IsZero()
		if !link.Survey.Running && !now.Before(link.Survey.At) {
			link.Survey.Running = true
			s.control.submit(func() { s.survey(link.Route(ctx, "")) })
		}
	}
	return settled
}

func (s *Source) survey(r *apid.Route) {
	var id *read.Identity
	name, err := read.Name(r)
	if err == nil {
		id, err = read.Self(r, name)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.wake()
	survey := &r.Link.Survey
	survey.Running, survey.At = false, time.Now().Add(s.opts.Interval)
	if err != nil || id.Name == "" {
		return
	}
	survey.At = time.Now().Add(s.opts.SlowInterval)
	dialled := s.pool.Identify(r.Link, id)
	s.inventory.Meet(id)
	if len(id.Addresses) == 0 && dialled != "" {
		s.inventory.Sight(id.Name, dialled)
	}
}

func (s *Source) listMembers(r *apid.Route) {
	// A failure lists none.
	members, _ := read.Members(r)

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.wake()
	d := &s.discovery
	if d.reading, d.retrying = false, r.Broken() && !d.retrying; d.retrying {
		return
	}
	if d.at = time.Now().Add(s.opts.Interval); len(members) > manyMembers {
		d.at = time.Now().Add(s.opts.SlowInterval)
	}
	s.inventory.SetMembers(members)
}
