package talos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var errNoAddress = errors.New("no address is known for it")

// search is what it takes to find a node and make sure that it is the one meant.
type search struct {
	// name is empty for a lead, where any node will do.
	name       string
	candidates []string
	own        int
	// links holds one or two.
	links []*link
	// trusted is the address whose answer needs no check, while boot is unchanged.
	trusted string
	boot    time.Time
	// headStart is how long the first attempt has before the others join it.
	headStart time.Duration
}

// attempt is a call at one address through one endpoint.
type attempt struct {
	route    *route
	services state.View[serviceList]
	// name is what answered, if it was asked.
	name *nodename
	err  error
}

// searchResult is what a search came to.
type searchResult struct {
	// found is nil unless liveness is Up.
	found    *attempt
	liveness state.Liveness
	err      error
	// others are the other nodes that answered, by address.
	others map[string]string
}

// run tries the likeliest way first, and all the others at once if that fails or
// dawdles, so that a dead node takes little more than one timeout.
func (s search) run(ctx context.Context) searchResult {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	total := len(s.candidates) * len(s.links)
	outcomes := make(chan *attempt, total)
	started := 0
	startUpTo := func(count int) {
		for ; started < count; started++ {
			r := &route{link: s.links[started%len(s.links)], target: s.candidates[started/len(s.links)]}
			go func() { outcomes <- s.try(ctx, r) }()
		}
	}
	startUpTo(1)
	hedge := time.NewTimer(s.headStart)
	defer hedge.Stop()

	var failures []*attempt
	for len(failures) < total {
		select {
		case a := <-outcomes:
			if a.err == nil {
				return searchResult{found: a, liveness: state.Up, others: s.othersIn(failures)}
			}
			failures = append(failures, a)
		case <-hedge.C:
		}
		startUpTo(total)
	}
	liveness, err := s.judge(failures)
	return searchResult{liveness: liveness, err: err, others: s.othersIn(failures)}
}

func (s search) try(ctx context.Context, r *route) *attempt {
	a := &attempt{route: r, services: state.Outcome(readServices(ctx, r))}
	if err := a.services.Err(); errors.Is(err, errNoAnswer) || errors.Is(err, errEndpoint) || errors.Is(err, errNotForwarded) {
		a.err = errors.Unwrap(err)
		return a
	} else if err != nil {
		if _, a.err = readVersion(ctx, r); a.err != nil {
			return a
		}
	}
	if r.target == s.trusted && a.services.Data.boot.Equal(s.boot) {
		return a
	}

	name, err := readNodename(ctx, r)
	if err == nil {
		a.name = &name
	}
	switch isOwn := slices.Contains(s.candidates[:s.own], r.target); {
	case errors.Is(err, errEndpoint):
		a.err = err
	case name.Name == "" && !isOwn:
		a.err = fmt.Errorf("%w: %s is answered by a machine that gives no name", errNoAnswer, r.target)
	case name.Name != "" && s.name != "" && name.Name != s.name:
		a.err = fmt.Errorf("%w: %s is now answered by %s", errNoAnswer, r.target, name.Name)
	}
	return a
}

// judge calls a node Down only if every address was silent through an endpoint
// that works.
func (s search) judge(failures []*attempt) (state.Liveness, error) {
	var silence error
	for _, address := range s.candidates {
		var silent, other error
		for _, a := range failures {
			switch {
			case a.route.target != address:
			case errors.Is(a.err, errNoAnswer):
				silent = a.err
			case other == nil || errors.Is(other, errEndpoint):
				other = a.err
			}
		}
		if silent == nil {
			return state.Unchecked, other
		}
		if silence == nil {
			silence = silent
		}
	}
	return state.Down, silence
}

func (s search) othersIn(failures []*attempt) map[string]string {
	var others map[string]string
	for _, a := range failures {
		if a.name != nil && a.name.Name != "" {
			if others == nil {
				others = map[string]string{}
			}
			others[a.route.target] = a.name.Name
		}
	}
	return others
}
