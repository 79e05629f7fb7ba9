package explain

import (
	"bytes"
	"unicode/utf8"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

const (
	// Only lines of about a terminal's width are taken as wrapped on their
	// length alone.
	minWrapWidth, maxWrapWidth = 40, 260
	maxWrappedLines            = 128
	maxWrappedBytes            = 32 << 10
)

// An entry is one line, or several that seem to be one that was wrapped.
type entry struct {
	text  []byte
	marks marks
	// A terminal wraps inside words and an editor wraps between them, so a
	// wrapped entry has a second, less likely reading.
	otherReading []byte
	lines        [][]byte
}

// A joiner puts wrapped lines back together into entries.
type joiner struct {
	emit func(entry)

	text []byte
	// lines are those of text, which is empty between entries.
	lines []span
	marks marks

	inBlock bool
	scratch [2][]byte
	emitted [][]byte
}

type span struct{ start, end, width int }

func (j *joiner) add(line []byte) {
	line = asWritten(line)
	m := findMarks(line)
	if !j.inBlock || !j.addToBlock(line) {
		if len(j.lines) > 0 && !j.continuedBy(line, m) {
			j.flush()
		}
		start := len(j.text)
		j.text = append(j.text, line...)
		j.lines = append(j.lines, span{start: start, end: len(j.text)})
		j.inBlock = bytes.HasSuffix(bytes.TrimSpace(line), []byte(" err=<"))
	}
	j.marks = j.marks.with(m)
}

// addToBlock takes a line of an error that klog has spread over several. It
// indents them, and closes the error with " >".
func (j *joiner) addToBlock(line []byte) bool {
	if _, rest, found := bytes.Cut(line[:min(len(line), maxName)], []byte("]: ")); found && startsLogEntry(line) {
		line = line[min(len(line), maxName)-len(rest):] // journald repeats its prefix
	}
	if (!hasPrefix(line, " ") && !hasPrefix(line, "\t")) || len(j.text)+len(line) > maxWrappedBytes {
		return false
	}
	j.inBlock = !hasPrefix(line, " >")
	j.text = append(append(j.text, ' '), bytes.TrimSpace(line)...)
	j.lines[len(j.lines)-1].end = len(j.text)
	return true
}

// typography is what browsers and editors make of plain text. A byte order mark
// turns up inside files that were joined.
var typography = []struct{ pasted, plain []byte }{
	{[]byte("“"), []byte(`"`)}, {[]byte("”"), []byte(`"`)}, {[]byte("&quot;"), []byte(`"`)},
	{[]byte("\u00a0"), []byte(" ")}, {[]byte("\uFEFF"), nil},
}

// asWritten undoes what terminals, browsers and forums do to a line.
func asWritten(line []byte) []byte {
	line = cause.StripColour(line)
	for _, t := range typography {
		if bytes.Contains(line, t.pasted) {
			line = bytes.ReplaceAll(line, t.pasted, t.plain)
		}
	}
	if bytes.HasSuffix(line, []byte("  ")) {
		line = bytes.TrimRight(line, " ")
	}
	// Terraform and k9s frame their text.
	if framed, found := bytes.CutPrefix(line, []byte("│")); found {
		line = bytes.TrimRight(bytes.TrimPrefix(framed, []byte(" ")), " │")
	}
	if len(line) > 2 && line[0] == '`' && line[1] != '`' {
		line = bytes.TrimRight(line[1:], "`")
	}
	for hasPrefix(line, "> ") || hasPrefix(line, ">>") {
		line = bytes.TrimPrefix(line[1:], []byte(" "))
	}
	return line
}

func (j *joiner) continuedBy(line []byte, m marks) bool {
	previous := j.text[j.lines[len(j.lines)-1].start:]
	end := bytes.TrimRight(previous, " ")
	switch {
	case len(j.lines) == maxWrappedLines || len(j.text)+len(line) > maxWrappedBytes:
		return false
	case j.awaitsObject(end) && hasPrefix(bytes.TrimLeft(line, " "), `{"`) && !isEntryHeader(line):
		return true
	case startsEntry(line) || len(end) == 0 || bytes.HasSuffix(end, []byte("...")) || j.isAnotherMessage(m):
		return false
	case bytes.HasSuffix(end, []byte(`"}`)):
		return hasPrefix(line, ",")
	case endsInString(j.text):
		return true
	case endsError(end) || (isProse(bytes.TrimSpace(line)) && len(line) != len(previous)):
		return false
	case j.marks.topics != 0 && bytes.ContainsAny(end[len(end)-1:], ":,="):
		return true
	}
	const longestWord = 80
	return len(previous) <= maxWrapWidth && len(previous)+firstWordLength(line) >= minWrapWidth && len(line) <= len(previous)+longestWord
}

// awaitsObject reports whether the entry stops just before a JSON object of its
// own, which would otherwise look like the next entry.
func (j *joiner) awaitsObject(end []byte) bool {
	if bytes.HasSuffix(end, []byte(":")) {
		return bytes.Contains(j.text, []byte(`{"`))
	}
	return bytes.HasSuffix(end, []byte("failed")) || bytes.HasSuffix(end, []byte("watch error"))
}

// isAnotherMessage reports whether a line's markers cannot be part of the entry.
func (j *joiner) isAnotherMessage(m marks) bool {
	const wrappers = controllerTopic | mirrorTopic
	related := j.marks.topics
	switch {
	case related == 0 || m.topics == 0:
		return false
	case m.found.overlaps(j.marks.found):
		return true
	case j.marks.has(wrappers):
		related |= webhookTopic | rbacTopic
	case j.marks.has(sandboxTopic):
		related |= reasonTopic | rbacTopic
	}
	return m.topics&^related != 0
}

func firstWordLength(line []byte) int {
	word, _, _ := bytes.Cut(bytes.TrimLeft(line, " "), []byte(" "))
	return len(word)
}

func endsInString(text []byte) bool {
	quotes := bytes.Count(text, []byte(`"`)) - bytes.Count(text, []byte(`\"`)) - bytes.Count(text, []byte(`\x5c"`))
	return quotes%2 == 1
}

// endsError looks for the innermost errors, after which nothing changes the cause.
func endsError(text []byte) bool {
	for _, ending := range []string{"no such file or directory", "connection refused", "i/o timeout", "no route to host", "no error message"} {
		if bytes.HasSuffix(text, []byte(ending)) {
			return true
		}
	}
	return false
}

// isProse tells a person's remark from the rest of an error, which seldom
// starts a sentence and, when it does, goes on to a colon or a quote.
func isProse(line []byte) bool {
	if bytes.HasSuffix(line, []byte("?")) || hasPrefix(line, "I ") || hasPrefix(line, "i ") || hasPrefix(line, "I'") || bytes.Contains(line, []byte(" I ")) {
		return true
	}
	sentence := len(line) > 1 && line[0] >= 'A' && line[0] <= 'Z' && line[1] >= 'a' && line[1] <= 'z'
	return sentence && bytes.Count(line, []byte(" ")) > 3 && !bytes.ContainsAny(line, `:"=[`)
}

func (j *joiner) flush() {
	j.emitted = j.emitted[:0]
	for _, line := range j.lines {
		j.emitted = append(j.emitted, j.text[line.start:line.end])
	}
	switch len(j.lines) {
	case 0:
	case 1:
		j.emit(entry{j.text, j.marks, nil, j.emitted})
	default:
		likely, other := j.readings()
		j.emit(entry{likely, findMarks(likely).with(findMarks(other)), other, j.emitted})
	}
	j.text, j.lines, j.marks = j.text[:0], j.lines[:0], marks{}
}

// readings joins the lines as a terminal would have cut them, and as an editor
// would have. Lines of equal width make the terminal the likelier.
func (j *joiner) readings() (likely, other []byte) {
	width := 0
	for i, line := range j.lines {
		j.lines[i].width = utf8.RuneCount(j.text[line.start:line.end])
		width = max(width, j.lines[i].width)
	}
	terminal, editor, even := j.scratch[0][:0], j.scratch[1][:0], true
	for i, line := range j.lines {
		text := j.text[line.start:line.end]
		terminal = append(terminal, text...)
		if i > 0 {
			even = even && !hasPrefix(text, "  ")
			text = bytes.TrimLeft(text, " \t")
			editor = append(editor, ' ')
		}
		editor = append(editor, bytes.TrimRight(text, " ")...)
		if line.width < width && i < len(j.lines)-1 {
			// Copying from a terminal loses a space at the end of a row.
			terminal = append(terminal, ' ')
			even = even && line.width == width-1
		}
	}
	j.scratch = [2][]byte{terminal, editor}
	if even {
		return terminal, editor
	}
	return editor, terminal
}
