package alerting

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

var realWaits = flag.Bool("real-waits", false, "run TestIncidents, TestOutages and TestVMAlert with the shipped waits and intervals, which takes over 20 minutes, and print the times to page")

// incident is a fault, and the one notification that it should give.
type incident struct {
	scenario.Scenario
	alert, receiver string
	// says is what the description must hold.
	says []string
	// within, if set, is how soon it must fire with the shipped waits.
	within time.Duration
}

// rounds lists the incidents. Those of one round are played at once.
func rounds() [][]incident {
	// Failed calls take several samples to show, which a busy machine cannot
	// speed up as much as the rules.
	failsOpen := scenario.WebhookWithoutEndpoint
	if *realWaits {
		failsOpen = scenario.WebhookFailingOpen
	}
	return [][]incident{
		{
			{scenario.LimitRange, "TalosMirrorPodMissing", "tickets", []string{"kube-apiserver on cp1", "limit_range", "culprit LimitRange/kube-system/memory-defaults", "Next: kubectl -n kube-system describe LimitRange memory-defaults"}, 3 * time.Minute},
			{scenario.Flannel, "TalosSandboxFailing", "tickets", []string{"on w1", "flannel_subnet_env_missing", "culprit DaemonSet/kube-system/kube-flannel"}, 3 * time.Minute},
			{scenario.RBACDeleted, "TalosRBACObjectMissing", "tickets", []string{"ClusterRole/system:talos-nodes ClusterRoleBinding/system:talos-nodes", "not_found"}, 3 * time.Minute},
			{scenario.WebhookWithoutService, "TalosWebhookFailingClosed", "pager", []string{"policy.example.test", "service_not_found"}, 0},
			{failsOpen, "TalosWebhookFailingOpen", "tickets", []string{".example.test"}, 0},
			{scenario.LeaseNotRenewed, "TalosLeaseNotRenewed", "tickets", []string{"kube-system/kube-scheduler", "holder_silent"}, 0},
			{scenario.InstanceDown, "TalosAPIServerUnhealthy", "tickets", []string{"on cp2"}, 0},
			{scenario.NodeDown, "TalosNodeDown", "tickets", []string{"on w2", "node_down"}, 5 * time.Minute},
		},
		{{scenario.NoSpace, "TalosEtcdAlarm", "pager", []string{"NOSPACE", "etcd_no_space", "Next: talosctl -n 127."}, 0}},
		{{scenario.QuorumLost, "TalosEtcdQuorumLost", "pager", []string{"cp2 cp3", "Next: talosctl -n 127."}, 3 * time.Minute}},
	}
}

type lab struct {
	cluster  *cluster.Cluster
	exporter *exporter.Exporter
	stack    *Stack
	speed    Speed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startLab(t *testing.T, stack Options) *lab {
	t.Helper()
	l := &lab{speed: Fast}
	if *realWaits {
		l.speed = RealTime
	}
	network, err := loopback.NewNetwork()
	must(t, err)
	t.Cleanup(func() { _ = network.Close() })

	l.cluster, err = cluster.Start(t.Context(), cluster.TalosShape)
	must(t, err)
	t.Cleanup(func() { _ = l.cluster.Close() })

	// A busy machine's slow writes are no incident of this test.
	config := filepath.Join(t.TempDir(), "config.yml")
	must(t, os.WriteFile(config, []byte("version: 1\nthresholds: {etcd_slow_write: 15s}\n"), 0o600))
	options := l.cluster.Exporter.With("--config.file=" + config)
	options.Address, options.DefaultIntervals = network.AddrPort(1, 10650).String(), *realWaits
	l.exporter, err = exporter.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { _ = l.exporter.Close() })

	stack.Target, stack.Speed, stack.Notify = options.Address, l.speed, func(n Notification) { t.Log(n) }
	l.stack, err = Start(t.Context(), stack)
	must(t, err)
	t.Cleanup(func() { _ = l.stack.Close() })
	return l
}

func TestIncidents(t *testing.T) {
	t.Parallel()
	l, began := startLab(t, Options{}), time.Now()
	l.play(t, func(round []incident) {
		l.restartPrometheus(t, round)
		l.restartExporter(t, round)
	}, rounds())
	t.Run("every panel has data", func(t *testing.T) {
		for _, panel := range panelQueries(t) {
			if data, err := l.stack.Query(t.Context(), panel.expr, began); err != nil || len(data) == 0 {
				t.Errorf("%s: no data for %s (error: %v)", panel.where, panel.expr, err)
			}
		}
	})
}

