package cause

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxMessage bounds the work for one message. Of a longer one only the two
// ends are read: the start says what failed, and the end says why.
const maxMessage = 16 << 10

func bounded(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return message[:maxMessage/2] + " " + message[len(message)-maxMessage/2:]
}

// normalize gives a message the form that Causes describes,
// however many times it has been quoted on its way here.
func normalize(message string) string {
	message = bounded(message)
	if strings.IndexByte(message, escape) >= 0 {
		message = string(StripColour([]byte(message)))
	}
	message = strings.ReplaceAll(message, `\x5c`, `\`)
	out := append(make([]byte, 0, len(message)+2), ' ')
	for i := 0; i < len(message); i++ {
		c := message[i]
		switch {
		case c >= 'a' && c <= 'z':
		case c >= 'A' && c <= 'Z':
			c += 'a' - 'A'
		case c == '\\':
			if i+1 == len(message) || strings.IndexByte("nrt", message[i+1]) < 0 {
				continue
			}
			i, c = i+1, ' '
		case c <= ' ':
			c = ' '
		case c == '\'' || c == '`':
			c = quoteOrApostrophe(out, message[i+1:])
		case c >= utf8.RuneSelf:
			r, size := utf8.DecodeRuneInString(message[i:])
			i += size - 1
			switch {
			case unicode.IsSpace(r):
				c = ' '
			case unicode.Is(unicode.Quotation_Mark, r):
				c = quoteOrApostrophe(out, message[i+1:])
			default:
				c = '?'
			}
		}
		if c != ' ' || out[len(out)-1] != ' ' {
			out = append(out, c)
		}
	}
	if out[len(out)-1] != ' ' {
		out = append(out, ' ')
	}
	return string(out)
}

func quoteOrApostrophe(before []byte, after string) byte {
	if before[len(before)-1] == 'n' && len(after) > 1 && (after[0] == 't' || after[0] == 'T') && after[1] <= ' ' {
		return '\''
	}
	return '"'
}

const escape = 0x1b

// StripColour returns line without its terminal control sequences. It does not
// change line, and returns it as it is if there are none.
func StripColour(line []byte) []byte {
	i := bytes.IndexByte(line, escape)
	if i < 0 {
		return line
	}
	out := make([]byte, 0, len(line))
	for ; i >= 0; i = bytes.IndexByte(line, escape) {
		out, line = append(out, line[:i]...), line[i+1:]
		if len(line) == 0 || (line[0] != '[' && line[0] != '(') {
			continue
		}
		end := 1
		for end < len(line) && line[end] >= ' ' && line[end] < '@' {
			end++
		}
		line = line[min(end+1, len(line)):]
	}
	return append(out, line...)
}
