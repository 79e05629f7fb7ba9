package cause

import (
	"net/netip"
	"strings"
	"time"
)

// Level is how serious the program that wrote a line took it to be.
type Level uint8

// The levels. A plain line has none.
const (
	NoLevel Level = iota
	DebugLevel
	InfoLevel
	WarnLevel
	ErrorLevel
	FatalLevel
)

// Writer is who wrote a line, where its prefix tells.
type Writer uint8

// The writers that share the kernel's log.
const (
	AnyWriter Writer = iota
	KernelWriter
	TalosWriter
	// UserWriter is any other program that writes to the kernel's log.
	UserWriter
)

// Record is a line of a log without what was put in front of it on its way.
type Record struct {
	// Node is the prefix of talosctl, or the host in that of journald.
	Node   string
	Writer Writer
	// Program is the one that journald names, and Caller the file that klog does.
	Program, Caller string
	// Uptime is the kernel's clock, on a line from the console.
	Uptime time.Duration
	Level  Level
	// Text is what the program wrote, with its fields. It is not redacted.
	Text string
	// prefix is all that came before Text.
	prefix, klogTime string
	format           format
}

// ParseRecord splits a line from talosctl, the CRI, journald or the console.
func ParseRecord(line string) Record {
	r := Record{Text: strings.TrimRight(line, " \r\n")}
	whole := r.Text
	for r.cutPrefix() {
	}
	r.readLevel()
	r.prefix = whole[:len(whole)-len(r.Text)]
	return r
}

// Time is zero unless the line has a full date, which klog text lacks.
func (r Record) Time() time.Time {
	if t := FindTime(r.prefix); !t.IsZero() {
		return t
	}
	switch r.format {
	case jsonFormat:
		if value, found := jsonValue(r.Text, "time"); found {
			return FindTime(value)
		}
		return kubeletTime(r.Text, 0)
	case logfmtFormat:
		return FindTime(r.Text[:min(len(r.Text), len(`time="2006-01-02T15:04:05.999999999-07:00" `))])
	default:
		return time.Time{}
	}
}

// Clock orders the lines of one log even where they have no date.
func (r Record) Clock() time.Time {
	if t := r.Time(); !t.IsZero() {
		return t
	}
	if r.Uptime > 0 {
		return time.Time{}.Add(r.Uptime)
	}
	if t, err := time.Parse("0102 15:04:05", r.klogTime); err == nil {
		return t.AddDate(1, 0, 0)
	}
	return time.Time{}
}

// IsPlain reports whether the line lacks the header or the fields of a log.
func (r Record) IsPlain() bool { return r.format == plainFormat }

func (r *Record) cutPrefix() bool {
	text := strings.TrimLeft(r.Text, " \t")
	word, rest, _ := strings.Cut(text, " ")
	switch {
	case word == "[talos]":
		r.Writer = TalosWriter
	case isDmesg(text):
		r.Writer = UserWriter
		if word == "kern:" {
			r.Writer = KernelWriter
		}
		_, rest, _ = strings.Cut(rest, "]: ")
	case isDate(text) || isClock(text):
		_, rest = cutWord(text)
	case (word == "stderr" || word == "stdout") && (strings.HasPrefix(rest, "F") || strings.HasPrefix(rest, "P")):
		rest = rest[min(2, len(rest)):]
	case isJournal(text):
		_, host := cutWord(text[len("Jan 02 "):])
		r.Node, rest = cutWord(host)
		r.Program, rest, _ = strings.Cut(rest, ": ")
		if r.Program, _, _ = strings.Cut(r.Program, "["); r.Program == "kernel" {
			r.Writer = KernelWriter
		}
	case r.Node == "" && isNodePrefix(word, rest):
		r.Node = strings.TrimSuffix(word, ":")
	case isMaskedNode(word) && startsRecord(rest):
	case strings.HasPrefix(rest, "(local-exec):") || strings.HasPrefix(rest, "(remote-exec):"):
		_, rest = cutWord(rest) // Terraform names the resource that runs a command
	default:
		return r.cutKernelClock(text) || r.cutToTalos(text)
	}
	r.Text = rest
	return true
}

// cutToTalos drops whatever else is before Talos's own mark: a bullet, or a
// prefix that was edited or copied in part.
func (r *Record) cutToTalos(text string) bool {
	const longestPrefix = 128
	if r.Writer == TalosWriter || strings.HasPrefix(text, "{") {
		return false
	}
	before, _, found := strings.Cut(text[:min(len(text), longestPrefix)], "[talos] ")
	if !found || strings.Contains(before, `"`) {
		return false
	}
	r.Text = text[len(before):]
	return true
}

// cutKernelClock takes the uptime of the console, or the date of dmesg -T.
func (r *Record) cutKernelClock(text string) bool {
	if !strings.HasPrefix(text, "[") {
		return false
	}
	clock, _, found := strings.Cut(text[1:min(len(text), 40)], "]")
	if !found {
		return false
	}
	if uptime, err := time.ParseDuration(strings.TrimLeft(clock, " ") + "s"); err == nil && strings.Contains(clock, ".") {
		r.Uptime = uptime
	} else if !isDate(clock) && (len(clock) != len(time.ANSIC) || !isJournal(clock[len("Mon "):])) {
		return false
	}
	r.Text = strings.TrimPrefix(strings.TrimPrefix(text[len(clock)+2:], ":"), " ")
	return true
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

func isDmesg(text string) bool {
	return (strings.HasPrefix(text, "kern: ") || strings.HasPrefix(text, "user: ") || strings.HasPrefix(text, "daemon: ")) &&
		strings.Contains(text[:min(len(text), 64)], "]: ")
}

func isDate(text string) bool {
	return Fits(text, "0000-00-00") || Fits(text, "0000/00/00") || Fits(text, "00/00/0000 ")
}

func isClock(text string) bool {
	return Fits(text, "00:00:00 ") || Fits(text, "00:00:00.0") || Fits(text, "00:00:00,0")
}

func isJournal(text string) bool {
	return len(text) > 7 && text[0] >= 'A' && text[0] <= 'Z' && text[3] == ' ' && text[6] == ' ' && Fits(text[7:], "00:00:00")
}

// isNodePrefix takes an address for a node, and a name only before a header,
// since many messages start with a word and a colon.
func isNodePrefix(word, rest string) bool {
	node, found := strings.CutSuffix(word, ":")
	if !found || node == "" {
		return false
	}
	if isName(node) && startsRecord(rest) {
		return true
	}
	if !strings.ContainsAny(node, ".:") {
		return false
	}
	addr, err := netip.ParseAddr(node)
	return err == nil && addr.Zone() == ""
}

// isMaskedNode spots what people put in place of an address, such as <IP> or 10.0.0.X.
func isMaskedNode(word string) bool {
	node, found := strings.CutSuffix(word, ":")
	return found && (strings.ContainsAny(node, "<*.:") || strings.Contains(node, "REDACTED") || strings.Contains(node, "IP"))
}

func startsRecord(text string) bool {
	text = strings.TrimLeft(text, " ")
	return isDmesg(text) || isDate(text) || isKlog(text) || strings.HasPrefix(text, `{"`) || strings.HasPrefix(text, "[talos] ")
}

// Fits reports whether text starts with layout, in which 0 is any digit.
func Fits[T string | []byte](text T, layout string) bool {
	if len(text) < len(layout) {
		return false
	}
	for i := range len(layout) {
		if c := text[i]; c != layout[i] && (layout[i] != '0' || c < '0' || c > '9') {
			return false
		}
	}
	return true
}
