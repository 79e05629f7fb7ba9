package cause

import (
	"cmp"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// Log is a kind of log, with its own tables of causes.
type Log uint8

// The kinds of log.
const (
	// EtcdLog is that of Talos's etcd service, or of an etcd pod.
	EtcdLog Log = iota
	KubeletLog
	// ServiceLog is that of any other Talos service.
	ServiceLog
	// ContainerLog is that of a control-plane pod, a CNI agent, kube-proxy or CoreDNS.
	ContainerLog
	// KernelLog is dmesg. It holds Talos's own lines too.
	KernelLog
	// TalosLog is that of machined, of its controllers or of its DNS cache.
	TalosLog
)

// LogOf returns the kind of the log that Talos keeps under this ID.
func LogOf(id string) Log {
	switch id {
	case "etcd":
		return EtcdLog
	case "kubelet":
		return KubeletLog
	case "kernel", "dmesg":
		return KernelLog
	case "machined", "controller-runtime", "dns-resolve-cache":
		return TalosLog
	default:
		return ServiceLog
	}
}

// Weight says how telling a line is.
type Weight uint8

// The weights, least telling first.
const (
	// RunStart is no failure: the program has started again.
	RunStart Weight = iota + 1
	// Unrecognised is an error that is neither known nor known to be harmless.
	Unrecognised
	// Transient is a failure that healthy nodes log too, but not for long.
	Transient
	// Recognised is a failure that healthy nodes do not log.
	Recognised
	// Fatal is why a program exited.
	Fatal
)

// Line is what a line of a log shows, or all the lines that Keep has folded.
type Line struct {
	// Family is the table that Cause is from.
	Family Family
	Cause  finding.Cause
	// Subject is the device, process, image, volume, task, peer or flag that
	// the line names, if any.
	Subject string
	// Message is redacted.
	Message string
	Weight  Weight
	// First and Time are when it was first and last logged, or zero.
	First, Time time.Time
	Count       int
}

// Match reads one line of the log, with any prefix. It reports false for the
// many lines that show nothing.
func (l Log) Match(line []byte) (Line, bool) {
	found, ok := l.MatchRecord(ParseRecord(string(StripColour(line))))
	if ok {
		found.Message = strings.Clone(redact.Text(found.Message))
	}
	return found, ok
}

// MatchRecord is Match without the cost of redaction, which is left to the caller.
func (l Log) MatchRecord(r Record) (Line, bool) {
	var found Line
	switch {
	case r.Level == DebugLevel:
	case l == TalosLog || (l == KernelLog && r.Writer == TalosWriter):
		found = talosRules().read(r.Message())
	case l == KernelLog && r.Writer != UserWriter:
		found = kernelRules().read(r.Message())
	case l != KernelLog:
		found = programs[l]().read(r)
	}
	if found.Weight == 0 {
		return Line{}, false
	}
	found.Time = r.Time()
	found.First, found.Count = found.Time, 1
	return found, true
}

// Read gives the verdict on a short text that tells of a failure, such as a
// container's termination message or a service's last event.
func (l Log) Read(text string) (Line, bool) {
	text = bounded(text)
	// Talos quotes the last line of a service that has exited.
	if _, quoted, found := strings.Cut(text, "(last log "); found {
		return l.Read(Unquote(quoted))
	}
	// An error that lists others puts each on a line of its own.
	text = strings.NewReplacer(":\n\t", ": ", ":\n ", ": ").Replace(text)
	var kept []Line
	for line := range strings.Lines(text) {
		if found, ok := l.Match([]byte(line)); ok {
			kept = Keep(kept, found)
		}
	}
	if found, ok := Verdict(kept, time.Time{}); ok {
		return found, true
	}
	// The text is known to be about a failure, so it need not have lasted.
	return mostTelling(kept, func(line Line) bool { return line.Weight != RunStart })
}

// read returns a Line with no Cause if no rule matches, and one with no Weight
// for noise.
func (s *ruleSet) read(message string) Line {
	return s.readNormalized(message, normalize(message))
}

func (s *ruleSet) readNormalized(message, text string) Line {
	rule := s.find(text)
	if rule == nil {
		return Line{}
	}
	found := Line{Family: rule.family, Cause: rule.cause, Weight: rule.weight, Message: message, Subject: rule.pattern.subject(message, text)}
	if rule.refine == nil {
		return found
	}
	if reason := rule.refine.readNormalized(message, text); reason.Cause != "" {
		found.Cause, found.Weight, found.Subject = reason.Cause, reason.Weight, cmp.Or(found.Subject, reason.Subject)
	}
	return found
}

// subject returns what the pattern's group of that name matches in the
// normalized text, in the case that the message has it.
func (p *pattern) subject(message, text string) string {
	if p.expr == nil || p.expr.SubexpIndex("subject") < 0 {
		return ""
	}
	subject := p.expr.FindStringSubmatch(text[p.start(text):])[p.expr.SubexpIndex("subject")]
	if lower := strings.ToLower(message); len(lower) == len(message) && strings.Contains(lower, subject) {
		subject = message[strings.LastIndex(lower, subject):][:len(subject)]
	}
	return strings.Clone(redact.Name(subject))
}
