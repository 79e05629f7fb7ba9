package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

// MaxBytes is the size of the largest file that Load reads.
const MaxBytes = 1 << 20

// Names are what patterns in the file must match some of, lest a typo match nothing.
type Names struct {
	Checks, Problems []string
}

// Load reads a file over the defaults. Its error names the file, and the line
// and key of the first mistake. Checks are the names that ignore.checks may match.
func Load(file string, names Names) (*Config, error) {
	text, err := textfile.Read(file, MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	config, err := parse(text, filepath.Dir(file), names)
	if err != nil {
		return nil, fmt.Errorf("configuration %s: %w", file, err)
	}
	return config, nil
}

func parse(text []byte, dir string, names Names) (*Config, error) {
	root, err := document(text)
	if err != nil {
		return nil, err
	}
	file := &index{dir: dir, entries: map[string]entry{}}
	if err := file.add("", nil, root); err != nil {
		return nil, err
	}
	c := Default()
	// The index has refused repeated keys, for which the library compares every pair.
	if err := root.Load(c, yaml.WithKnownFields(), yaml.WithUniqueKeys(false)); err != nil {
		return nil, file.locate(err)
	}
	if err := c.validate(place{index: file}, names); err != nil {
		return nil, err
	}
	return c, nil
}

// rewordings replace the decoder's errors, which name Go types. The first match wins.
var rewordings = []struct {
	pattern *regexp.Regexp
	reason  string
}{
	{regexp.MustCompile(`^field `), "unknown key"},
	{regexp.MustCompile(` into (\[\].*|config\.Patterns)$`), "want a list"},
	{regexp.MustCompile(` into (string|config\.(NodeRole|Secret)|finding\.Severity)$`), "want a single value"},
	{regexp.MustCompile(` into bool$`), "want true or false"},
	{regexp.MustCompile(`^cannot construct `), "want keys with values"},
}

// locate gives the decoder's first error its key.
func (x *index) locate(err error) error {
	first, is := errors.AsType[*yaml.LoadError](err)
	if !is {
		return err
	}
	reason := first.Err.Error()
	for _, r := range rewordings {
		if r.pattern.MatchString(reason) {
			reason = r.reason
			break
		}
	}
	return &fileError{line: first.Line, key: x.keyAt(first.Line, first.Column, reason == "unknown key"), reason: reason}
}
