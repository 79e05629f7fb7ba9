package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func zipOf(t *testing.T, add func(*zip.Writer) error) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	if err := errors.Join(add(w), w.Close()); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func zipped(t *testing.T, name string, content []byte) []byte {
	return zipOf(t, func(w *zip.Writer) error {
		entry, _ := w.Create(name)
		_, err := entry.Write(content)
		return err
	})
}

func declared(t *testing.T, headers ...zip.FileHeader) []byte {
	return zipOf(t, func(w *zip.Writer) (err error) {
		for i := 0; i < len(headers) && err == nil; i++ {
			_, err = w.CreateRaw(&headers[i])
		}
		return err
	})
}

func discard(_ string, r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

func TestRefusals(t *testing.T) {
	nested := []byte("a line")
	for range maxDepth + 2 {
		nested = zipped(t, "a.zip", nested)
	}
	var hugeTar bytes.Buffer
	_ = tar.NewWriter(&hugeTar).WriteHeader(&tar.Header{Name: "a.log", Size: maxUnpacked + 1})

	for want, data := range map[string][]byte{
		"nested more than":         nested,
		"more than 100000 files":   declared(t, make([]zip.FileHeader, maxEntries+1)...),
		"too large: it has more":   declared(t, slices.Repeat([]zip.FileHeader{{Name: strings.Repeat("a", 60_000)}}, 300)...),
		"unpacks to more than":     declared(t, zip.FileHeader{Name: "a", CompressedSize64: 1 << 30, UncompressedSize64: 3 << 30}, zip.FileHeader{Name: "b", UncompressedSize64: 1 << 63}),
		"a.log: too large":         hugeTar.Bytes(),
		"700 times its size":       declared(t, zip.FileHeader{Name: "a", CompressedSize64: 1 << 20, UncompressedSize64: 1 << 30}),
		"has a password":           declared(t, zip.FileHeader{Name: "a", Flags: encryptedFlag}),
		"compression method 9":     declared(t, zip.FileHeader{Name: "a", Method: 9}),
		"b.zip: the file is empty": zipped(t, "b.zip", nil),
	} {
		if _, err := Read("input", bytes.NewReader(data), discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitsOnWhatDeclaresNoSize(t *testing.T) {
	endless := readerFunc(func(p []byte) (int, error) { return len(p), nil })
	if _, err := Read("pipe", io.MultiReader(strings.NewReader(zipEntryMagic), endless), discard); !errors.Is(err, errHeld) {
		t.Errorf("got %v", err)
	}

	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, _ = w.Write(make([]byte, 1<<20))
	_ = w.Close()
	if _, err := Read("a.gz", bytes.NewReader(bytes.Repeat(data.Bytes(), 1000)), discard); !errors.Is(err, errRatio) {
		t.Errorf("got %v", err)
	}
	a := &Archive{stream: discard, unpacked: maxUnpacked - 1<<19}
	if err := a.unpack("a.gz", &data, 0); !errors.Is(err, errUnpacked) {
		t.Errorf("got %v", err)
	}
}

func TestNamesStayWithinTheArchive(t *testing.T) {
	a, err := Read("a.zip", bytes.NewReader(zipped(t, `..\..\etc/passwd`, nil)), discard)
	if err != nil || a.Files[0].Name != "a.zip/etc/passwd" {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestAFolderHasOnlyItsFiles(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "a.log"), nil, 0o600), os.WriteFile(filepath.Join(dir, ".DS_Store"), nil, 0o600),
		os.Symlink("a.log", filepath.Join(dir, "b.log")), os.Symlink(".", filepath.Join(dir, "loop")), os.Symlink("absent", filepath.Join(dir, "broken")),
	); err != nil {
		t.Fatal(err)
	}
	a, err := Open(dir, discard)
	if err != nil || len(a.Files) != 2 {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestMemoryAcrossPieces(t *testing.T) {
	var m memory
	for i := range 5 {
		text := strings.Repeat(fmt.Sprint(i, "abcdef"), 100_000)
		held, _ := m.hold(func(w io.Writer) error { _, err := io.WriteString(w, text); return err })
		if got, _ := io.ReadAll(held); string(got) != text {
			t.Errorf("part %d differs", i)
		}
	}
}
