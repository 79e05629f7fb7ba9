package alerting

import (
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

func TestVMAlert(t *testing.T) {
	if !*realWaits {
		t.Skip("VictoriaMetrics is slow to find a new series at any speed, so this needs -real-waits")
	}
	t.Parallel()
	l := startLab(t, Options{VMAlert: true})
	round := []incident{{scenario.RBACDeleted, "TalosRBACObjectMissing", "tickets", []string{"Cause: not_found.\nNext: "}, 0}}
	must(t, l.cluster.Node("w1").Cordon(t.Context(), true))
	l.awaitTrue(t, `talos_health:mute{reason="maintenance", node="w1", region="north"}`)
	must(t, scenario.Flannel.Inject(t.Context(), l.cluster))
	must(t, round[0].Inject(t.Context(), l.cluster))
	round[0].check(t, l.await(t, round, "firing")[round[0].alert])

	must(t, l.exporter.Close())
	l.awaitTrue(t, `count_over_time(talos_health:held{alertstate="firing"}[10m]) > 15`)
	var err error
	l.exporter, err = exporter.Start(t.Context(), l.exporter.Options)
	must(t, err)
	l.awaitTrue(t, `talos_health:alert unless on () talos_health:held`)
	if got := l.stack.Notifications(); len(got) != 1 {
		t.Errorf("got %v, want one alert that has not ended", got)
	}
	must(t, round[0].Fix(t.Context(), l.cluster))
	l.await(t, round, "resolved")
	l.expectNoErrors(t)
}
