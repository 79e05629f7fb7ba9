package archive

import (
	"errors"
	"fmt"
	"io"
)

// A bundle of 100 nodes has some 15,000 files and at most 1 GB, which zip to a tenth.
const (
	maxEntries  = 100_000
	maxUnpacked = 4 << 30
	maxDepth    = 4
	// maxHeld bounds what is kept in memory, compressed, for want of a way back
	// to it: a zip in an archive or a pipe, and the files of a tar.
	maxHeld = 128 << 20
)

// ErrLimit is for an input that is past one of the limits.
var ErrLimit = errors.New("too large")

var (
	errEntries  = fmt.Errorf("%w: it has more than %d files", ErrLimit, maxEntries)
	errUnpacked = fmt.Errorf("%w: it unpacks to more than %d GiB", ErrLimit, maxUnpacked>>30)
	errHeld     = fmt.Errorf("%w: more than %d MiB of it would have to be held in memory; unpack it first", ErrLimit, maxHeld>>20)
)

func (a *Archive) count(name string) error {
	if a.entries++; a.entries > maxEntries {
		return fmt.Errorf("%s: %w", name, errEntries)
	}
	return nil
}

func (a *Archive) reserve(unpacked uint64) error {
	if a.unpacked += min(unpacked, maxUnpacked+1); a.unpacked > maxUnpacked {
		return errUnpacked
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// metered counts what does not declare its size, and ends where that is cut off.
func (a *Archive) metered(name string, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if over := a.reserve(uint64(n)); over != nil {
			return 0, over
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			a.truncated(name)
			err = io.EOF
		}
		return n, err
	})
}
