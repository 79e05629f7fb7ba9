package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// maxExpanded bounds the keys and values of a file with its aliases written out.
const maxExpanded = 16 * MaxBytes

// A fileError is something wrong in the file, with its place.
type fileError struct {
	line        int
	key, reason string
}

func (e *fileError) Error() string {
	text := fmt.Sprintf("line %d: %s", e.line, strings.TrimPrefix(e.key+": "+e.reason, ": "))
	return redact.Text(anyURL.ReplaceAllString(text, "[URL]"))
}

// anyURL finds a receiver's secret, wherever a slip has put it.
var anyURL = regexp.MustCompile(`\w+://\S*[^\s":]`)

// An index says where each value is in the file, by a key such as expect.leases[0].name.
type index struct {
	entries map[string]entry
	keys    []string // in the file's order
	size    int
	// dir is where the file's relative paths start.
	dir string
}

type entry struct {
	line        int
	name, value *yaml.Node // a list's item has no name
}

// add indexes a node and all below it. It refuses what the decoder would
// silently drop or overwrite.
func (x *index) add(key string, name, node *yaml.Node) error {
	e := entry{line: cmp.Or(name, node).Line, name: name, value: cmp.Or(node.Alias, node)}
	x.size += len(key) + len(e.value.Value)
	switch first, repeated := x.entries[key]; {
	case x.size > maxExpanded:
		return &fileError{line: e.line, reason: fmt.Sprintf("too large with its aliases written out: the limit is %d bytes", maxExpanded)}
	case name != nil && (isNull(name) || name.Value == ""):
		return &fileError{e.line, key, "unknown key"}
	case repeated:
		return &fileError{e.line, key, fmt.Sprintf("duplicate key; it is also on line %d", first.line)}
	case name == nil && isNull(node):
		return &fileError{e.line, key, "the entry is empty"}
	}
	x.entries[key], x.keys = e, append(x.keys, key)
	for i, child := range e.value.Content {
		// A scalar is its text, whatever its tag, so << merges nothing past the index.
		// Only Prometheus's http_config has switches.
		isSwitch := child.ShortTag() == "!!bool" && strings.Contains(key, ".http_config")
		if child.Kind == yaml.ScalarNode && !isNull(child) && !isSwitch {
			child.Tag = "!!str"
		}
		var err error
		if e.value.Kind == yaml.SequenceNode {
			err = x.add(place{key: key}.item(i).key, nil, child)
		} else if i%2 == 1 {
			name := e.value.Content[i-1]
			err = x.add(place{key: key}.at(cmp.Or(name.Alias, name).Value).key, name, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keyAt returns the key whose name, or whose value, starts at a position.
func (x *index) keyAt(line, column int, ofName bool) string {
	for _, key := range slices.Backward(x.keys) {
		node := x.entries[key].value
		if ofName {
			node = x.entries[key].name
		}
		if node != nil && node.Line == line && node.Column == column {
			return key
		}
	}
	return ""
}

// A place is a key that the file may have. Its errors name the line and the key.
type place struct {
	index *index
	key   string
}

func (p place) at(name string) place {
	return place{p.index, strings.TrimPrefix(p.key+"."+name, ".")}
}

func (p place) item(i int) place { return place{p.index, p.key + "[" + strconv.Itoa(i) + "]"} }

func (p place) line() int { return p.index.entries[p.key].line }

// refuse returns an error if wrong is true. Unlike want, it does not quote the value.
func (p place) refuse(wrong bool, reason string) error {
	if !wrong {
		return nil
	}
	return &fileError{p.line(), p.key, reason}
}

// want returns an error if the file has this key, and its value is empty or not valid.
func (p place) want(valid bool, what string) error {
	e, present := p.index.entries[p.key]
	if !present || valid && !isNull(e.value) {
		return nil
	}
	got := strconv.Quote(e.value.Value)
	if isNull(e.value) {
		got = "nothing"
	} else if e.value.Kind != yaml.ScalarNode {
		got = "more than a single value"
	}
	return p.refuse(true, "want "+what+", got "+got)
}

// require returns an error unless the file has each of these keys here.
func (p place) require(names ...string) error {
	for _, name := range names {
		if _, present := p.index.entries[p.at(name).key]; !present {
			return p.refuse(true, name+" is missing")
		}
	}
	return nil
}

// each validates the items of a list.
func each[T any](list place, items []T, validate func(*T, place) error) error {
	for i := range items {
		if err := validate(&items[i], list.item(i)); err != nil {
			return err
		}
	}
	return nil
}

// distinct refuses an item that the list already has.
func distinct[T comparable](list place, items []T) error {
	lines := map[T]int{}
	return each(list, items, func(item *T, p place) error {
		first, repeated := lines[*item]
		lines[*item] = p.line()
		return p.refuse(repeated, fmt.Sprintf("duplicate entry; it is also on line %d", first))
	})
}
