package node

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var machineCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Uses:      []state.Input{state.Nodes, state.Services, state.StaticPods, state.MirrorPods},
	Gauges:    []*metric.Desc{machineStage, machineBoot, machineConditionUnmet},
	Problems:  []*check.Problem{MachineNotReady},
	Judge:     judgeMachines,

	Alerts: []check.Alert{{
		Name:        "TalosMachineNotReady",
		Summary:     "A machine is not ready.",
		Description: "Talos on {node} is not ready, and no other alert says why.",
		Labels:      []check.Label{check.ByNode},
		Lists:       check.BySubject("Unmet conditions"),
		Next:        "talosctl -n {address} get machinestatus -o yaml",
		For:         15 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.ClockNotSynced, check.KubeletDown, {Alert: "TalosNodeNotReady"}, {Alert: "TalosNodeUnregistered"}},
		Guide: check.Guide{
			Meaning: "Talos lists an unmet condition for the machine, other than its services, static pods and clock, which have alerts of their own.",
			Fix:     "Fix what the condition gives as its reason. For `network`, check the addresses, default route and hostname in the machine configuration.",
			Proof:   finding.Step{Say: "STAGE is running, and READY is true.", Run: "talosctl -n {address} get machinestatus"},
		},
	}},
}

var (
	machineStage          = metric.Gauge("machine_stage", "1 for the machine's stage, such as running.", "node", "stage")
	machineBoot           = metric.Gauge("machine_boot_timestamp_seconds", "When the machine booted.", "node")
	machineConditionUnmet = metric.Gauge("machine_condition_unmet", "1, only while a condition for the machine's readiness is unmet: time, network, services, staticPods or nodeReady.", "node", "condition")
)

const nodeStatusMissing finding.Cause = "node_status_missing"

var MachineNotReady = &check.Problem{
	ID:     "machine_not_ready",
	Title:  "A machine is not ready",
	Impact: "Talos holds back whatever waits for the unmet condition.",
	Steps:  []finding.Step{readMachineStatus, {Say: "Read its recent messages.", Run: "talosctl -n {address} dmesg | tail -n 50"}},
	Causes: []finding.CauseEntry{{
		Cause:   nodeStatusMissing,
		Meaning: "Talos has no status of its own Node, which is Ready. It still watches a name that the machine had for a moment while it booted.",
		Steps: []finding.Step{
			{Say: "Compare the name of {node} with the status that Talos has.", Run: "talosctl -n {address} get nodename && talosctl -n {address} get nodestatus"},
			{Say: "Set the host name in the machine configuration, so that it does not wait for DHCP, and reboot {node}."},
		},
	}},
	Family: cause.ServiceMessage, Only: cause.OfRunningKubelet,
}

var readMachineStatus = finding.Step{Say: "See what {node} is waiting for.", Run: "talosctl -n {address} get machinestatus -o yaml"}

func judgeMachines(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		if !r.Readable(n, "machine status", n.Talos.Machine.Err()) {
			continue
		}
		machine := n.Talos.Machine.Data
		r.Set(machineStage, 1, n.Name, strings.ReplaceAll(machine.Stage, " ", "_"))
		r.SetTime(machineBoot, machine.Booted, n.Name)
		for _, condition := range machine.Unmet {
			r.Set(machineConditionUnmet, 1, n.Name, condition.Name)
			if lacksNodeStatus(c, n, condition) {
				r.Report(MachineNotReady, finding.Labels{Cause: nodeStatusMissing, Node: n.Name, Subject: condition.Name}, n.Target(), check.NoStart, condition.Reason)
			} else if cover, confirmed := confirm(c, n, condition.Name); confirmed && !n.InTransition() {
				run := running.State{Cause: finding.Unknown}
				if condition.Name == "nodeReady" && c.Kube == nil {
					run = running.FollowKubelet(c, r, n, run)
				}
				r.Report(MachineNotReady, finding.Labels{Cause: run.Cause, Node: n.Name, Subject: condition.Name}, n.Target(), check.NoStart, condition.Reason, run.Logged).CoveredBy(cover...)
			}
		}
	}
}

// lacksNodeStatus allows for the minutes that Talos's watch of the Node takes to back off.
func lacksNodeStatus(c *state.Cluster, n *state.Node, condition state.Condition) bool {
	const catchUp = 10 * time.Minute
	return strings.Contains(condition.Reason, "status is not available") && n.Ready() && !n.InTransition() &&
		c.Now.Sub(n.Kube.ReadySince) > catchUp && c.Now.Sub(n.Talos.Machine.Data.Booted) > catchUp
}

// confirm holds a condition to the thing that it sums up, which is newer and
// heeds what is ignored. It returns the findings that would say more.
func confirm(c *state.Cluster, n *state.Node, condition string) (cover []finding.Labels, confirmed bool) {
	on := func(problem finding.Problem) finding.Labels { return finding.Labels{Problem: problem, Node: n.Name} }
	switch condition {
	case "time":
		return nil, false
	case "services":
		return []finding.Labels{on(ServiceUnhealthy.ID), on("etcd_member_unhealthy"), on("etcd_node_without_member"), on("etcd_learner"), {Problem: "etcd_quorum_lost"}},
			slices.ContainsFunc(n.Talos.Services.Current(), func(service state.Service) bool {
				return slices.Contains(essentialServices, service.ID) && !c.Config.Ignore.Services.Match(service.ID) && !running.Service(service).OK
			})
	case "staticPods":
		return []finding.Labels{on("static_pod_not_running")}, slices.ContainsFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool {
			run, known := running.StaticPod(pod)
			return known && !run.OK && !pod.Orphaned
		})
	case "nodeReady":
		if c.Kube != nil {
			return []finding.Labels{on(NodeNotReady.ID)}, n.KubeFresh && !n.Ready()
		}
	}
	return nil, true
}
