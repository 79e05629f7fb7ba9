package redact

import (
	"regexp"
	"strings"
)

var (
	// blanks say that there is no secret, or that it has been taken out.
	blanks = setOf("true", "false", "null", "nil", "none", "<nil>", "<none>", "<hidden>", "<redacted>", "redacted", redacted, "[]", "{}")
	// errorWords are how an error, or the rest of a sentence, most often goes on.
	errorWords = setOf(strings.Fields(`a access already an and are argument authentication authorization bad can cannot
		connection context could couldn't deadline delete denied dial does eof empty error exec exit expected expired failed
		failure file flag for forbidden from get has head i/o illegal in incorrect input internal invalid is malformed missing
		must no not of open operation option or parse patch permission post put read request required resource revoked rpc
		secret secrets server stat string the timed timeout to token too unable unauthenticated unauthorized unexpected
		unknown unsupported was when with write wrong`)...)
	// afterValue are the words with which a sentence goes on after a value.
	afterValue = setOf("and", "at", "for", "from", "in", "was", "with")

	filePath   = regexp.MustCompile(`^\.{0,2}(/[a-z0-9._-]+)(/[\w.@-]+)+/?$|^/[a-z]+$`)
	objectPath = regexp.MustCompile(`^[a-z0-9-]+/[a-z0-9.-]+$`)
	port       = regexp.MustCompile(`^[1-9]\d{1,4}(/|$)`)
)

// isSecret judges a value by its first word. The surer the key and the
// separator are, the less the value has to look like a secret.
func (p *pair) isSecret() bool {
	first := symbolAt(p.text, p.valueStart)
	value := p.peek(skipSymbols(p.text, p.valueStart, "\"'`"))
	raw, rest := value, ""
	if end := strings.IndexAny(value, " \n\"`\\"); end >= 0 {
		raw, rest = value[:end], value[end:]
	}

	word := strings.TrimRight(raw, ",;:.)}'")
	if !first.isQuote() && strings.ContainsAny(word, ",;&") {
		word = word[:wordEnd(word, 0, false)]
	}
	kind := p.kind
	if p.separator != assignment && byteAt(p.text, p.keyStart-1) == '/' {
		kind = min(kind, relatedKey) // the end of a path, an image or an object's name
	}
	switch {
	case blanks[lowerASCII(word)] && !p.runsOn(raw),
		filePath.MatchString(word), p.key == "secret" && first.isQuote() && objectPath.MatchString(word):
		return false
	case p.separator == tightColon && p.mayBeHost() && port.MatchString(word):
		return false
	case kind == schemeKey:
		return p.separator != assignment && (p.key != "basic" && len(word) >= 6 && !isWord(word) || looksGenerated(word, 6))
	case kind == relatedKey && p.separator == assignment:
		return !onlyOf(word, "0123456789.hms") || word == ""
	case kind <= relatedKey:
		return looksGenerated(word, 12)
	}
	switch p.separator {
	case looseColon:
		if indent, startsLine := p.indent(); startsLine && (indent > 0 || symbolAt(p.text, p.keyStart+len(p.key)+1).char == '\n') {
			return true // YAML
		}
		return first.isQuote() || !p.continuesError(strings.TrimPrefix(word, "["), raw, rest)
	case flagSpace:
		return !strings.HasPrefix(word, "--") && (first.isQuote() || !errorWords[word])
	case proseSpace:
		if kind == passwordKey && len(p.key) > len("pass") {
			return first.isQuote() || looksGenerated(word, 6)
		}
		return looksGenerated(word, 12)
	}
	return true
}

// mayBeHost is true where a secret's word is as likely to name a server.
func (p *pair) mayBeHost() bool {
	return strings.HasSuffix(p.key, "auth") || strings.HasSuffix(p.text[:p.keyStart], "tcp ")
}

// runsOn reports whether a password only starts like a blank, as in "none of this".
func (p *pair) runsOn(word string) bool {
	first := symbolAt(p.text, p.valueStart)
	return first.isQuote() && byteAt(p.text, first.end+len(word)) == ' ' && !strings.ContainsRune(word, rune(first.char))
}

// continuesError tells "failed to get token: connection refused" from "token: hunter2".
func (p *pair) continuesError(word, raw, rest string) bool {
	const statusCode = len("401")
	more := len(rest) > 1 && rest[0] == ' '
	switch {
	case errorWords[lowerASCII(word)] && (more || p.inPhrase() || p.kind != passwordKey):
		return true
	case p.kind == passwordKey || !p.inPhrase() || !more:
		return false
	}
	next, _, _ := strings.Cut(rest[1:], " ")
	if afterValue[next] {
		return isWord(word) && (strings.HasSuffix(word, "ing") || strings.HasSuffix(word, "ed"))
	}
	return isWord(word) || strings.HasSuffix(raw, ":") && !looksGenerated(word, 7) || len(word) == statusCode && onlyOf(word, "0123456789")
}

// isWord accepts letters alone, in lower case after the first.
func isWord(text string) bool {
	const longest = len("serviceaccounts")
	return text != "" && len(text) <= longest && isLetter(text[0]) && skip(text, 1, isLower) == len(text)
}

// looksGenerated accepts letters mixed with digits, but not the name of an
// object or a host, which is in lower case and has punctuation.
func looksGenerated(word string, shortest int) bool {
	if len(word) < shortest || count(word, isDigit) == 0 || count(word, isLetter) == 0 || strings.ContainsAny(word, ":([{") {
		return false
	}
	if count(word, isUpper) == 0 {
		return !strings.ContainsAny(word, "-./") || uuid.MatchString(word)
	}
	return !strings.Contains(word, ".") && count(word, isUpper)*5 >= count(word, isLetter) || onlyAlphanumericOr(word, "")
}
