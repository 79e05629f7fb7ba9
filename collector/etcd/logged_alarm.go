package etcd

import (
	"bytes"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// refusedWrites has a short window: leases are written every few seconds, and
// nothing is logged when an alarm is disarmed.
var refusedWrites = &state.LogQuery{Match: matchRefusedWrite, Keep: state.KeepLatest(1), Lines: 1000, Window: 30 * time.Second}

var refusals = map[string]finding.Cause{"etcdserver: no space": cause.EtcdNoSpace, "etcdserver: corrupt cluster": etcdCorrupt}

func matchRefusedWrite(line []byte) (cause.Line, bool) {
	if !bytes.Contains(line, []byte(`"error":"etcdserver: `)) {
		return cause.Line{}, false
	}
	failure, _ := cause.JSONString(string(line), "error")
	message, _ := cause.JSONString(string(line), "msg")
	return cause.Line{Cause: refusals[failure], Message: message + ": " + failure}, refusals[failure] != ""
}

// judgeLoggedAlarms stands in for etcd's status, which a support bundle lacks. Every
// member refuses each write, so the logs do not say which of them raised the alarm.
func judgeLoggedAlarms(r *check.Result, etcd Members) {
	for _, seat := range etcd.watched() {
		n := seat.Node
		for _, line := range r.Log(n, state.ServiceLog(state.EtcdService), refusedWrites).Current() {
			evidence := "etcd on " + n.Name + ": " + line.Message
			if quota := n.Talos.Etcd.QuotaBytes; line.Cause == cause.EtcdNoSpace && quota > 0 {
				evidence += "; its quota is " + check.Mebibytes(quota)
			}
			f := r.Report(EtcdAlarm, finding.Labels{Severity: finding.Critical, Cause: line.Cause, Subject: state.EtcdService}, n.Target(), check.NoStart, evidence)
			if line.Cause == etcdCorrupt {
				f.Fix = n.Target().Script(FindCorruptMember...)
			}
		}
	}
}

// dumpedAlarmCheck does the same for an etcd that runs as a static pod.
var dumpedAlarmCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.Nodes, state.MirrorPods},
	Problems:  []*check.Problem{EtcdAlarm},
	Judge:     judgeDumpedAlarms,
}

func judgeDumpedAlarms(c *state.Cluster, r *check.Result) {
	// A dump is as old as its newest record, and after a repair that may be
	// the first write that went through.
	const ongoing = 5 * time.Second
	for _, member := range c.Kube.MirrorPods.Data {
		n := c.Node(member.Node)
		if !c.Saved || n == nil || member.EtcdQuotaBytes <= 0 {
			continue
		}
		for _, line := range r.PodLog(c, n, state.ContainerLog(member.Namespace, member.Pod.Name, state.EtcdService), refusedWrites).Current() {
			if line.Cause == cause.EtcdNoSpace && c.Now.Sub(line.Time) < ongoing {
				r.Report(kubeadmFull, finding.Labels{Severity: finding.Critical, Cause: line.Cause, Subject: state.EtcdService},
					n.TargetObject(member.Namespace, member.Pod.Name), check.NoStart, "etcd on "+n.Name+": "+line.Message)
			}
		}
	}
}
