package state

import "time"

// Talos's own words.
const (
	EphemeralVolume = "EPHEMERAL"
	VolumeReady     = "ready"
	VolumeFailed    = "failed"
)

// Storage is a node's volumes, and the disks that they may be on. Devices are
// named as the kernel names them, without /dev.
type Storage struct {
	// Volumes leaves out plain directories, unless they have failed.
	Volumes []Volume
	Disks   []BlockDevice
	// Unallocated is the room that no partition takes on the disk of EPHEMERAL.
	Unallocated uint64
}

// Volume is one of Talos's volumes.
type Volume struct {
	ID, Phase, Error string
	// Partition is on Disk. Mounted differs from it if the volume is encrypted.
	Disk, Partition, Mounted string
	Bytes                    uint64
	Since                    time.Time
}

// IsSystem reports whether the node cannot work without the volume.
func (v Volume) IsSystem() bool {
	switch v.ID {
	case EphemeralVolume, "STATE", "ETCD", "CRI", "KUBELET":
		return true
	}
	return false
}

// Volume returns the zero Volume if there is none with that ID.
func (s Storage) Volume(id string) Volume {
	for _, volume := range s.Volumes {
		if volume.ID == id {
			return volume
		}
	}
	return Volume{}
}

// Disk finds a disk by its name.
func (s Storage) Disk(name string) (BlockDevice, bool) {
	for _, disk := range s.Disks {
		if disk.Name == name {
			return disk, true
		}
	}
	return BlockDevice{}, false
}

// BlockDevice is a disk.
type BlockDevice struct {
	Name, Model, Serial string
	// Port is what the kernel calls its link or controller, such as ata1 or mmc0.
	Port     string
	Bytes    uint64
	ReadOnly bool
	// Remote is set for network storage, which comes and goes with pods.
	Remote bool
}

// Filesystem is the space on a mounted volume.
type Filesystem struct {
	// Volume is EphemeralVolume, or else the mount point.
	Volume, Path    string
	Size, Available uint64
}

// Free is the share of it that is available.
func (f Filesystem) Free() float64 { return float64(f.Available) / float64(f.Size) }
