package preflight

import (
	"fmt"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var roomCheck = &check.Check{
	Collector: collector,
	Wants:     []state.Input{state.Nodes, state.Volumes},
	Problems:  []*check.Problem{NoRoomForImages},
	Judge:     judgeRoom,
}

const (
	// imageBytes allows for the images of a Talos or of a Kubernetes, both packed and unpacked.
	imageBytes = 1 << 30
	// evictionShare is the free space below which a kubelet evicts pods, unless told otherwise.
	evictionShare = 0.10
)

var NoRoomForImages = &check.Problem{
	ID:      "no_room_for_images",
	Title:   "A node has too little room for the new images",
	Impact:  "The pull fails, or the kubelet evicts pods to make room for it.",
	NoAlert: noAlert,
	Steps: []finding.Step{
		{Say: "See what takes the room on {node}.", Run: "talosctl -n {address} usage --humanize --depth 2 {name}"},
		{Say: "Remove some of it, or grow the disk."},
	},
	Causes: []finding.CauseEntry{{Cause: cause.NoSpace, Meaning: "With the new images, less than a tenth of the volume would be free."}},
}

func judgeRoom(c *state.Cluster, r *check.Result) {
	images := uint64(imageBytes)
	if c.Upgrade.Talos != "" && c.Upgrade.Kubernetes != "" {
		images *= 2
	}
	for _, n := range nodesInStep(c) {
		if n.Talos == nil {
			r.Skip(n.Name, "room for the new images: only the Talos API tells")
			continue
		}
		if !r.Answers(n) || !r.Readable(n, "free space", n.Talos.Filesystems.Err()) {
			continue
		}
		filesystems := n.Talos.Filesystems.Data
		i := slices.IndexFunc(filesystems, func(f state.Filesystem) bool { return f.Path == "/var/lib/containerd" })
		if i < 0 {
			i = slices.IndexFunc(filesystems, func(f state.Filesystem) bool { return f.Volume == state.EphemeralVolume })
		}
		if i < 0 {
			r.Skip(n.Name, "room for the new images: it has no EPHEMERAL volume")
			continue
		}
		volume := filesystems[i]
		if reserve := uint64(evictionShare * float64(volume.Size)); volume.Available < images+reserve {
			r.Report(NoRoomForImages, stop(cause.NoSpace, n.Name, volume.Volume), n.TargetObject("", volume.Path), check.NoStart,
				fmt.Sprintf("%s is free; the images may take %s, and the kubelet wants %s left", check.Mebibytes(volume.Available), check.Mebibytes(images), check.Mebibytes(reserve)))
		}
	}
}
