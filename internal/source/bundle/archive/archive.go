// Package archive lists the files of a folder or an archive, through any
// archives within it. It writes nothing to disk, and holds little in memory.
package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// File is a plain file, which may be opened any number of times, also at once.
type File struct {
	// Name starts with that of the input, and has forward slashes. It is not
	// unique, and may be any text.
	Name string
	Open func() (io.ReadCloser, error)
}

// Archive is the files of one input.
type Archive struct {
	Files []File
	// Truncated names the archives that end early. Files has what is whole of them.
	Truncated []string

	stream   Stream
	closers  []io.Closer
	memory   memory
	entries  int
	unpacked uint64
}

// Stream takes a file that can be read only once, and is therefore not listed:
// an input that is no archive, or a file in a tar that is too large to hold.
type Stream func(name string, r io.Reader) error

// What makes an archive unreadable.
var (
	ErrEmpty     = errors.New("the file is empty")
	ErrEncrypted = errors.New("the file is encrypted with age")
)

// Open lists a folder or a file. The caller closes the result.
func Open(name string, stream Stream) (*Archive, error) {
	a := &Archive{stream: stream}
	info, err := os.Stat(name)
	switch {
	case err != nil:
	case info.IsDir():
		err = a.addFolder(name)
	default:
		err = a.addArchiveAt(name)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Read is Open for a pipe.
func Read(name string, r io.Reader, stream Stream) (*Archive, error) {
	a := &Archive{stream: stream}
	return a, a.unpack(name, r, 0)
}

// Close ends the use of the Files.
func (a *Archive) Close() {
	for _, closer := range a.closers {
		_ = closer.Close()
	}
}

func (a *Archive) addFolder(folder string) error {
	// The separator has a link to a folder followed.
	return filepath.WalkDir(folder+string(filepath.Separator), func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// A pipe or a device would never end.
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || isClutter(filepath.ToSlash(name)) {
			return nil
		}
		if err := a.count(folder); err != nil {
			return err
		}
		if isPacked(name) {
			return a.addArchiveAt(name)
		}
		a.Files = append(a.Files, File{filepath.ToSlash(name), func() (io.ReadCloser, error) { return os.Open(name) }})
		return nil
	})
}

func (a *Archive) addArchiveAt(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	listed := len(a.Files)
	err = a.unpack(filepath.ToSlash(name), file, 0)
	if len(a.Files) == listed {
		return errors.Join(err, file.Close())
	}
	a.closers = append(a.closers, file)
	return err
}

// isPacked goes by the name, since a look into each file of a bundle would take
// as long as all the rest.
func isPacked(name string) bool {
	return slices.Contains([]string{".zip", ".gz", ".tgz", ".tar", ".age"}, strings.ToLower(path.Ext(name)))
}

// isClutter knows what macOS adds to a folder or an archive.
func isClutter(name string) bool {
	return strings.HasPrefix(path.Base(name), "._") || path.Base(name) == ".DS_Store"
}

// within joins the names of an archive and its entry, which Windows may have written.
func within(archive, entry string) string {
	return archive + path.Clean("/"+strings.ReplaceAll(entry, `\`, "/"))
}

// unpack goes by the first bytes, whatever the name.
func (a *Archive) unpack(name string, r io.Reader, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%s: %w: archives are nested more than %d deep", name, ErrLimit, maxDepth)
	}
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(512)
	if err != nil && !isEnd(err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	starts := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case len(start) == 0 && (strings.HasSuffix(name, ".zip") || strings.HasSuffix(name, ".age")):
		return fmt.Errorf("%s: %w", name, ErrEmpty)
	case starts("age-encryption.org/"), starts("-----BEGIN AGE ENCRYPTED FILE-----"):
		return fmt.Errorf("%s: %w", name, ErrEncrypted)
	case starts(zipEntryMagic), starts(zipEndMagic):
		whole, err := a.seekable(r, buffered)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return a.addZip(name, whole, depth)
	case starts("\x1f\x8b"):
		packed := &counter{Reader: buffered}
		unzipped, err := gzip.NewReader(packed)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		name = strings.TrimSuffix(name, ".gz")
		return a.unpack(name, a.metered(name, unzipped, packed), depth+1)
	case len(start) > 262 && string(start[257:262]) == "ustar":
		return a.addTar(name, tar.NewReader(buffered), depth)
	}
	return a.stream(name, buffered)
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func (a *Archive) truncated(name string) {
	if !slices.Contains(a.Truncated, name) {
		a.Truncated = append(a.Truncated, name)
	}
}
