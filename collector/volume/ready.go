package volume

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var readyCheck = &check.Check{
	Collector: "volume",
	Needs:     []state.Input{state.Volumes, state.Machines},
	Problems:  []*check.Problem{VolumeNotReady},
	Alerts: []check.Alert{{
		Name: "TalosVolumeNotReady", Labels: []check.Label{check.ByNode}, For: 10 * time.Minute, MutedBy: check.NodeDown,
		Next: "talosctl -n {address} get volumestatuses",
	}},
	Judge: judgeVolumes,
}

const (
	volumeWaiting    finding.Cause = "volume_waiting"
	volumeMissing    finding.Cause = "volume_missing"
	diskNameUnstable finding.Cause = "disk_name_unstable"
	diskReadOnly     finding.Cause = "disk_read_only"

	// slowAfter covers the discovery of disks at boot.
	slowAfter = 2 * time.Minute
)

var readVolume = finding.Step{Say: "See the state of the volume, and the disks of {node}.", Run: "talosctl -n {address} get volumestatus {name} -o yaml && talosctl -n {address} get disks"}

var VolumeNotReady = &check.Problem{
	ID:     "volume_not_ready",
	Title:  "A volume of a node is not usable",
	Impact: "What is meant to be stored on it cannot be, and the boot, the kubelet or a service may wait for it for good.",
	Steps:  []finding.Step{readVolume},
	Causes: []finding.CauseEntry{
		{Cause: volumeWaiting, Meaning: "Talos waits for the disk of the volume to appear, or for a volume that comes before it."},
		{Cause: volumeMissing, Meaning: "No partition or disk matches the volume, and Talos is not to create one.", Steps: []finding.Step{
			{Say: "Compare its selector with what {node} has.", Run: "talosctl -n {address} get discoveredvolumes"},
			{Say: "Attach the disk, or correct the selector in the machine configuration."},
		}},
		{Cause: diskNameUnstable, Meaning: "The configuration gives the disk by a name that can change at each boot, and the disk that has the name now does not fit.", Steps: []finding.Step{
			{Say: "Find the disk that is meant by its serial number. Wipe nothing: the name may now be that of the system disk.", Run: "talosctl -n {address} get disks"},
			{Say: "Under machine.disks, give it by its path under /dev/disk/by-id, and reboot."},
		}},
		{Cause: diskReadOnly, Meaning: "The disk under the volume refuses writes: it is worn out or locked, or is attached read-only.", Steps: []finding.Step{
			readVolume, {Say: "Attach it for writing. If the drive has locked itself, copy the data off and replace it."},
		}},
	},
	Family: cause.VolumeMessage,
	Explains: append(
		signs.TakesDown(func(_ *state.Node, f *finding.Finding) bool { return state.Volume{ID: f.Subject}.IsSystem() }, cause.VolumePending, cause.ReadOnlyPath),
		check.Link{
			Effects: []finding.Problem{"volume_not_ready"}, Causes: []finding.Cause{volumeWaiting},
			If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Cause != volumeWaiting },
		},
		check.Link{
			Effects: []finding.Problem{"service_unhealthy", "machine_stuck", "controller_failing"},
			If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
				return effect.Says(root.Subject) || effect.Subject == "mountUserDisks" && strings.HasPrefix(root.Subject, "/dev/")
			},
		},
	),
}

func judgeVolumes(c *state.Cluster, r *check.Result) {
	for n, storage := range check.Each(r, c.Nodes, "volumes", func(n *state.TalosNode) *state.View[state.Storage] { return &n.Storage }) {
		// Volumes are closed on the way down, and not there yet during an install.
		if stage := n.Talos.Machine.Data.Stage; stage != state.StageRunning && stage != "booting" {
			continue
		}
		for _, volume := range storage.Volumes {
			// A container has no partitions for these.
			if volume.IsSystem() && n.Talos.Version.Data.Container {
				continue
			}
			if why, evidence := judgeVolume(c, n.Talos.Storage, volume); why != "" {
				r.Report(VolumeNotReady, finding.Labels{Cause: why, Node: n.Name, Subject: volume.ID}, n.TargetObject("", volume.ID), volume.Since, evidence)
			}
		}
	}
}

// judgeVolume returns no cause for a volume that is sound, or may yet be.
func judgeVolume(c *state.Cluster, storage state.View[state.Storage], volume state.Volume) (why finding.Cause, evidence string) {
	overdue := c.ReadAt(storage.Freshness).Sub(volume.Since) > slowAfter
	disk, listed := storage.Data.Disk(volume.Disk)
	switch {
	case volume.Phase == state.VolumeFailed:
		why = cause.Classify(cause.VolumeMessage, volume.Error)
		if byKernelName.MatchString(volume.ID) && slices.Contains(wrongDisk, why) {
			why = diskNameUnstable
		}
		return why, volume.ID + " has failed: " + volume.Error
	case volume.ID == "META" || strings.HasPrefix(volume.ID, "IMAGECACHE") || strings.HasPrefix(volume.ID, "platform/"):
		// Sound machines lack these. The last is the medium that the configuration came on.
	case volume.Phase == "waiting" && overdue:
		return volumeWaiting, volume.ID + " is waiting"
	case volume.Phase == "missing" && overdue:
		return volumeMissing, volume.ID + " is missing"
	case volume.Phase != state.VolumeReady:
	case disk.ReadOnly && (volume.IsSystem() || strings.HasPrefix(volume.ID, "u-")):
		return diskReadOnly, fmt.Sprintf("%s is on %s, which is read-only", volume.ID, disk.Name)
	case !listed && len(storage.Data.Disks) > 0 && plainDisk.MatchString(volume.Disk):
		return cause.VolumeDeviceMissing, fmt.Sprintf("%s is on %s, which the machine no longer has", volume.ID, volume.Disk)
	}
	return "", ""
}

// byKernelName matches the ID of a volume from machine.disks, which is its disk and a number.
var byKernelName = regexp.MustCompile(`^/dev/(nvme|sd|vd|xvd)\w+-\d+$`)

var wrongDisk = []finding.Cause{cause.DiskNotEmpty, cause.DiskTooSmall, cause.NoDiskMatched, cause.FilesystemMismatch, cause.VolumeDeviceMissing}

// plainDisk matches the names under which Talos is sure to list a disk.
var plainDisk = regexp.MustCompile(`^(nvme\d+n\d+|mmcblk\d+|(sd|vd|xvd)[a-z]+)$`)
