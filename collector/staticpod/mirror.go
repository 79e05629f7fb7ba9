package staticpod

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var mirrorCheck = &check.Check{
	Collector: "mirror_pod",
	Needs:     []state.Input{state.Nodes, state.MirrorPods},
	Wants:     []state.Input{state.Kubeadm, state.StaticPods, state.Services, state.Machines},
	Uses:      []state.Input{state.Policies, state.Webhooks, state.Manifests},
	Gauges:    []*metric.Desc{mirrorPodMismatch, mirrorPodOrphaned},
	Problems:  []*check.Problem{MirrorPodMissing, MirrorPodStale, MirrorPodOrphaned},
	Judge:     judgeMirrors,

	Alerts: []check.Alert{{
		// A refused kubelet tries again within 90 seconds.
		Name:        "TalosMirrorPodMissing",
		Summary:     "A static pod has no current mirror pod.",
		Description: "Static pod {object_namespace}/{static_pod} on {node} has no mirror pod in Kubernetes, or an outdated one.",
		Labels:      []check.Label{check.ByNode, check.ByNamespace, check.BySubject("static_pod")},
		Problems:    []*check.Problem{MirrorPodMissing, MirrorPodStale},
		For:         2 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{{Alert: "TalosStaticPodNotRunning"}},
		Judged:      knowsStaticPods,
		Guide: check.Guide{
			Meaning: "A kubelet shows each static pod to Kubernetes as a mirror pod. This one's mirror is absent or outdated, mostly because admission refuses it. A refusal leaves no Event, and Talos goes on calling the pod Ready.",
			Names:   mirrorNames,
			Fix:     "Lift the refusal, and the kubelet creates the mirror within 90 seconds. Restart nothing, and pause any upgrade: the same pod on the other nodes would be refused in its turn.",
			Proof:   finding.Step{Say: "The mirror pod is listed, and is Running.", Run: "kubectl -n {namespace} get pod {name}"},
		},
	}, {
		Name:        "TalosMirrorPodOrphaned",
		Summary:     "A mirror pod has no static pod.",
		Description: "Kubernetes shows {object_namespace}/{static_pod} on {node}, which Talos does not run.",
		Labels:      []check.Label{check.ByNode, check.ByNamespace, check.BySubject("static_pod")},
		Next:        "talosctl -n {address} get staticpods",
		Problems:    []*check.Problem{MirrorPodOrphaned},
		For:         15 * time.Minute,
		MutedBy:     check.AnyMute,
		Guide: check.Guide{
			Meaning: "Kubernetes has a mirror pod for a static pod that Talos no longer has on that node. The kubelet normally removes one within a minute or two.",
			Names:   mirrorNames,
			Fix:     "If the static pod was removed on purpose, delete the mirror. If it comes back, the kubelet still runs the pod from an older list.",
			Proof:   finding.Step{Say: "The pod is not found.", Run: "kubectl -n {namespace} get pod {name}"},
		},
	}},
}

const mirrorNames = "NAME is the mirror pod's name, which ends in its node's, such as `kube-apiserver-cp1`."

// knowsStaticPods lets a repair be seen while Talos is away, if its pods were once read.
func knowsStaticPods(c *state.Cluster, hadInputs bool) bool {
	return hadInputs || (c.Fresh(state.Nodes, state.MirrorPods) && c.Talos != nil && !c.Talos.Fresh() &&
		slices.ContainsFunc(c.Talos.Nodes, func(n *state.TalosNode) bool { return len(n.StaticPods.Data) > 0 }))
}

var (
	mirrorPodMismatch = metric.Gauge("mirror_pod_mismatch", "Whether a static pod that should run has no mirror pod, or an outdated one.", staticPodLabels...)
	mirrorPodOrphaned = metric.Gauge("mirror_pod_orphaned", "1, only while a mirror pod has no static pod in Talos.", staticPodLabels...)
)

var MirrorPodMissing = &check.Problem{
	ID:     "mirror_pod_missing",
	Title:  "A static pod has no mirror pod",
	Impact: "The pod may run well, but Kubernetes cannot see it: health checks count too few, and Kubernetes upgrades stall.",
	Steps:  readMirrorLog,
	Family: cause.MirrorMessage,
}

var MirrorPodStale = &check.Problem{
	ID:     "mirror_pod_stale",
	Title:  "A mirror pod is out of date",
	Impact: "Kubernetes shows an older pod than the node was told to run, and a Kubernetes upgrade waits for the new one.",
	Steps:  append(readMirrorLog[:2:2], finding.Step{Say: "If it has nothing to say, it never took up the change. Check that the kubelet is healthy."}),
	Causes: []finding.CauseEntry{staticPodInvalid},
	Family: cause.MirrorMessage,
}

var MirrorPodOrphaned = &check.Problem{
	ID:     "mirror_pod_orphaned",
	Title:  "A mirror pod has no static pod",
	Impact: "Kubernetes shows a pod that the node is not meant to run.",
	Steps:  []finding.Step{readMirrorLog[0], deleteMirror},
	Causes: []finding.CauseEntry{staticPodInvalid},
}

