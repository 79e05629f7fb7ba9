package redact

import (
	"slices"
	"strconv"
	"strings"
)

func isLower(c byte) bool             { return c >= 'a' && c <= 'z' }
func isUpper(c byte) bool             { return c >= 'A' && c <= 'Z' }
func isDigit(c byte) bool             { return c >= '0' && c <= '9' }
func isLetter(c byte) bool            { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool      { return isLetter(c) || isDigit(c) }
func isKeyByte(c byte) bool           { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' }
func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// byteAt returns 0 outside the text.
func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

// skip returns where a run of bytes that starts at i ends.
func skip(text string, i int, in func(byte) bool) int {
	for i < len(text) && in(text[i]) {
		i++
	}
	return i
}

func count(text string, is func(byte) bool) (n int) {
	for i := range len(text) {
		if is(text[i]) {
			n++
		}
	}
	return n
}

func onlyOf(text, set string) bool { return strings.Trim(text, set) == "" }

func hasAnySuffix(text string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

func setOf(words ...string) map[string]bool {
	set := map[string]bool{}
	for _, word := range words {
		set[word] = true
	}
	return set
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if isUpper(c) {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}

// A symbol is one character, however it has been escaped, and however often.
type symbol struct {
	char        byte
	backslashes int
	// spelled is true for an escape such as \n or %22.
	spelled bool
	end     int
}

// spellings are the other ways to write the characters around a value. One
// with no char is followed by its code in two hexadecimal digits.
var spellings = []struct {
	text string
	char byte
}{
	{`\u00`, 0}, {`\x`, 0}, {"%", 0}, {`\n`, '\n'}, {`\r`, ' '}, {`\t`, ' '},
	{"&quot;", '"'}, {"&#34;", '"'}, {"&#39;", '\''}, {"“", '"'}, {"”", '"'}, {"‘", '\''}, {"’", '\''},
}

// symbolAt reads the symbol that starts at i. Its char is 0 at the end of the text.
func symbolAt(text string, i int) symbol {
	for n := 0; ; n++ {
		s := symbol{char: byteAt(text, i), end: min(i+1, len(text))}
		if s.char == '\\' || s.char == '&' || s.char == '%' || s.char == "“"[0] {
			if char, length := unspell(text[i:]); length > 0 {
				s = symbol{char: char, spelled: true, end: i + length}
			}
		}
		if s.backslashes = n; s.char != '\\' {
			return s
		}
		i = s.end
	}
}

func unspell(text string) (char byte, length int) {
	for _, s := range spellings {
		rest, found := strings.CutPrefix(text, s.text)
		if found && s.char != 0 {
			return s.char, len(s.text)
		}
		if found && len(rest) >= 2 {
			if code, err := strconv.ParseUint(rest[:2], 16, 7); err == nil && code != 0 && !isKeyByte(byte(code)) {
				return byte(code), len(s.text) + 2
			}
		}
	}
	return 0, 0
}

func (s symbol) isQuote() bool { return s.char == '"' || s.char == '\'' || s.char == '`' }

// skipSymbols returns where a run of these characters ends.
func skipSymbols(text string, i int, chars string) int {
	for s := symbolAt(text, i); isOneOf(s.char, chars); s = symbolAt(text, i) {
		i = s.end
	}
	return i
}
