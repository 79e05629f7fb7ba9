package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// The bounds are for the lab's short intervals, with room for a busy machine.
const (
	// noticeBound is how long a fault may be neither reported nor declared
	// unknown. A lease alone takes 20 s to run out.
	noticeBound = 45 * time.Second
	// lingerBound is how long a finding, or blindness, may outlive its fault.
	lingerBound = 25 * time.Second
	// passingBound is how long after a step its half-way states may show.
	passingBound = 10 * time.Second
)

// busyMachine are findings that come true when the real etcd is starved.
var busyMachine = findings{{Problem: "etcd_slow"}, {Problem: "etcd_writes_failing", Severity: finding.Info}}

var restartLoop = finding.Labels{Problem: "service_unhealthy", Cause: "restart_loop"}

type phase int

const (
	injecting phase = iota
	inPlace
	fixing
	fixed
)

// An episode is one playing of a fault.
type episode struct {
	*fault
	phase phase
	// changed is when the phase began, and accounted when a report last
	// accounted for the whole fault, if later.
	began, changed, accounted time.Time

	reported, declaredUnknown bool
	longestMiss, lingered     time.Duration
}

// An oracle knows which faults are in place, and judges reports by that.
type oracle struct {
	mu       sync.Mutex
	episodes []*episode
	reports  int
}

func (o *oracle) latest(f *fault) *episode {
	for _, e := range slices.Backward(o.episodes) {
		if e.fault == f {
			return e
		}
	}
	return nil
}

// begin is called before a fault is injected.
func (o *oracle) begin(now time.Time, f *fault) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.episodes = append(o.episodes, &episode{fault: f, began: now, changed: now})
}

// release reports whether a fault has been accounted for, and so may now be fixed.
func (o *oracle) release(now time.Time, f *fault) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.latest(f)
	if e.reported || e.declaredUnknown {
		e.phase, e.changed = fixing, now
	}
	return e.phase == fixing
}

// done is called once a fault has been injected, or fixed.
func (o *oracle) done(now time.Time, f *fault) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.latest(f)
	e.phase, e.changed, e.accounted = e.phase+1, now, now
	if e.phase != fixed || !f.stopsAPI {
		return
	}
	// With no API server, the cluster could not get over what was fixed just before.
	for _, other := range o.episodes {
		if other.phase == fixed && other.inPlay(e.began) {
			other.changed = now
		}
	}
}

func (e *episode) inPlay(now time.Time) bool {
	return e.phase != fixed || now.Sub(e.changed) <= lingerBound
}

// judge lists what is wrong with a report that was asked for at that time.
func (o *oracle) judge(now time.Time, report exporter.Report) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reports++
	playing := slices.DeleteFunc(slices.Clone(o.episodes), func(e *episode) bool { return !e.inPlay(now) })
	var licence exporter.Want
	for _, e := range playing {
		licence = licence.And(e.Want)
	}

	var errs []error
	for _, f := range report.Findings {
		if !matchesAny(busyMachine, f.Labels) && !o.restartedOften(now, f.Labels) && !explain(now, playing, f.Labels, licence) {
			errs = append(errs, fmt.Errorf("no fault of the last %s explains %s: %.400q", lingerBound, exporter.Describe(f.Labels), f.Evidence))
		}
	}
	for _, u := range report.Unchecked {
		if !u.Skipped && !licence.Blind && !slices.Contains(licence.Unseen, u.Node) && !passingOn(now, playing, u.Node) && !newWebhook(now, playing, u) {
			errs = append(errs, fmt.Errorf("no fault of the last %s keeps %s from checking %q: %s", lingerBound, u.Collector, u.Node, u.Reason))
		}
	}
	for _, e := range playing {
		if e.phase == inPlace && now.After(e.changed) {
			errs = append(errs, e.account(now, report))
		}
	}
	return errors.Join(errs...)
}

// restartedOften reports a restart loop that is true, since the soak has made one.
func (o *oracle) restartedOften(now time.Time, labels finding.Labels) bool {
	// A loop is five starts in ten minutes, of which the lab's boot may be one, and it shows for a while after.
	const often, within = 4, 14 * time.Minute
	count := 0
	for _, e := range o.episodes {
		if service, ok := restarts[e.Name]; ok && e.phase >= fixing && now.Sub(e.changed) < within && exporter.Matches(service, labels) {
			count++
		}
	}
	return exporter.Matches(restartLoop, labels) && count >= often
}

func matchesAny(patterns findings, labels finding.Labels) bool {
	return slices.ContainsFunc(patterns, func(pattern finding.Labels) bool { return exporter.Matches(pattern, labels) })
}

