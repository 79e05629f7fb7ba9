package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	urlQuery      = regexp.MustCompile(`\?[\w.%\[\]-][^\s"'\\]*`)
	urlPath       = regexp.MustCompile(`(https?://[^\s/"']+)(/[^\s"'\\?]+)`)
	uuid          = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	harmlessQuery = regexp.MustCompile(`^(timeout|timeoutSeconds|limit|resourceVersion|fieldSelector|labelSelector|watch|verbose)(=|$)`)

	// An @ also comes before an image's digest, and a module's version in a stack trace.
	version   = regexp.MustCompile(`^@(sha256:|sha512:|v\d+\.\d+\.\d)`)
	plainUser = regexp.MustCompile(`://[^/]*@`)
	// A user in a URL may be a token, so it goes too. A password may hold a slash.
	urlUser = regexp.MustCompile(`^([^\s/]*|[^/:@\[]*:([^\d].*|\d+[^\d/].*)|:.*)@$`)
)

// redactUsers drops what comes before the @ of a URL, and the password of a
// user:password@host that has no scheme.
func redactUsers(text string) string {
	var out strings.Builder
	inWord := func(c byte) bool { return !isOneOf(c, " \n\"") }
	for i := 0; i < len(text); {
		end := skip(text, i, inWord)
		word := text[i:end]
		// Kubernetes puts a prefix and a colon before the address that names a user.
		if !strings.HasSuffix(text[:i], `User "`) && !strings.HasSuffix(text[:i], `User \"`) {
			word = redactUser(word)
		}
		i = min(end+1, len(text))
		out.WriteString(word)
		out.WriteString(text[end:i])
	}
	return out.String()
}

func redactUser(word string) string {
	at := strings.LastIndexByte(word, '@')
	for at >= 0 && version.MatchString(word[at:min(at+16, len(word))]) {
		at = strings.LastIndexByte(word[:at], '@')
	}
	if at < 0 {
		return word
	}
	if scheme := strings.Index(word[:at], "://"); scheme >= 0 {
		start := scheme + len("://")
		if urlUser.MatchString(word[start : at+1]) {
			return word[:start] + redacted + word[at:]
		}
		return plainUser.ReplaceAllString(word, "://"+redacted+"@")
	}
	colon := strings.IndexByte(word[:at], ':')
	if host := byteAt(word, at+1); colon < 0 || colon+1 == at || !isKeyByte(byteAt(word, colon-1)) || !isAlphanumeric(host) && !isOneOf(host, "[(/") {
		return word
	}
	return word[:colon+1] + redacted + word[at:]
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
