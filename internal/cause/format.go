package cause

import (
	"slices"
	"strings"
)

// A format is a way to write a message with fields.
type format uint8

const (
	plainFormat format = iota
	klogFormat
	jsonFormat
	logfmtFormat
)

var levels = map[string]Level{
	"trace": DebugLevel, "debug": DebugLevel, "DEBUG": DebugLevel,
	"info": InfoLevel, "INFO": InfoLevel,
	"warn": WarnLevel, "warning": WarnLevel, "WARN": WarnLevel, "WARNING": WarnLevel,
	"error": ErrorLevel, "ERROR": ErrorLevel,
	"fatal": FatalLevel, "FATAL": FatalLevel, "panic": FatalLevel, "PANIC": FatalLevel,
}

var klogLevels = [256]Level{'I': InfoLevel, 'W': WarnLevel, 'E': ErrorLevel, 'F': FatalLevel}

// exitWords start what Go and its libraries for commands print as a program ends.
var exitWords = []string{"Error: ", "error: ", "panic: ", "fatal error: ", "Fatal: ", "FATAL: "}

func isKlog(text string) bool {
	return text != "" && klogLevels[text[0]] != NoLevel && Fits(text[1:], "0000 00:00:00")
}

// readLevel finds the line's format and level, and cuts a header that holds them.
func (r *Record) readLevel() {
	text := strings.TrimLeft(r.Text, " \t")
	switch {
	case isKlog(text):
		r.format, r.Level = klogFormat, klogLevels[text[0]]
		r.klogTime = text[1:len("I0102 15:04:05")]
		r.Caller, r.Text, _ = strings.Cut(text, "] ")
		r.Caller = r.Caller[strings.LastIndexByte(r.Caller, ' ')+1:]
	case strings.HasPrefix(text, `{"`):
		r.format, r.Level, r.Text = jsonFormat, jsonLevel(text), text
	case strings.HasPrefix(text, "time=") || strings.HasPrefix(text, "level="):
		_, level, _ := strings.Cut(text, "level=")
		level, _ = cutWord(level)
		r.format, r.Level, r.Text = logfmtFormat, levels[level], text
	default:
		// Talos's controllers write ERROR, CoreDNS [ERROR] and Calico [ERROR][9].
		word, rest := cutWord(text)
		word, _, _ = strings.Cut(strings.TrimPrefix(word, "["), "]")
		if word != "" && word[0] <= 'Z' && levels[word] != NoLevel {
			r.Level, r.Text = levels[word], rest
			return
		}
		for _, opening := range exitWords {
			if strings.HasPrefix(r.Text, opening) {
				r.Level = FatalLevel
			}
		}
	}
}

func jsonLevel(text string) Level {
	if level, found := JSONString(text, "level"); found {
		return levels[level]
	}
	// Kubernetes gives a verbosity to all but its errors.
	if strings.Contains(text, `"v":`) {
		return InfoLevel
	}
	return ErrorLevel
}

// tellingFields say what a message is about. The others are left out: they hold
// whole objects, requests and stack traces, whose words would mislead.
var tellingFields = [...]string{"volume", "phase", "link", "cgroup", "server", "endpoint", "remote-addr", "address", "took"}

// findTellingFields looks for them all in one pass over the keys.
func findTellingFields(text, keyEnd string) (present [len(tellingFields)]bool) {
	for before := range strings.SplitSeq(text, keyEnd) {
		key := strings.TrimSuffix(before, `"`)
		if i := slices.Index(tellingFields[:], key[max(strings.LastIndexByte(key, '"'), strings.LastIndexByte(key, ' '))+1:]); i >= 0 {
			present[i] = true
		}
	}
	return present
}

// Message is the text of a line as one sentence: what failed, why, and on what.
// It is not redacted.
func (r Record) Message() string {
	text, field, keyEnd := r.Text, JSONString, ":"
	var message string
	switch r.format {
	case jsonFormat:
		message, _ = JSONString(text, "msg")
	case logfmtFormat:
		message, _ = klogString(text, "msg")
		field, keyEnd = klogString, "="
	case klogFormat:
		if strings.HasPrefix(text, `"`) && !strings.Contains(text, " err=<") {
			message, field, keyEnd = Unquote(text), klogString, "="
		}
	case plainFormat:
		// The kernel writes each backslash as \x5c.
		text = strings.ReplaceAll(text, `\x5c`, `\`)
		if before, _, found := strings.Cut(text, `{"component": `); found {
			message = strings.TrimSpace(before)
		}
	}
	if message == "" {
		return strings.TrimSpace(text)
	}
	for _, key := range []string{"err", "error"} {
		if err, _ := field(text, key); err != "" {
			message += ": " + strings.TrimSpace(err)
			break
		}
	}
	for i, present := range findTellingFields(text, keyEnd) {
		if !present {
			continue
		}
		key := tellingFields[i]
		if value, _ := field(text, key); value != "" {
			message += " (" + key + " " + value + ")"
		}
	}
	return message
}
