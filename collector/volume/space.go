package volume

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var spaceCheck = &check.Check{
	Collector: "volume",
	Needs:     []state.Input{state.Volumes},
	Gauges:    []*metric.Desc{volumeUsed},
	Problems:  []*check.Problem{VolumeFull},
	Alerts: []check.Alert{{
		Name: "TalosVolumeFull", Labels: []check.Label{check.ByNode}, For: 15 * time.Minute, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} usage --humanize --depth 2 /var",
	}},
	Judge: judgeSpace,
}

var volumeUsed = metric.Gauge("volume_used_ratio", "The share of a volume that is not available: of EPHEMERAL always, and of another only while it is nearly full.", "node", "volume")

const volumeNotGrown finding.Cause = "volume_not_grown"

// The shares of free space that count as too little. The kubelet lets images fill
// EPHEMERAL until 15% is left, and by default evicts pods below that.
const (
	leastOnEphemeral = 0.10
	leastElsewhere   = 0.05
	// leastUnderPressure allows for what the kubelet has freed since.
	leastUnderPressure = 0.20
)

var VolumeFull = &check.Problem{
	ID:       "volume_full",
	Predicts: true,
	Title:    "A volume of a node is nearly full",
	Impact:   "On EPHEMERAL, the kubelet evicts pods, images cannot be pulled, and etcd stops when it cannot write.",
	Steps: []finding.Step{
		{Say: "See what takes the room on {node}.", Run: "talosctl -n {address} usage --humanize --depth 2 {name}"},
		{Say: "Remove or limit it, or grow the disk and reboot."},
	},
	Causes: []finding.CauseEntry{
		{Cause: cause.NoSpace, Meaning: "Data fills the volume. On EPHEMERAL that is images, logs, emptyDir and local volumes, or etcd."},
		{Cause: volumeNotGrown, Meaning: "EPHEMERAL is far smaller than the room that it could have.", Steps: []finding.Step{
			{Say: "Compare the partitions of {node} with its disk.", Run: "talosctl -n {address} get discoveredvolumes"},
			{Say: "If a VolumeConfig for EPHEMERAL sets maxSize or turns off grow, correct it. Then reboot: Talos grows the volume only while it boots."},
			{Say: "It cannot grow past another partition. Then wipe it with talosctl reset --system-labels-to-wipe EPHEMERAL --reboot, which loses all under /var."},
		}},
	},
	Explains: []check.Link{{
		Effects: []finding.Problem{"node_under_pressure", "node_undersized"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.EphemeralVolume && (effect.Cause == "disk_pressure" || effect.Subject == "disk")
		},
	}, {
		Effects: []finding.Problem{
			"service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member", "static_pod_not_running", "cni_agent_down", "addon_not_ready", "sandbox_failing",
			"controller_failing", "node_not_ready", "machine_stuck",
		},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.EphemeralVolume && effect.Says("no space left on device")
		},
	}},
}

func judgeSpace(c *state.Cluster, r *check.Result) {
	for n, filesystems := range check.Each(r, c.Nodes, "free space", func(n *state.TalosNode) *state.View[[]state.Filesystem] { return &n.Filesystems }) {
		for _, filesystem := range *filesystems {
			why, more := judgeFilesystem(n, filesystem)
			if why != "" || filesystem.Volume == state.EphemeralVolume {
				r.Set(volumeUsed, math.Round(1000*(1-filesystem.Free()))/1000, n.Name, filesystem.Volume)
			}
			if why != "" {
				r.Report(VolumeFull, finding.Labels{Cause: why, Node: n.Name, Subject: filesystem.Volume}, n.TargetObject("", filesystem.Path), check.NoStart,
					fmt.Sprintf("%s has %s free of %s", filesystem.Volume, gibibytes(filesystem.Available), gibibytes(filesystem.Size)), more)
			}
		}
	}
}

// judgeFilesystem returns no cause for one that has room. A small EPHEMERAL may be
// so on purpose, and counts only once it is short.
func judgeFilesystem(n *state.Node, filesystem state.Filesystem) (why finding.Cause, evidence string) {
	if filesystem.Volume != state.EphemeralVolume {
		if filesystem.Free() < leastElsewhere {
			return cause.NoSpace, ""
		}
		return "", ""
	}
	pressed := n.KubeFresh && slices.ContainsFunc(n.Kube.Conditions, func(c state.NodeCondition) bool { return c.Type == corev1.NodeDiskPressure })
	short := filesystem.Free() < leastOnEphemeral || pressed && filesystem.Free() < leastUnderPressure
	storage := n.Talos.Storage.Current()
	switch volume := storage.Volume(state.EphemeralVolume); {
	case !short && !pressed:
	case filesystem.Size < volume.Bytes/4*3:
		return volumeNotGrown, "its partition has " + gibibytes(volume.Bytes)
	case storage.Unallocated > max(volume.Bytes/2, 1<<30):
		return volumeNotGrown, fmt.Sprintf("%s of %s is in no partition", gibibytes(storage.Unallocated), volume.Disk)
	case short:
		return cause.NoSpace, ""
	}
	return "", ""
}

func gibibytes(bytes uint64) string { return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30)) }
