// Package redact makes text from a cluster safe to show.
package redact

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxText is the longest line of evidence, in bytes.
	MaxText = 1024
	// MaxName is the longest label value, in bytes: room for a kind, a
	// namespace and the longest name that Kubernetes allows.
	MaxName = 384

	// maxScanned bounds the work that one hostile message can cause.
	maxScanned = 8 * MaxText
	ellipsis   = " [...] "
	redacted   = "[redacted]"
)

var terminalEscapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))`)

// Text makes text from a cluster safe to show: one line of valid UTF-8 with
// no control characters or credentials, at most MaxText bytes long.
func Text(text string) string {
	// Line breaks show where a value ends, so they go last.
	return shorten(strings.ReplaceAll(Lines(text), "\n", " "), MaxText)
}

// Lines is Text for a few kilobytes that are yet to be read line by line.
func Lines(text string) string { return redactSecrets(printable(shortenAtWords(text, maxScanned))) }

// Name is Text for a label value, at most MaxName bytes long.
func Name(name string) string {
	if len(name) <= MaxName && isObjectName(name) {
		return name
	}
	return shorten(Text(name), MaxName)
}

// isObjectName spares ordinary names the redactions, which could mistake a
// host name for a token and so split one node's series in two.
func isObjectName(name string) bool {
	return onlyAlphanumericOr(name, "-_./:") && !strings.Contains(name, "bootstrap-token-") && !strings.Contains(name, "system:bootstrap:")
}

func onlyAlphanumericOr(text, others string) bool {
	return skip(text, 0, func(c byte) bool { return isAlphanumeric(c) || isOneOf(c, others) }) == len(text)
}

func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return strings.TrimSpace(text)
	}
	if strings.IndexByte(text, 0x1b) >= 0 {
		text = terminalEscapes.ReplaceAllString(text, "")
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return utf8.RuneError
		}
		return r
	}, strings.ToValidUTF8(text, string(utf8.RuneError))))
}

func redactSecrets(text string) string {
	lower := lowerASCII(text)
	safe := redactShapes(text, lower)
	if strings.Contains(text, "@") {
		safe = redactUsers(safe)
	}
	if strings.Contains(text, "?") {
		safe = urlQuery.ReplaceAllStringFunc(safe, redactQuery)
	}
	if safe != text {
		lower = lowerASCII(safe)
	}
	safe = redactPairs(safe, lower)
	if strings.Contains(text, "://") {
		safe = urlPath.ReplaceAllStringFunc(safe, redactPath)
	}
	return redactRuns(safe)
}

// shorten drops the middle: an error starts with what failed and ends with why.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	half := (limit - len(ellipsis)) / 2
	return strings.ToValidUTF8(text[:half], "") + ellipsis + strings.ToValidUTF8(text[len(text)-half:], "")
}

// shortenAtWords drops the words that the cuts fall in, since half a credential
// would no longer be recognised as one.
func shortenAtWords(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit/2], text[len(text)-limit/2:]
	head = head[:max(strings.LastIndexByte(head, ' '), 0)]
	_, tail, _ = strings.Cut(tail, " ")
	return head + ellipsis + tail
}
