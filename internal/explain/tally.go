package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// A sighting is one message that reports a failure.
type sighting struct {
	origin
	problem         finding.Problem
	cause           finding.Cause
	subject, plugin string
	// kind, namespace and name are the object that the fix is about.
	kind, namespace, name string
	// harmless, if set, says why a healthy cluster may log this too.
	harmless string
	// transient marks what a node may log as it starts, but not for long.
	transient bool
	// isSymptom marks a failure with no cause, which folds into one that has.
	isSymptom bool
	// note is a sentence of evidence, and text the message itself.
	note, text string
	voice      voice
}

// origin is where and when a message was written, as far as the text tells.
type origin struct {
	// until is set by an event that has repeated since time.
	time, until time.Time
	// clock is time, or else one that only orders the lines of a log.
	clock time.Time
	node  string
	// address is the prefix that talosctl adds.
	address string
}

// A voice is one of the lines that a program logs for a single failure. The
// failure is counted as often as its most frequent voice.
type voice int

const (
	soleVoice voice = iota
	firstVoice
	secondVoice
	thirdVoice
	fourthVoice
	voices
)

type tallyKey struct {
	problem         finding.Problem
	cause           finding.Cause
	subject, plugin string
}

// detached lets go of the line that the subject was cut from.
func (k tallyKey) detached() tallyKey {
	k.subject = strings.Clone(k.subject)
	return k
}

const (
	maxNames   = 6
	maxSamples = 3
	// Cleaning a message is slow, so samples come from the first few only.
	sampledSightings = 32
	// clusterStart is how long a new node may wait for its control plane.
	clusterStart = 10 * time.Minute
	// lastingTimeouts are more than a start excuses.
	lastingTimeouts = 3
)

// A tally is what is kept of all the sightings behind one finding.
type tally struct {
	heard       [voices]int
	first, last time.Time
	target      finding.Target
	serious     bool
	hasCause    bool
	// isOdd is set by a transient failure, which only a start would excuse.
	isOdd    bool
	timeouts int
	// hasLasted is set once a failure has gone on for longer than a recovery excuses.
	hasLasted bool
	// run is how long a transient failure has gone on.
	run         []cause.Line
	harmless    string
	nodes, pods names
	notes       names
	samples     []string
	sightings   int
	// place is its order in the text.
	place int
}

// names is a set that keeps its first few members, in order.
type names struct {
	list []string
	more bool
}

func (n *names) add(name string) {
	switch {
	case name == "" || slices.Contains(n.list, name):
	case len(n.list) == maxNames:
		n.more = true
	default:
		n.list = append(n.list, strings.Clone(name))
	}
}

func (n names) with(other names) names {
	n.list, n.more = slices.Clone(n.list), n.more || other.more
	for _, name := range other.list {
		n.add(name)
	}
	return n
}

func (n names) String() string {
	if n.more {
		return strings.Join(n.list, ", ") + " and more"
	}
	return strings.Join(n.list, ", ")
}

func (t *tally) add(s sighting) {
	t.heard[s.voice]++
	t.sightings++
	t.sawAt(s.time)
	t.sawAt(s.until)
	t.hasCause = t.hasCause || !s.isSymptom
	if s.transient && !t.serious {
		t.run = cause.Keep(t.run, cause.Line{Weight: cause.Transient, First: s.clock, Time: s.clock, Count: 1})
		run := t.run[0]
		t.serious = run.Lasting() && (s.harmless == "" || run.Time.Sub(run.First) >= clusterStart)
		t.isOdd = t.isOdd || s.harmless == ""
		// A network that is not set up yet fails at once. One that drops packets times out.
		if s.harmless == "" && strings.Contains(s.text, "i/o timeout") {
			t.timeouts++
			t.serious = t.serious || t.timeouts >= lastingTimeouts
		}
	}
	t.hasLasted = t.hasLasted || (s.transient && t.serious) || t.last.Sub(t.first) >= stuckAfter
	t.serious = t.serious || (s.harmless == "" && !s.transient)
	t.harmless = cmp.Or(t.harmless, s.harmless)
	t.nodes.add(cmp.Or(s.node, s.address))
	t.notes.add(s.note)
	if s.problem == network.SandboxFailing.ID && s.name != "" {
		t.pods.add(strings.TrimPrefix(s.namespace+"/"+s.name, "/"))
	}
	// A fix is for one node and one object, so they come from one sighting.
	target := finding.Target{Node: s.node, Address: s.address, Kind: s.kind, Namespace: s.namespace, Name: s.name}
	if s.address != "" {
		target.Platform = finding.Talos
	}
	if known(target) > known(t.target) {
		for _, value := range []*string{&target.Node, &target.Address, &target.Namespace, &target.Name} {
			*value = strings.Clone(*value)
		}
		t.target = target
	}
	if t.sightings <= sampledSightings && len(t.samples) < maxSamples {
		t.sample(strings.Clone(redact.Text(s.text)))
	}
}

