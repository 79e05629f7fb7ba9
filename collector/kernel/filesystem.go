package kernel

import (
	"cmp"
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

var filesystemCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog, state.Volumes},
	Uses:      []state.Input{state.Services, state.Machines, state.ControllerLogs, state.Nodes},
	Problems:  []*check.Problem{FilesystemDamaged},
	Alerts:    []check.Alert{{Name: "TalosFilesystemDamaged", Labels: []check.Label{check.ByNode}, For: 2 * time.Minute, MutedBy: check.NodeDown}},
	Judge:     judgeFilesystems,
}

const ioErrors finding.Cause = "io_errors"

var FilesystemDamaged = &check.Problem{
	ID:     "filesystem_damaged",
	Title:  "A filesystem is corrupt, shut down or read-only",
	Impact: "Nothing can write to it. If it is EPHEMERAL, the node cannot run pods or finish a boot.",
	Steps:  readLog,
	Causes: []finding.CauseEntry{{
		Cause:   ioErrors,
		Meaning: "Talos gets I/O errors on EPHEMERAL: its disk has failed, or its filesystem has shut down. The lines that said which have left the kernel's log.",
		Steps: []finding.Step{
			{Say: "See whether the system disk of {node} is still listed.", Run: "talosctl -n {address} get disks"},
			{Say: "Turn the machine off and on again. If the errors return, check the disk, or the storage under the virtual machine."},
		},
	}},
	Family: cause.FilesystemMessage,
	Explains: append(
		signs.TakesDown(func(_ *state.Node, f *finding.Finding) bool { return state.Volume{ID: f.Subject}.IsSystem() }, brokenDiskCauses...),
		check.Link{
			Effects: []finding.Problem{"volume_not_ready"},
			If:      func(_ *state.Cluster, root, effect *finding.Finding) bool { return root.Subject == effect.Subject },
		},
	),
}

func judgeFilesystems(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		storage := n.Talos.Storage.Data
		bySubject := map[string][]cause.Line{}
		for _, line := range signs.Where(n, cause.FilesystemMessage, cause.Line.Lasting) {
			volume := volumeAt(storage, line.Subject)
			if isAttached(storage, line.Subject) && stillDamaged(c, n, volume, line) {
				subject := cmp.Or(volume.ID, line.Subject)
				bySubject[subject] = append(bySubject[subject], line)
			}
		}
		for _, subject := range slices.Sorted(maps.Keys(bySubject)) {
			doubtISCSI(n, signs.Report(r, FilesystemDamaged, n, subject, bySubject[subject]))
		}
	}
	for _, n := range c.Nodes {
		if n.APIDUp {
			reportIOErrors(r, n)
		}
	}
}

// ephemeralError matches an I/O error on a path of EPHEMERAL that no other volume is mounted on.
var ephemeralError = regexp.MustCompile(`\s(/var(/lib|/log|/run\S*|/system\S*|/lib/containerd\S*)?|/etc/kubernetes\S*|/run/containerd\S*): input/output error`)

// reportIOErrors is for a filesystem that died long ago, since the errors that follow soon flush the kernel's log.
func reportIOErrors(r *check.Result, n *state.Node) {
	var evidence []string
	add := func(who, message string) {
		if strings.Contains(message, "input/output error") && ephemeralError.MatchString(message) {
			evidence = append(evidence, who+": "+message)
		}
	}
	for _, failure := range n.Talos.Controllers.Current() {
		add(failure.Controller, failure.Message)
	}
	for _, service := range n.Talos.Services.Current() {
		add(service.ID, service.LastEvent)
	}
	about := finding.Labels{Problem: FilesystemDamaged.ID, Node: n.Name, Subject: state.EphemeralVolume}
	if len(evidence) > 0 && !slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return about.Match(f.Labels) }) {
		about.Cause = ioErrors
		r.Report(FilesystemDamaged, about, n.Target(), check.NoStart, evidence...)
	}
}

func volumeAt(storage state.Storage, device string) state.Volume {
	for _, volume := range storage.Volumes {
		if device == volume.Partition || device == volume.Mounted {
			return volume
		}
	}
	return state.Volume{}
}

// stillDamaged goes by state for a volume of the system, and by age for the rest.
func stillDamaged(c *state.Cluster, n *state.Node, volume state.Volume, line cause.Line) bool {
	if volume.IsSystem() {
		// Talos repairs what it can while it boots, and then goes on.
		if kubelet, _ := n.Service(state.KubeletService); kubelet.Healthy && kubelet.Since.After(line.Time) {
			return false
		}
		if signs.Unwell(n) {
			return true
		}
	}
	return signs.Age(c, n, line) <= signs.Damage
}
