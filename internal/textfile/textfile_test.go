package textfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestNewReader(t *testing.T) {
	want := strings.Repeat("context: zürich 🙂\n\n\tend\n", 500)
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":          unicode.UTF8,
		"UTF-8 BOM":      unicode.UTF8BOM,
		"UTF-16 LE, BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE, BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		raw, err := saved.NewEncoder().String(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(raw)))); err != nil || string(got) != want {
			t.Errorf("%s: got %.40q, %v", name, got, err)
		}
	}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const limit = 64
	full := strings.Repeat("x", limit)
	for text, want := range map[string]string{"\uFEFFa\n": "a\n", "": "", full: full} {
		if got, err := Read(write("good", text), limit); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	missing := filepath.Join(dir, "missing")
	for path, want := range map[string]string{
		write("large", full+"x"): "too large",
		dir:                      "directory",
		missing:                  "no such file",
	} {
		if _, err := Read(path, limit); err == nil || !strings.Contains(err.Error(), want) || strings.Count(err.Error(), path) != 1 {
			t.Errorf("%s: got %v, want the path once and %q", path, err, want)
		}
	}
	if _, err := Read(missing, limit); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}
