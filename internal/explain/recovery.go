package explain

import (
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/volume"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

const hasRecovered = "A later line shows that it has recovered."

// recovered has the node that got over a failure which has not been seen since.
// A key holds only a cause, or only a problem and its subject.
type recovered map[tallyKey]string

// recovery reads a line which shows that a failure is over.
func (p *parser) recovery(r cause.Record) bool {
	var key tallyKey
	switch {
	case strings.Contains(r.Text, "peer became active"):
		key.cause = cause.EtcdPeerUnreachable
	case strings.Contains(r.Text, "adjusting time ("):
		key.problem, key.subject = hostnet.NTPFailing.ID, "time"
	case strings.Contains(r.Text, `-> ready"`):
		key.problem = volume.VolumeNotReady.ID
		key.subject, _ = cause.JSONString(r.Text, "volume")
	case strings.Contains(r.Text, "diagnostic resolved"):
		key.problem, key.subject = node.DiagnosticRaised.ID, diagnostic(r.Text).subject
	default:
		return false
	}
	if len(p.recovered) < MaxFindings && len(key.subject) <= maxName {
		p.recovered[key.detached()] = strings.Clone(r.Node)
	}
	return true
}

func (k tallyKey) recoveries() [2]tallyKey {
	return [2]tallyKey{{cause: k.cause}, {problem: k.problem, subject: k.subject}}
}

func (r recovered) relapse(key tallyKey) {
	for _, recovery := range key.recoveries() {
		delete(r, recovery)
	}
}

// covers reports whether all that a tally holds was brief, and is over.
func (r recovered) covers(key tallyKey, t *tally) bool {
	for _, recovery := range key.recoveries() {
		if name, found := r[recovery]; found && t.nodes.String() == name {
			return !t.hasLasted
		}
	}
	return false
}
