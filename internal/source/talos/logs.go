package talos

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

const (
	// maxLineBytes is where a line is cut; the parsers read what is left.
	maxLineBytes = 16 << 10
	// maxLogBytes is several times what Talos keeps of one log.
	maxLogBytes = 8 << 20

	wholeLog = -1
	minTail  = 40
	maxTail  = 2000
)

// lineSplitter puts lines together from chunks that end anywhere.
type lineSplitter struct {
	each    func(line []byte)
	partial []byte
}

func (s *lineSplitter) write(chunk []byte) {
	for len(chunk) > 0 {
		piece, rest, complete := bytes.Cut(chunk, []byte{'\n'})
		s.partial = append(s.partial, atMost(piece, maxLineBytes-len(s.partial))...)
		if complete {
			s.flush()
		}
		chunk = rest
	}
}

func (s *lineSplitter) flush() {
	line := s.partial
	if len(line) == maxLineBytes {
		// Half a credential would no longer be recognised as one.
		line = line[:max(bytes.LastIndexByte(line, ' '), 0)]
	}
	s.each(line)
	s.partial = s.partial[:0]
}

// logReader makes sense of one kind of log.
type logReader interface {
	// restart drops the lines read so far, which are about to come again.
	restart()
	// read returns the line's time, or zero if it has none.
	read(line []byte) time.Time
}

// logSpan is what a read of a log covered.
type logSpan struct {
	oldest, newest time.Time
	// whole is set if the log has no earlier lines.
	whole bool
	// fresh counts the lines that the read before did not have.
	fresh int
}

// logCursor is how far a log has been read.
type logCursor struct {
	newest time.Time
	// tail is how many lines should reach back to newest next time.
	tail int
}

// reaches reports whether a span leaves no gap after the given time.
func (s logSpan) reaches(at time.Time) bool {
	return s.whole || !s.oldest.IsZero() && !s.oldest.After(at)
}

// cursor allows for a log that grows twice as fast as it did.
func (s logSpan) cursor() logCursor {
	return logCursor{newest: s.newest, tail: min(2*s.fresh+minTail, maxTail)}
}

func readLog(ctx context.Context, r *route, service string, tail int, since logCursor, reader logReader) (logSpan, error) {
	var span logSpan
	err := r.call(ctx, streamTimeout(r), func(ctx context.Context) error {
		span = logSpan{}
		reader.restart()
		lines, size := 0, 0
		splitter := lineSplitter{each: func(line []byte) {
			lines++
			if at := reader.read(line); !at.IsZero() {
				if span.newest = at; span.oldest.IsZero() {
					span.oldest = at
				}
			}
			if !since.newest.IsZero() && span.newest.After(since.newest) {
				span.fresh++
			}
		}}
		stream, err := r.machine().Logs(ctx, &machine.LogsRequest{
			Namespace: constants.SystemContainerdNamespace, Driver: common.ContainerDriver_CONTAINERD,
			Id: service, TailLines: int32(tail),
		})
		if err != nil {
			return err
		}
		err = drain(stream, func(chunk *common.Data) error {
			if size += len(chunk.GetBytes()); size > maxLogBytes {
				return fmt.Errorf("it is longer than %d MiB", maxLogBytes>>20)
			}
			splitter.write(chunk.GetBytes())
			return nil
		})
		if len(splitter.partial) > 0 {
			splitter.flush()
		}
		span.whole = tail == wholeLog || lines < tail-1
		return err
	})
	if err != nil {
		return logSpan{}, fmt.Errorf("reading the %s log: %w", service, err)
	}
	return span, nil
}

// nodeClock tells the time on a node from its newest log line and the local
// time since, so that it does not matter how far the two clocks differ.
type nodeClock struct {
	reading, takenAt time.Time
}

func (c nodeClock) now() time.Time {
	if c.reading.IsZero() {
		return time.Time{}
	}
	return c.reading.Add(time.Since(c.takenAt))
}

// observe takes in a read of a log. A log whose end has moved back shows a
// clock that was set back, which it reports.
func (c *nodeClock) observe(span logSpan, before logCursor) (setBack bool) {
	setBack = !span.newest.IsZero() && span.newest.Before(before.newest.Add(-time.Second))
	if setBack || span.newest.After(c.now()) {
		*c = nodeClock{reading: span.newest, takenAt: time.Now()}
	}
	return setBack
}

// logMemory is what is kept of a node's logs between reads, until it reboots.
type logMemory struct {
	clock       nodeClock
	controllers controllerMemory
	kubelet     kubeletMemory
}
