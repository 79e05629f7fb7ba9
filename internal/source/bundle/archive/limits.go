package archive

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// A bundle of 100 nodes has some 15,000 files and at most 1 GB, which zip to a tenth.
const (
	maxEntries  = 100_000
	maxUnpacked = 4 << 30
	maxDepth    = 4
	// Only a run of one byte packs as well as this. A log does so a tenth as well.
	maxRatio, ratioFrom = 700, 32 << 20
	// maxHeld bounds what is kept in memory, compressed, for want of a way back
	// to it: a zip in an archive or a pipe, and the files of a tar.
	maxHeld = 128 << 20
)

// ErrLimit is for an input that is past one of the limits.
var ErrLimit = errors.New("too large")

var (
	errEntries  = fmt.Errorf("%w: it has more than %d files", ErrLimit, maxEntries)
	errUnpacked = fmt.Errorf("%w: it unpacks to more than %d GiB", ErrLimit, maxUnpacked>>30)
	errRatio    = fmt.Errorf("%w: it unpacks to more than %d times its size, as no log does", ErrLimit, maxRatio)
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

func checkRatio(packed, unpacked uint64) error {
	if unpacked > ratioFrom && unpacked/maxRatio > packed {
		return errRatio
	}
	return nil
}

// counter counts what a decompressor takes, which reads no further than it must
// only from an io.ByteReader.
type counter struct {
	*bufio.Reader
	read uint64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.read += uint64(n)
	return n, err
}

func (c *counter) ReadByte() (byte, error) {
	c.read++
	return c.Reader.ReadByte()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// metered counts what does not declare its size, and ends where that is cut off.
func (a *Archive) metered(name string, r io.Reader, packed *counter) io.Reader {
	var unpacked uint64
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		unpacked += uint64(n)
		if over := cmp.Or(a.reserve(uint64(n)), checkRatio(packed.read, unpacked)); over != nil {
			return 0, over
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			a.truncated(name)
			err = io.EOF
		}
		return n, err
	})
}
