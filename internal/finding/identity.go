package finding

import (
	"encoding/hex"
	"hash/fnv"
	"slices"
	"strings"
	"time"
)

// Identify gives merged findings their ids, and each consequence that of the
// root at the end of its chain.
//
// An id outlasts a change of cause or severity. Those go into it only where two
// findings differ in nothing else.
func Identify(findings []Finding) {
	short := func(l Labels) Labels { return Labels{Problem: l.Problem, Node: l.Node, Subject: l.Subject} }
	shared := make(map[Labels]int, len(findings))
	for _, f := range findings {
		shared[short(f.Labels)]++
	}
	id := func(l Labels) string {
		if shared[short(l)] == 1 {
			l = short(l)
		}
		hash := fnv.New64a()
		for _, part := range []string{string(l.Problem), l.Node, l.Subject, string(l.Severity), string(l.Cause), l.Culprit, l.Plugin} {
			_, _ = hash.Write(append([]byte(part), 0))
		}
		return hex.EncodeToString(hash.Sum(nil))
	}
	for i := range findings {
		f := &findings[i]
		f.ID = id(f.Labels)
		root := f.Root
		for root != nil && root.Root != nil {
			root = root.Root
		}
		if root != nil {
			f.CausedBy = id(root.clean())
		}
	}
}

// Follows reports whether f is other, or a consequence of it.
func (f *Finding) Follows(other *Finding) bool {
	return f != nil && (f == other || f.Root.Follows(other))
}

// Silence is an operator's acceptance of a finding.
type Silence struct {
	Reason string    `json:"reason"`
	Until  time.Time `json:"until,omitzero"`
}

// Says reports whether the evidence holds this text.
func (f *Finding) Says(text string) bool {
	return slices.ContainsFunc(f.Evidence, func(line string) bool { return strings.Contains(line, text) })
}
