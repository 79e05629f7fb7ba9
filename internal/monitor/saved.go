package monitor

import (
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// JudgeSaved is Settled for a support bundle or a dump. Whatever that cannot tell
// is skipped, since no second look would.
func JudgeSaved(saved *bundle.Snapshot, checks []*check.Check, cfg *config.Config) *check.Report {
	// One log can point to another.
	const rounds = 4
	var report *check.Report
	for range rounds {
		cluster := state.Join(saved.Time, saved.Kube, saved.Talos, cfg)
		cluster.Saved = true
		report = check.Run(cluster, checks)
		if !saved.Request(logRequests(report), podLogRequests(report)) {
			break
		}
	}
	report.Cluster, report.Time = saved.Cluster, saved.Time

	panicked := map[string]bool{}
	for _, result := range report.Results {
		panicked[result.Check.Collector] = panicked[result.Check.Collector] || result.Panic != ""
	}
	reasons := strings.NewReplacer(check.NoKubernetes, "the bundle has no Kubernetes objects", check.NoTalos, "nothing of Talos was saved")
	for i, entry := range report.Unchecked {
		report.Unchecked[i].Reason, report.Unchecked[i].Skipped = reasons.Replace(entry.Reason), entry.Skipped || !panicked[entry.Collector]
	}
	return report
}
