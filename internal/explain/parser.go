package explain

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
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

	// about is the component that the last command, or the input's name, is about.
	about component
	// lead is an error whose reasons follow on lines of their own.
	lead      cause.Record
	resource  resource
	services  services
	health    health
	matches   matches
	elections elections
	// members are the IDs of etcd's members, by node.
	members map[string]string
	// exited has, by pod, the row of a container that has exited, or "" if one runs.
	exited map[string]string
	// recognised counts the lines that have shown a cause or a state.
	recognised int
	// isGuessing is set while lines are read as one that was wrapped.
	isGuessing bool

	*gathered
}

// gathered is what the parsers of all inputs learn besides sightings.
type gathered struct {
	telling     tellingLines
	limitRanges names
	recovered   recovered
	// sawStart is set by a sign that a node or a service has just started.
	sawStart bool
}

func newParser(name string, all *gathered, report func(sighting)) *parser {
	return &parser{
		report: report, gathered: all, about: componentNamed(name), matches: matches{}, members: map[string]string{}, exited: map[string]string{},
		services: services{unwell: map[serviceKey]*serviceState{}}, health: health{failing: map[string]string{}, watched: map[string]string{}},
	}
}

// end reports what waited for the end of the input.
func (p *parser) end() {
	p.endObject()
	p.endList()
	p.reportHealth()
	p.reportWatched()
	p.reportUpdate()
	p.reportElections()
	p.reportExited()
	p.reportServices()
}

func (p *parser) entry(e entry) {
	if p.field(e.text) {
		// The keys below a long line look like the rest of it.
		for _, line := range e.lines {
			p.property(string(line[:min(len(line), maxRow)]))
		}
		return
	}
	p.endObject()
	if e.marks.has(eventsTopic) {
		p.compactJSON(string(e.text))
		return
	}
	var found []sighting
	if e.marks.topics == 0 {
		p.described.read(e.text)
	} else if found = p.read(e.text, e.marks); e.otherReading != nil {
		found = clearer(found, p.read(e.otherReading, e.marks))
	}
	for _, s := range found {
		p.report(s)
	}
	if found == nil && e.marks.has(noticeTopic) && p.notice(cause.ParseRecord(string(e.text))) {
		return
	}
	if found == nil {
		p.unmarked(e)
	} else if len(e.lines) == 1 {
		for piece := range entriesOf(e.text) {
			if len(piece) < len(e.text) && findMarks(piece).topics == 0 {
				p.line(string(piece))
			}
		}
	}
}

// unmarked reads an entry line by line, since most that look wrapped are not,
// and as a whole only if that shows nothing.
func (p *parser) unmarked(e entry) {
	if e.otherReading != nil && (isTeardown(string(e.text)) || isTeardown(string(e.otherReading))) {
		return
	}
	before := p.recognised
	for _, line := range e.lines {
		for piece := range entriesOf(line) {
			p.line(string(piece))
		}
	}
	p.isGuessing = true
	for _, reading := range [][]byte{e.text, e.otherReading} {
		if e.otherReading != nil && p.recognised == before && p.lead.Text == "" {
			p.line(string(reading))
		}
	}
	p.isGuessing = false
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
			if s.problem == staticpod.MirrorPodMissing.ID && s.node != "" {
				s.subject = strings.TrimSuffix(s.subject, "-"+s.node)
			}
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
	if isName(first) && (hasPrefix(rest, "user: ") || hasPrefix(rest, `{"ts":`) || cause.Fits(rest, "0000-00-00T")) {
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
