package collector

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// equip gives a machine an NVMe system disk, a data disk, an attached iSCSI volume,
// a link in use and a spare one.
func equip(n *state.TalosNode) {
	n.Storage.Data = state.Storage{
		Volumes: []state.Volume{
			{ID: state.EphemeralVolume, Phase: state.VolumeReady, Disk: "nvme0n1", Partition: "nvme0n1p4", Mounted: "nvme0n1p4", Bytes: 20 << 30, Since: longAgo},
			{ID: "IMAGECACHE-ISO", Phase: "missing", Since: longAgo},
		},
		Disks: []state.BlockDevice{{Name: "nvme0n1", Model: "Example 22G", Serial: "S1", Bytes: 22 << 30}, {Name: "sda", Port: "ata2"}, {Name: "sdb", Remote: true}},
	}
	n.Filesystems.Data = []state.Filesystem{{Volume: state.EphemeralVolume, Path: "/var", Size: 20 << 30, Available: 15 << 30}}
	setAddress(n, n.Address+"/24")
}

func setAddress(n *state.TalosNode, prefix string) {
	address := netip.MustParsePrefix(prefix)
	n.Network.Data = state.Network{
		Links:     []state.Link{{Name: "enp1s0", MTU: 1500, Configured: []netip.Prefix{address}}, {Name: "enp2s0", MTU: 1500, Down: true}},
		Addresses: []netip.Prefix{address}, NodeIPs: []netip.Addr{address.Addr()},
	}
}

// logKernel adds records of the kernel's own, or with a [talos] prefix, of Talos's.
func (w *world) logKernel(node string, at time.Time, texts ...string) {
	for _, text := range texts {
		facility := "kern"
		if text[0] == '[' {
			facility = "user"
		}
		record := fmt.Sprintf("%s: warning: [%s]: %s", facility, at.Format(time.RFC3339Nano), text)
		w.log(node, state.ServiceLog("kernel"), record)
		if line, found := cause.KernelLog.Match([]byte(record)); found {
			w.machine(node).Kernel.Data = cause.Keep(w.machine(node).Kernel.Data, line)
		}
	}
}

// repeatKernel logs a record again and again, for the last ten minutes.
func (w *world) repeatKernel(node string, every time.Duration, text string) {
	for age := 10 * time.Minute; age > 0; age -= every {
		w.logKernel(node, ago(age), text)
	}
}

func (w *world) setStage(node, stage string, since time.Duration) {
	w.machine(node).Machine.Data = state.Machine{Stage: stage, StageSince: ago(since), Booted: ago(since)}
}
