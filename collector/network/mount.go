package network

import (
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var mountCheck = &check.Check{
	Collector: "cni",
	Needs:     []state.Input{state.Nodes, state.StuckPods, state.SandboxEvents},
	Uses:      []state.Input{state.Services},
	Problems:  []*check.Problem{VolumeMountFailing},
	Judge:     judgeMounts,
}

var VolumeMountFailing = &check.Problem{
	ID:      "volume_mount_failing",
	Title:   "A node cannot mount the volumes of pods",
	Impact:  "Pods that use that storage never start there.",
	Steps:   []finding.Step{{Say: "Read the events of the pod, and then the log of its CSI driver on {node}.", Run: "kubectl -n {namespace} describe pod {name}"}},
	Causes:  cause.MountCauses,
	NoAlert: "The cluster itself works, and only a few nodes are looked at. Alerts on workloads fire for the pods, and this says why.",
}

const (
	// mountLimit allows for a volume that moves from another node, and for a driver that starts after a boot.
	mountLimit = 8 * time.Minute
	// sampledNodes keeps it cheap when the pods of a DaemonSet wait on every node.
	sampledNodes = 5
)

// The kubelet tries again every two minutes.
var mountErrors = &state.LogQuery{Match: cause.MountError, Keep: state.KeepLatest(32), Lines: 300, Window: 5 * time.Minute}

func judgeMounts(c *state.Cluster, r *check.Result) {
	for _, pod := range c.Kube.StuckPods.Data {
		if pod.Wait != state.WaitsForVolume || pod.Since.IsZero() || c.Now.Sub(pod.Since) < mountLimit {
			continue
		}
		n := c.Node(pod.Node)
		if n == nil || !n.Ready() || r.Logs[n.Name] == nil && len(r.Logs) == sampledNodes {
			continue
		}
		line := state.Latest(r.Log(n, state.KubeletLog, mountErrors).Current(), pod.Name)
		if line == nil {
			continue
		}
		about, evidence := finding.Labels{Cause: line.Cause, Node: n.Name, Subject: state.KubeletService}, []string{"kubelet: " + line.Message}
		switch {
		case lacksISCSI(n, line):
			about.Cause, evidence = cause.ExtensionMissing, append(evidence, "Longhorn needs iscsi-tools, and the node has no service "+iscsiService)
		case line.Cause == finding.Other || line.Cause == cause.VolumeNotAttached:
			about.Severity = finding.Info // It may be the fault of that one volume.
		}
		r.Report(VolumeMountFailing, about, n.TargetObject(pod.Namespace, pod.Name), pod.Since, evidence...)
	}
}

const iscsiService = "ext-iscsid"

// lacksISCSI reports a volume of Longhorn, which does not start on a node without iscsiadm.
func lacksISCSI(n *state.Node, line *cause.Line) bool {
	_, listed := n.Service(iscsiService)
	return !listed && n.Talos.Services.Fresh() && strings.Contains(line.Message, "/driver.longhorn.io^") &&
		(line.Cause == cause.VolumeNotAttached || line.Cause == cause.CSIDriverMissing)
}
