package explain

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// object holds the fields read so far of an event, or of a log entry, that is
// spread over lines as JSON or YAML. Pastes start and stop anywhere, so fields
// are read one by one and no document has to be valid.
type object struct {
	message, err         string
	namespace, pod, node string
	since, last          string
	// inPod is set among the fields of the pod that the object is about.
	inPod bool
}

// yamlKeys are those that events have. An error has colons too, so a line with
// any other word before its colon may be the rest of a wrapped one.
var yamlKeys = func() map[string]bool {
	keys := map[string]bool{}
	for key := range strings.FieldsSeq(`action apiVersion count creationTimestamp deprecatedCount deprecatedFirstTimestamp
		deprecatedLastTimestamp deprecatedSource component eventTime fieldPath firstTimestamp host involvedObject items kind
		lastTimestamp message metadata name namespace note reason regarding reportingComponent reportingController
		reportingInstance resourceVersion source status type uid`) {
		keys[key] = true
	}
	return keys
}()

// cutField splits a line of indented JSON, or of an event in YAML.
func cutField(line []byte) (key, value []byte, found bool) {
	const longestKey = 64
	text := bytes.TrimLeft(line, " \t")
	colon := bytes.IndexByte(text[:min(len(text), longestKey)], ':')
	if colon < 1 || (colon+1 < len(text) && text[colon+1] != ' ') {
		return nil, nil, false
	}
	key, value = bytes.TrimPrefix(text[:colon], []byte("- ")), bytes.TrimSpace(text[colon+1:])
	if len(key) > 2 && key[0] == '"' && key[len(key)-1] == '"' && len(line)-len(text) > 1 {
		return key[1 : len(key)-1], value, true
	}
	return key, value, yamlKeys[string(key)]
}

// field takes a line that is part of an object, and reports whether it was.
func (p *parser) field(line []byte) bool {
	key, value, found := cutField(line)
	if !found {
		// The end of a nested object is not the end of the event.
		return hasPrefix(line, "  ") && len(bytes.Trim(line, " {}[],")) == 0
	}
	text := strings.TrimSuffix(string(value), ",")
	if strings.HasPrefix(text, `"`) {
		text = cause.Unquote(text)
	} else if quoted, found := strings.CutPrefix(text, "'"); found {
		text = strings.ReplaceAll(strings.TrimSuffix(quoted, "'"), "''", "'")
	}
	p.set(string(key), text)
	return true
}

// compactJSON reads events that are all on one line. Inside a string every
// quote is escaped, so a plain quote and a colon always end a key.
func (p *parser) compactJSON(line string) {
	for {
		before, rest, found := strings.Cut(line, `":`)
		if !found {
			return
		}
		line = strings.TrimPrefix(rest, " ")
		key, value := before[strings.LastIndexByte(before, '"')+1:], ""
		if strings.HasPrefix(line, `"`) {
			value = cause.Unquote(line)
		}
		p.set(key, value)
	}
}

func (p *parser) set(key, value string) {
	o := &p.object
	switch key {
	case "message", "note", "msg":
		if o.message != "" {
			p.endObject()
		}
		o.message, o.inPod = value, false
	case "err", "error":
		o.err = value
	case "involvedObject", "regarding", "pod":
		o.inPod = true
	case "metadata", "source", "deprecatedSource", "related", "node":
		o.inPod = false
	case "name":
		if o.inPod {
			o.pod = nameOrNone(value)
		}
	case "namespace":
		if o.inPod {
			o.namespace = nameOrNone(value)
		}
	case "host":
		o.node = nameOrNone(value)
	case "firstTimestamp", "deprecatedFirstTimestamp":
		o.since = value
	case "lastTimestamp", "deprecatedLastTimestamp":
		o.last = value
	case "type":
		// Both kubectl and the API server write it after all of the above.
		p.endObject()
	}
}

func (p *parser) endObject() {
	o := p.object
	p.object = object{}
	line := o.message
	if o.err != "" {
		line += ` err="` + strings.ReplaceAll(o.err, `"`, `\"`) + `"`
	}
	if line == "" {
		return
	}
	m := findMarks([]byte(line))
	found := p.message(line, m)
	if found == nil && (!m.has(noticeTopic) || !p.notice(cause.ParseRecord(line))) {
		p.line(line)
	}
	for _, s := range found {
		s.time, s.until = cause.FindTime(o.since), cause.FindTime(o.last)
		switch s.problem {
		case network.SandboxFailing.ID:
			s.namespace, s.name, s.node = cmp.Or(o.namespace, s.namespace), cmp.Or(o.pod, s.name), o.node
		case staticpod.MirrorPodMissing.ID:
			s.namespace, s.name = cmp.Or(o.namespace, s.namespace), cmp.Or(o.pod, s.name)
			s.subject, s.node = staticPodOf(s.name), nodeOfMirror(s.name)
		}
		p.report(s)
	}
}
