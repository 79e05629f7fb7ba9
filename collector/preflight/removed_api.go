package preflight

import (
	"cmp"
	"fmt"
	"path"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var removedAPICheck = &check.Check{
	Collector: collector,
	Needs:     []state.Input{state.Nodes},
	Uses:      []state.Input{state.APIServerCounts},
	Problems:  []*check.Problem{RemovedAPIInUse},
	Judge:     judgeRemovedAPIs,
}

const stillRequested finding.Cause = "still_requested"

var RemovedAPIInUse = &check.Problem{
	ID:      "removed_api_in_use",
	Title:   "Clients call an API that the target version removes",
	Impact:  "After the upgrade those calls fail with 404.",
	NoAlert: noAlert,
	Steps: []finding.Step{
		{Say: "Find the clients by the annotation k8s.io/removed-release in the audit log.", Run: "talosctl -n {address} read /var/log/audit/kube/kube-apiserver.log | grep k8s.io/removed-release | tail"},
		{Say: "Move them to the current version of the API. A server remembers the call until it restarts, so then restart it, or silence this finding."},
	},
	Causes: []finding.CauseEntry{{Cause: stillRequested, Meaning: "An API server has answered a request for it since it last started."}},
}

func judgeRemovedAPIs(c *state.Cluster, r *check.Result) {
	target := state.MinorOf(c.Upgrade.Kubernetes)
	if target == 0 {
		return
	}
	servers := c.Kube.APIServerCounts
	if !servers.Fresh() {
		r.CannotSee("removed APIs: " + servers.Err().Error())
		return
	}
	if len(servers.Data) < len(c.ControlPlanes) {
		r.Skip("", fmt.Sprintf("calls for removed APIs on %d of %d API servers, which cannot be dialled from here", len(c.ControlPlanes)-len(servers.Data), len(c.ControlPlanes)))
	}
	for _, server := range servers.Data {
		if server.Err != nil {
			r.Uncheck(server.Node, "removed APIs: "+server.Err.Error())
		}
		for _, api := range server.Deprecated {
			if api.RemovedIn <= target {
				r.Report(RemovedAPIInUse, stop(stillRequested, "", path.Join(api.Group, api.Version, api.Resource)), cmp.Or(c.Node(server.Node), c.WorkingControlPlane(nil)).Target(), check.NoStart,
					"it is removed in "+release(api.RemovedIn), "it was requested of "+cmp.Or(server.Node, server.Address))
			}
		}
	}
}
