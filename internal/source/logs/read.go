// Package logs streams a log from any source, and keeps a few redacted lines of it.
package logs

import (
	"bytes"
	"hash/maphash"
	"io"
	"time"
)

const (
	// maxLineBytes is where a line is cut; the parsers read what is left.
	maxLineBytes = 16 << 10

	minTail = 40
	maxTail = 2000
)

// Open writes the last lines of a log to w, or all of it for state.WholeLog.
type Open func(lines int, w io.Writer) error

// lineWriter puts lines together from chunks that end anywhere.
type lineWriter struct {
	each    func(line []byte)
	partial []byte
}

func (w *lineWriter) Write(chunk []byte) (int, error) {
	for rest := chunk; len(rest) > 0; {
		piece, after, complete := bytes.Cut(rest, []byte{'\n'})
		w.partial = append(w.partial, piece[:min(len(piece), maxLineBytes-len(w.partial))]...)
		if complete {
			w.flush()
		}
		rest = after
	}
	return len(chunk), nil
}

func (w *lineWriter) flush() {
	line := w.partial
	if len(line) == maxLineBytes {
		// Half a credential would no longer be recognised as one.
		line = line[:max(bytes.LastIndexByte(line, ' '), 0)]
	}
	w.each(line)
	w.partial = w.partial[:0]
}

// Sink makes sense of a log's new lines.
type Sink interface {
	// Restart drops the lines added so far: an earlier read had them.
	Restart()
	// Add takes a line with its time, or that of the last line that had one.
	Add(line []byte, at time.Time)
}

// Cursor is how far a log has been read. No log can be asked for what follows a
// place, so it knows the last lines by their text, and looks for them in a tail.
type Cursor struct {
	last   [2]uint64
	newest time.Time
	tail   int
}

// Tail is how many lines should reach back to the cursor, or first if it is new.
func (c Cursor) Tail(first int) int {
	if c.tail == 0 {
		return first
	}
	return c.tail
}

// Span is what one read covered.
type Span struct {
	// Next is where the next read goes on from.
	Next   Cursor
	Oldest time.Time
	// Complete is set if no line since the cursor was missed.
	Complete bool
	// setBack is set if the log now ends at an earlier time than it did.
	setBack bool
}

var seed = maphash.MakeSeed()

// Read gives sink those of the last lines of a log that follow the cursor.
func Read(open Open, lines int, from Cursor, sink Sink) (Span, error) {
	var (
		span         Span
		total, fresh int
		now          = time.Now()
		next         = &span.Next
	)
	sink.Restart()
	w := lineWriter{each: func(line []byte) {
		total, fresh = total+1, fresh+1
		if at := timeOf(line, now); !at.IsZero() {
			if next.newest = at; span.Oldest.IsZero() {
				span.Oldest = at
			}
		}
		sink.Add(line, next.newest)
		if next.last = [2]uint64{next.last[1], maphash.Bytes(seed, line)}; next.last == from.last {
			sink.Restart()
			span.Complete, fresh = true, 0
		}
	}}
	if err := open(lines, &w); err != nil {
		return Span{}, err
	}
	if len(w.partial) > 0 {
		w.flush()
	}
	if from.tail == 0 {
		fresh = 0
	}
	// This allows for a log that grows twice as fast as it did.
	next.tail = min(2*fresh+minTail, maxTail)
	span.Complete = span.Complete || total < lines-1
	span.setBack = !next.newest.IsZero() && next.newest.Before(from.newest.Add(-time.Second))
	return span, nil
}
