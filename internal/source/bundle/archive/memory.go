package archive

import "io"

// memory holds what cannot be read twice. It grows in pieces, and so is never copied.
type memory struct {
	pieces [][]byte
	size   int64
}

const pieceSize = 1 << 20

// hold returns what fill writes.
func (m *memory) hold(fill func(io.Writer) error) (*io.SectionReader, error) {
	start := m.size
	err := fill(m)
	return io.NewSectionReader(m, start, m.size-start), err
}

func (m *memory) Write(p []byte) (int, error) {
	if m.size+int64(len(p)) > maxHeld {
		return 0, errHeld
	}
	for rest := p; len(rest) > 0; {
		if m.size%pieceSize == 0 {
			m.pieces = append(m.pieces, make([]byte, pieceSize))
		}
		n := copy(m.pieces[m.size/pieceSize][m.size%pieceSize:], rest)
		m.size, rest = m.size+int64(n), rest[n:]
	}
	return len(p), nil
}

// ReadAt leaves the bounds to the sections that hold returns.
func (m *memory) ReadAt(p []byte, offset int64) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(rest, m.pieces[offset/pieceSize][offset%pieceSize:])
		offset, rest = offset+int64(n), rest[n:]
	}
	return len(p), nil
}
