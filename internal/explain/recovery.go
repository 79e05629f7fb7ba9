package explain

import (
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// recoveries are the lines which show that a passing failure is over.
var recoveries = []struct {
	phrase string
	ends   []finding.Cause
}{
	{"peer became active", []finding.Cause{cause.EtcdPeerUnreachable}},
	{"adjusting time (", []finding.Cause{cause.NTPUnreachable, cause.NTPLookupFailed, cause.NTSFailed}},
}

const hasRecovered = "A later line shows that it has recovered."

// recovered has, for a cause that has not been seen since, the node that got over it.
type recovered map[finding.Cause]string

func (p *parser) recovery(r cause.Record) bool {
	for _, known := range recoveries {
		if strings.Contains(r.Text, known.phrase) {
			for _, why := range known.ends {
				p.recovered[why] = strings.Clone(r.Node)
			}
			return true
		}
	}
	return false
}

// covers reports whether all that a tally holds is over.
func (r recovered) covers(why finding.Cause, t *tally) bool {
	node, found := r[why]
	return found && t.nodes.String() == node
}
