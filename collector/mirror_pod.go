package collector

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var mirrorPodCollector = Collector{
	Name:    "mirror_pod",
	Summary: "Static pods: whether they run, whether Kubernetes has their mirrors, and whether it would refuse them",
	Kube:    []state.Input{state.Nodes, state.MirrorPods, state.Kubeadm, state.Policies, state.Webhooks},
	Talos:   []state.Input{state.StaticPods, state.Services, state.Machines, state.Manifests},
	Metrics: []*metric.Desc{mirrorPodMismatch, mirrorPodAtRisk, mirrorPodOrphaned, staticPodRunning},
	collect: collectMirrorPods,
}

func collectMirrorPods(c *Cluster, r *Result) {
	talosFresh := r.seeTalos(c)
	mirrorsFresh := r.seeKube(c, state.Nodes, state.MirrorPods)
	if c.Kube == nil {
		r.skip("", "mirror pods: "+noKubernetes)
	}
	var predictor *predictor
	if mirrorsFresh {
		r.seeKube(c, state.Kubeadm)
		predictor = newPredictor(c, r)
	}

	mirrors := c.mirrorsByNode()
	for _, n := range c.nodes {
		if talosFresh && n.talos != nil && r.answers(n) {
			r.readable(n, "static pods", n.talos.StaticPods.Err())
		}
		pods := c.staticPodsOf(n, mirrors[n.name])
		if len(pods) == 0 {
			continue
		}
		if c.settling(n) {
			r.uncheck(n.name, "the machine is "+n.talos.Machine.Data.Stage)
			continue
		}
		for _, pod := range pods {
			if !pod.orphaned {
				judgeRunning(r, pod)
			}
			switch {
			case !mirrorsFresh || pod.notRendered:
			case n.kube == nil:
				r.skip(n.name, "mirror pods: it has no Kubernetes Node")
			case n.silent():
				r.uncheck(n.name, silentKubelet)
			case pod.orphaned:
				reportOrphan(r, pod)
			default:
				judgeMirror(r, predictor, pod)
			}
		}
	}
}

func judgeRunning(r *Result, pod *staticPod) {
	run, known := pod.runState()
	if !known {
		return
	}
	r.setBool(staticPodRunning, run.running, pod.labels()...)
	if run.running {
		return
	}
	if pod.neverStarted() {
		if rejection := pod.node.rejectedPodList(r); rejection != nil {
			run.cause, run.evidence = finding.StaticPodInvalid, "kubelet: "+rejection.Message
		}
	}
	r.report(pod.finding(finding.StaticPodNotRunning, run.cause), pod.target(), run.since, run.evidence)
}

// rejectedPodList returns the kubelet's refusal of the present list of static
// pods. It logs one at each change of the list, so an older one is about a list
// that has been replaced.
func (n *node) rejectedPodList(r *Result) *state.LoggedFailure {
	const clockSlack = 2 * time.Second
	rejection := r.wantLog(n).RejectedPodList
	if rejection == nil || slices.ContainsFunc(n.talos.StaticPods.Data, func(pod state.StaticPod) bool {
		return pod.Updated.After(rejection.At.Add(clockSlack))
	}) {
		return nil
	}
	return rejection
}

func judgeMirror(r *Result, predictor *predictor, pod *staticPod) {
	if pod.mirror == nil && pod.node.cniNotInitialized() && pod.wanted != nil && !pod.wanted.Pod.Spec.HostNetwork {
		r.uncheck(pod.node.name, "the kubelet registers no mirror off the host's network until the CNI is ready")
		return
	}
	prediction := predictor.predict(pod)
	staleness := pod.staleness()
	r.setBool(mirrorPodMismatch, pod.mirror == nil || staleness != "", pod.labels()...)
	prediction.publish(r, pod)

	switch {
	case staleness != "":
		reportStale(r, pod, staleness)
	case pod.mirror == nil && !pod.neverStarted():
		reportMissing(r, pod, prediction)
	}
}

func reportMissing(r *Result, pod *staticPod, prediction prediction) {
	evidence := []string{fmt.Sprintf("Kubernetes has no pod %s/%s", pod.namespace, pod.mirrorName())}
	if run, known := pod.runState(); known && run.running {
		evidence[0] += ", although Talos shows it running"
	}
	blame := prediction.blame(pod.loggedRefusal(r))
	f := r.report(pod.finding(finding.MirrorPodMissing, blame.cause), pod.target(), noStart, append(evidence, blame.evidence...)...)
	if blame.refusal != nil {
		blameCulprit(f, *blame.refusal, pod)
	}
}

func reportStale(r *Result, pod *staticPod, staleness string) {
	cause, evidence := finding.Unknown, []string{staleness}
	if rejection := pod.node.rejectedPodList(r); rejection != nil {
		cause, evidence = finding.StaticPodInvalid, append(evidence, "kubelet: "+rejection.Message)
	} else if logged := pod.loggedRefusal(r); logged != nil {
		cause, evidence = logged.Cause, append(evidence, "kubelet: "+logged.Message)
	}
	r.report(pod.finding(finding.MirrorPodStale, cause), pod.target(), noStart, evidence...)
}

func reportOrphan(r *Result, pod *staticPod) {
	r.set(mirrorPodOrphaned, 1, pod.labels()...)
	cause, evidence := finding.Unknown, []string{fmt.Sprintf("Talos has no static pod for %s/%s", pod.namespace, pod.mirrorName())}
	// A rejected list shows as a pod that never started; without one, the
	// rejection in the log may be that of the very pod that was removed.
	rejection := pod.node.rejectedPodList(r)
	if rejection != nil && slices.ContainsFunc(pod.node.talos.StaticPods.Data, neverStarted) {
		cause, evidence = finding.StaticPodInvalid, append(evidence, "kubelet: "+rejection.Message)
	}
	r.report(pod.finding(finding.MirrorPodOrphaned, cause), pod.target(), noStart, evidence...)
}

func (p *staticPod) loggedRefusal(r *Result) *state.LoggedFailure {
	if logged, found := r.wantLog(p.node).MirrorRefusals[state.PodKey{Namespace: p.namespace, Name: p.mirrorName()}]; found {
		return &logged
	}
	return nil
}

// staleness says how the mirror differs from the static pod, if it does. Only
// Talos's own annotations are compared: admission may rewrite anything else.
func (p *staticPod) staleness() string {
	switch {
	case p.mirror == nil:
		return ""
	case p.mirror.Deleting:
		return "the old mirror pod is still being deleted"
	case p.wanted == nil:
		return ""
	}
	wanted := p.wanted.Pod.Annotations
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if has := p.mirror.Pod.Annotations[key]; strings.HasPrefix(key, "talos.dev/") && has != wanted[key] {
			return fmt.Sprintf("%s is %q in Talos and %q in the mirror pod", key, wanted[key], has)
		}
	}
	return ""
}

// fromManifestFolder reports a mirror of a file on the node, which Talos's list
// of static pods never holds.
func fromManifestFolder(mirror *corev1.Pod) bool {
	return mirror.Annotations["kubernetes.io/config.source"] == "file"
}
