package redact

import (
	"regexp"
	"strings"
)

// A shape is a secret that needs no key to be recognised. Regular expressions
// are slow, so one runs only on text that holds one of its lower-case hints.
type shape struct {
	hints   []string
	pattern *regexp.Regexp
	replace string
}

var shapes = []shape{
	{[]string{"-----begin"}, regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]+-----.*?(-----END [A-Z0-9 ]+-----|$)`), redacted},
	{[]string{"bootstrap-token-", "system:bootstrap:"}, regexp.MustCompile(`(bootstrap-token-|system:bootstrap:)[a-z0-9]{6}\b`), "${1}" + redacted},
	{[]string{"eyj"}, regexp.MustCompile(`eyJ[\w-]{5,}\.[\w-]{5,}(\.[\w-]*)?`), redacted},
	{
		[]string{"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "akia", "xox", "tskey-"},
		regexp.MustCompile(`\b(gh[posu]_\w{16,}|github_pat_\w{16,}|(glpat|tskey)-[\w-]{16,}|AKIA[A-Z0-9]{16}|xox[abp]-[\w-]{10,})`), redacted,
	},
	// Only the program tells that such a flag takes a password.
	{[]string{"curl", "etcdctl"}, regexp.MustCompile(`(` + userFlag + `(?:\\*["'],)?[ =]*\\*["'][^:"'\n]*:)[^"'\n]+`), "${1}" + redacted},
	{[]string{"curl", "etcdctl"}, regexp.MustCompile(`(` + userFlag + `[ =]*[\w$][^\s:"']*:)` + argument), "${1}" + redacted},
	{[]string{"mysql", "mariadb"}, regexp.MustCompile(`(\b(?:mysql|mariadb).*?[ "']-p)` + argument), "${1}" + redacted},
	{[]string{" -p"}, regexp.MustCompile(`(\b(?:sshpass|login(?: .*?)??) -p *)` + argument), "${1}" + redacted},
}

const (
	userFlag = `\b(?:curl|etcdctl)\b.*?[ "'](?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)`
	argument = `(?:'[^'\n]*'|"[^"\n]*"|\S+)`
)

func redactShapes(text, lower string) string {
	for _, s := range shapes {
		for _, hint := range s.hints {
			if strings.Contains(lower, hint) {
				text = s.pattern.ReplaceAllString(text, s.replace)
				break
			}
		}
	}
	return text
}

// redactRuns drops join tokens, and base64 as long as a line of PEM, which may
// be a key or a whole machine configuration.
func redactRuns(text string) string {
	const shortestBlob, tokenID, tokenSecret = 60, 6, 16
	isBase64 := func(c byte) bool { return isAlphanumeric(c) || c == '+' || c == '/' }
	isTokenByte := func(c byte) bool { return isLower(c) || isDigit(c) }
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); i++ {
		from, to := i, skip(text, i, isBase64)
		if i = to; to-from < tokenSecret {
			continue
		}
		id := from - len(".") - tokenID
		switch run := text[from:to]; {
		case len(run) >= shortestBlob && count(run, isUpper)*4 >= len(run) && count(run, isLower) > 0:
			to = skip(text, to, func(c byte) bool { return isBase64(c) || isOneOf(c, "=-_") })
		case id >= copied && text[from-1] == '.' && skip(text, id, isTokenByte) == from-1 && skip(text, from, isAlphanumeric) == from+tokenSecret &&
			skip(text, from, isTokenByte) == from+tokenSecret && (!isAlphanumeric(byteAt(text, id-1)) || byteAt(text, id-2) == '\\'):
			from, to = id, from+tokenSecret
		default:
			continue
		}
		out.WriteString(text[copied:from])
		out.WriteString(redacted)
		copied, i = to, to
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}
