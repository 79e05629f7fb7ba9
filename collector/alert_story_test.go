package collector

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	second, minute, hour = time.Second, time.Minute, time.Hour
	never                = 1000 * hour
	// evaluation is the rules' interval, and the usual one for scrapes.
	evaluation = 15 * second
)

// alertStory is a cluster over time, and every alert that it gives.
type alertStory struct {
	name    string
	lasts   time.Duration
	changes []change
	fires   []firing
	// says is part of the description of the first of them, when it starts.
	says string
	// scrape, if set, has the exporter judge more often than it is scraped. The rules may be that much late.
	scrape   time.Duration
	replicas int
}

// firing is an alert, as "NodeDown node=w1", and the one stretch for which it fires.
type firing struct {
	alert       string
	from, until time.Duration
}

// scene is a healthy world at one moment, as one replica sees it, for changes to break.
type scene struct {
	*world
	// began is when the change that is being applied did.
	now, began time.Time
	replica    int
	// away: the exporter is not running. renamed: Prometheus has another name for the cluster.
	away, renamed bool
}

// change holds from one time until another, and again every period if that is set.
type change struct {
	from, until, period time.Duration
	faults              []func(*scene)
}

func during(from, until time.Duration, faults ...func(*scene)) change {
	return change{from: from, until: until, faults: faults}
}

func from(start time.Duration, faults ...func(*scene)) change { return during(start, never, faults...) }

func always(faults ...func(*scene)) change { return from(0, faults...) }

func (c change) every(period time.Duration) change {
	c.period = period
	return c
}

func (s alertStory) sceneAt(at time.Duration, replica int) *scene {
	sc := &scene{world: healthyWorld(), now: now.Add(at), replica: replica}
	for _, c := range s.changes {
		if at < c.from {
			continue
		}
		if age := (at - c.from) % cmp.Or(c.period, never); age < c.until-c.from {
			sc.began = sc.now.Add(-age)
			for _, fault := range c.faults {
				fault(sc)
			}
		}
	}
	return sc
}

// moment is what one replica had to show, or nothing while it was away.
type moment struct {
	at      time.Duration
	status  *alerting.Status
	renamed bool
}

func (s alertStory) play(replica int) (moments []moment) {
	step := evaluation
	if s.scrape > 0 {
		step = 5 * second
	}
	var (
		evaluator *alerting.Evaluator
		started   time.Duration
	)
	for at := time.Duration(0); at <= s.lasts; at += step {
		sc := s.sceneAt(at, replica)
		m := moment{at: at, renamed: sc.renamed}
		if sc.away {
			evaluator = nil
		} else {
			if evaluator == nil {
				evaluator, started = alerting.New(Checks), at
			}
			sc.kube.APIServerCounts.Data[0].Reads = int((at - started) / (30 * second))
			cluster := state.Join(sc.now, sc.kube, sc.talos, sc.config)
			m.status = evaluator.Evaluate(sc.now, cluster, check.Run(cluster, Checks))
		}
		moments = append(moments, m)
	}
	return moments
}

// tellAlerts holds the stories to the exporter's own timer and, with -promtool, to the rules.
func tellAlerts(t *testing.T, stories []alertStory) {
	t.Parallel()
	rules := ruleTest{unnamed: len(stories) == 1}
	for _, s := range stories {
		// Only Prometheus outlives the exporter, and sees all replicas.
		alone := s.replicas == 0 && !slices.ContainsFunc(s.changes, func(c change) bool { return s.sceneAt(c.from, 0).away })
		if !alone && *promtool == "" {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			moments := s.play(0)
			if alone {
				s.checkTimer(t, moments)
			}
			rules.add(s, moments)
		})
	}
	rules.run(t)
}

func (s alertStory) checkTimer(t *testing.T, moments []moment) {
	var got []firing
	open := map[string]int{}
	for _, m := range moments {
		current := map[string]bool{}
		for _, instance := range m.status.Instances {
			name := nameOf(instance)
			if current[name] = instance.Firing; !instance.Firing {
				continue
			}
			if _, ongoing := open[name]; !ongoing {
				open[name], got = len(got), append(got, firing{name, m.at, never})
				if len(s.fires) > 0 && name == s.fires[0].alert && !strings.Contains(instance.Description(), s.says) {
					t.Errorf("%s does not say %q:\n%s", name, s.says, instance.Description())
				}
			}
		}
		maps.DeleteFunc(open, func(name string, i int) bool {
			if !current[name] {
				got[i].until = m.at
			}
			return !current[name]
		})
	}
	byName := func(a, b firing) int { return cmp.Compare(a.alert, b.alert) }
	if !slices.Equal(slices.SortedStableFunc(slices.Values(got), byName), slices.SortedStableFunc(slices.Values(s.fires), byName)) {
		t.Errorf("fired %v\n want %v", got, s.fires)
	}
}

func nameOf(instance alerting.Instance) string {
	name := strings.TrimPrefix(instance.Alert.Name, "Talos")
	for i, label := range instance.Alert.Labels {
		if instance.Values[i] != "" {
			name += " " + label.Name + "=" + instance.Values[i]
		}
	}
	return name
}

func (f firing) String() string {
	if f.until == never {
		return fmt.Sprintf("(%s from %s)", f.alert, f.from)
	}
	return fmt.Sprintf("(%s from %s until %s)", f.alert, f.from, f.until)
}
