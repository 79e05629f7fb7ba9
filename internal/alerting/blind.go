package alerting

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// One lost API blinds many collectors, so this is one alert.
var collectorBlind = NewDefinition(check.Alert{
	Name:        "TalosHealthCollectorBlind",
	Summary:     "The exporter cannot look at part of the cluster.",
	Description: "No replica of talos-health-exporter can make all of its checks.",
	Lists:       check.BySubject("Collectors"),
	For:         10 * time.Minute,
	MutedBy:     check.ColdStart,
	Probed:      true,
	Guide: check.Guide{
		Meaning: "Each replica has a collector that cannot read an input. The alert lists the collectors, and `talos_health_source_fresh` the inputs.",
		Impact:  "Faults in those subjects go unnoticed, and alerts that were firing end after an hour.",
		Diagnosis: []finding.Step{
			{Say: "Its log gives the reason, as does the status page.", Run: "kubectl -n {namespace} logs -l app.kubernetes.io/name=talos-health-exporter --tail 50"},
			{Say: "With your own credentials, this tells a fault of the cluster from one of the exporter.", Run: CheckCommand},
		},
		Names: "NAMESPACE is the exporter's.",
		Fix:   "For `forbidden`, give the exporter's role what the reason names. For an expired or refused certificate, replace the credential. For a timeout, open TCP port 6443 or 50000 from the exporter to the control plane. Turn off a collector that cannot work here with `--no-collector.<name>`.",
		Proof: finding.Step{Say: "With the credentials of the exporter, this leaves nothing unchecked.", Run: CheckCommand},
	},
})

// talosBlindness marks, in place of a problem, blindness that comes of Talos.
const talosBlindness finding.Problem = "talos"

// blindness stands in for the findings of collectorBlind.
func blindness(c *state.Cluster, report *check.Report) (blind []*finding.Finding) {
	for _, result := range report.Results {
		if !result.Blind {
			continue
		}
		f := &finding.Finding{Labels: finding.Labels{Subject: result.Check.Collector}}
		if c.Talos != nil && !c.Talos.Fresh() {
			f.Problem = talosBlindness
		}
		blind = append(blind, f)
	}
	return blind
}

// mutedBy adds that, with no API server ready, only the loss of Talos is news.
func (d *Definition) mutedBy(f *finding.Finding) check.Mute {
	if d == collectorBlind && f.Problem != talosBlindness {
		return d.MutedBy | check.APIOutage
	}
	return d.MutedBy
}
