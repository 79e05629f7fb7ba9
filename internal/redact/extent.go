package redact

import "strings"

// extent returns where the secret is, without its quotes.
func (p *pair) extent() (from, to int) {
	text, from := p.text, p.valueStart
	if open := symbolAt(text, from); open.isQuote() {
		return open.end, closingQuote(text, open)
	}
	if byteAt(text, p.keyStart-1) == '<' && byteAt(text, from-1) == '>' {
		value, _, _ := strings.Cut(text[from:], "</")
		return from, from + len(value)
	}
	if indent, starts := p.indent(); starts && p.separator <= looseColon && p.takesLine() {
		return from, blockEnd(text, p.keyStart, indent)
	}
	if block := skipSymbols(text, from, "|>+-"); block > from && isOneOf(text[from], "|>") && isOneOf(symbolAt(text, block).char, " \n") {
		return from, wordEnd(text, skipSymbols(text, block, " \n"), false)
	}
	return from, wordEnd(text, from, p.inBrackets && p.separator == tightColon || strings.HasSuffix(lowerASCII(p.key), "cookie"))
}

// closingQuote finds the quote that is escaped as deeply as the opening one.
// A value that was cut short has none, and goes to the end.
func closingQuote(text string, open symbol) int {
	for i := open.end; i < len(text); {
		s := symbolAt(text, i)
		if s.char == open.char && s.spelled == open.spelled && s.backslashes%(2*open.backslashes+2) == open.backslashes {
			// YAML and SQL double a quote to escape it, and a shell joins "a"b.
			next := symbolAt(text, s.end)
			if next.char == s.char && next.backslashes == s.backslashes {
				s = next
			} else if !isAlphanumeric(next.char) {
				return i
			}
		}
		i = s.end
	}
	return len(text)
}

// wordEnd finds the end of a value with no quotes: a space, or the next pair.
// With spaces, as in a Go struct, only the next pair or a bracket ends it.
func wordEnd(text string, from int, spaces bool) int {
	end, depth := from, 0
	for i := from; i < len(text); {
		s := symbolAt(text, i)
		next := symbolAt(text, s.end)
		// In C:\new, a backslash and an n are no line break.
		escaped := (s.spelled || s.backslashes > 0) && (s.char == ' ' || s.char == '\n')
		switch {
		case s.isQuote() && (depth > 0 && !isAlphanumeric(byteAt(text, i-1)) || i == from+1 && text[from] == 'b'):
			s.end = symbolAt(text, closingQuote(text, s)).end
			end = s.end
		case isOneOf(s.char, "([{"):
			depth++
		case isOneOf(s.char, ")]}") && depth > 0:
			depth--
			end = s.end
		case depth > 0:
			end = s.end
		case s.char == ' ' && !escaped && spaces:
			if startsPair(text, s.end) && text[i-1] != ';' || i > end && text[i-1] != ';' {
				return end
			}
		case (s.char == ' ' || s.char == '\n') && !escaped:
			return end
		case (escaped || isOneOf(s.char, ",;&")) && i > from && (next.isQuote() || escaped && next.char == ' ' || startsPair(text, s.end)):
			return end
		case !s.isQuote() && !isOneOf(s.char, ",;:.)]}"):
			end = s.end
		}
		i = s.end
	}
	return end
}

// indent returns how far in a key is that starts its line.
func (p *pair) indent() (width int, startsLine bool) {
	before := strings.TrimRight(p.text[:p.keyStart], " -")
	return p.keyStart - len(before), before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, `\n`)
}

// takesLine reports whether a key that starts a line is one of YAML, of an
// environment or of headers, and not the start of a message.
func (p *pair) takesLine() bool {
	if p.key[0] == '-' {
		return false
	}
	return p.keyStart > 0 || strings.Contains(p.text, "\n") || p.kind == passwordKey && p.separator == looseColon
}

// blockEnd finds the end of a key's line, and of the lines indented under it.
func blockEnd(text string, keyStart, indent int) int {
	escaped := strings.HasSuffix(text[:keyStart-indent], `\n`)
	for i := keyStart; i < len(text); {
		s := symbolAt(text, i)
		if s.char == '\n' && (escaped || text[i] == '\n') {
			content := skipSymbols(text, s.end, " ")
			width := content - s.end
			if strings.HasPrefix(text[content:], "- ") && width == indent {
				width++
			}
			if width <= indent {
				return i
			}
		}
		if escaped && s.char == '"' && s.backslashes == 0 {
			return i
		}
		i = s.end
	}
	return len(text)
}
