package archive

import (
	"archive/tar"
	"compress/flate"
	"errors"
	"fmt"
	"io"
)

// maxHeldFile is above any file of a bundle.
const maxHeldFile = 32 << 20

// addTar compresses each file by itself, since a tar can be read only in order.
func (a *Archive) addTar(name string, entries *tar.Reader, depth int) error {
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
	for {
		header, err := entries.Next()
		if err == nil {
			if err = a.count(name); err == nil && header.FileInfo().Mode().IsRegular() {
				err = a.addTarEntry(within(name, header.Name), header, entries, compressor, depth)
			}
		} else if !isEnd(err) {
			return fmt.Errorf("%s: %w", name, err)
		}
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			a.truncated(name)
			return nil
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (a *Archive) addTarEntry(name string, header *tar.Header, r io.Reader, compressor *flate.Writer, depth int) error {
	switch {
	case isClutter(name):
		return nil
	case header.Size > maxUnpacked:
		return fmt.Errorf("%s: %w", name, errUnpacked)
	case isPacked(name):
		return a.unpack(name, r, depth+1)
	case header.Size > maxHeldFile:
		return a.stream(name, r)
	}
	held, err := a.memory.hold(func(w io.Writer) error {
		compressor.Reset(w)
		if _, err := io.Copy(compressor, r); err != nil {
			return err
		}
		return compressor.Close()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	a.Files = append(a.Files, deflated(name, held))
	return nil
}

func deflated(name string, data *io.SectionReader) File {
	return File{name, func() (io.ReadCloser, error) { return flate.NewReader(io.NewSectionReader(data, 0, data.Size())), nil }}
}
