package cause

import (
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A logRule says what a message that matches its pattern shows.
type logRule struct {
	expr    string
	pattern pattern
	family  Family
	cause   finding.Cause
	// weight is zero for noise.
	weight Weight
	// refine, if set, has the causes of the failure that the pattern announces.
	refine *ruleSet
}

// rulesOf lists a table's patterns in the order that they are tried.
func rulesOf(family Family, table []finding.CauseEntry) []logRule {
	var noise, rules []logRule
	for _, entry := range table {
		if entry.Cause == finding.Other {
			noise = append(noise, rulesFor(logRule{family: family, cause: finding.Other}, entry.Patterns...)...)
			continue
		}
		rules = append(rules, rulesFor(logRule{family: family, cause: entry.Cause, weight: Recognised}, entry.Patterns...)...)
		rules = append(rules, rulesFor(logRule{family: family, cause: entry.Cause, weight: Transient}, entry.Transient...)...)
	}
	return append(noise, rules...)
}

func rulesFor(rule logRule, exprs ...string) []logRule {
	rules := make([]logRule, len(exprs))
	for i, expr := range exprs {
		rules[i] = rule
		rules[i].expr = expr
	}
	return rules
}

const (
	window     = 5
	windowBits = 13
	maxRules   = 1024
)

// A ruleSet finds the first of its rules that a message matches. Each rule is
// filed under a few bytes that any match holds, so one pass over the message
// leaves few rules to try, and most often none.
type ruleSet struct {
	rules []logRule
	// slots gives the place in filed of the rules for the hash of a window.
	slots  [1 << windowBits]uint16
	filed  []filedRules
	always ruleBits
}

type ruleBits [maxRules / 64]uint64

type filedRules []struct {
	window uint64
	rule   uint16
}

func newRuleSet(lists ...[]logRule) *ruleSet {
	s := &ruleSet{rules: slices.Concat(lists...), filed: make([]filedRules, 1)}
	// What is common in the patterns is common in logs too.
	seen := map[string]int{}
	for i := range s.rules {
		expr := s.rules[i].expr
		s.rules[i].pattern = compiled(expr)
		for j := 0; j+window <= len(expr); j++ {
			seen[expr[j:j+window]]++
		}
	}
	for i := range s.rules {
		windows, _ := s.rules[i].pattern.needs.rarest(seen)
		if windows == nil {
			s.always[i/64] |= 1 << (i % 64)
		}
		for _, text := range windows {
			s.file(text, uint16(i))
		}
	}
	return s
}

func (s *ruleSet) file(text string, rule uint16) {
	var w uint64
	for i := range window {
		w = slide(w, text[i])
	}
	slot := &s.slots[hashWindow(w)]
	if *slot == 0 {
		*slot, s.filed = uint16(len(s.filed)), append(s.filed, nil)
	}
	s.filed[*slot] = append(s.filed[*slot], filedRules{{w, rule}}...)
}

func slide(w uint64, c byte) uint64 { return (w<<8 | uint64(c)) & (1<<(8*window) - 1) }

func hashWindow(w uint64) uint64 { return w * 0x9e3779b97f4a7c15 >> (64 - windowBits) }

// rarest returns windows of which any text that meets the need holds one, and how
// common they are. It returns none if the need has no literal that long.
func (n *need) rarest(seen map[string]int) (windows []string, cost int) {
	cost = math.MaxInt32
	for i := 0; i+window <= len(n.literal); i++ {
		// Bytes from two words are rarer than one word.
		text := n.literal[i : i+window]
		if c := 2*seen[text] + 2 - min(strings.Count(text[1:window-1], " "), 1); c < cost {
			windows, cost = []string{text}, c
		}
	}
	for i := range n.all {
		if found, c := n.all[i].rarest(seen); c < cost {
			windows, cost = found, c
		}
	}
	if n.oneOf == nil {
		return windows, cost
	}
	cost = 0
	for i := range n.oneOf {
		found, c := n.oneOf[i].rarest(seen)
		if found == nil {
			return nil, math.MaxInt32
		}
		windows, cost = append(windows, found...), cost+c
	}
	return windows, cost
}

// find takes normalized text, and returns nil if no rule matches.
func (s *ruleSet) find(text string) *logRule {
	candidates := s.always
	var w uint64
	for i := range len(text) {
		w = slide(w, text[i])
		if slot := s.slots[hashWindow(w)]; slot != 0 {
			for _, f := range s.filed[slot] {
				if f.window == w {
					candidates[f.rule/64] |= 1 << (f.rule % 64)
				}
			}
		}
	}
	for i, word := range candidates {
		for ; word != 0; word &= word - 1 {
			if rule := &s.rules[64*i+bits.TrailingZeros64(word)]; rule.pattern.matches(text) {
				return rule
			}
		}
	}
	return nil
}
