package bundle

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// longestAttempt is how long the kubelet waits for a sandbox, and then some.
const longestAttempt = 5 * time.Minute

var sandboxFailures = &state.LogQuery{Match: matchSandboxFailure, Keep: keepRuns, Lines: state.WholeLog, Window: longestAttempt}

func matchSandboxFailure(line []byte) (cause.Line, bool) {
	// The kubelet logs each failure four times, and this once.
	if !bytes.Contains(line, []byte("Failed to create sandbox for pod")) {
		return cause.Line{}, false
	}
	return cause.SandboxFailed.Match(line)
}

var keepLatestOfPod = state.KeepLatest(256)

// keepRuns keeps each pod's latest failure, with the time of its first.
func keepRuns(kept []cause.Line, match cause.Line) []cause.Line {
	if before := state.Latest(kept, match.Subject); before != nil && match.Time.Sub(before.Time) < longestAttempt {
		match.First, match.Count = before.First, before.Count+1
	}
	return keepLatestOfPod(kept, match)
}

// goesOn is true until two attempts have been missed: nothing is logged of one that works.
func goesOn(run cause.Line, now time.Time) bool {
	lasted := run.Time.Sub(run.First)
	return lasted >= 30*time.Second && now.Sub(run.Time) < max(lasted/time.Duration(run.Count-1)*5/2, 25*time.Second)
}

// addLoggedSandboxFailures stands in for the events, and for the pods outside
// kube-system, of which a bundle has none.
func (s *Snapshot) addLoggedSandboxFailures() {
	if s.Kube == nil {
		return
	}
	logged := make([][]cause.Line, len(s.nodes))
	eachNode(s.nodes, func(n *node) { logged[slices.Index(s.nodes, n)] = n.scan(state.KubeletLog, sandboxFailures) })

	pods := s.Kube.StuckPods.Data
	listed := map[string]*state.StuckPod{}
	for _, pod := range pods {
		// With no events, nothing rules out a wait for a volume or a first image.
		pod.MayWaitForVolume, listed[pod.Namespace+"/"+pod.Name] = true, pod
	}
	for i, n := range s.nodes {
		for _, line := range logged[i] {
			namespace, name, _ := strings.Cut(line.Subject, "/")
			failure := &state.SandboxFailure{Cause: line.Cause, Plugin: cause.Plugin(line.Message), Message: line.Message}
			if pod := listed[line.Subject]; pod != nil && !line.Time.Before(pod.Since) {
				pod.Failure = failure
			} else if namespace != metav1.NamespaceSystem && goesOn(line, n.now) {
				pods = append(pods, &state.StuckPod{Namespace: namespace, Name: name, Node: n.view.Name, Since: line.First, Failure: failure})
			}
		}
	}
	slices.SortFunc(pods, func(a, b *state.StuckPod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	s.Kube.StuckPods.Data = pods
}
