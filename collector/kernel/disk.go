package kernel

import (
	"cmp"
	"fmt"
	"maps"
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

var diskCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog, state.Volumes},
	Uses:      []state.Input{state.Services, state.Machines, state.Nodes},
	Problems:  []*check.Problem{DiskFailing},
	Alerts: []check.Alert{{
		Name: "TalosDiskFailing", Labels: []check.Label{check.ByNode}, For: time.Minute, MutedBy: check.NodeDown,
		Next: "talosctl -n {address} get disks",
	}},
	Judge: judgeDisks,
}

var DiskFailing = &check.Problem{
	ID:     "disk_failing",
	Title:  "A disk is failing",
	Impact: "Data on it may be lost. If it is the system disk, etcd, the kubelet and every pod on the node fail with it.",
	Steps:  readLog,
	Family: cause.DiskMessage,
	Explains: append(signs.TakesDown(isOfSystemDisk, brokenDiskCauses...), check.Link{
		Effects: []finding.Problem{"filesystem_damaged", "volume_not_ready"},
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			storage := c.Node(root.Node).Talos.Storage.Data
			return root.Subject == DiskOf(storage, cmp.Or(storage.Volume(effect.Subject).Disk, effect.Subject))
		},
	}),
}

// brokenDiskCauses are what programs say when the disk under them is gone.
var brokenDiskCauses = []finding.Cause{
	finding.Other, cause.DiskIOError, cause.FilesystemCorrupt, cause.ReadOnlyPath, cause.RuntimeDown, cause.RuntimeDataCorrupt,
	cause.EtcdDiskSlow, cause.VolumePending, cause.MountFailed,
}

// isOfSystemDisk leaves out a few bad sectors, which a node outlives.
func isOfSystemDisk(n *state.Node, f *finding.Finding) bool {
	return (f.Cause != cause.DiskMediumError || f.Count >= 10) && slices.ContainsFunc(volumesOn(n.Talos.Storage.Data, f.Subject), state.Volume.IsSystem)
}

func judgeDisks(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		storage := n.Talos.Storage.Data
		byDisk := map[string][]cause.Line{}
		for _, line := range signs.Where(n, cause.DiskMessage, cause.Line.Lasting) {
			// A drive that the kernel has given up on stays gone, and soon logs no more.
			gone := strings.Contains(line.Message, "Disabling device") && signs.Unwell(n)
			if (gone || signs.Age(c, n, line) <= signs.Damage) && isOfOwnDisk(storage, line) {
				disk := DiskOf(storage, line.Subject)
				byDisk[disk] = append(byDisk[disk], line)
			}
		}
		for _, disk := range slices.Sorted(maps.Keys(byDisk)) {
			f := signs.Report(r, DiskFailing, n, disk, byDisk[disk])
			f.Evidence = append(f.Evidence, describeDisk(storage, disk)...)
			doubtISCSI(n, f)
		}
	}
}

// doubtISCSI is for a Talos that lists no disks. There a pod's iSCSI volume has the same
// kind of name as a local disk, and logs the same errors when it is pulled away.
func doubtISCSI(n *state.Node, f *finding.Finding) {
	const listsDisksFrom = 8
	_, attaches := n.Service("ext-iscsid")
	if attaches && state.MinorOf(n.TalosVersion()) < listsDisksFrom && strings.HasPrefix(f.Subject, "sd") && f.Cause != cause.DiskLinkError && !signs.Unwell(n) {
		f.Severity, f.Evidence = finding.Info, append(f.Evidence, "the node works, and this may be the iSCSI volume of a pod")
	}
}

var wholeDisk = regexp.MustCompile(`^(nvme\d+|mmcblk\d+|(sd|vd|xvd)[a-z]+)`)

// DiskOf gives a disk, its partitions and its port one name. For NVMe that is the controller's.
func DiskOf(storage state.Storage, device string) string {
	for _, volume := range storage.Volumes {
		if volume.Mounted == device && volume.Disk != "" {
			device = volume.Disk
		}
	}
	for _, disk := range storage.Disks {
		if disk.Port == device {
			device = disk.Name
		}
	}
	return cmp.Or(wholeDisk.FindString(device), device)
}

func volumesOn(storage state.Storage, disk string) []state.Volume {
	return slices.DeleteFunc(slices.Clone(storage.Volumes), func(v state.Volume) bool { return v.Disk == "" || DiskOf(storage, v.Disk) != disk })
}

// find returns the disk that a device is part of, if Talos lists it now.
func find(storage state.Storage, device string) (state.BlockDevice, bool) {
	for _, disk := range storage.Disks {
		if DiskOf(storage, disk.Name) == DiskOf(storage, device) {
			return disk, true
		}
	}
	return state.BlockDevice{}, false
}

// isAttached is false for a pod's volume that has been pulled away, which always logs errors.
func isAttached(storage state.Storage, device string) bool {
	_, listed := find(storage, device)
	return listed || len(storage.Disks) == 0 || len(volumesOn(storage, DiskOf(storage, device))) > 0
}

// isOfOwnDisk leaves out network storage, and the mappings that pods put on it. An iSCSI
// target, such as Longhorn's, answers with a medium error when it has lost its replicas.
func isOfOwnDisk(storage state.Storage, line cause.Line) bool {
	disk, _ := find(storage, line.Subject)
	ofHardware := line.Cause != cause.DiskIOError && line.Cause != cause.DiskMediumError
	return !disk.Remote && !strings.HasPrefix(DiskOf(storage, line.Subject), "dm-") && (ofHardware || isAttached(storage, line.Subject))
}

func describeDisk(storage state.Storage, name string) []string {
	var lines, volumes []string
	if disk, listed := find(storage, name); listed && disk.Model != "" {
		lines = append(lines, fmt.Sprintf("%s is %s, serial %s", disk.Name, disk.Model, cmp.Or(disk.Serial, "unknown")))
	}
	for _, volume := range volumesOn(storage, name) {
		volumes = append(volumes, volume.ID)
	}
	if len(volumes) > 0 {
		lines = append(lines, "it holds "+strings.Join(volumes, ", "))
	}
	return lines
}
