package report

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// briefEvidence is how many lines of its own a root cause gets.
const briefEvidence = 3

// Brief is one root cause, in parts of which a message takes as many as fit.
type Brief struct {
	// Facts are labelled lines: what, where, why and who is to blame.
	Facts, Evidence []string
	// FixNode is set if the fixes of the other nodes differ.
	Fix, FixNode string
}

// Briefs follows findings, as the checks gave them, to their root causes.
func Briefs(findings []*finding.Finding) []Brief {
	var chains []finding.Finding
	seen := map[*finding.Finding]bool{}
	for _, f := range findings {
		for ; f != nil && !seen[f]; f = f.Root {
			seen[f], chains = true, append(chains, *f)
		}
	}
	entries, _ := incidents(collector.Catalogue.Merge(chains))
	briefs := make([]Brief, len(entries))
	for i, e := range entries {
		facts := []string{"Root cause: " + e.Title() + " (" + string(e.Problem) + ")"}
		for _, d := range e.Details(time.Time{}) {
			facts = append(facts, d.Label+": "+d.Text)
		}
		for _, effect := range e.Effects() {
			facts = append(facts, "Led to: "+effect)
		}
		evidence := slices.Clone(firstOf(e.Evidence(), briefEvidence).Shown)
		// The error that users see is often that of a consequence.
		if len(e.effects) > 0 {
			evidence = append(evidence, firstOf(e.effects[0].Evidence, 1).Shown...)
		}
		briefs[i] = Brief{Facts: facts, Evidence: evidence, Fix: e.Fix(), FixNode: e.FixNode()}
	}
	return briefs
}

// Delivery is how sending to one receiver is going.
type Delivery struct {
	Receiver string
	// Succeeded is zero until a request has. Problem is why the last one did not.
	Succeeded time.Time
	Problem   string
	Waiting   int
}
