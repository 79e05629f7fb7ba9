package preflight

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var rbacCheck = &check.Check{
	Collector: collector,
	Needs:     []state.Input{state.Nodes, state.RBAC},
	Problems:  []*check.Problem{RBACNotReady},
	Judge:     judgeRBAC,
}

const notCreated finding.Cause = "not_created"

var RBACNotReady = &check.Problem{
	ID:      "rbac_not_ready",
	Title:   "The target version needs RBAC that it will not get",
	Impact:  "Once upgraded, the node is refused by the API server.",
	NoAlert: noAlert,
	Steps:   []finding.Step{{Say: "Upgrade a control-plane node first, or create the object yourself."}},
	Causes:  []finding.CauseEntry{{Cause: notCreated, Meaning: "Only a control plane of the new version creates it, and none does so in this step."}},
}

func judgeRBAC(c *state.Cluster, r *check.Result) {
	nodes := slices.DeleteFunc(nodesInStep(c), func(n *state.Node) bool { return !n.RunsTalos() })
	if len(nodes) == 0 {
		return
	}
	for _, lack := range rbac.LackingFor(c, state.MinorOf(c.Upgrade.Talos), slices.ContainsFunc(nodes, (*state.Node).ControlPlane)) {
		f := r.Report(RBACNotReady, stop(notCreated, c.Upgrade.Node, lack.Subject), finding.Target{}, check.NoStart, append(lack.Evidence, "Talos "+c.Upgrade.Talos+" needs it")...)
		f.Fix += "\n" + lack.Fix
	}
}
