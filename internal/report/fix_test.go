package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var (
	nextCommand = regexp.MustCompile(` (&&|\|\|?|;) `)
	onlyReads   = regexp.MustCompile(`^(ssh ADDRESS '?(sudo )?)?(` +
		`(xargs -r -n 1 )?kubectl( -n \S+)? (get|describe|logs) |` +
		`talosctl( -[ne] \S+)* (get |logs |read |list |dmesg|services|service \S+$|etcd (members|status|alarm list)|containers|processes|cgroups|mounts|netstat|usage|time|version|image list|config info)|` +
		`(grep|head|tail|sort|cat|ls|df|du|ps|ss|dmesg|journalctl|openssl (s_client|x509)|crictl (ps|logs|pods|info|images)|ip -brief|swapon --show|kubeadm certs check-expiration|talos-health-exporter check)\b)`)
)

// A comment may warn, so a command that changes something must never overtake it.
func TestOnlyACommandThatReadsGoesAheadOfItsComment(t *testing.T) {
	var moved int
	for _, problem := range collector.Catalogue {
		for _, entry := range append(problem.AllCauses(), finding.NoEvidence) {
			for _, platform := range []finding.Platform{finding.Talos, finding.NotTalos} {
				written := problem.Fix(entry.Cause, finding.Target{Platform: platform})
				shown := resultOf(finding.Finding{Fix: written}).Findings[0].Fix
				if shown == written {
					continue
				}
				moved++
				line, _, _ := strings.Cut(shown, "\n")
				for _, command := range nextCommand.Split(line, -1) {
					if !onlyReads.MatchString(command) {
						t.Errorf("%s/%s leads with %q, which is not known to only read", problem.ID, entry.Cause, command)
					}
				}
			}
		}
	}
	if moved == 0 {
		t.Error("no fix leads with its command")
	}
}
