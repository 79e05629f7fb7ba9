package e2e

import (
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// TestScenarios holds exporters that were running before each fault to its
// findings and then, as every borrower of a lab does, to none.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenario.All {
		if s.Counted {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			l := borrow(t)
			// The talosconfig still lists the address of the machine that has gone.
			l.spent = s.Name == scenario.NodeReplaced.Name
			l.do(t, s.Inject)

			e := l.exporter
			if s.FreshExporter {
				e = serve(t, l.Exporter)
			}
			report := awaitSteady(t, e, s.Want)
			for _, f := range report.Findings {
				t.Log(exporter.Describe(f.Labels))
				if len(f.Evidence) == 0 || f.Fix == "" {
					t.Errorf("%s lacks evidence or a fix: %+v", f.Problem, f)
				}
			}
			lint(t, e)
			if s.WithoutTalos != nil {
				await(t, l.withoutTalos, *s.WithoutTalos)
			}
			l.do(t, s.Fix)
			await(t, e, healthy)
		})
	}
}

// TestCountedScenarios has an exporter of its own, since a lab's read no counters.
func TestCountedScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenario.All {
		if !s.Counted {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			l := borrow(t)
			e := serve(t, exporter.Options{Kubeconfig: l.Exporter.Kubeconfig})
			l.do(t, s.Inject)
			await(t, e, s.Want)
			l.do(t, s.Fix)
			await(t, e, exporter.Want{Allowed: s.Want.Allowed})
		})
	}
}

// TestStartedAfterTheFault shows that no finding depends on having seen the
// cluster healthy, so that a restart changes nothing and replicas agree.
func TestStartedAfterTheFault(t *testing.T) {
	t.Parallel()
	for _, faults := range [][]scenario.Scenario{
		{scenario.LimitRange, scenario.Flannel, scenario.RBACDeleted, scenario.InvalidStaticPod},
		{scenario.EtcdMemberDown, scenario.InstanceDown, scenario.TimeNotSynced, scenario.OrphanedMirror},
	} {
		t.Run(faults[0].Name+"-and-others", func(t *testing.T) {
			l := borrow(t)
			var want, withoutTalos exporter.Want
			for _, s := range faults {
				l.do(t, s.Inject)
				want = want.And(s.Want)
				if s.WithoutTalos != nil {
					withoutTalos = withoutTalos.And(*s.WithoutTalos)
				}
			}
			awaitSteady(t, serve(t, l.Exporter), want)
			await(t, serve(t, l.Exporter.WithoutTalos()), withoutTalos)
			for _, s := range faults {
				l.do(t, s.Fix)
			}
		})
	}
}
