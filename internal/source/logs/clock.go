package logs

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// Clock tells the time on a node from its newest log line and the local time
// since, so that it does not matter how far the two clocks differ.
type Clock struct {
	reading, takenAt time.Time
	stopped          bool
}

// StoppedAt is the clock of logs that were saved at that time.
func StoppedAt(now time.Time) Clock { return Clock{reading: now, stopped: true} }

// Now is zero until a line with a time has been seen.
func (c Clock) Now() time.Time {
	if c.reading.IsZero() || c.stopped {
		return c.reading
	}
	return c.reading.Add(time.Since(c.takenAt))
}

// Observe takes in a read of a log whose times are the node's.
func (c *Clock) Observe(span Span) {
	if !c.stopped && (span.setBack || span.Next.newest.After(c.Now())) {
		*c = Clock{reading: span.Next.newest, takenAt: time.Now()}
	}
}

// timeOf reads the time that starts a line, or returns zero.
func timeOf(line []byte, now time.Time) time.Time {
	line = line[:min(len(line), 64)]
	if rest, isJSON := bytes.CutPrefix(line, []byte(`{"ts":`)); isJSON {
		number, _, _ := bytes.Cut(rest, []byte{','})
		if milliseconds, err := strconv.ParseFloat(string(number), 64); err == nil && milliseconds > 1e11 && milliseconds < 1e14 {
			return time.UnixMilli(int64(milliseconds)).UTC()
		}
	}
	if at := klogTime(line, now); !at.IsZero() {
		return at
	}
	return cause.FindTime(string(line))
}

// klogTime takes the year, which klog leaves out, from the local clock. That
// needs it to be right only to within a month.
func klogTime(line []byte, now time.Time) time.Time {
	const layout = "0102 15:04:05.000000"
	if len(line) <= len(layout) || strings.IndexByte("IWEF", line[0]) < 0 {
		return time.Time{}
	}
	at, err := time.Parse(layout, string(line[1:1+len(layout)]))
	if err != nil {
		return time.Time{}
	}
	latest := now.AddDate(0, 1, 0).UTC()
	if dated := at.AddDate(latest.Year(), 0, 0); !dated.After(latest) {
		return dated
	}
	return at.AddDate(latest.Year()-1, 0, 0)
}
