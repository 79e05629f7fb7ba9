package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A mistake is something wrong in the file, with its place.
type mistake struct {
	line        int
	key, reason string
}

func (m *mistake) Error() string {
	parts := []string{fmt.Sprintf("line %d", m.line)}
	if m.key != "" {
		parts = append(parts, m.key)
	}
	return finding.Clean(strings.Join(append(parts, m.reason), ": "))
}

// A value is a YAML node and the keys that lead to it. The tree is walked by
// hand because the decoder's own errors name Go types, not keys.
type value struct {
	node *yaml.Node
	line int
	key  string
}

func newValue(node *yaml.Node, key string) value {
	v := value{node: node, line: node.Line, key: key}
	if node.Kind == yaml.AliasNode {
		v.node = node.Alias
	}
	return v
}

// document returns the file's one document, which is null for an empty file.
func document(text []byte) (value, error) {
	if err := checkCharacters(text); err != nil {
		return value{}, err
	}
	all, err := documents(text)
	switch {
	case err != nil:
		return value{}, syntaxMistake(text, err)
	case len(all) == 0:
		return value{node: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}}, nil
	case len(all) > 1:
		return value{}, &mistake{line: all[1].Line, reason: "a second document starts here; the file must hold one"}
	}
	return newValue(all[0].Content[0], ""), nil
}

// checkCharacters finds what looks right in an editor, and is not to YAML.
func checkCharacters(text []byte) error {
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return &mistake{line: i + 1, reason: "not UTF-8 text; save the file in that encoding"}
		}
		if content, _, _ := bytes.Cut(line, []byte("#")); bytes.ContainsRune(content, '\u00a0') {
			return &mistake{line: i + 1, reason: "has a no-break space; replace it with an ordinary one"}
		}
	}
	return nil
}

// documents leaves out those that are empty.
func documents(text []byte) ([]*yaml.Node, error) {
	var all []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next yaml.Node
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		if len(next.Content) > 0 && !newValue(next.Content[0], "").isNull() {
			all = append(all, &next)
		}
	}
}

var (
	syntaxPlace = regexp.MustCompile(`^yaml: (.*(line \d+(, column \d+)?|<unknown position>|offset \d+): )?`)
	// syntaxHints name the usual causes, which the parser's errors do not.
	syntaxHints = []struct {
		line *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
		{regexp.MustCompile("^ *```"), "remove the Markdown fence"},
		{regexp.MustCompile(`(^\s*-\s+|[\[,]\s*|:\s+)\*`), "put a pattern that starts with * in quotes"},
	}
)

// syntaxMistake blames the first line at which the file fails in this way. The
// parser's own line is one short for some errors, and missing for others.
func syntaxMistake(text []byte, err error) error {
	reason := func(err error) string { return syntaxPlace.ReplaceAllString(err.Error(), "") }
	lines := bytes.SplitAfter(text, []byte("\n"))
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := documents(bytes.Join(lines[:i+1], nil))
		return partErr != nil && reason(partErr) == reason(err)
	})
	m := &mistake{line: at + 1, reason: "not valid YAML: " + reason(err)}
	for _, usual := range syntaxHints {
		if usual.line.Match(lines[at]) {
			m.reason += " (" + usual.hint + ")"
		}
	}
	return m
}

func (v value) errorf(format string, args ...any) error {
	return &mistake{line: v.line, key: v.key, reason: fmt.Sprintf(format, args...)}
}

func (v value) isNull() bool {
	return v.node.Kind == yaml.ScalarNode && v.node.ShortTag() == "!!null"
}

// want reports that the value is not what it should be.
func (v value) want(what string) error {
	got := strconv.Quote(v.node.Value)
	switch {
	case v.isNull():
		got = "nothing"
	case v.node.Kind == yaml.MappingNode:
		got = "a mapping"
	case v.node.Kind == yaml.SequenceNode:
		got = "a list"
	}
	return v.errorf("want %s, got %s", what, got)
}

// fields holds the reader of each key that a mapping may have.
type fields map[string]func(value) error

func (f fields) names() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }

func (f fields) read(v value) error {
	if v.isNull() {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		return v.want("a mapping with the keys " + f.names())
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		name := pair[0].Value
		key := newValue(pair[0], strings.TrimPrefix(v.key+"."+name, "."))
		read, known := f[name]
		if !known {
			return key.errorf("unknown key; the keys here are %s", f.names())
		}
		if line, repeated := seen[name]; repeated {
			return key.errorf("duplicate key; it is also on line %d", line)
		}
		seen[name] = key.line
		if err := read(newValue(pair[1], key.key)); err != nil {
			return err
		}
	}
	return nil
}

// list reads each item of a list into target.
func list[S ~[]T, T any](target *S, read func(value) (T, error)) func(value) error {
	return func(v value) error {
		if v.isNull() {
			return nil
		}
		if v.node.Kind != yaml.SequenceNode {
			return v.want("a list")
		}
		for i, node := range v.node.Content {
			item, err := read(newValue(node, fmt.Sprintf("%s[%d]", v.key, i)))
			if err != nil {
				return err
			}
			*target = append(*target, item)
		}
		return nil
	}
}

// scalar reads one value into target. What describes the values that parse accepts.
func scalar[T any](target *T, what string, parse func(string) (T, bool)) func(value) error {
	return func(v value) error {
		if v.node.Kind != yaml.ScalarNode || v.isNull() {
			return v.want(what)
		}
		parsed, valid := parse(v.node.Value)
		if !valid {
			return v.want(what)
		}
		*target = parsed
		return nil
	}
}
