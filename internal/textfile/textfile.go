// Package textfile reads text that may start with a byte order mark.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the text of a file, as NewReader gives it. It refuses a file of
// more than limit bytes. Every error names the file.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	// A pipe or a device has no size, so the limit is applied while reading.
	limited := &io.LimitedReader{R: file, N: limit + 1}
	text, err := io.ReadAll(NewReader(limited))
	if limited.N == 0 {
		return nil, fmt.Errorf("%s is too large: the limit is %d bytes", path, limit)
	}
	return text, err
}
