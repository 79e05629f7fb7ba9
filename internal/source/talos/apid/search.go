package apid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Search is what it takes to find a node and make sure that it is the one meant.
type Search struct {
	// Name is empty if any node will do.
	Name string
	// The first Own of the Candidates are the node's own addresses. The rest may
	// lead to another node, and are checked at each use.
	Candidates []string
	Own        int
	// Trusted is the address whose answer needs no check, while Boot is unchanged.
	Trusted string
	Boot    time.Time

	// links holds one or two, unless err says why there are none.
	links []*Link
	err   error
	// headStart is how long the first attempt has before the others join it.
	headStart time.Duration
}

// Attempt is a call at one address through one endpoint.
type Attempt struct {
	Route    *Route
	Services state.View[read.ServiceList]
	// Name is what answered, if it was asked.
	Name *read.Nodename
	err  error
}

// Outcome is what a search came to.
type Outcome struct {
	// Found is nil unless Liveness is Up.
	Found    *Attempt
	Liveness state.Liveness
	Err      error
	// Others are the other nodes that answered, by address.
	Others map[string]string
}

// Inconclusive reports whether an endpoint kept the search from saying anything.
func (o Outcome) Inconclusive() bool {
	return errors.Is(o.Err, ErrEndpoint) || errors.Is(o.Err, errNotForwarded) || o.Found != nil && o.Found.Route.Broken()
}

// Plan gives a search its endpoints. The one that worked last goes first, and the
// others take turns as second, in case only some of them can reach the node.
func (p *Pool) Plan(s Search, last *Link, turn int) Search {
	switch links, refused := p.linksTo(s.Name); {
	case len(s.Candidates) == 0:
		s.err = errNoAddress
	case len(links) == 0 && refused:
		s.err = errNotForwarded
	case len(links) == 0:
		s.err = ErrEndpoint
	default:
		first := max(slices.Index(links, last), 0)
		s.links, s.headStart = []*Link{links[first]}, p.opts.Timeout/5
		if others := slices.Delete(links, first, first+1); len(others) > 0 {
			s.links = append(s.links, others[turn%len(others)])
		}
	}
	return s
}

// Run tries the likeliest way first, and all the others at once if that fails or
// dawdles, so that a dead node takes little more than one timeout.
func (s Search) Run(job context.Context) Outcome {
	if s.err != nil {
		return Outcome{Err: s.err}
	}
	ctx, cancel := context.WithCancel(job)
	defer cancel()

	total := len(s.Candidates) * len(s.links)
	outcomes := make(chan *Attempt, total)
	started := 0
	startUpTo := func(count int) {
		for ; started < count; started++ {
			r := s.links[started%len(s.links)].Route(ctx, s.Candidates[started/len(s.links)])
			go func() { outcomes <- s.try(r) }()
		}
	}
	startUpTo(1)
	hedge := time.NewTimer(s.headStart)
	defer hedge.Stop()

	var failures []*Attempt
	for len(failures) < total {
		select {
		case a := <-outcomes:
			if a.err == nil {
				// The other attempts end here, and this one goes on.
				a.Route.ctx = a.Route.Link.Route(job, a.Route.Target).ctx
				return Outcome{Found: a, Liveness: state.Up, Others: s.othersIn(failures)}
			}
			failures = append(failures, a)
		case <-hedge.C:
		}
		startUpTo(total)
	}
	liveness, err := s.judge(failures)
	return Outcome{Liveness: liveness, Err: err, Others: s.othersIn(failures)}
}

func (s Search) try(r *Route) *Attempt {
	a := &Attempt{Route: r, Services: state.Outcome(read.Services(r))}
	if err := a.Services.Err(); errors.Is(err, ErrNoAnswer) || errors.Is(err, ErrEndpoint) || errors.Is(err, errNotForwarded) {
		a.err = errors.Unwrap(err)
		return a
	} else if err != nil {
		if _, a.err = read.Version(r); a.err != nil {
			return a
		}
	}
	if r.Target == s.Trusted && a.Services.Data.Boot.Equal(s.Boot) {
		return a
	}

	name, err := read.Name(r)
	if err == nil {
		a.Name = &name
	}
	switch isOwn := slices.Contains(s.Candidates[:s.Own], r.Target); {
	case errors.Is(err, ErrEndpoint):
		a.err = err
	case name.Name == "" && !isOwn:
		a.err = fmt.Errorf("%w: %s is answered by a machine that gives no name", ErrNoAnswer, r.Target)
	case name.Name != "" && s.Name != "" && name.Name != s.Name:
		a.err = fmt.Errorf("%w: %s is now answered by %s", ErrNoAnswer, r.Target, name.Name)
	}
	return a
}

// judge calls a node Down only if every address was silent through an endpoint
// that works. Omni knows a node by one address, and the others say nothing.
func (s Search) judge(failures []*Attempt) (state.Liveness, error) {
	var silence error
	for _, address := range s.Candidates {
		var silent, other error
		for _, a := range failures {
			switch {
			case a.Route.Target != address:
			case errors.Is(a.err, ErrNoAnswer):
				silent = moreTelling(silent, a.err)
			case other == nil || errors.Is(other, ErrEndpoint):
				other = a.err
			}
		}
		if silent == nil && errors.Is(other, read.ErrNotFound) {
			continue
		}
		if silent == nil {
			return state.Unchecked, other
		}
		if silence == nil || slices.Contains(s.Candidates[:s.Own], address) {
			silence = moreTelling(silence, silent)
		}
	}
	if silence == nil {
		return state.Unchecked, errUnknownAddresses
	}
	return state.Down, silence
}

// moreTelling keeps the first error, unless the second shows that a machine is there.
func moreTelling(first, second error) error {
	if _, answered := errors.AsType[state.BadCertificate](second); answered || first == nil {
		return second
	}
	return first
}

func (s Search) othersIn(failures []*Attempt) map[string]string {
	var others map[string]string
	for _, a := range failures {
		if a.Name != nil && a.Name.Name != "" {
			if others == nil {
				others = map[string]string{}
			}
			others[a.Route.Target] = a.Name.Name
		}
	}
	return others
}
