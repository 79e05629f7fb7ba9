package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// scopeCheck says what the others do not look at.
var scopeCheck = &check.Check{Collector: collector, Judge: judgeScope}

// TurnedOff says that these collectors, whose findings could stop a step, do not run.
func TurnedOff(collectors []string) *check.Check {
	return &check.Check{Collector: collector, Judge: func(_ *state.Cluster, r *check.Result) {
		if len(collectors) > 0 {
			r.Skip("", "the collectors that are turned off: "+strings.Join(collectors, ", "))
		}
	}}
}

func judgeScope(c *state.Cluster, r *check.Result) {
	nodes, step := nodesInStep(c), c.Upgrade
	onTalos := slices.ContainsFunc(nodes, (*state.Node).RunsTalos)
	switch {
	case len(c.Nodes) == 0 || step.Node != "" && len(nodes) == 0:
		r.CannotSee("no node of the step is known")
	case c.Kube == nil:
		// For check a source is optional, but no step is safe with the drain and the versions unseen.
		r.CannotSee("the drain and the versions of Kubernetes: " + check.NoKubernetes)
	case step.Talos != "" && !onTalos:
		r.CannotSee("--to-talos is given, and no node of the step runs Talos")
	}

	if others := len(c.Nodes) - len(nodes); step.Node == "" && others > 0 {
		r.Skip("", fmt.Sprintf("%d of %d nodes, which do not run what is upgraded", others, len(c.Nodes)))
	}
	if len(takenDown(c)) > 0 {
		r.Skip("", "whether evicted pods find CPU, memory and their volumes elsewhere, their anti-affinity, and the health of replicated storage")
	}
	if onTalos && onlyKubernetes(c) {
		r.Skip("", "the drain and etcd's quorum: talosctl upgrade-k8s neither drains nor reboots")
	}
	if step.Talos != "" {
		r.Skip("", "whether the installer image exists, and has the extensions of the node")
	} else if onTalos && step.Kubernetes == "" {
		r.Skip("", "the next version of Talos: give --to-talos")
	}
	if step.Kubernetes != "" {
		r.Skip("", "flags, feature gates and admission plugins that the next Kubernetes removes, and whether add-ons support it")
	} else if step.Talos == "" {
		r.Skip("", "the next version of Kubernetes: give --to-kubernetes")
	}
}
