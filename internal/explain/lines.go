package explain

import (
	"bytes"
	"iter"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// splitLines is a bufio.SplitFunc for lines of any length.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	window := data[:min(len(data), MaxLine)]
	switch end := bytes.IndexByte(window, '\n'); {
	case end >= 0:
		return end + 1, data[:end], nil
	case len(window) == MaxLine:
		end = lastBoundary(window)
		return end, data[:end], nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	}
	return 0, nil, nil
}

// lastBoundary finds where to cut a line that is too long, sparing its last
// log entry or JSON object if it can.
func lastBoundary(line []byte) int {
	for i := len(line) - 1; i > len(line)/2; i-- {
		if isEntryHeader(line[i:]) || hasPrefix(line[i:], `},{"`) {
			return i
		}
	}
	return len(line)
}

// entriesOf splits a line that is several log entries with their newlines lost.
func entriesOf(line []byte) iter.Seq[[]byte] {
	// The first header may follow a prefix from journald or talosctl.
	const longestPrefix = 160
	return func(yield func([]byte) bool) {
		start, headed := 0, false
		for i := nextHeader(line, 0); i < len(line); i = nextHeader(line, i+1) {
			if headed || i > longestPrefix {
				if !yield(line[start:i]) {
					return
				}
				start = i
			}
			headed = true
		}
		yield(line[start:])
	}
}

func nextHeader(line []byte, from int) int {
	for i, c := range line[from:] {
		if startsHeader[c] && isEntryHeader(line[from+i:]) {
			return from + i
		}
	}
	return len(line)
}

var startsHeader = [256]bool{'I': true, 'W': true, 'E': true, 'F': true, '{': true, 'u': true, '[': true}

func isEntryHeader(text []byte) bool {
	switch {
	case len(text) == 0:
		return false
	case text[0] == '{':
		return hasPrefix(text, `{"ts":`)
	case text[0] == 'u':
		return hasPrefix(text, "user: warning: [")
	}
	return isKlogHeader(text) || isUptime(text) || hasPrefix(text, "Error from server (") ||
		(hasPrefix(text, "Warning ") && hasPrefix(bytes.TrimLeft(text[len("Warning"):], " "), "Failed"))
}

// isUptime looks for the time that the kernel's console puts before a line.
func isUptime(text []byte) bool {
	if !hasPrefix(text, "[") {
		return false
	}
	uptime, _, found := bytes.Cut(text[:min(len(text), 18)], []byte("] "))
	return found && cause.Fits(uptime[max(len(uptime)-8, 0):], "0.000000")
}

func isKlogHeader(text []byte) bool {
	return len(text) > 0 && (text[0] == 'I' || text[0] == 'W' || text[0] == 'E' || text[0] == 'F') && cause.Fits(text[1:], "0000 00:00:00")
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

var entryPrefixes = []string{
	`{"`, "[talos]", "user: ", "kern: ", "daemon: ", "Trace[", "time=", "level=", "Warning ", "Normal ", "Warning\t", "Normal\t",
	"Error from server", "Name:", "Namespace:", "Node:", "kubectl ", "talosctl ", "$ ", "# ", "➜", "❯", "```", "<unknown> ", "<invalid> ",
}

// startsEntry reports whether a line is surely not the rest of the one before.
func startsEntry(line []byte) bool {
	text := bytes.TrimLeft(line, " \t")
	if len(text) == 0 || startsLogEntry(text) {
		return true
	}
	if _, _, isField := cutField(line); isField {
		return true
	}
	// talosctl starts a line with the node, and kubectl with the namespace.
	first, rest, _ := bytes.Cut(text, []byte(" "))
	rest = bytes.TrimLeft(rest, " ")
	if bytes.HasSuffix(first, []byte(":")) && startsLogEntry(rest) {
		return true
	}
	return isEventRow(text) || isEventRow(rest)
}

func startsLogEntry(text []byte) bool {
	if isKlogHeader(text) || isUptime(text) || cause.Fits(text, "0000-00-00") || cause.Fits(text, "0000/00/00") {
		return true
	}
	if len(text) > 7 && text[3] == ' ' && text[6] == ' ' && cause.Fits(text[7:], "00:00:00") {
		return true // Jan 02 15:04:05
	}
	for _, prefix := range entryPrefixes {
		if hasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

// isEventRow looks for an age and then the type of an event.
func isEventRow(text []byte) bool {
	head := text[:min(len(text), 48)]
	return len(head) > 0 && isDigit(head[0]) && (bytes.Contains(head, []byte("Warning")) || bytes.Contains(head, []byte("Normal")))
}