// play expects one start and one end for each incident. It calls disturb while those of the first round fire.
func (l *lab) play(t *testing.T, disturb func([]incident), rounds [][]incident) {
	began := time.Now()
	var times []string
	for i, round := range rounds {
		l.awaitNoAlerts(t)
		injected := map[string]time.Time{}
		for _, incident := range round {
			must(t, incident.Inject(t.Context(), l.cluster))
			injected[incident.alert] = time.Now()
		}
		fired := l.await(t, round, "firing")
		if i == 0 && disturb != nil {
			disturb(round)
		}
		fixed := time.Now()
		for _, incident := range slices.Backward(round) {
			must(t, incident.Fix(t.Context(), l.cluster))
		}
		resolved := l.await(t, round, "resolved")

		for _, incident := range round {
			start, end := fired[incident.alert], resolved[incident.alert]
			incident.check(t, start)
			if end.Received.Before(fixed) {
				t.Errorf("%s resolved while its fault lasted", incident.alert)
			}
			toFire := start.StartsAt.Sub(injected[incident.alert])
			if *realWaits && incident.within > 0 && toFire > incident.within {
				t.Errorf("%s took %s to fire, want %s at most", incident.alert, toFire, incident.within)
			}
			times = append(times, fmt.Sprintf("| %s | %s | %s | %s | %s |", incident.Name, incident.alert, toFire.Round(time.Second),
				start.Received.Sub(injected[incident.alert]).Round(time.Second), end.Received.Sub(fixed).Round(time.Second)))
		}
	}
	l.awaitNoAlerts(t)
	if *realWaits {
		t.Logf("\n| Fault | Alert | Fired | Notified | Resolved, after the fix |\n|---|---|---|---|---|\n%s", strings.Join(times, "\n"))
	}

	t.Run("one alert for each fault", func(t *testing.T) {
		if got := len(l.stack.Notifications()); got != 2*len(times) {
			t.Errorf("%d notifications for %d faults, want a start and an end for each", got, len(times))
		}
		// Alertmanager's inhibitions must not be what hid the others.
		fired, err := l.stack.Query(t.Context(), `ALERTS{alertstate="firing"}`, began)
		must(t, err)
		if len(fired) != len(times) {
			t.Errorf("%d alerts fired for %d faults", len(fired), len(times))
			for _, series := range fired {
				t.Log(series.Metric)
			}
		}
	})
	l.expectNoErrors(t)
}

func (l *lab) expectNoErrors(t *testing.T) {
	t.Helper()
	if line := evaluationError.FindString(l.stack.Prometheus.Log()); line != "" {
		t.Error(line)
	}
}

// evaluationError is how Prometheus and vmalert log a rule or a template that fails.
var evaluationError = regexp.MustCompile(`.*(Evaluating rule failed|Expanding alert template failed|failed to execute).*`)

func (i incident) check(t *testing.T, n Notification) {
	t.Helper()
	if n.Receiver != i.receiver || n.Labels["cluster"] != Cluster {
		t.Errorf("%s went to %s with labels %v, want %s and the cluster's name", i.alert, n.Receiver, n.Labels, i.receiver)
	}
	for _, text := range i.says {
		if !strings.Contains(n.Annotations["description"], text) {
			t.Errorf("%s does not say %q:\n%s", i.alert, text, n)
		}
	}
}

// poll is generous: the longest wait is ten minutes, and the machine may be busy.
func (l *lab) poll(t *testing.T, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), l.speed.Of(15*time.Minute)+2*time.Minute)
	defer cancel()
	must(t, process.Poll(ctx, try))
}

// await returns the first notification of that status for each incident.
func (l *lab) await(t *testing.T, round []incident, status string) map[string]Notification {
	t.Helper()
	found := map[string]Notification{}
	l.poll(t, func(context.Context) error {
		received := l.stack.Notifications()
		for _, incident := range round {
			i := slices.IndexFunc(received, func(n Notification) bool { return n.Alert() == incident.alert && n.Status == status })
			if i < 0 {
				return fmt.Errorf("no %s notification for %s", status, incident.alert)
			}
			found[incident.alert] = received[i]
		}
		return nil
	})
	return found
}

// awaitTrue waits until an expression has a result.
func (l *lab) awaitTrue(t *testing.T, expr string) {
	t.Helper()
	l.poll(t, func(ctx context.Context) error { return l.stack.Holds(ctx, expr) })
}

func (l *lab) awaitNoAlerts(t *testing.T) {
	t.Helper()
	l.awaitTrue(t, `min(talos_health_collector_success) == 1 unless count(ALERTS{alertstate="firing"}) unless count(talos_health:mute)`)
}

// restartExporter leaves a gap in the scrapes while these incidents' alerts fire.
func (l *lab) restartExporter(t *testing.T, firing []incident) {
	t.Helper()
	l.awaitTrue(t, `talos_health_alert_judged{alertname="TalosWebhookFailingOpen"} == 1`)
	must(t, l.exporter.Close())
	l.awaitTrue(t, fmt.Sprintf(`up == 0 and on () count(group by (alertname) (talos_health:held)) >= %d`, len(firing)))
	restarted, err := exporter.Start(t.Context(), l.exporter.Options)
	must(t, err)
	l.exporter = restarted
	l.awaitTrue(t, `talos_health_webhook_failing{failure_policy="Ignore"} == 1`)
}

// restartPrometheus expects the alerts back before Alertmanager gives them up, which takes three minutes or more.
func (l *lab) restartPrometheus(t *testing.T, firing []incident) {
	t.Helper()
	must(t, l.stack.RestartPrometheus(t.Context()))
	restarted := time.Now()
	l.awaitTrue(t, fmt.Sprintf(`count(timestamp(ALERTS{alertstate="firing"}) > %d) == %d`, restarted.Unix()+1, len(firing)))
	if took := time.Since(restarted); took > max(l.speed.Of(2*time.Minute), 15*time.Second) {
		t.Errorf("the alerts fired again only after %s", took)
	}
	// Prometheus marks as stale only what it has scraped since it started.
	l.awaitTrue(t, fmt.Sprintf(`up == 1 and timestamp(up) > %d`, restarted.Unix()+1))
}