var (
	readMirrorLog = []finding.Step{
		{Say: "See what the kubelet on {node} says about it.", Run: "talosctl -n {address} logs kubelet | grep -i 'mirror pod' | tail -n 5"},
		{Say: "See what the kubelet on {node} says about it.", Run: "ssh {address} sudo journalctl -u kubelet --no-pager | grep -i 'mirror pod' | tail -n 5"},
	}
	deleteMirror = finding.Step{
		Say: "Deleting a mirror pod never stops its containers.",
		Run: "kubectl -n {namespace} delete pod {name} --wait=false",
	}
)

func judgeMirrors(c *state.Cluster, r *check.Result) {
	predictor := sync.OnceValue(func() *predictor { return newPredictor(c) })
	for _, n := range c.Nodes {
		if n.Talos != nil && !c.Talos.Fresh() && !mirrorsLastKnown(c, n) {
			r.Uncheck(n.Name, "its mirror pods differ from the static pods that Talos last listed")
		}
	}
	for _, pod := range mirroredPods(c, r) {
		if pod.Orphaned {
			reportOrphan(r, pod)
			continue
		}
		difference := staleness(pod)
		r.SetBool(mirrorPodMismatch, pod.Mirror == nil || difference != "", series(pod)...)
		switch {
		case difference != "":
			reportStale(r, pod, difference)
		case pod.Mirror == nil && !pod.NeverStarted():
			reportMissing(r, pod, predictor().predict(pod))
		}
	}
}

// mirrorsLastKnown reports that each static pod last read from Talos has a current mirror.
func mirrorsLastKnown(c *state.Cluster, n *state.Node) bool {
	return !slices.ContainsFunc(n.Talos.StaticPods.Data, func(wanted state.StaticPod) bool {
		return !c.Config.Ignore.StaticPods.MatchObject(wanted.Namespace, wanted.Name) && !slices.ContainsFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool {
			return pod.Namespace == wanted.Namespace && pod.Name == wanted.Name && pod.Mirror != nil && staleness(&state.NodePod{Wanted: &wanted, Mirror: pod.Mirror}) == ""
		})
	})
}

func reportMissing(r *check.Result, pod *state.NodePod, prediction prediction) {
	evidence := []string{fmt.Sprintf("Kubernetes has no pod %s/%s", pod.Namespace, pod.MirrorName())}
	if run, known := running.StaticPod(pod); known && run.OK {
		evidence[0] += ", although Talos shows it running"
	}
	blame := prediction.blame(loggedRefusal(r, pod))
	f := r.Report(MirrorPodMissing, about(pod, blame.cause), pod.Target(), check.NoStart, append(evidence, blame.evidence...)...)
	if blame.refusal != nil {
		blameCulprit(f, *blame.refusal, pod)
	}
}

func reportStale(r *check.Result, pod *state.NodePod, staleness string) {
	why, evidence := finding.Unknown, []string{staleness}
	if rejection := rejectedPodList(r, pod.Node); rejection != nil {
		why, evidence = cause.StaticPodInvalid, append(evidence, "kubelet: "+rejection.Message)
	} else if logged := loggedRefusal(r, pod); logged != nil {
		why, evidence = logged.Cause, append(evidence, "kubelet: "+logged.Message)
	}
	r.Report(MirrorPodStale, about(pod, why), pod.Target(), check.NoStart, evidence...)
}

func reportOrphan(r *check.Result, pod *state.NodePod) {
	r.Set(mirrorPodOrphaned, 1, series(pod)...)
	why, evidence := finding.Unknown, []string{fmt.Sprintf("Talos has no static pod for %s/%s", pod.Namespace, pod.MirrorName())}
	// A rejected list shows as a pod that never started; without one, the
	// rejection in the log may be that of the very pod that was removed.
	rejection := rejectedPodList(r, pod.Node)
	if rejection != nil && slices.ContainsFunc(pod.Node.Talos.StaticPods.Data, state.StaticPod.NeverStarted) {
		why, evidence = cause.StaticPodInvalid, append(evidence, "kubelet: "+rejection.Message)
	}
	r.Report(MirrorPodOrphaned, about(pod, why), pod.Target(), check.NoStart, evidence...)
}

// mirrorRefusals spans several of a kubelet's retries, which come at most 90 s apart.
var mirrorRefusals = &state.LogQuery{Match: cause.MirrorRefused.Match, Keep: state.KeepLatest(128), Lines: state.WholeLog, Window: 5 * time.Minute}

func loggedRefusal(r *check.Result, p *state.NodePod) *cause.Line {
	return state.Latest(r.Log(p.Node, state.KubeletLog, mirrorRefusals).Current(), p.Namespace+"/"+p.MirrorName())
}

// staleness says how the mirror differs from the static pod, if it does. Only
// Talos's own annotations are compared: admission may rewrite anything else.
func staleness(p *state.NodePod) string {
	switch {
	case p.Mirror == nil:
		return ""
	case p.Mirror.Deleting:
		return "the old mirror pod is still being deleted"
	case p.Wanted == nil:
		return ""
	}
	wanted := p.Wanted.Pod.Annotations
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if has := p.Mirror.Pod.Annotations[key]; strings.HasPrefix(key, "talos.dev/") && has != wanted[key] {
			return fmt.Sprintf("%s is %q in Talos and %q in the mirror pod", key, wanted[key], has)
		}
	}
	return ""
}
