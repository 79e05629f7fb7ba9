package redact

import (
	"regexp"
	"strings"
)

var secretKind = regexp.MustCompile(`kind\W{1,16}Secret\b`)

// A separator is what stands between a key and its value.
type separator uint8

const (
	assignment separator = iota // key=value, "key": value, <key>value
	tightColon                  // {Key:value}, and image:tag
	looseColon                  // YAML and headers, and wrapped errors
	flagSpace                   // --key value
	proseSpace                  // key value
)

// A pair is a key that may name a secret, and the value that follows it.
type pair struct {
	text      string
	kind      keyKind
	key       string
	keyStart  int
	separator separator
	// inBrackets is true within a struct or a map.
	inBrackets bool
	valueStart int
}

// redactPairs is the general rule: the value after a key that names a secret
// goes, however the two are written, unless it reads as an error's next words.
func redactPairs(text, lower string) string {
	var out strings.Builder
	copied, depth, previous := 0, 0, ordinaryKey
	isManifestOfSecret := strings.Contains(text, "Secret") && secretKind.MatchString(text)
	for i := 0; i < len(text); {
		if !isKeyByte(text[i]) {
			s := symbolAt(text, i)
			switch s.char {
			case '{', '[':
				depth++
			case '}', ']':
				depth = max(depth-1, 0)
			}
			if i = s.end; isKeyByte(s.char) {
				i-- // after a backslash that escapes nothing
			}
			continue
		}
		start := i
		i = skip(text, i, isKeyByte)
		kind := classify(text[start:i], lower[start:i])
		// Some keys take their meaning from what is around them.
		switch lower[start:i] {
		case "value": // {name: DB_PASSWORD, value: ...}
			if previous >= secretKey {
				kind = previous
			}
		case "key": // API key: ...
			if hasAnySuffix(lower[:max(start-1, 0)], secretKeyKinds) {
				kind = secretKey
			}
		case "data", "stringdata":
			if isManifestOfSecret {
				kind = secretKey
			}
		}
		if previous = kind; kind == ordinaryKey {
			continue
		}
		p := pair{text: text, kind: kind, key: text[start:i], keyStart: start, inBrackets: depth > 0}
		if !p.findValue() || !p.isSecret() {
			continue
		}
		if from, to := p.extent(); to > from {
			out.WriteString(text[copied:from])
			out.WriteString(redacted)
			copied, i, previous = to, to, ordinaryKey
		}
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// findValue reads the separator, and reports whether there is one.
func (p *pair) findValue() bool {
	text, keyEnd := p.text, p.keyStart+len(p.key)
	closed := skipSymbols(text, keyEnd, "\"'`]")
	spaced := skipSymbols(text, closed, " ")
	next := symbolAt(text, spaced)
	after := next.end
	switch isFlag := p.key[0] == '-'; {
	case next.char == '=' || next.char == ':':
		if second := symbolAt(text, after); second.char == '=' || second.char == '>' && next.char == '=' {
			after = second.end
		}
		p.valueStart = skipSymbols(text, after, " \n")
		switch {
		case next.char == '=' && spaced == closed && p.valueStart > after && startsPair(text, p.valueStart):
			return false // key= next=value
		case p.inBrackets && p.precedesField(after):
			return false
		case next.char == '=' || after > next.end:
			p.separator = assignment
		case closed > keyEnd && (p.inBrackets || p.keyIsQuoted() && !p.inPhrase()):
			p.separator = assignment
		case p.valueStart == after:
			p.separator = tightColon
		default:
			p.separator = looseColon
		}
	case next.char == '>' && byteAt(text, p.keyStart-1) == '<':
		p.separator, p.valueStart = assignment, after
	case isFlag && next.char == ',' && closed > keyEnd: // ["--key", "value"]
		p.separator, p.valueStart = flagSpace, skipSymbols(text, after, " \n")
	case isFlag && spaced > closed:
		p.separator, p.valueStart = flagSpace, spaced
	case spaced > closed && closed == keyEnd:
		p.separator, p.valueStart = proseSpace, spaced
		if strings.HasPrefix(text[spaced:], "is ") {
			p.valueStart += len("is ")
		}
	default:
		return false
	}
	// The scheme of an Authorization header is no secret, and what follows it is.
	scheme, _, found := strings.Cut(p.peek(p.valueStart), " ")
	if found && p.kind == secretKey && p.separator < flagSpace && (schemes[lowerASCII(scheme)] || strings.EqualFold(p.key+" "+scheme, "authorization token")) {
		p.separator, p.valueStart = assignment, p.valueStart+len(scheme)+1
	}
	return true
}

// precedesField reports whether a field of a Go struct is empty, as in {Password: Host:a}.
func (p *pair) precedesField(i int) bool {
	rest := p.peek(i)
	return isUpper(p.key[0]) && i == p.keyStart+len(p.key)+1 && byteAt(rest, 0) == ' ' && isUpper(byteAt(rest, 1)) && byteAt(rest, skip(rest, 1, isLetter)) == ':'
}

var schemes = setOf("bearer", "basic", "negotiate", "apikey")

// peek bounds what is read of a value that may be kept, so that time stays linear.
func (p *pair) peek(i int) string { return p.text[i:min(i+128, len(p.text))] }

func (p *pair) keyIsQuoted() bool { return isOneOf(byteAt(p.text, p.keyStart-1), "\"'`") }

// inPhrase reports whether the key follows a word, as in "failed to get token".
func (p *pair) inPhrase() bool {
	const longestName = 256
	before := p.text[max(p.keyStart-longestName, 0):p.keyStart]
	space := strings.LastIndexByte(before, ' ')
	return isLetter(byteAt(before, space-1)) && !strings.ContainsAny(before[space+1:], "{[(,=:\n")
}

// startsPair reports whether a key and its separator start at i.
func startsPair(text string, i int) bool {
	text = text[i:min(i+64, len(text))]
	end := skip(text, 0, isKeyByte)
	return end > 1 && isOneOf(byteAt(text, end), ":=") && byteAt(text, end+1) != '=' && end+1 < len(text)
}
