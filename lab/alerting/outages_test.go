package alerting

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// TestOutages has a target label called node, as many scrape configurations give.
func TestOutages(t *testing.T) {
	t.Parallel()
	l := startLab(t, Options{TargetNode: "scraper"})
	l.play(t, nil, [][]incident{
		{{noAPIServer, "TalosAPIServerNoneReady", "pager", []string{"Addresses: 127."}, 3 * time.Minute}},
		{{noCNI, "TalosSandboxesFailingOnMostNodes", "pager", []string{"Nodes: w1 w2.", "Root cause: cni_agent_down"}, 3 * time.Minute}},
		{
			{l.afterRestart(l.flapping(t, scenario.AgentDown, 45*time.Second, 70*time.Second)), "TalosCNIAgentDown", "tickets", []string{"flannel agent on w1"}, 10 * time.Minute},
			{l.flapping(t, scenario.SchedulerCrashLoop, 45*time.Second, 70*time.Second), "TalosStaticPodNotRunning", "tickets", []string{"kube-scheduler"}, 10 * time.Minute},
			{l.flapping(t, scenario.NodeNotReady, 20*time.Second, 2*time.Minute), "TalosNodeNotReady", "tickets", []string{"w2"}, 10 * time.Minute},
			{noCoreDNS, "TalosCoreDNSDown", "pager", []string{"k8s-app=kube-dns"}, 3 * time.Minute},
		},
	})

	t.Run("a renamed cluster is not absent", func(t *testing.T) {
		must(t, l.stack.Rename("other"))
		l.awaitTrue(t, `count_over_time(talos_health:renamed{cluster="lab"}[10m]) > 3 unless on () ALERTS`)
	})
	t.Run("the exporter crash-loops", func(t *testing.T) {
		for range 3 {
			must(t, l.exporter.Close())
			l.awaitTrue(t, `up{cluster="other"} == 0`)
			var err error
			l.exporter, err = exporter.Start(t.Context(), l.exporter.Options)
			must(t, err)
			l.awaitTrue(t, `up{cluster="other"} == 1`)
		}
		l.await(t, []incident{{alert: "TalosHealthExporterCrashLooping"}}, "firing")
	})
}

// afterRestart has the exporter forget the earlier rounds, which it would count as the same fault coming back.
func (l *lab) afterRestart(s scenario.Scenario) scenario.Scenario {
	inject := s.Inject
	s.Inject = func(ctx context.Context, c *cluster.Cluster) (err error) {
		if err = l.exporter.Close(); err != nil {
			return err
		}
		if l.exporter, err = exporter.Start(ctx, l.exporter.Options); err != nil {
			return err
		}
		if _, err = l.exporter.Wait(ctx, exporter.Want{}); err != nil {
			return err
		}
		return inject(ctx, c)
	}
	return s
}

// flapping has the fault last that long in each period, until it is fixed.
func (l *lab) flapping(t *testing.T, s scenario.Scenario, lasts, period time.Duration) scenario.Scenario {
	var running sync.WaitGroup
	stop, end := context.WithCancel(t.Context())
	t.Cleanup(running.Wait)
	pause := func(d time.Duration) {
		select {
		case <-stop.Done():
		case <-time.After(max(l.speed.Of(d), 2*time.Second)):
		}
	}
	return scenario.Scenario{
		Name: s.Name + ", on and off",
		Inject: func(ctx context.Context, c *cluster.Cluster) error {
			running.Go(func() {
				for stop.Err() == nil {
					err := s.Inject(ctx, c)
					pause(lasts)
					if err = errors.Join(err, s.Fix(ctx, c)); err != nil && ctx.Err() == nil {
						t.Error(err)
					}
					pause(period - lasts)
				}
			})
			return nil
		},
		Fix: func(context.Context, *cluster.Cluster) error {
			end()
			running.Wait()
			return nil
		},
	}
}

// switched makes a fault of what can be broken and fixed by one function.
func switched(name string, set func(ctx context.Context, c *cluster.Cluster, broken bool) error) scenario.Scenario {
	return scenario.Scenario{
		Name:   name,
		Inject: func(ctx context.Context, c *cluster.Cluster) error { return set(ctx, c, true) },
		Fix:    func(ctx context.Context, c *cluster.Cluster) error { return set(ctx, c, false) },
	}
}

var noAPIServer = switched("no API server answers", func(ctx context.Context, c *cluster.Cluster, broken bool) error {
	if broken {
		c.APIServer.Process().Kill()
		return nil
	}
	return c.APIServer.Start(ctx)
})

var noCNI = switched("the CNI is dead on every node", func(ctx context.Context, c *cluster.Cluster, broken bool) (err error) {
	for _, n := range c.Nodes() {
		err = errors.Join(err, n.SetDaemonCrashing(ctx, "kube-flannel", broken))
		if !broken {
			err = errors.Join(err, n.FreeStuckPods(ctx))
		} else if !n.ControlPlane {
			err = errors.Join(err, n.AddStuckPod(ctx, cluster.StuckPod{Plugin: "flannel", Failure: "open /run/flannel/subnet.env: no such file or directory"}))
		}
	}
	return err
})

var noCoreDNS = switched("no CoreDNS pod is ready", func(ctx context.Context, c *cluster.Cluster, broken bool) error {
	pods := c.Client.CoreV1().Pods(metav1.NamespaceSystem)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	if err != nil {
		return err
	}
	for _, pod := range list.Items {
		for i, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady {
				pod.Status.Conditions[i].Status = map[bool]corev1.ConditionStatus{true: corev1.ConditionFalse, false: corev1.ConditionTrue}[broken]
			}
		}
		if _, err := pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
})
