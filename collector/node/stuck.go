package node

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var stuckCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Uses:      []state.Input{state.Services},
	Problems:  []*check.Problem{MachineStuck},
	Alerts: []check.Alert{{
		Name: "TalosMachineStuck", Labels: []check.Label{check.ByNode}, For: 15 * time.Minute, MutedBy: check.NodeDown | check.ColdStart,
		Next: "talosctl -n {address} dmesg | tail -n 50",
	}},
	Judge: judgeStuck,
}

const (
	serviceNotUp finding.Cause = "service_not_up"
	taskWaiting  finding.Cause = "task_waiting"

	startServices = "startAllServices"
	// stuckAfter is as long as a drain may take, which is the longest of the tasks that go well.
	stuckAfter = 5 * time.Minute
)

var MachineStuck = &check.Problem{
	ID:     "machine_stuck",
	Title:  "A machine is stuck booting, upgrading or shutting down",
	Impact: "It does not come back by itself. Talos reboots a machine whose boot runs out of time, after 70 minutes at most.",
	Steps:  []finding.Step{{Say: "See what {node} did last.", Run: "talosctl -n {address} dmesg | tail -n 50"}},
	Causes: []finding.CauseEntry{
		{Cause: serviceNotUp, Meaning: "The boot waits for a service.", Steps: []finding.Step{
			{Say: "Find the service that is not running on {node}, and what it waits for.", Run: "talosctl -n {address} services"},
		}},
		{Cause: taskWaiting, Meaning: "The task that the finding names has begun, and has neither ended nor failed."},
	},
	Family:   cause.TaskMessage,
	Explains: append(signs.TakesDown(stopsShort), check.Link{Effects: []finding.Problem{"node_in_maintenance"}}, running.HoldsUpEtcd(stopsShort)),
}

// stopsShort reports a boot that has not got as far as the kubelet, in a task that waits for no service.
func stopsShort(n *state.Node, f *finding.Finding) bool {
	kubelet, _ := n.Service(state.KubeletService)
	return n.Talos.Machine.Data.Stage == "booting" && kubelet.State != state.ServiceRunning &&
		f.Subject != "" && f.Subject != startServices && !f.Says(`service "`)
}

// taskQuery keeps the last line of each task that has not ended well, and the
// errors of tasks, since the current sequence began.
var taskQuery = &state.LogQuery{Match: matchTask, Keep: keepTask, Lines: state.WholeLog}

var taskLine = regexp.MustCompile(`\[talos\] .*?(?:task (\w+) \(\d+/\d+\): (.*)|\w+ sequence: \d+ phase)`)

func matchTask(line []byte) (cause.Line, bool) {
	if !bytes.Contains(line, []byte("[talos] ")) {
		return cause.Line{}, false
	}
	if failure, found := cause.KernelLog.Match(line); found && failure.Family == cause.TaskMessage {
		return failure, true
	}
	switch parts := taskLine.FindSubmatch(line); {
	case parts == nil:
		return cause.Line{}, false
	case parts[1] == nil:
		return cause.Line{Weight: cause.RunStart}, true
	case bytes.HasPrefix(parts[2], []byte("done, ")):
		return cause.Line{Weight: cause.RunStart, Subject: string(parts[1])}, true
	default:
		return cause.Line{Cause: taskWaiting, Subject: string(parts[1]), Message: cause.ParseRecord(string(line)).Text}, true
	}
}

func keepTask(kept []cause.Line, line cause.Line) []cause.Line {
	if line.Weight != cause.RunStart {
		return cause.Keep(kept, line)
	}
	// An error that names no task is over with the one that it was logged in.
	return slices.DeleteFunc(slices.Clone(kept), func(old cause.Line) bool {
		return line.Subject == "" || old.Subject == line.Subject || old.Subject == ""
	})
}

// taskLog is where tasks are easiest to find. Every call of the API pushes them out of
// machined's own log, but the wait for services is logged again and again, and that
// log has a tail, which the kernel's ring lacks.
func taskLog(n *state.Node) state.Log {
	switch version := n.Talos.Version.Data; {
	case !version.Container && state.MinorOf(version.Tag) >= 12:
		return state.ServiceLog("kernel")
	case version.Container || n.Talos.OnlyAwaitsServices():
		return state.ServiceLog("machined")
	}
	return state.Log{Kind: state.OfKernel}
}

func judgeStuck(c *state.Cluster, r *check.Result) {
	for _, n := range c.Nodes {
		// In maintenance mode, a machine waits for a person.
		if !n.InTransition() || n.Talos.Machine.Data.Stage == "maintenance" {
			continue
		}
		since := lastProgress(n)
		if c.Now.Sub(since) < time.Minute {
			continue
		}
		lines := r.Log(n, taskLog(n), taskQuery).Data
		why, task, evidence := finding.Unknown, "", []string{"its stage is " + n.Talos.Machine.Data.Stage}
		failed := false
		for _, line := range lines {
			evidence = append(evidence, line.Message)
			switch {
			case line.Cause == taskWaiting:
				if task = line.Subject; why == finding.Unknown {
					why = taskWaiting
				}
			case line.Lasting() && (!failed || line.Cause != finding.Other):
				// A pod that cannot be evicted holds up the drain, and does not fail it.
				why, failed = line.Cause, line.Cause != cause.DrainBlocked
				task = cmp.Or(task, line.Subject)
			}
		}
		if why == taskWaiting && task == startServices {
			why = serviceNotUp
		}
		// With no task to name, the finding of the stage says all that is known.
		if len(lines) == 0 || !failed && c.Now.Sub(since) < stuckAfter {
			continue
		}
		f := r.Report(MachineStuck, finding.Labels{Cause: why, Node: n.Name, Subject: task}, n.Target(), since, evidence...)
		if why == serviceNotUp && f.Says(`"etcd"`) {
			f.CoveredBy(finding.Labels{Problem: "etcd_quorum_lost"}, finding.Labels{Problem: "etcd_member_unhealthy", Node: n.Name},
				finding.Labels{Problem: "etcd_node_without_member", Node: n.Name}, finding.Labels{Problem: "etcd_learner", Node: n.Name})
		}
	}
}

// lastProgress is when a service last came up, if that was in this stage. It also
// makes up for a boot that began with the clock wrong.
func lastProgress(n *state.Node) time.Time {
	last := n.Talos.Machine.Data.StageSince
	for _, service := range n.Talos.Services.Current() {
		if service.Healthy && service.Since.After(last) {
			last = service.Since
		}
	}
	return last
}
