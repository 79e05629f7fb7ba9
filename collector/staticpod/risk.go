package staticpod

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var riskCheck = &check.Check{
	Collector: "mirror_pod",
	Needs:     []state.Input{state.Nodes, state.MirrorPods, state.Policies},
	Wants:     []state.Input{state.Webhooks, state.Kubeadm, state.StaticPods, state.Manifests},
	Uses:      []state.Input{state.Services, state.Machines},
	Gauges:    []*metric.Desc{mirrorPodAtRisk},
	Problems:  []*check.Problem{MirrorPodAtRisk},
	Judge:     judgeRisk,

	Alerts: []check.Alert{{
		Name:        "TalosMirrorPodAtRisk",
		Summary:     "A mirror pod would be refused if it were created again.",
		Description: "The mirror of static pod {object_namespace}/{static_pod} would be refused at the next upgrade or change.",
		Labels:      []check.Label{check.ByNamespace, check.BySubject("static_pod")},
		For:         2 * time.Minute,
		MutedBy:     check.ColdStart,
		ExplainedBy: []check.Explanation{{Alert: "TalosMirrorPodMissing", AnyNode: true}},
		Guide: check.Guide{
			Meaning: "The mirror pod exists, but admission would refuse it today. Admission looks at a pod only when it is created, so a policy added since then shows no effect until the next upgrade or change of that pod.",
			Names:   mirrorNames,
			Fix:     "This can wait for working hours, but not past the next upgrade. Do not delete the mirror pod to try it out.",
			Proof:   finding.Step{Say: "No finding says that a mirror pod would be refused.", Run: "talos-health-exporter check"},
		},
	}},
}

var mirrorPodAtRisk = metric.Gauge("mirror_pod_at_risk", "Whether admission would, or might, refuse a new mirror pod for a static pod that should run.", staticPodLabels...)

var MirrorPodAtRisk = &check.Problem{
	ID:       "mirror_pod_at_risk",
	Predicts: true,
	Title:    "A mirror pod would be refused if it were created again",
	Impact:   "Nothing is wrong yet. At the next upgrade or change of that pod, it vanishes from Kubernetes and the upgrade stalls.",
	Steps:    []finding.Step{{Say: "Change or remove the culprit before the next upgrade."}},
	Family:   cause.MirrorMessage,
}

// judgeRisk warns only of a mirror that is still there.
func judgeRisk(c *state.Cluster, r *check.Result) {
	predictor := newPredictor(c)
	for _, pod := range mirroredPods(c, r) {
		if pod.Orphaned {
			continue
		}
		p := predictor.predict(pod)
		if refused := len(p.Refusals) > 0; refused || p.complete {
			r.SetBool(mirrorPodAtRisk, refused, series(pod)...)
		}
		if pod.Mirror == nil {
			continue
		}
		for _, refusal := range p.Refusals {
			blameCulprit(r.Report(MirrorPodAtRisk, about(pod, refusal.Cause), pod.Target(), check.NoStart, describeRefusal(refusal)), refusal, pod)
		}
	}
}
