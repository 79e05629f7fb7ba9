package explain

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A parser turns the entries of one input into sightings. It remembers the
// little that gives a later entry its meaning.
type parser struct {
	report func(sighting)

	object    object
	described described
	trace     trace
	sandboxes cause.Diagnoser
	// command is the last kubectl command that was pasted.
	command []string
}

func (p *parser) entry(text []byte, m marks, otherReading []byte) {
	if p.field(text) {
		return
	}
	p.endObject()
	switch {
	case m.has(eventsTopic):
		p.compactJSON(string(text))
	case m.topics == 0:
		p.described.read(text)
	default:
		found := p.read(text, m)
		if otherReading != nil {
			found = clearer(found, p.read(otherReading, m))
		}
		for _, s := range found {
			p.report(s)
		}
	}
}

// clearer chooses between what two readings of a wrapped entry say. The wrong
// one has broken words, so it shows no more, and no more specific a cause.
func clearer(likely, other []sighting) []sighting {
	if len(other) > len(likely) || (len(other) == 1 && len(likely) == 1 && vagueness(other[0]) < vagueness(likely[0])) {
		return other
	}
	return likely
}

func vagueness(s sighting) int {
	table := cause.Causes[collector.Catalogue.Find(s.problem).Family]
	rank := slices.IndexFunc(table, func(entry finding.CauseEntry) bool { return entry.Cause == s.cause })
	if rank < 0 {
		rank = len(table)
	}
	unnamed := 0
	for _, name := range []string{s.subject, s.plugin, s.name} {
		if name == "" || name == cause.OtherPlugin {
			unnamed++
		}
	}
	return 4*rank + unnamed
}

func (p *parser) read(text []byte, m marks) []sighting {
	var found []sighting
	var address string
	for entry := range entriesOf(text) {
		if len(entry) < len(text) {
			m = findMarks(entry)
		}
		if address == "" {
			address = talosctlPrefix(entry)
		}
		if m.topics == 0 {
			continue
		}
		line := string(entry)
		sightings := p.message(line, m)
		for i := range sightings {
			s := &sightings[i]
			s.address, s.node = address, cmp.Or(s.node, journalHost(line))
			if s.time.IsZero() {
				s.time = cause.FindTime(line[:min(len(line), 64)])
			}
		}
		if found == nil {
			found = sightings
		} else {
			found = append(found, sightings...)
		}
	}
	return found
}

// message asks each reader in turn. An error quotes the one that caused it, so
// the outermost kinds come first.
func (p *parser) message(line string, m marks) []sighting {
	if m.has(controllerTopic) {
		if found := controllerFailure(line); found != nil {
			return found
		}
	}
	if m.has(mirrorTopic | manifestTopic) {
		if found := staticPodFailure(line); found != nil {
			return found
		}
	}
	if m.has(sandboxTopic | reasonTopic) {
		if found := p.sandboxFailure(line, m); found != nil {
			return found
		}
	}
	switch {
	case m.has(webhookTopic):
		return webhookFailure(line)
	case m.has(etcdTopic):
		return p.trace.slowWrites(line)
	case m.has(rbacTopic):
		return p.missingRBAC(line)
	}
	return nil
}

// classified starts a sighting of a problem whose cause its error text shows.
func classified(problem finding.Problem, family cause.Family, text string) sighting {
	return caused(problem, cause.Classify(family, text), text)
}

func caused(problem finding.Problem, why finding.Cause, text string) sighting {
	s := sighting{problem: problem, cause: why, text: text}
	if entry, _ := collector.Catalogue.Find(problem).Cause(s.cause); entry.UsualAtStartup {
		s.harmless = usualAtStartup
	}
	return s
}

const usualAtStartup = "This is usual at start-up. It matters only if it goes on for more than a few minutes."

// talosctlPrefix returns the node that talosctl put before a line.
func talosctlPrefix(line []byte) string {
	word, rest, found := bytes.Cut(bytes.TrimLeft(line[:min(len(line), maxName+32)], " "), []byte(": "))
	if !found || bytes.IndexByte(word, ' ') >= 0 {
		return ""
	}
	first := string(word)
	if first == "user" || first == "kern" {
		return ""
	}
	if addr, err := netip.ParseAddr(first); err == nil && addr.Zone() == "" {
		return first
	}
	if isName(first) && (hasPrefix(rest, "user: ") || hasPrefix(rest, `{"ts":`) || fits(rest, "0000-00-00T")) {
		return first
	}
	return ""
}

// journalHost returns the host that journald put before a line of the kubelet.
func journalHost(line string) string {
	before, _, found := strings.Cut(line[:min(len(line), maxName+64)], " kubelet[")
	if host := before[strings.LastIndexByte(before, ' ')+1:]; found && isName(host) {
		return host
	}
	return ""
}

const maxName = 253

// isName reports whether text could name a node or a pod.
func isName(text string) bool {
	return text != "" && len(text) <= maxName && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '.' && r != '_'
	})
}

// nameOrNone keeps free text out of labels and fixes.
func nameOrNone(text string) string {
	if isName(text) {
		return text
	}
	return ""
}
