package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// document returns the root of the file's one document.
func document(text []byte) (*yaml.Node, error) {
	if err := checkCharacters(text); err != nil {
		return nil, err
	}
	all, err := documents(text)
	switch {
	case err != nil:
		return nil, syntaxError(text, err)
	case len(all) == 0:
		return &yaml.Node{Kind: yaml.MappingNode}, nil
	case len(all) > 1:
		return nil, &fileError{line: all[1].Line, reason: "a second document starts here; the file must hold one"}
	}
	return all[0].Content[0], nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// checkCharacters finds what looks right in an editor, and is not to YAML.
func checkCharacters(text []byte) error {
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return &fileError{line: i + 1, reason: "not UTF-8 text; save the file in that encoding"}
		}
		if content, _, _ := bytes.Cut(line, []byte("#")); bytes.ContainsRune(content, '\u00a0') {
			return &fileError{line: i + 1, reason: "has a no-break space; replace it with an ordinary one"}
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
		if len(next.Content) > 0 && !isNull(next.Content[0]) {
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

// syntaxError blames the first line at which the file fails in this way. The
// parser's own line is one short for some errors, and missing for others.
func syntaxError(text []byte, err error) error {
	reason := func(err error) string { return syntaxPlace.ReplaceAllString(err.Error(), "") }
	lines := bytes.SplitAfter(text, []byte("\n"))
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := documents(bytes.Join(lines[:i+1], nil))
		return partErr != nil && reason(partErr) == reason(err)
	})
	e := &fileError{line: at + 1, reason: "not valid YAML: " + reason(err)}
	for _, usual := range syntaxHints {
		if usual.line.Match(lines[at]) {
			e.reason += " (" + usual.hint + ")"
		}
	}
	return e
}
