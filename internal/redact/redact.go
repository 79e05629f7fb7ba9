// Package redact makes text from a cluster safe to show.
package redact

import (
	"regexp"
	"slices"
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

// A redaction replaces what its pattern matches. Regular expressions are slow,
// so one runs only on text that holds one of its lower-case hints.
type redaction struct {
	hints   []string
	pattern *regexp.Regexp
	replace string
}

var redactions = []redaction{
	{[]string{"-----begin"}, regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]+-----.*?(-----END [A-Z0-9 ]+-----|$)`), redacted},
	{[]string{"@"}, regexp.MustCompile(`(://)[^\s/"]*@`), "${1}" + redacted + "@"},
	{[]string{"@"}, regexp.MustCompile(`(://)[^\s/:"@\[]+:[^\s"@\d][^\s"@]*@`), "${1}" + redacted + "@"},
	{[]string{"bootstrap"}, regexp.MustCompile(`(bootstrap-token-|system:bootstrap:)[a-z0-9]{6}\b`), "${1}" + redacted},
	{[]string{"eyj"}, regexp.MustCompile(`eyJ[\w-]{5,}\.[\w-]{5,}(\.[\w-]*)?`), redacted},
	{[]string{"bearer ", "basic "}, regexp.MustCompile(`\b([Bb]earer|Basic) [\w.~+/=-]{12,}`), "${1} " + redacted},
	{
		[]string{"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "akia", "xox"},
		regexp.MustCompile(`\b(gh[posu]_\w{16,}|github_pat_\w{16,}|glpat-[\w-]{16,}|AKIA[A-Z0-9]{16}|xox[abp]-[\w-]{10,})`), redacted,
	},
	{
		[]string{"token", "passw", "secret", "key", "credential"},
		regexp.MustCompile(`(?i)((?:token|passw(?:or)?d|secret|(?:api|access|private|account)[_-]?key|credentials?)[\w-]*(?:=|\\*"\s*:\s*))(?:(\\*")[^"\\]+|[^\s"'&,;\\\[{]+)`),
		"${1}${2}" + redacted,
	},
	{[]string{"passw", "token-secret"}, regexp.MustCompile(`(?i)((?:passw(?:or)?d|token-secret): +)[^\s\[]\S*`), "${1}" + redacted},
}

var (
	bootstrapToken  = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	urlQuery        = regexp.MustCompile(`\?[\w.%\[\]-][^\s"'\\]*`)
	urlPath         = regexp.MustCompile(`(https?://[^\s/"']+)(/[^\s"'\\?]+)`)
	uuid            = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	harmlessQuery   = regexp.MustCompile(`^(timeout|timeoutSeconds|limit|resourceVersion|fieldSelector|labelSelector|watch|verbose)(=|$)`)
	terminalEscapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))`)
)

// Text makes text from a cluster safe to show: one line of valid UTF-8 with
// no control characters or credentials, at most MaxText bytes long.
func Text(text string) string {
	return shorten(redactSecrets(printable(shortenAtWords(text, maxScanned))), MaxText)
}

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
	for i := range len(text) {
		c := text[i]
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && strings.IndexByte(others, c) < 0 {
			return false
		}
	}
	return true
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
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return utf8.RuneError
		}
		return r
	}, strings.ToValidUTF8(text, string(utf8.RuneError))))
}

func redactSecrets(text string) string {
	lower := strings.ToLower(text)
	if strings.Contains(text, "?") {
		text = urlQuery.ReplaceAllStringFunc(text, redactQuery)
	}
	for _, r := range redactions {
		for _, hint := range r.hints {
			if strings.Contains(lower, hint) {
				text = r.pattern.ReplaceAllString(text, r.replace)
				break
			}
		}
	}
	if strings.Contains(text, "://") {
		text = urlPath.ReplaceAllStringFunc(text, redactPath)
	}
	if mayHoldBootstrapToken(text) {
		text = bootstrapToken.ReplaceAllString(text, redacted)
	}
	return text
}

// mayHoldBootstrapToken looks for a dot and sixteen letters or digits.
func mayHoldBootstrapToken(text string) bool {
	run := -1
	for i := range len(text) {
		switch c := text[i]; {
		case c == '.':
			run = 0
		case run >= 0 && (c >= 'a' && c <= 'z' || c >= '0' && c <= '9'):
			if run++; run == 16 {
				return true
			}
		default:
			run = -1
		}
	}
	return false
}

// redactQuery keeps only the parameters that Kubernetes clients add: any other
// may be a signature or a token, whatever its name.
func redactQuery(query string) string {
	parameters := strings.Split(query[1:], "&")
	for i, parameter := range parameters {
		if harmlessQuery.MatchString(parameter) {
			continue
		}
		parameters[i] = redacted
		if name, _, found := strings.Cut(parameter, "="); found {
			parameters[i] = name + "=" + redacted
		}
	}
	return "?" + strings.Join(parameters, "&")
}

// redactPath drops the segments of a URL's path that look random. A webhook's
// URL may have no user and no query, so that is where its secret goes.
func redactPath(url string) string {
	const schemeAndHost = 3
	parts := strings.Split(url, "/")
	for i := schemeAndHost; i < len(parts); i++ {
		segment := strings.TrimRight(parts[i], ":,.;)")
		if !strings.HasPrefix(segment, "sha256:") && looksRandom(segment) {
			parts[i] = redacted + parts[i][len(segment):]
		}
	}
	return strings.Join(parts, "/")
}

// looksRandom spares the names of objects, which are in lower case and whose
// long words have few digits.
func looksRandom(segment string) bool {
	const shortest = 20
	if len(segment) < shortest {
		return false
	}
	digits := func(text string) (n int) {
		for _, r := range text {
			if unicode.IsDigit(r) {
				n++
			}
		}
		return n
	}
	if digits(segment) > 0 && strings.ToLower(segment) != segment && !strings.Contains(segment, ".") {
		return true
	}
	words := strings.FieldsFunc(segment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return uuid.MatchString(segment) || slices.ContainsFunc(words, func(word string) bool { return len(word) >= shortest && digits(word) >= 3 })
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
