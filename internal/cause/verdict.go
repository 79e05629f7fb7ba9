package cause

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	maxKept = 24
	// A Transient failure is a fault once it has gone on this long, this often,
	// with no pause as long.
	lastingFor   = 2 * time.Minute
	lastingCount = 5
	repeated     = 3
	// recent covers the longest pause between the runs of a crashing container.
	recent = 6 * time.Minute
	// settled is the age at which a run has outlived what ended the one before.
	settled = time.Minute
)

// Lasting reports whether the line is more than what healthy nodes log in passing.
func (l Line) Lasting() bool {
	if l.Weight == Transient {
		return l.Count >= lastingCount && !l.First.IsZero() && l.Time.Sub(l.First) >= lastingFor
	}
	return l.Weight != RunStart
}

// IsOfNode reports a lasting line that is about more than one container's own limit.
func (l Line) IsOfNode() bool { return l.Lasting() && l.Family != ContainerOOMMessage }

// Keep adds a line to the few that are kept of a log, oldest first. It folds
// repeats, and does not change kept.
func Keep(kept []Line, l Line) []Line {
	if l.Weight == RunStart {
		// Only this run and the one before it can say why a program is down.
		kept = kept[lastStart(kept)+1:]
	}
	next := make([]Line, 0, len(kept)+1)
	for _, old := range kept {
		if old.Family != l.Family || old.Cause != l.Cause || old.Subject != l.Subject || old.Weight != l.Weight {
			next = append(next, old)
		} else if l.continues(old) {
			l.First, l.Count = old.First, old.Count+l.Count
		}
	}
	if len(next) == maxKept {
		i := leastTelling(next)
		next = slices.Delete(next, i, i+1)
	}
	return append(next, l)
}

func (l Line) continues(old Line) bool {
	if l.Weight == Transient {
		return l.First.Sub(old.Time) < lastingFor
	}
	return l.Cause != finding.Other || Shape(l.Message) == Shape(old.Message)
}

// Shape is a message without the ids, ports and times that differ in each repeat.
func Shape(message string) string {
	words := strings.Fields(message)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") }), " ")
}

// leastTelling picks the oldest line of the commonest cause, so that a flood of
// one failure with many subjects never pushes out another.
func leastTelling(lines []Line) int {
	counts := map[finding.Cause]int{}
	for _, l := range lines {
		counts[l.Cause]++
	}
	least := len(lines) - 1
	for i, l := range slices.Backward(lines) {
		if l.Weight != RunStart && counts[l.Cause] >= counts[lines[least].Cause] {
			least = i
		}
	}
	return least
}

func lastStart(lines []Line) int {
	return slices.IndexFunc(lines, func(l Line) bool { return l.Weight == RunStart })
}

// Verdict picks the line that says why a program is down from those that Keep
// has kept of its log. A zero now stands for the end of the log.
func Verdict(kept []Line, now time.Time) (Line, bool) {
	if now.IsZero() {
		now = latest(kept)
	}
	start := lastStart(kept)
	run := kept[start+1:]
	if found, ok := lastExit(run); ok {
		return found, true
	}
	// In a crash loop the log often ends in a run that has not failed yet.
	if start >= 0 && within(kept[start].Time, now, settled) {
		if found, ok := lastExit(kept[:start]); ok && within(found.Time, now, recent) {
			return found, true
		}
		run = kept
	}
	return mostTelling(run, func(l Line) bool {
		// A service's log spans its runs, so an error that ends them is repeated.
		isStray := l.Weight == Unrecognised && l.Family != ContainerMessage && l.Count < repeated
		return l.Lasting() && l.Weight != Fatal && !isStray && within(l.Time, now, recent)
	})
}

// RecentError picks the most telling error of the last minute, however briefly it has
// been logged. It is for a failure that Verdict has nothing to say of.
func RecentError(kept []Line, now time.Time) (Line, bool) {
	if now.IsZero() {
		now = latest(kept)
	}
	return mostTelling(kept, func(l Line) bool {
		return (l.Weight == Transient || l.Weight == Unrecognised) && within(l.Time, now, settled)
	})
}

// lastExit returns the error that ended a run, or an earlier one that says more.
func lastExit(run []Line) (Line, bool) {
	end := len(run) - 1
	for end >= 0 && run[end].Weight != Fatal {
		end--
	}
	if end < 0 || !within(run[end].Time, latest(run), settled) {
		return Line{}, false
	}
	exit := run[end]
	gaveUp := exit.Cause == LeaderElectionLost || (exit.Cause == finding.Other && isTimeout(exit.Message))
	if exit.Cause != finding.Other && !gaveUp {
		return exit, true
	}
	reason, found := mostTelling(run[:end], func(l Line) bool {
		if l.Cause == finding.Other || !within(l.Time, exit.Time, settled) {
			return false
		}
		// A panic repeats the line before it, without its error.
		return l.Weight == Recognised || (l.Weight == Transient && gaveUp) || (l.Weight == Fatal && strings.HasPrefix(exit.Message, "panic: "))
	})
	if found {
		return reason, true
	}
	return exit, true
}

func isTimeout(message string) bool {
	return strings.HasSuffix(message, "deadline exceeded") || strings.HasSuffix(message, "timed out waiting for the condition")
}

// mostTelling goes by weight, then by the order of the causes' table, then by age.
func mostTelling(lines []Line, counts func(Line) bool) (best Line, found bool) {
	for _, l := range lines {
		if counts(l) && (l.Weight > best.Weight || (l.Weight == best.Weight && l.Rank() <= best.Rank())) {
			best, found = l, true
		}
	}
	return best, found
}

// Rank is the place of the line's cause in its table, where root causes come
// before their symptoms.
func (l Line) Rank() int {
	return slices.IndexFunc(Causes[l.Family], func(entry finding.CauseEntry) bool { return entry.Cause == l.Cause })
}

// UsualAtStartup reports that healthy nodes log the line's cause while they boot.
func (l Line) UsualAtStartup() bool {
	rank := l.Rank()
	return rank >= 0 && Causes[l.Family][rank].UsualAtStartup
}

func latest(lines []Line) (last time.Time) {
	for _, l := range lines {
		if l.Time.After(last) {
			last = l.Time
		}
	}
	return last
}

// within gives a line with no date the benefit of the doubt.
func within(then, now time.Time, limit time.Duration) bool {
	return then.IsZero() || now.Sub(then) <= limit
}
