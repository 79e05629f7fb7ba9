package network

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type workloadKey struct {
	namespace string
	state.Owner
}

func workloadOf(pod *state.StuckPod) workloadKey { return workloadKey{pod.Namespace, pod.Owner} }

// ownFaults returns a test of whether a pod fails for what its own spec asks of
// a node, which says nothing of the node's other pods.
func ownFaults(groups []*stuckGroup) func(sandboxFault, *state.StuckPod) bool {
	first, shared := map[sandboxFault]workloadKey{}, map[sandboxFault]bool{}
	for _, group := range groups {
		for _, pod := range group.pods {
			if workload, seen := first[group.sandboxFault]; !seen {
				first[group.sandboxFault] = workloadOf(pod)
			} else if workload != workloadOf(pod) {
				shared[group.sandboxFault] = true
			}
		}
	}
	return func(fault sandboxFault, pod *state.StuckPod) bool {
		alone := pod.Owner != state.Owner{} && !shared[fault]
		switch fault.cause {
		case cause.RuntimeHandlerMissing:
			return true
		case cause.RuntimeCreateFailed:
			// A sysctl, a hostname or a limit that the runtime refuses.
			return alone || pod.RuntimeClass != ""
		case cause.CNIConfigInvalid:
			// An extra network that is not defined.
			return alone && strings.HasPrefix(fault.plugin, "multus")
		case finding.Other:
			return fault.plugin == "" && pod.RuntimeClass != ""
		}
		return false
	}
}

// reportWorkloads makes one finding of each workload that fails on several nodes
// through a fault of its own, and takes its pods out of the nodes' groups.
func reportWorkloads(r *check.Result, groups []*stuckGroup, own func(sandboxFault, *state.StuckPod) bool) {
	type key struct {
		workloadKey
		sandboxFault
	}
	var order []key
	spread := map[key][]*stuckGroup{}
	for _, group := range groups {
		for _, pod := range group.pods {
			k := key{workloadOf(pod), group.sandboxFault}
			if pod.Owner == (state.Owner{}) || !own(k.sandboxFault, pod) || slices.Contains(spread[k][max(len(spread[k])-1, 0):], group) {
				continue
			}
			if spread[k] = append(spread[k], group); len(spread[k]) == 2 {
				order = append(order, k)
			}
		}
	}
	for _, k := range order {
		all := stuckGroup{sandboxFault: k.sandboxFault, node: spread[k][0].node, message: spread[k][0].message}
		var nodes []string
		for _, group := range spread[k] {
			nodes = append(nodes, group.node.Name)
			group.pods = slices.DeleteFunc(group.pods, func(pod *state.StuckPod) bool {
				taken := workloadOf(pod) == k.workloadKey && own(k.sandboxFault, pod)
				if taken {
					all.pods = append(all.pods, pod)
				}
				return taken
			})
		}
		f := all.report(r, finding.Labels{Subject: k.Name, Culprit: finding.ObjectRef(k.Kind, k.namespace, k.Name)})
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s %s fails in the same way on %s", k.Kind, k.Name,
			check.ListSome(nodes[:min(len(nodes), namedAtMost)], len(nodes), namedAtMost)))
		if class := all.pods[0].RuntimeClass; class != "" {
			f.Evidence = append(f.Evidence, "its pods ask for runtimeClassName "+class)
		}
		workload := finding.Target{Kind: k.Kind, Namespace: k.namespace, Name: k.Name}
		f.Fix = workload.Script(readWorkload) + "\n" + f.Fix
	}
}

var readWorkload = finding.Step{
	Say: "See what the pods of this workload ask for: a runtimeClassName, sysctls or extra networks.",
	Run: "kubectl -n {namespace} get {kind} {name} -o yaml",
}
