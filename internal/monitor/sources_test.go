package monitor

import (
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestClusterName(t *testing.T) {
	named, unread := &state.Talos{ClusterName: "attic", Context: "reader"}, &state.Talos{Context: "reader"}
	for want, got := range map[string]string{
		"given":       (&Options{ClusterName: "given", KubeContext: "admin@attic"}).clusterName(named),
		"attic":       (&Options{KubeContext: "admin@attic"}).clusterName(named),
		"admin@attic": (&Options{KubeContext: "admin@attic"}).clusterName(unread),
		"reader":      (&Options{}).clusterName(unread),
		"":            (&Options{}).clusterName(nil),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
