package alerting

import (
	"slices"
	"time"
)

// MuteLimit is the longest that a mute lasts at a stretch. It is also its
// budget: none begins if its reason has held for that long within muteWindow.
const MuteLimit = 30 * time.Minute

const muteWindow = time.Hour

// budget is the recent past of one reason to mute, on the exporter's own clock.
type budget struct {
	spells []spell
	// spent is set when the latest spell began with no budget left.
	spent bool
}

// spell is a time for which a reason held.
type spell struct{ from, until time.Time }

// charge records that the reason has held since from, and counts for tail longer.
func (b *budget) charge(now, from time.Time, tail time.Duration, ongoing bool) {
	if !ongoing {
		b.spells = slices.DeleteFunc(b.spells, func(s spell) bool { return now.Sub(s.until) > muteWindow })
		var used time.Duration
		for _, s := range b.spells {
			used += min(s.until.Sub(s.from), muteWindow-now.Sub(s.until))
		}
		b.spells, b.spent = append(b.spells, spell{from: from}), used >= MuteLimit
	}
	latest := b.latest()
	latest.until = now.Add(tail)
	if from.Before(latest.from) {
		latest.from = from
	}
}

func (b *budget) latest() *spell { return &b.spells[len(b.spells)-1] }

// holds reports whether the reason counts at that time, within its budget or not.
func (b *budget) holds(at time.Time) bool { return len(b.spells) > 0 && !at.After(b.latest().until) }

func (b *budget) allows(now time.Time) bool {
	return b.holds(now) && !b.spent && now.Sub(b.latest().from) < MuteLimit
}
