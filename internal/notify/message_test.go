package notify

import (
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestCommandsActOnTheWatchedCluster(t *testing.T) {
	cluster := state.Join(time.Now(), nil, &state.Talos{ThroughOmni: true}, config.Default())
	cluster.Access = finding.Access{KubeContext: "other"}
	firing := instances("w1")
	firing[0].Findings[0].Fix = "kubectl get pods\ntalosctl -n a etcd remove-member 1"
	firing[0].Findings[0].Evidence = []string{strings.Repeat("long ", 60)}
	l := ledger{incidents: map[string]*incident{}}
	m := l.update(moment{
		now: time.Now(), report: check.Run(cluster, nil), alerts: &alerting.Status{Instances: firing}, config: config.Default().Notify, speed: 1, active: true,
	})[0]

	const fix = "kubectl --context other get pods\n# talosctl -n a etcd remove-member 1\n# Omni refuses"
	says(t, string(forNtfy(m, at("/topic"), "").body), fix)
	says(t, string(m.apiAlerts()[0].Annotations["fix"]), fix)
	says(t, m.text(200, func(text string) string { return text }), "run: talos-health-exporter check --kube.context other")
}
