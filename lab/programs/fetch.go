package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// source is one way to fill a folder of .tools with programs.
type source struct {
	// folder is named after what it holds, with its version, so that a new pin fetches afresh.
	folder func(root string) string
	// bin is where in the folder the programs are.
	bin string
	// needs is a program without which this source does not apply.
	needs string
	how   string
	fill  func(ctx context.Context, root, dir string) error
}

// completeMarker tells a finished folder from one whose fetch was interrupted.
const completeMarker = ".complete"

func (p Program) fetch(ctx context.Context, root string, progress io.Writer) (string, error) {
	folder := func(s source) string { return filepath.Join(root, ".tools", s.folder(root)) }
	for _, s := range p.sources {
		if path := filepath.Join(folder(s), s.bin, p.executable()); complete(folder(s)) && p.accepts(ctx, path) {
			return path, nil
		}
	}
	var failures []string
	for _, s := range p.sources {
		if s.needs != "" {
			if _, err := exec.LookPath(s.needs); err != nil {
				failures = append(failures, "no "+s.needs)
				continue
			}
		}
		stop := showProgress(progress, fmt.Sprintf("fetching %s (%s)", p.Name, s.how))
		err := s.fillOnce(ctx, root, folder(s))
		stop()
		path := filepath.Join(folder(s), s.bin, p.executable())
		switch {
		case ctx.Err() != nil:
			return "", fmt.Errorf("fetching %s: %w", p.Name, ctx.Err())
		case err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", s.how, err))
		case !p.accepts(ctx, path):
			failures = append(failures, s.how+": gave another version, or one that does not run here")
		default:
			return path, nil
		}
	}
	return "", fmt.Errorf("install %s and put it on PATH: it could not be fetched (%s)", p.install, strings.Join(failures, "; "))
}

// fillOnce holds a lock, since the test binaries of several packages may want
// the same program at the same moment.
func (s source) fillOnce(ctx context.Context, root, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			break
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	if complete(dir) {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := s.fill(ctx, root, dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return os.WriteFile(filepath.Join(dir, completeMarker), nil, 0o644)
}

func complete(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, completeMarker))
	return err == nil
}

// showProgress reports a long task now and then, until stop is called.
func showProgress(w io.Writer, task string) (stop func()) {
	_, _ = fmt.Fprintf(w, "lab: %s\n", task)
	start, quit, done := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				return
			case <-time.After(20 * time.Second):
				_, _ = fmt.Fprintf(w, "lab: still %s, %s so far\n", task, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() { close(quit); <-done }
}
