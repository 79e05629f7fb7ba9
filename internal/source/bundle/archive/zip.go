package archive

import (
	"archive/zip"
	"bufio"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	zipEntryMagic      = "PK\x03\x04"
	zipEndMagic        = "PK\x05\x06"
	zipDescriptorMagic = "PK\x07\x08"

	encryptedFlag  = 1 << 0
	descriptorFlag = 1 << 3

	// maxIndex has room for maxEntries. The index is read whole before they can be counted.
	maxIndex = 16 << 20
)

// seekable returns all of r, of which buffered has read the start.
func (a *Archive) seekable(r, buffered io.Reader) (*io.SectionReader, error) {
	if file, is := r.(*os.File); is {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return io.NewSectionReader(file, 0, info.Size()), nil
		}
	}
	return a.memory.hold(func(w io.Writer) error {
		if _, err := io.Copy(w, buffered); !isEnd(err) {
			return err
		}
		return nil
	})
}

// indexReader fails once too much has been read while it is limited.
type indexReader struct {
	io.ReaderAt
	limited bool
	read    int
}

func (r *indexReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.limited {
		if r.read += len(p); r.read > maxIndex {
			return 0, errEntries
		}
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func (a *Archive) addZip(name string, whole *io.SectionReader, depth int) error {
	source := &indexReader{ReaderAt: whole, limited: true}
	index, err := zip.NewReader(source, whole.Size())
	source.limited = false
	switch {
	case errors.Is(err, ErrLimit):
		return fmt.Errorf("%s: %w", name, err)
	case index == nil:
		return a.addUnindexed(name, whole, depth)
	}
	for _, entry := range index.File {
		if err := a.count(name); err != nil {
			return err
		}
		if err := cmp.Or(a.reserve(entry.UncompressedSize64), checkRatio(entry.CompressedSize64, entry.UncompressedSize64)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if entry.Flags&encryptedFlag != 0 {
			return fmt.Errorf("%s: the zip has a password: unpack it first", name)
		}
		if entry.Method != zip.Store && entry.Method != zip.Deflate {
			return fmt.Errorf("%s: the zip uses compression method %d, which cannot be read: unpack it first", name, entry.Method)
		}
	}
	for _, entry := range index.File {
		if entry.Mode().IsRegular() && !strings.HasSuffix(entry.Name, `\`) {
			if err := a.add(File{within(name, entry.Name), entry.Open}, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Archive) add(file File, depth int) error {
	switch {
	case isClutter(file.Name):
		return nil
	case !isPacked(file.Name):
		a.Files = append(a.Files, file)
		return nil
	}
	r, err := file.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	defer func() { _ = r.Close() }()
	return a.unpack(file.Name, r, depth+1)
}

// localHeader is what a zip has before each file's name.
type localHeader struct {
	Magic                   [4]byte
	Version, Flags, Method  uint16
	Modified, CRC           uint32
	Compressed, Size        uint32
	NameLength, ExtraLength uint16
}

// addUnindexed reads a zip from its start, for one that has lost the index at its end.
func (a *Archive) addUnindexed(name string, whole *io.SectionReader, depth int) error {
	a.truncated(name)
	r := bufio.NewReader(whole)
	offset := func() int64 {
		read, _ := whole.Seek(0, io.SeekCurrent)
		return read - int64(r.Buffered())
	}
	for {
		var header localHeader
		if binary.Read(r, binary.LittleEndian, &header) != nil || string(header.Magic[:]) != zipEntryMagic {
			return nil
		}
		if err := a.count(name); err != nil {
			return err
		}
		text := make([]byte, int(header.NameLength)+int(header.ExtraLength))
		if _, err := io.ReadFull(r, text); err != nil {
			return nil
		}
		entry, start := string(text[:header.NameLength]), offset()

		// A stream of deflate marks its own end.
		var err error
		if header.Method == zip.Deflate {
			packed := &counter{Reader: r}
			_, err = io.Copy(io.Discard, a.metered(name, flate.NewReader(packed), packed))
		} else {
			_, err = r.Discard(int(header.Compressed))
		}
		if errors.Is(err, ErrLimit) {
			return fmt.Errorf("%s: %w", name, err)
		}
		data := io.NewSectionReader(whole, start, offset()-start)
		// The last file is kept only if it is an archive, of which some may be whole.
		if _, end := r.Peek(1); (err != nil || end != nil) && !isPacked(entry) {
			return nil
		}
		file := File{within(name, entry), func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(data, 0, data.Size())), nil }}
		if header.Method == zip.Deflate {
			file = deflated(file.Name, data)
		}
		if !strings.HasSuffix(entry, "/") {
			if err := a.add(file, depth); err != nil {
				return err
			}
		}
		if header.Flags&descriptorFlag != 0 {
			skipDescriptor(r)
		}
	}
}

// skipDescriptor passes the checksum and two sizes that follow a streamed file.
func skipDescriptor(r *bufio.Reader) {
	if magic, _ := r.Peek(4); string(magic) == zipDescriptorMagic {
		_, _ = r.Discard(4)
	}
	_, _ = r.Discard(12)
}
