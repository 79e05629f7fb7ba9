package node

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var maintenanceCheck = &check.Check{
	Collector: "node",
	Wants:     []state.Input{state.Nodes, state.Machines},
	Gauges:    []*metric.Desc{nodeMaintenance},
	Problems:  []*check.Problem{NodeInMaintenance},
	Judge:     judgeMaintenance,

	Alerts: []check.Alert{{
		// Its mute is what makes the 30 minutes.
		Name:        "TalosNodeMaintenanceStuck",
		Summary:     "A node has been in maintenance for over 30 minutes.",
		Description: "Node {node} has been in maintenance for over 30 minutes, so its alerts are no longer muted.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl describe node {node}",
		For:         time.Minute,
		MutedBy:     check.Maintenance | check.NodeDown,
		ExplainedBy: []check.Explanation{check.ClockNotSynced, check.EtcdMemberDown, check.EtcdNotJoined},
		Guide: check.Guide{
			Meaning: "A node has been cordoned, upgrading, rebooting or booting for over 30 minutes in all. Maintenance mutes a node's alerts for that long and no longer, so others may follow this one.",
			Diagnosis: []finding.Step{
				{Say: "A budget that allows no disruption holds up a drain.", Run: "kubectl get poddisruptionbudgets -A"},
			},
			Fix:   "Finish the work, or uncordon the node. A drain that hangs is mostly held by a PodDisruptionBudget. For longer work, silence the node in Alertmanager.",
			Proof: finding.Step{Say: "The node is Ready, without SchedulingDisabled.", Run: "kubectl get node {node}"},
		},
	}},
}

var nodeMaintenance = metric.Gauge("node_maintenance_start_timestamp_seconds", "When the node's maintenance began, only while it lasts. The reason is cordoned, booting, upgrading, rebooting, shutting_down or reinstalling.", "node", "reason")

const (
	booting      finding.Cause = "booting"
	upgrading    finding.Cause = "upgrading"
	rebooting    finding.Cause = "rebooting"
	shuttingDown finding.Cause = "shutting_down"
	reinstalling finding.Cause = "reinstalling"
	cordoned     finding.Cause = "cordoned"
)

var NodeInMaintenance = &check.Problem{
	ID:     "node_in_maintenance",
	Title:  "A node is in maintenance",
	Impact: "It takes no new pods. This is expected during a reboot or an upgrade, and a fault if it lasts.",
	Steps:  []finding.Step{readMachineStatus, {Say: "Follow its progress.", Run: "talosctl -n {address} dmesg | tail -n 50"}},
	Causes: []finding.CauseEntry{
		{Cause: booting, Meaning: "Talos has not finished booting."},
		{Cause: upgrading, Meaning: "Talos is being upgraded."},
		{Cause: rebooting, Meaning: "The machine is rebooting."},
		{Cause: shuttingDown, Meaning: "The machine is shutting down."},
		{Cause: reinstalling, Meaning: "The machine is being reset or installed, or waits for a configuration."},
		{Cause: cordoned, Meaning: "The Node is cordoned.", Steps: []finding.Step{
			{Say: "See who cordoned it.", Run: "kubectl get node {node} --show-managed-fields -o yaml | grep -A12 f:unschedulable"},
			{Say: "When the work is done: kubectl uncordon {node}"},
		}},
	},
	Explains: []check.Link{{
		// Not while it boots: what has not started may be what holds the boot up.
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "static_pod_not_running", "apiserver_down", "apiserver_not_ready"},
		Causes:  check.Symptoms, If: check.RootHas(upgrading, rebooting, shuttingDown, reinstalling),
	}, {
		// An upgrade that fails leaves a single node so.
		Effects: []finding.Problem{"addon_not_ready"}, Causes: []finding.Cause{running.Unschedulable.Cause}, Anywhere: true,
		If: func(c *state.Cluster, _, _ *finding.Finding) bool {
			return !slices.ContainsFunc(c.Kube.Nodes.Data, func(n *state.KubeNode) bool { return !n.Cordoned })
		},
	}},
}

var maintenanceStages = map[string]finding.Cause{
	"booting": booting, "upgrading": upgrading, "rebooting": rebooting, "shutting down": shuttingDown,
	"installing": reinstalling, "maintenance": reinstalling, "resetting": reinstalling,
}

func judgeMaintenance(c *state.Cluster, r *check.Result) {
	for _, n := range c.Nodes {
		judgeNodeMaintenance(r, n)
	}
}

func judgeNodeMaintenance(r *check.Result, n *state.Node) {
	about := finding.Labels{Node: n.Name}
	reported := false
	// The last stage seen stands while the node is away: that is what a reboot
	// looks like.
	if n.APIDUp || n.APIDDown {
		machine := n.Talos.Machine.Data
		if reason, found := maintenanceStages[machine.Stage]; found {
			r.SetTime(nodeMaintenance, machine.StageSince, n.Name, string(reason))
			if n.InTransition() {
				about.Cause, reported = reason, true
				r.Report(NodeInMaintenance, about, n.Target(), machine.StageSince, append([]string{"its stage is " + machine.Stage}, describeUnmet(machine.Unmet)...)...)
			}
		}
	}
	if n.KubeFresh && n.Kube.Cordoned {
		r.SetTime(nodeMaintenance, n.Kube.CordonedSince, n.Name, string(cordoned))
		if !reported {
			about.Cause = cordoned
			r.Report(NodeInMaintenance, about, n.Target(), n.Kube.CordonedSince, "the Node is unschedulable")
		}
	}
}

func describeUnmet(conditions []state.Condition) []string {
	var lines []string
	for _, condition := range conditions {
		lines = append(lines, "waiting for "+condition.Name+": "+condition.Reason)
	}
	return lines
}
