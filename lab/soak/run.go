package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

const (
	lookInterval = 250 * time.Millisecond
	// Everything is fixed after warmUpSteps, and then after each stepsBetweenRests.
	warmUpSteps, stepsBetweenRests = 6, 24

	// Goroutines and the heap may end this far above their level at the first
	// rest. A webhook that a scenario leaves behind adds two watches, and
	// the first rest can come before caches, buffers and the cause tables, which are
	// compiled on demand, have had their first use. Those add up to 5 MiB.
	goroutineSlack = 8
	heapSlack      = 6 << 20
)

// A restart loop outlasts a rest. The oracle judges whether it is true.
var healthy = exporter.Want{Allowed: append(findings{restartLoop}, busyMachine...)}

type run struct {
	cluster  *cluster.Cluster
	exporter *exporter.Exporter
	plan     *plan
	oracle   *oracle
}

// watch shows the oracle every report, until one is wrong.
func (r *run) watch(ctx context.Context) error {
	for sleep(ctx, lookInterval) {
		asked := time.Now()
		report, err := r.exporter.Report(ctx)
		if err != nil {
			return fmt.Errorf("the exporter does not answer: %w", err)
		}
		if err := r.oracle.judge(asked, report); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) play(ctx context.Context, duration time.Duration) error {
	unharmed, err := r.rest(ctx, nil)
	if err != nil {
		return err
	}
	var first *usage
	for steps, end := 1, time.Now().Add(duration); ; steps++ {
		if err := r.take(ctx, r.plan.next()); err != nil {
			return err
		}
		last := first != nil && time.Now().After(end)
		if !last && steps%stepsBetweenRests != warmUpSteps {
			continue
		}
		now, err := r.rest(ctx, first)
		if err != nil {
			return err
		}
		if first == nil {
			// A rest can fall while watches wait to be resumed, and that is no level to hold to.
			first = &usage{goroutines: max(now.goroutines, unharmed.goroutines), heapGoal: now.heapGoal}
		}
		if err := now.flatSince(*first); err != nil || last {
			return err
		}
	}
}

func (r *run) take(ctx context.Context, s step) error {
	sleep(ctx, s.pause)
	ctx, cancel := context.WithTimeout(ctx, flapBound+time.Minute)
	defer cancel()
	verb, act := "inject", s.fault.Inject
	if s.inject {
		r.oracle.begin(time.Now(), s.fault)
	} else {
		verb, act = "fix", s.fault.Fix
		// A fault stays until it is accounted for, or the oracle gives up on that.
		for !r.oracle.release(time.Now(), s.fault) {
			if !sleep(ctx, lookInterval) {
				return context.Cause(ctx)
			}
		}
	}
	log.Println(verb, s.fault.Name)
	if err := act(ctx, r.cluster); err != nil {
		return fmt.Errorf("the lab could not %s %s: %w", verb, s.fault.Name, err)
	}
	r.oracle.done(time.Now(), s.fault)
	return nil
}

// rest fixes everything, and measures the exporter once it has calmed down.
func (r *run) rest(ctx context.Context, first *usage) (usage, error) {
	for len(r.plan.active) > 0 {
		if err := r.take(ctx, r.plan.fix()); err != nil {
			return usage{}, err
		}
	}
	if _, err := r.exporter.Wait(ctx, healthy); err != nil {
		return usage{}, err
	}
	// Polls come and go, so the least of several readings is the level. A busy
	// API server can keep requests open for all of the first few seconds, so
	// a high level is watched for longer: only a leak stays.
	const fewReadings, manyReadings = 20, 160
	least := usage{math.Inf(1), math.Inf(1)}
	for reading := range manyReadings {
		if reading >= fewReadings && (first == nil || least.flatSince(*first) == nil) {
			break
		}
		metrics, err := r.exporter.Scrape(ctx)
		if err != nil {
			return usage{}, err
		}
		least.goroutines = min(least.goroutines, metrics.Select("go_goroutines", nil).Sum())
		least.heapGoal = min(least.heapGoal, metrics.Select("go_memstats_next_gc_bytes", nil).Sum())
		sleep(ctx, lookInterval)
	}
	history, err := r.exporter.History(ctx)
	if err != nil {
		return usage{}, err
	}
	log.Printf("at rest: %s, and a history of %d", least, len(history.Events))
	return least, bounded(history)
}

// bounded holds the history to its size, and each finding to one start however often it was injected.
func bounded(history finding.History) error {
	if len(history.Events) > history.Limit {
		return fmt.Errorf("the history has %d entries, and a limit of %d", len(history.Events), history.Limit)
	}
	started := map[finding.Labels]time.Time{}
	for _, e := range history.Events {
		if fault := (finding.Labels{Problem: e.Problem, Node: e.Node, Subject: e.Subject}); e.Kind == finding.Began || e.Kind == finding.Flapping {
			if e.First.Sub(started[fault]) < time.Hour {
				return fmt.Errorf("the history has not folded the repeats of %q", e.Summary)
			}
			started[fault] = e.Time
		}
	}
	return nil
}

// usage is what the exporter holds at rest. The collector's goal is a fixed
// multiple of the live heap, and so is free of garbage.
type usage struct{ goroutines, heapGoal float64 }

func (u usage) String() string {
	return fmt.Sprintf("%.0f goroutines, a heap goal of %.1f MiB", u.goroutines, u.heapGoal/(1<<20))
}

func (u usage) flatSince(first usage) error {
	switch {
	case u.goroutines == 0 || u.heapGoal == 0:
		return errors.New("the exporter does not serve Go's own metrics")
	case u.goroutines > first.goroutines+goroutineSlack || u.heapGoal > first.heapGoal+heapSlack:
		return fmt.Errorf("the exporter has grown from %s to %s", first, u)
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) (completed bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
