// Package explain finds faults in text that people save or paste: events,
// logs and whole forum threads. It needs no cluster.
package explain

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

const (
	// MaxLine is the most that is read as one line, in bytes. A longer line is
	// read in pieces, cut between log entries where they can be told apart.
	MaxLine = 1 << 20
	// MaxFindings is how many distinct findings an Explainer holds.
	MaxFindings = 5000
)

// ErrTooManyFindings stops a Read that would pass MaxFindings.
var ErrTooManyFindings = fmt.Errorf("more than %d distinct findings: explain a smaller part", MaxFindings)

// ErrNotText keeps a compressed log from passing for one with no failures.
var ErrNotText = errors.New("binary data, not text: unpack it first, or save it as UTF-8")

// An Explainer gathers findings from any number of inputs, in bounded memory.
// It is not safe for concurrent use.
type Explainer struct {
	tallies map[tallyKey]*tally
	gathered
}

// New returns an Explainer that has read nothing.
func New() *Explainer {
	return &Explainer{tallies: map[tallyKey]*tally{}, gathered: gathered{recovered: recovered{}}}
}

// Read adds the failures in r. The name may tell whose log it is. What was
// read before an error is kept.
func (e *Explainer) Read(name string, r io.Reader) error {
	var full error
	var size, invalid, sightings int
	p := newParser(name, &e.gathered, func(s sighting) {
		sightings++
		if !e.add(s) {
			full = ErrTooManyFindings
		}
	})
	entries := &joiner{emit: p.entry}
	lines := bufio.NewScanner(textfile.NewReader(r))
	lines.Buffer(make([]byte, 0, 64<<10), 2*MaxLine)
	lines.Split(splitLines)
	for full == nil && lines.Scan() {
		text := lines.Bytes()
		size += len(text)
		if !utf8.Valid(text) {
			invalid += len(text) - len(bytes.ToValidUTF8(text, nil))
		}
		// A log that was open during a power cut has runs of NUL bytes.
		if bytes.IndexByte(text, 0) >= 0 {
			text = bytes.ReplaceAll(text, []byte{0}, nil)
		}
		for line := range bytes.SplitSeq(bytes.TrimRight(text, "\r"), []byte("\r")) {
			entries.add(line)
		}
	}
	entries.flush()
	p.end()
	for _, err := range []error{lines.Err(), full} {
		if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
	}
	if sightings == 0 && invalid > size/10 {
		return fmt.Errorf("reading %s: %w", name, ErrNotText)
	}
	return nil
}

func (e *Explainer) add(s sighting) bool {
	key := tallyKey{s.problem, s.cause, s.subject, s.plugin}
	t := e.tallies[key]
	if t == nil {
		if len(e.tallies) == MaxFindings {
			return false
		}
		t = &tally{place: len(e.tallies)}
		e.tallies[key.detached()] = t
	}
	t.add(s)
	e.recovered.relapse(key)
	return true
}
