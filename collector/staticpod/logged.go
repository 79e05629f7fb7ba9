package staticpod

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// loggedMirrorCheck is for a support bundle that was taken without the right to
// Kubernetes's objects, where a refusal that goes on is the only sign.
var loggedMirrorCheck = &check.Check{
	Collector: "mirror_pod",
	Needs:     []state.Input{state.StaticPods},
	Uses:      []state.Input{state.Nodes, state.MirrorPods, state.Services, state.Machines, state.Kubeadm},
	Problems:  []*check.Problem{MirrorPodMissing},
	Judge:     judgeLoggedMirrors,
}

// longestMirrorRetry is how long a kubelet can take to try again.
const longestMirrorRetry = 90 * time.Second

// judgeUnsaved is for a pod outside kube-system, of which a bundle has neither mirror nor
// log. The kubelet logs no end to a rejection, so only one that the pod's change set off counts.
func judgeUnsaved(c *state.Cluster, r *check.Result, pod *state.NodePod) {
	// The kubelet fetches the list every 20 s.
	const fetchedWithin = 30 * time.Second
	if !c.Saved || pod.Wanted == nil {
		return
	}
	if rejection := rejectedPodList(r, pod.Node); rejection != nil && rejection.Time.Sub(pod.Wanted.Updated) <= fetchedWithin {
		r.Report(StaticPodNotRunning, about(pod, cause.StaticPodInvalid), pod.Target(), pod.Wanted.Updated, "kubelet: "+rejection.Message)
	}
}

func judgeLoggedMirrors(c *state.Cluster, r *check.Result) {
	if !c.Saved || c.Fresh(state.MirrorPods) {
		return
	}
	for _, pod := range settledPods(c, r) {
		logged := loggedRefusal(r, pod)
		if logged == nil || pod.Node.Talos.PolledAt.Sub(logged.Time) > longestMirrorRetry {
			continue
		}
		switch logged.Cause {
		case cause.AlreadyExists, cause.APIServerUnavailable, cause.KubeletUnauthorized, finding.Other:
			// No policy refuses it, and a kubelet logs these in passing.
		default:
			r.Report(MirrorPodMissing, about(pod, logged.Cause), pod.Target(), check.NoStart, "kubelet: "+logged.Message)
		}
	}
}