// explain reports whether a fault explains the finding, and notes how long it has lingered.
func explain(now time.Time, playing []*episode, labels finding.Labels, licence exporter.Want) bool {
	halfBlind := licence.Blind || len(licence.Unseen) > 0
	var youngest *episode
	for _, e := range playing {
		if e.explains(now, labels, halfBlind) {
			if e.phase != fixed {
				return true
			}
			if youngest == nil || e.changed.After(youngest.changed) {
				youngest = e
			}
		}
	}
	if youngest != nil {
		youngest.lingered = max(youngest.lingered, now.Sub(youngest.changed))
	}
	return youngest != nil
}

func (e *episode) explains(now time.Time, labels finding.Labels, halfBlind bool) bool {
	if matchesAny(e.Want.Findings, labels) || matchesAny(e.Want.Allowed, labels) {
		return true
	}
	if halfBlind && (matchesAny(e.unfolded, labels) || e.WithoutTalos != nil && matchesAny(e.WithoutTalos.Findings, labels)) {
		return true
	}
	// The evidence may be out of sight or yet to come. Then it may say less, and nothing else.
	if (halfBlind || e.passing(now)) && slices.ContainsFunc(e.Want.Findings, func(wanted finding.Labels) bool { return saysLess(labels, wanted) }) {
		return true
	}
	// A fault is several changes to a node, and the state between two of them is true as well.
	return e.passing(now) && slices.Contains(e.Touches, labels.Node)
}

// saysLess reports whether got is the wanted finding, at any severity, perhaps with no cause or culprit.
func saysLess(got, wanted finding.Labels) bool {
	wanted.Severity = ""
	// A service is only not running until its log has been read.
	if got.Cause == finding.Unknown || got.Cause == cause.ServiceNotRunning {
		wanted.Cause, wanted.Plugin = "", ""
	}
	if got.Culprit == "" {
		wanted.Culprit = ""
	}
	return exporter.Matches(wanted, got)
}

func (e *episode) passing(now time.Time) bool {
	return e.phase == injecting || e.phase == fixing || now.Sub(e.changed) <= passingBound
}

func passingOn(now time.Time, playing []*episode, node string) bool {
	return slices.ContainsFunc(playing, func(e *episode) bool { return e.passing(now) && slices.Contains(e.Touches, node) })
}

// newWebhook allows for the moment between a webhook's creation and the first answer about its Service.
func newWebhook(now time.Time, playing []*episode, u finding.Unchecked) bool {
	return u.Collector == collectorOf["webhook_failing"] && slices.ContainsFunc(playing, func(e *episode) bool {
		return e.phase <= inPlace && e.passing(now) && slices.ContainsFunc(e.Want.Findings, func(wanted finding.Labels) bool {
			return wanted.Problem == "webhook_failing" && strings.Contains(u.Reason, wanted.Subject)
		})
	})
}

// account fails once reports have said nothing of the fault for too long.
func (e *episode) account(now time.Time, report exporter.Report) error {
	unchecked := func(collector, node string) bool {
		return slices.ContainsFunc(report.Unchecked, func(u finding.Unchecked) bool {
			return !u.Skipped && u.Collector == collector && (u.Node == "" || u.Node == node)
		})
	}
	var missing []string
	unknown := len(e.Want.Findings) == 0 && len(e.blinds) > 0
	for _, wanted := range e.Want.Findings {
		switch {
		case len(report.Matching(wanted)) > 0:
		case unchecked(collectorOf[wanted.Problem], wanted.Node),
			slices.ContainsFunc(report.Findings, func(f finding.Finding) bool { return saysLess(f.Labels, wanted) }) &&
				slices.ContainsFunc(report.Unchecked, func(u finding.Unchecked) bool { return !u.Skipped && u.Node == "" }):
			unknown = true
		default:
			missing = append(missing, exporter.Describe(wanted))
		}
	}
	for _, collector := range e.blinds {
		if !unchecked(collector, "") {
			missing = append(missing, "the blindness of "+collector)
		}
	}

	if len(missing) == 0 {
		e.accounted, e.reported, e.declaredUnknown = now, e.reported || !unknown, e.declaredUnknown || unknown
	}
	if e.longestMiss = max(e.longestMiss, now.Sub(e.accounted)); e.longestMiss > noticeBound {
		return fmt.Errorf("%s has been neither reported nor declared unknown for %s; missing: %q", e.Name, noticeBound, missing)
	}
	return nil
}