func known(target finding.Target) int {
	count := 0
	for _, value := range []string{target.Node, target.Address, target.Namespace, target.Name} {
		count += min(len(value), 1)
	}
	return count
}

func (t *tally) sawAt(when time.Time) {
	if when.IsZero() {
		return
	}
	if t.first.IsZero() || when.Before(t.first) {
		t.first = when
	}
	if when.After(t.last) {
		t.last = when
	}
}

func (t *tally) sample(text string) {
	same := func(other string) bool { return strings.HasSuffix(cause.Shape(other), cause.Shape(text)) }
	if len(t.samples) < maxSamples && !slices.ContainsFunc(t.samples, same) {
		t.samples = append(t.samples, text)
	}
}

// with returns the sum of two tallies, and changes neither.
func (t *tally) with(other *tally) *tally {
	sum := *t
	for v, count := range other.heard {
		sum.heard[v] += count
	}
	sum.sawAt(other.first)
	sum.sawAt(other.last)
	sum.serious, sum.isOdd = t.serious || other.serious, t.isOdd || other.isOdd
	sum.hasLasted = t.hasLasted || other.hasLasted
	sum.nodes, sum.pods, sum.notes = t.nodes.with(other.nodes), t.pods.with(other.pods), t.notes.with(other.notes)
	sum.samples = slices.Clone(t.samples)
	for _, text := range other.samples {
		sum.sample(text)
	}
	return &sum
}

func (t *tally) finding(key tallyKey, sawStart, isOver bool) finding.Finding {
	f := finding.Finding{
		Labels: finding.Labels{Problem: key.problem, Severity: finding.Warning, Cause: key.cause, Subject: key.subject, Plugin: key.plugin},
		Count:  t.heard[soleVoice] + slices.Max(t.heard[firstVoice:]),
		Since:  t.first,
		Fix:    collector.Catalogue.Find(key.problem).Fix(key.cause, t.target),
	}
	if key.problem == rbac.ObjectMissing.ID {
		f.Fix = t.target.Script(restoreRBAC(t.target)...)
	}
	f.Evidence = slices.Concat(t.samples, t.notes.list)
	if isOver {
		f.Severity = finding.Info
		f.Evidence = append(f.Evidence, hasRecovered)
	} else if !t.serious && (sawStart || !t.isOdd) {
		f.Severity = finding.Info
		f.Evidence = append(f.Evidence, cmp.Or(t.harmless, usualAtStartup))
	}
	if len(t.pods.list) > 0 {
		f.Evidence = append(f.Evidence, "Pods: "+t.pods.String())
	}
	if len(t.nodes.list) == 1 {
		f.Node = t.nodes.list[0]
	} else if len(t.nodes.list) > 1 {
		f.Evidence = append(f.Evidence, "Nodes: "+t.nodes.String())
	}
	if lasted := t.last.Sub(t.first).Round(time.Second); lasted > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Repeated over %s, until %s.", lasted, t.last.Format(time.RFC3339)))
	}
	return f
}
