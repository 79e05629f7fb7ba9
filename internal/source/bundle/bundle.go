// Package bundle fills the state from what was saved of a cluster: a support
// bundle of talosctl or Omni, or a kubectl cluster-info dump.
package bundle

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

// Options configures a read.
type Options struct {
	// Text is given each file that belongs to no bundle or dump.
	Text archive.Stream
	// IgnoredControllers may fail without a finding.
	IgnoredControllers config.Patterns
}

// Input is what one folder, file or pipe holds.
type Input struct {
	Snapshots []*Snapshot
	// Damage says what is cut off or malformed, and was left out.
	Damage []error

	options Options
	archive *archive.Archive
}

// Open reads a file or a folder. The caller closes the result.
func Open(name string, options Options) (*Input, error) {
	in := &Input{options: options}
	return in.load(archive.Open(name, in.readStream))
}

// Read is Open for a pipe.
func Read(name string, r io.Reader, options Options) (*Input, error) {
	in := &Input{options: options}
	return in.load(archive.Read(name, r, in.readStream))
}

// Close ends the use of the Snapshots.
func (in *Input) Close() { in.archive.Close() }

func (in *Input) load(a *archive.Archive, err error) (*Input, error) {
	switch {
	case errors.Is(err, archive.ErrEmpty):
		return nil, fmt.Errorf("%w. talosctl support leaves it so when one of its --nodes does not answer, or cannot list its containers or services. "+
			"That node is a suspect: take the bundle again without it", err)
	case errors.Is(err, archive.ErrEncrypted):
		return nil, fmt.Errorf("%w, as bundles are by default from talosctl 1.14 and omnictl 1.10, to keys that only Sidero Labs holds. "+
			"Take it again with --no-encryption, or if you gave --encryption-recipients, decrypt it: age -d -i KEY FILE | talos-health-exporter explain -", err)
	case err != nil:
		return nil, err
	}
	in.archive = a
	for _, name := range a.Truncated {
		in.Damage = append(in.Damage, fmt.Errorf("%s is truncated: what was at its end is missing", name))
	}

	bundles, rest := findBundles(a.Files)
	dumps, rest := findDumps(rest)
	for _, layout := range bundles {
		layout.truncated = slices.ContainsFunc(a.Truncated, func(name string) bool { return strings.HasPrefix(layout.root+"/", name+"/") })
		in.add(readBundle(layout, in.options))
	}
	for _, dump := range dumps {
		in.add(readDumpFolder(dump))
	}
	for _, file := range rest {
		if err := readFile(file, func(r io.Reader) error { return in.readStream(file.Name, r) }); err != nil {
			in.Close()
			return nil, err
		}
	}
	return in, nil
}

func (in *Input) add(s *Snapshot) {
	if in.Damage = append(in.Damage, s.damage...); s.Kube != nil || s.Talos != nil {
		in.Snapshots = append(in.Snapshots, s)
	}
}

func (in *Input) readStream(name string, r io.Reader) error {
	text := bufio.NewReaderSize(textfile.NewReader(r), 64<<10)
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	if !startsDump(start) {
		return in.options.Text(name, text)
	}
	o := newObjects()
	if err := o.read(name, text); err != nil {
		return err
	}
	in.add(o.dump(name))
	return nil
}

// readFile passes on a file's text, without any byte order mark.
func readFile(file archive.File, read func(io.Reader) error) error {
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return read(textfile.NewReader(r))
}
