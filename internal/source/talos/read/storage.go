package read

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	volumesKey    = Key{"runtime", "VolumeStatuses.block.talos.dev", ""}
	disksKey      = Key{"runtime", "Disks.block.talos.dev", ""}
	partitionsKey = Key{"runtime", "DiscoveredVolumes.block.talos.dev", ""}
)

const maxDevices = 256

var storage = &Reader{
	Input: state.Volumes,
	Fill:  Into(func(n *state.TalosNode) *state.View[state.Storage] { return &n.Storage }, readStorage),
	Repeat: func(n *state.TalosNode) bool {
		return isInTransition(n) || slices.ContainsFunc(n.Storage.Current().Volumes, func(v state.Volume) bool { return v.Phase == state.VolumeFailed })
	},
	Budget: budget(10),
	Rarely: true,
}

var filesystems = &Reader{
	Input:  state.Volumes,
	Fill:   Into(func(n *state.TalosNode) *state.View[[]state.Filesystem] { return &n.Filesystems }, readFilesystems),
	Budget: budget(15),
	Rarely: true,
}

func readStorage(j *Job) (s state.Storage, err error) {
	var disksErr error
	Together(
		func() { s.Volumes, err = listSome(j, volumesKey, maxDevices, volumeOf) },
		func() { s.Disks, disksErr = listSome(j, disksKey, maxDevices, diskOf) },
	)
	if err = cmp.Or(err, optional(disksErr)); err != nil {
		return s, err
	}
	ephemeral := s.Volume(state.EphemeralVolume)
	if disk, _ := s.Disk(ephemeral.Disk); ephemeral.Bytes < disk.Bytes/4*3 {
		s.Unallocated, err = unallocated(j, disk)
	}
	return s, optional(err)
}

// listSome is List for the first few resources that convert wants.
func listSome[Item any](c Client, key Key, limit int, convert func(Resource) (Item, bool, error)) ([]Item, error) {
	var items []Item
	err := c.List(key, func(resource Resource) error {
		item, wanted, err := convert(resource)
		if wanted && len(items) < limit {
			items = append(items, item)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", key.Kind, err)
	}
	return items, nil
}

func deviceName(location string) string {
	if location == "" {
		return ""
	}
	return redact.Name(path.Base(location))
}

func volumeOf(r Resource) (state.Volume, bool, error) {
	var spec struct {
		Phase    string `yaml:"phase"`
		Type     string `yaml:"type"`
		Parent   string `yaml:"parentLocation"`
		Location string `yaml:"location"`
		Mounted  string `yaml:"mountLocation"`
		Size     uint64 `yaml:"size"`
		Error    string `yaml:"errorMessage"`
	}
	err := r.Decode(&spec)
	// Before Talos 1.10 a status has no type, and there are no directories among them.
	onDisk := spec.Type == "" || spec.Type == "partition" || spec.Type == "disk"
	return state.Volume{
		ID: redact.Name(r.ID), Phase: redact.Name(spec.Phase), Error: redact.Text(spec.Error), Bytes: spec.Size, Since: r.Updated,
		Disk: deviceName(cmp.Or(spec.Parent, spec.Location)), Partition: deviceName(spec.Location), Mounted: deviceName(spec.Mounted),
	}, onDisk || spec.Phase == state.VolumeFailed, err
}

var (
	diskPort   = regexp.MustCompile(`\b(ata|mmc)\d+\b`)
	remoteDisk = regexp.MustCompile(`^(rbd|nbd|drbd)\d|iscsi|/session\d|nvme-fabrics|Mayastor`)
)

func diskOf(r Resource) (state.BlockDevice, bool, error) {
	var spec struct {
		Size      uint64 `yaml:"size"`
		ReadOnly  bool   `yaml:"readonly"`
		CDROM     bool   `yaml:"cdrom"`
		Model     string `yaml:"model"`
		Serial    string `yaml:"serial"`
		Bus       string `yaml:"bus_path"`
		Transport string `yaml:"transport"`
	}
	err := r.Decode(&spec)
	return state.BlockDevice{
		Name: redact.Name(r.ID), Model: redact.Name(spec.Model), Serial: redact.Name(spec.Serial), Bytes: spec.Size, ReadOnly: spec.ReadOnly,
		Port: strings.Clone(diskPort.FindString(spec.Bus)), Remote: remoteDisk.MatchString(strings.Join([]string{r.ID, spec.Transport, spec.Bus, spec.Model}, " ")),
	}, !spec.CDROM && !strings.HasPrefix(r.ID, "loop"), err
}

// unallocated goes by every partition, since not all of them are Talos's volumes.
func unallocated(c Client, disk state.BlockDevice) (uint64, error) {
	sizes, err := listSome(c, partitionsKey, maxDevices, func(r Resource) (uint64, bool, error) {
		var spec struct {
			Parent string `yaml:"parent"`
			Size   uint64 `yaml:"size"`
		}
		err := r.Decode(&spec)
		return spec.Size, spec.Parent == disk.Name, err
	})
	if len(sizes) == 0 {
		return 0, err
	}
	free := disk.Bytes
	for _, size := range sizes {
		free -= min(size, free)
	}
	return free, nil
}

// backOff skips ever more reads while they fail.
type backOff struct {
	err            error
	pause, skipped int
}

func (b *backOff) try(read func() error) error {
	const longestPause = 120
	if b.skipped < b.pause {
		b.skipped++
	} else if err := read(); err == nil || b.err == nil || errors.Is(err, state.ErrDenied) {
		*b = backOff{err: err}
	} else {
		*b = backOff{err: err, pause: min(2*b.pause+1, longestPause)}
	}
	return b.err
}

// volumePath matches where Talos mounts its own volumes, and not those of pods.
var volumePath = regexp.MustCompile(`^/var(/log|/lib/(etcd|containerd|kubelet|longhorn)|/mnt/[^/]+)?$`)

func readFilesystems(j *Job) ([]state.Filesystem, error) {
	if j.Node.Version.Data.Container {
		return nil, state.Unavailable("a container has no disks")
	}
	var reply *machine.Mounts
	// A dead network mount hangs the call, and each one leaves a thread stuck on the node.
	err := j.Memory.mounts.try(func() (err error) {
		reply, err = Call(j, machine.MachineService_Mounts_FullMethodName, &emptypb.Empty{}, &machine.MountsResponse{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	var (
		found   []state.Filesystem
		devices []string
	)
	for _, stat := range reply.GetStats() {
		device, at := stat.GetFilesystem(), stat.GetMountedOn()
		if !strings.HasPrefix(device, "/dev/") || stat.GetSize() == 0 || slices.Contains(devices, device) || !volumePath.MatchString(at) {
			continue
		}
		at = redact.Name(at)
		filesystem := state.Filesystem{Volume: at, Path: at, Size: stat.GetSize(), Available: min(stat.GetAvailable(), stat.GetSize())}
		if at == "/var" {
			filesystem.Volume = state.EphemeralVolume
		}
		if !slices.ContainsFunc(found, func(f state.Filesystem) bool { return f.Path == at }) {
			found, devices = append(found, filesystem), append(devices, device)
		}
	}
	return AtMost(found, maxEntries), nil
}
