package redact

import "strings"

// A keyKind is how surely a key says that its value is a secret.
type keyKind uint8

const (
	ordinaryKey keyKind = iota
	// A vagueKey, such as key, mostly has a name for its value.
	vagueKey
	// A relatedKey has a secret's word before its end, as TOKEN_PROD does.
	relatedKey
	// A schemeKey comes before the credential in an Authorization header.
	schemeKey
	secretKey
	// A passwordKey has a value that a person chose, so it may look like prose.
	passwordKey
)

type keyWord struct {
	text string
	kind keyKind
}

// keyWords holds the words that name a secret, by their first letter.
var keyWords = func() (byLetter [256][]keyWord) {
	for kind, list := range map[keyKind]string{
		passwordKey: "password passwd passphrase passcode pass pwd pw",
		secretKey:   "token token-id secret credential credentials creds auth authorization cookie psk userdata user-data user_data config.inline dockerconfigjson",
		relatedKey:  "passwords tokens secrets",
		schemeKey:   "bearer basic",
		vagueKey:    "key keys signature session",
	} {
		for text := range strings.FieldsSeq(list) {
			byLetter[text[0]] = append(byLetter[text[0]], keyWord{text, kind})
		}
	}
	return byLetter
}()

var (
	// secretKeyKinds are the words that make a key a cryptographic one.
	secretKeyKinds = strings.Fields("api access account app auth client encryption license master priv private secret shared signing ssh tls")
	// descriptions end a key that says something about a secret, such as where it is.
	descriptions = strings.Fields("file path dir name names namespace ref url uri endpoint type mode method provider version ttl duration timeout expiry expiration audience")
	// encodings may follow a secret's word, and change nothing.
	encodings = setOf("", "data", "value", "string", "hash", "base64", "b64", "hex")
)

// classify says what a key names. Lower is the key in lower case.
func classify(key, lower string) keyKind {
	kind := ordinaryKey
	for i := range len(lower) {
		for _, word := range keyWords[lower[i]] {
			if strings.HasPrefix(lower[i:], word.text) {
				kind = max(kind, word.kindAt(key, lower, i))
			}
		}
	}
	if kind != ordinaryKey && hasAnySuffix(lower, descriptions) {
		return ordinaryKey
	}
	return kind
}

func (w keyWord) kindAt(key, lower string, start int) keyKind {
	const longestEnding, longestShortWord = 12, 4
	kind, end := w.kind, start+len(w.text)
	qualified := strings.HasPrefix(w.text, "key") && hasAnySuffix(strings.TrimRight(lower[:start], "-_."), secretKeyKinds)
	switch {
	case kind == schemeKey && len(key) != len(w.text), strings.HasPrefix(lower, "public"):
		return ordinaryKey
	case qualified, w.text == "key" && start > 0 && key[start-1:] == "_KEY":
		kind = secretKey
	case len(w.text) <= longestShortWord && !isWordBoundary(key, start):
		return ordinaryKey // bypass, monkey
	}
	switch {
	case len(key)-end <= longestEnding && (encodings[strings.Trim(lower[end:], "-_.")] || onlyOf(lower[end:], "-_0123456789")):
		return kind
	case !isWordBoundary(key, end):
		return ordinaryKey
	}
	return min(kind, relatedKey)
}

func isWordBoundary(key string, i int) bool {
	return i == 0 || i == len(key) || !isLetter(key[i-1]) || !isLetter(key[i]) || isLower(key[i-1]) && isUpper(key[i])
}
