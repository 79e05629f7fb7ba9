package e2e

import (
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

func TestFullEtcdWithoutTalos(t *testing.T) {
	t.Parallel()
	c, err := cluster.Start(t.Context(), cluster.KubeadmShape)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	e := serve(t, c.Exporter)
	full := exporter.Want{
		Findings: []finding.Labels{{Problem: "etcd_alarm", Severity: finding.Critical, Cause: cause.EtcdNoSpace}},
		Allowed:  append([]finding.Labels{{Problem: "etcd_slow"}}, scenario.NoSpace.Want.Allowed...),
	}
	must(t, c.Etcd.Fill(t.Context()))
	await(t, e, full)
	if result := check(t, c.Exporter, 1); !strings.Contains(result.Stdout, "(etcd_alarm)") {
		t.Errorf("one look should show it too: %s", result)
	}

	must(t, c.Etcd.Reclaim(t.Context()))
	await(t, e, exporter.Want{Allowed: []finding.Labels{{Problem: "etcd_slow"}, {Problem: "etcd_writes_failing"}}})
}
