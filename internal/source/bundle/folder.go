package bundle

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxText bounds a file that is read whole.
const maxText = 4 << 20

func (f folder) has(name string) bool { return len(f[name]) > 0 }

func (f folder) text(name string, limit int64) (string, error) {
	if !f.has(name) {
		return "", ErrNotSaved
	}
	var text strings.Builder
	err := readFile(f[name][0], func(r io.Reader) error {
		size, err := io.Copy(&text, io.LimitReader(r, limit+1))
		if size > limit {
			return fmt.Errorf("it is larger than %d MiB", limit>>20)
		}
		return err
	})
	return strings.ReplaceAll(text.String(), "\r\n", "\n"), err
}

// tail is a Writer that keeps the end of what it is given.
type tail struct {
	limit int
	data  []byte
}

func (t *tail) Write(p []byte) (int, error) {
	if t.data = append(t.data, p...); len(t.data) > 2*t.limit {
		t.data = append(t.data[:0], t.data[len(t.data)-t.limit:]...)
	}
	return len(p), nil
}

// lastTime returns that of the last line of a log that has one, or zero.
func lastTime(file archive.File) time.Time {
	end := &tail{limit: 16 << 10}
	_ = copyLast(file, state.WholeLog, end)
	return end.lastTime()
}

func (t *tail) lastTime() (last time.Time) {
	for line := range bytes.Lines(t.data) {
		if at := cause.FindTime(string(line[:min(len(line), 64)])); !at.IsZero() {
			last = at
		}
	}
	return last
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

// lineSkipper drops the first lines.
type lineSkipper struct {
	skip int
	w    io.Writer
}

func (s *lineSkipper) Write(p []byte) (int, error) {
	rest := p
	for found := true; s.skip > 0 && found; {
		if _, rest, found = bytes.Cut(rest, []byte{'\n'}); found {
			s.skip--
		}
	}
	_, err := s.w.Write(rest)
	return len(p), err
}

// copyLast reads a file twice rather than hold its last lines.
func copyLast(file archive.File, lines int, w io.Writer) error {
	if lines != state.WholeLog {
		var total lineCounter
		if err := copyLast(file, state.WholeLog, &total); err != nil {
			return err
		}
		w = &lineSkipper{int(total) - lines, w}
	}
	return readFile(file, func(r io.Reader) error { _, err := io.Copy(w, r); return err })
}
