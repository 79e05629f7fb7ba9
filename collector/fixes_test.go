package collector

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// eachFix gives every fix in the catalogue, and each alert's command, for no version in particular.
func eachFix(judge func(name, fix string)) {
	for _, problem := range Catalogue {
		for _, entry := range append(problem.AllCauses(), finding.NoEvidence) {
			judge(string(problem.ID)+"/"+string(entry.Cause), problem.Fix(entry.Cause, finding.Target{}))
		}
	}
	for _, c := range Checks {
		for _, alert := range c.Alerts {
			judge(alert.Name, alert.Next)
		}
	}
}

func TestEveryCommandCarriesTheContext(t *testing.T) {
	access := finding.Access{KubeContext: "other", TalosContext: "other"}
	mention := regexp.MustCompile(`\b(?:kubectl|talosctl|helm) (\S+(?: --insecure)?)`)
	// The rest need no context, or follow the program's name in a sentence.
	harmless := []string{"--context", "--kube-context", "apply-config --insecure", "gen", "validate", "of", "--talosconfig,"}
	eachFix(func(name, fix string) {
		for _, found := range mention.FindAllStringSubmatch(access.Aim(fix), -1) {
			if !slices.Contains(harmless, found[1]) {
				t.Errorf("%s acts on the current context: %s", name, found[0])
			}
		}
	})
}

func TestNoFixLeadsIntoARefusalByOmni(t *testing.T) {
	refused := regexp.MustCompile(`remove-member|talosctl (-n \S+ )?(bootstrap|reset|upgrade|rollback|config new|get machineconfig|apply-config)|(?i:reset\b.*EPHEMERAL)`)
	eachFix(func(name, fix string) {
		fix = finding.Access{Omni: true}.Aim(fix)
		for line := range strings.Lines(fix) {
			if refused.MatchString(line) && (line[0] != '#' || !strings.Contains(fix, "\n# Omni ")) {
				t.Errorf("%s: %s", name, line)
			}
		}
	})
}

func TestEveryFieldThatHasMovedIsKnown(t *testing.T) {
	stayed := []string{"cluster.etcd", "cluster.token", "cluster.externalCloudProvider", "machine.certSANs", "machine.token", "machine.ca"}
	eachFix(func(name, fix string) {
		for _, field := range finding.ConfigFields(strings.ReplaceAll(fix, "\n", " ")) {
			moved := finding.DocumentFor(field)
			if moved == "" && !slices.ContainsFunc(stayed, func(prefix string) bool { return strings.HasPrefix(field, prefix) }) || !strings.Contains(fix, moved) {
				t.Errorf("%s names %s, and not what Talos 1.14 has for it", name, field)
			}
		}
	})
}

func TestAResetOfEphemeralAllowsForOtherPartitions(t *testing.T) {
	reset := regexp.MustCompile(`(?i:reset\b.*EPHEMERAL)`)
	eachFix(func(name, fix string) {
		aboutEphemeral := strings.HasSuffix(name, "/volume_not_grown")
		if reset.MatchString(fix) && !aboutEphemeral && !strings.Contains(fix, "can be a partition of its own") {
			t.Errorf("%s:\n%s", name, fix)
		}
	})
}

func TestUpgradeK8sComesWithItsWarning(t *testing.T) {
	eachFix(func(name, fix string) {
		if regexp.MustCompile(`talosctl.* upgrade-k8s`).MatchString(fix) && !strings.Contains(fix, "--kubelet-image") {
			t.Errorf("%s:\n%s", name, fix)
		}
	})
}
