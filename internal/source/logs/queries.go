package logs

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Kept holds the matches of each query, oldest first.
type Kept map[*state.LogQuery][]cause.Line

// Scan reads a log once for all its queries. Their windows end at now, unless
// that is zero.
func Scan(r io.Reader, now time.Time, queries ...*state.LogQuery) (Kept, error) {
	m := &matcher{queries: queries}
	_, err := Read(func(_ int, w io.Writer) error { _, err := io.Copy(w, r); return err }, state.WholeLog, Cursor{}, m)
	return m.finish(now), err
}

// Follower is what is known of a log that is read again and again.
type Follower struct {
	Kept   Kept
	cursor Cursor
}

// Follow reads what has been added to a log, and returns the next Follower.
// It sets clock by the log, and ends the queries' windows by clock.
func (f Follower) Follow(open Open, clock *Clock, queries ...*state.LogQuery) (Follower, error) {
	lines := 0
	for _, query := range queries {
		lines = max(lines, cmp.Or(query.Lines, state.DefaultLogLines))
		if _, known := f.Kept[query]; !known {
			f = Follower{}
		}
	}
	m := &matcher{queries: queries, before: f.Kept}
	tail := min(f.cursor.Tail(lines), lines)
	span, err := Read(open, tail, f.cursor, m)
	if err == nil && !span.Complete && tail < lines {
		span, err = Read(open, lines, f.cursor, m)
	}
	if err != nil {
		return f, err
	}
	clock.Observe(span)
	return Follower{Kept: m.finish(clock.Now()), cursor: span.Next}, nil
}

// matcher is the Sink that adds to a copy of what queries have kept.
type matcher struct {
	queries []*state.LogQuery
	before  Kept
	kept    [][]cause.Line
}

func (m *matcher) Restart() {
	m.kept = m.kept[:0]
	for _, query := range m.queries {
		m.kept = append(m.kept, slices.Clone(m.before[query]))
	}
}

func (m *matcher) Add(line []byte, at time.Time) {
	for i, query := range m.queries {
		match, found := query.Match(line)
		if !found {
			continue
		}
		match.Time, match.Count = cmp.Or(match.Time, at), max(match.Count, 1)
		match.First = cmp.Or(match.First, match.Time)
		if query.Keep != nil {
			m.kept[i] = query.Keep(m.kept[i], match)
		} else {
			m.kept[i] = cause.Keep(m.kept[i], match)
		}
	}
}

// finish leaves classifying and redacting until only a few lines are left.
func (m *matcher) finish(now time.Time) Kept {
	kept := make(Kept, len(m.queries))
	for i, query := range m.queries {
		var lines []cause.Line
		for _, line := range m.kept[i] {
			// A line from the future was written before the clock was set back.
			if query.Window > 0 && !now.IsZero() && now.Sub(line.Time).Abs() > query.Window {
				continue
			}
			if !slices.Contains(m.before[query], line) {
				if line.Cause == "" && line.Weight != cause.RunStart {
					line.Cause = cause.Classify(line.Family, line.Message)
				}
				line.Subject, line.Message = strings.Clone(redact.Name(line.Subject)), strings.Clone(redact.Text(line.Message))
			}
			lines = append(lines, line)
		}
		kept[query] = lines
	}
	return kept
}
