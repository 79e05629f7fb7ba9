package talos

import (
	"context"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// What all workers together get in an interval, beyond the routine, and at once.
// Control planes are few, and not limited.
const (
	readsPerInterval = 200
	readsBurst       = 100
	linesPerInterval = 120_000
	linesBurst       = 120_000
	// wholeLogLines is about what the 1 MiB that Talos keeps of a log holds.
	wholeLogLines = 5000
)

// limits keep a fault on every node from becoming a load on the cluster.
type limits struct {
	reads, lines *rate.Limiter
}

func newLimits(interval time.Duration) limits {
	return limits{
		reads: rate.NewLimiter(rate.Limit(readsPerInterval/interval.Seconds()), readsBurst),
		lines: rate.NewLimiter(rate.Limit(linesPerInterval/interval.Seconds()), linesBurst),
	}
}

// limitedLogs waits for its share of lines before it reads a log that a check
// asked for.
type limitedLogs struct {
	read.Client
	ctx   context.Context
	lines *rate.Limiter
}

func (l limitedLogs) Log(log state.Log, lines int, w io.Writer) error {
	if !read.IsRoutine(log) {
		if err := l.lines.WaitN(l.ctx, min(lines, wholeLogLines)); err != nil {
			return err
		}
	}
	return l.Client.Log(log, lines, w)
}
