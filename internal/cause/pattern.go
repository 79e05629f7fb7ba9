package cause

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
)

// A pattern is a regular expression behind a cheap test for the words that any
// match must hold. Few expressions pass it for any one message.
type pattern struct {
	needs need
	// expr is nil when the pattern is plain text, and needs says it all.
	expr *regexp.Regexp
	// openings, if known, are the texts that a match can start with.
	openings []string
}

// A need is met by text that holds its literal, meets all of all, and meets
// one of oneOf. Empty parts ask for nothing.
type need struct {
	literal string
	all     []need
	oneOf   []need
}

const shortestLiteral = 3

// patterns holds each expression once, since tables share them.
var patterns sync.Map

func compiled(expr string) pattern {
	p, found := patterns.Load(expr)
	if !found {
		p, _ = patterns.LoadOrStore(expr, compile(expr))
	}
	return p.(pattern)
}

// compile panics on a bad expression: they are all constants, and tested.
func compile(expr string) pattern {
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		panic(err)
	}
	p := pattern{needs: needOf(tree)}
	if p.needs.literal != expr {
		p.expr, p.openings = regexp.MustCompile(expr), openingsOf(tree)
	}
	return p
}

func needOf(tree *syntax.Regexp) need {
	var n need
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase == 0 && len(tree.Rune) >= shortestLiteral {
			n.literal = string(tree.Rune)
		}
	case syntax.OpCapture, syntax.OpPlus:
		return needOf(tree.Sub[0])
	case syntax.OpConcat:
		for _, sub := range tree.Sub {
			if part := needOf(sub); !part.empty() {
				n.all = append(n.all, part)
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			choice := needOf(sub)
			if choice.empty() {
				return need{}
			}
			n.oneOf = append(n.oneOf, choice)
		}
	}
	return n
}

func openingsOf(tree *syntax.Regexp) []string {
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase == 0 {
			return []string{string(tree.Rune)}
		}
	case syntax.OpCapture, syntax.OpConcat:
		return openingsOf(tree.Sub[0])
	case syntax.OpAlternate:
		var all []string
		for _, sub := range tree.Sub {
			openings := openingsOf(sub)
			if openings == nil {
				return nil
			}
			all = append(all, openings...)
		}
		return all
	}
	return nil
}

func (n *need) empty() bool { return n.literal == "" && n.all == nil && n.oneOf == nil }

func (n *need) metBy(text string) bool {
	if n.literal != "" {
		return strings.Contains(text, n.literal)
	}
	for i := range n.all {
		if !n.all[i].metBy(text) {
			return false
		}
	}
	for i := range n.oneOf {
		if n.oneOf[i].metBy(text) {
			return true
		}
	}
	return n.oneOf == nil
}

func (p *pattern) matches(text string) bool {
	if met := p.needs.metBy(text); !met || p.expr == nil {
		return met
	}
	return p.expr.MatchString(text[p.start(text):])
}

// start returns the first place in text where a match can begin.
func (p *pattern) start(text string) int {
	if p.openings == nil {
		return 0
	}
	start := len(text)
	for _, opening := range p.openings {
		if i := strings.Index(text, opening); i >= 0 {
			start = min(start, i)
		}
	}
	return start
}
