package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// maxOverlap is how many faults are in place at once.
const maxOverlap = 4

// A plan draws steps from the seed alone, so that a run can be repeated.
type plan struct {
	random                  *rand.Rand
	scenarios, sourceFaults []*fault
	active                  []*fault
}

// A step injects a fault or fixes it, after a pause.
type step struct {
	fault  *fault
	inject bool
	pause  time.Duration
}

func newPlan(seed uint64, scenarios, sourceFaults []*fault) *plan {
	return &plan{random: rand.New(rand.NewPCG(seed, 0)), scenarios: scenarios, sourceFaults: sourceFaults}
}

func (p *plan) next() step {
	if len(p.active) > 0 && (p.active[len(p.active)-1].stopsAPI || p.random.IntN(maxOverlap) < len(p.active)-1) {
		return p.fix()
	}
	from := p.scenarios
	if p.random.IntN(3) == 0 {
		from = p.sourceFaults
	}
	f := from[p.random.IntN(len(from))]
	if len(p.active) == maxOverlap || slices.ContainsFunc(p.active, func(a *fault) bool { return a == f || a.Conflicts(f.Scenario) }) {
		// Making room gives the faults that must be alone their turn too.
		return p.fix()
	}
	p.active = append(p.active, f)
	return step{fault: f, inject: true, pause: p.pause()}
}

// fix needs an active fault.
func (p *plan) fix() step {
	i := len(p.active) - 1
	if !p.active[i].stopsAPI {
		i = p.random.IntN(len(p.active))
	}
	f := p.active[i]
	p.active = slices.Delete(p.active, i, i+1)
	return step{fault: f, pause: p.pause()}
}

func (p *plan) pause() time.Duration { return time.Duration(p.random.Int64N(int64(3 * time.Second))) }
