package standin

import (
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	talostime "github.com/siderolabs/talos/pkg/machinery/resources/time"
)

const (
	systemDisk      = "/dev/vda"
	ephemeralDevice = "/dev/vda6"
	// otherPartitionsBytes is what the partitions before EPHEMERAL take.
	otherPartitionsBytes = 1200 << 20
)

// SetResources replaces those that were last set. Each is served beside the
// node's own, or in the place of one with its ID.
func (n *Node) SetResources(resources ...resource.Resource) {
	n.update(func() { n.extraResources = resources })
}

// SetDiskUsed sets the share of EPHEMERAL that is in use, a quarter at first.
func (n *Node) SetDiskUsed(share float64) { n.update(func() { n.diskUsed = share }) }

func (n *Node) volumeResources() []resource.Resource {
	volume := func(id string, spec block.VolumeStatusSpec) resource.Resource {
		return with(block.NewVolumeStatus(block.NamespaceName, id), spec)
	}
	directory := block.VolumeStatusSpec{Phase: block.VolumePhaseReady, Type: block.VolumeTypeDirectory}
	if n.config.Platform == Container {
		return []resource.Resource{
			volume(constants.EphemeralPartitionLabel, directory), volume(constants.StatePartitionLabel, directory),
			volume(constants.MetaPartitionLabel, block.VolumeStatusSpec{Phase: block.VolumePhaseWaiting, Type: block.VolumeTypePartition}),
		}
	}
	ephemeral := block.VolumeStatusSpec{
		Phase: block.VolumePhaseReady, Type: block.VolumeTypePartition, Filesystem: block.FilesystemTypeXFS,
		Location: ephemeralDevice, MountLocation: ephemeralDevice, ParentLocation: systemDisk, PartitionIndex: 6,
	}
	ephemeral.SetSize(n.config.DiskBytes)
	disk := block.DiskSpec{DevPath: systemDisk, Transport: "virtio"}
	disk.SetSize(n.config.DiskBytes + otherPartitionsBytes)
	partition := func(device string, size uint64) resource.Resource {
		spec := block.DiscoveredVolumeSpec{DevPath: device, Type: "partition", Parent: path.Base(systemDisk), ParentDevPath: systemDisk}
		spec.SetSize(size)
		return with(block.NewDiscoveredVolume(block.NamespaceName, path.Base(device)), spec)
	}
	var own []resource.Resource
	for i, id := range []string{"ETCD", "CRI", "KUBELET"} {
		spec := directory
		if slices.Contains(n.config.OwnPartitions, id) {
			spec = ephemeral
			spec.Location, spec.PartitionIndex = fmt.Sprint(systemDisk, 7+i), 7+i
			spec.MountLocation = spec.Location
		}
		if n.version.since(14) {
			own = append(own, volume(id, spec))
		}
	}
	return append(own,
		volume(constants.EphemeralPartitionLabel, ephemeral), volume("/var/lib", directory),
		with(block.NewDisk(block.NamespaceName, path.Base(systemDisk)), disk),
		with(block.NewDisk(block.NamespaceName, "loop0"), block.DiskSpec{DevPath: "/dev/loop0", Readonly: true}),
		partition(systemDisk+"1", otherPartitionsBytes), partition(ephemeralDevice, n.config.DiskBytes),
		with(runtime.NewMountStatus(runtime.NamespaceName, constants.EphemeralPartitionLabel),
			runtime.MountStatusSpec{Source: ephemeralDevice, Target: constants.EphemeralMountPoint, FilesystemType: "xfs"}),
	)
}

// linkResources includes a spare port that is down, and a pod's link.
func (n *Node) linkResources() []resource.Resource {
	link := func(name, kind string, index uint32, state nethelpers.OperationalState) resource.Resource {
		return with(network.NewLinkStatus(network.NamespaceName, name), network.LinkStatusSpec{
			Index: index, Type: nethelpers.LinkEther, Kind: kind, MTU: 1500, OperationalState: state, LinkState: state == nethelpers.OperStateUp,
		})
	}
	resources := []resource.Resource{
		link(linkName, "", 2, nethelpers.OperStateUp), link("eth1", "", 3, nethelpers.OperStateDown), link("veth1a2b3c4d", "veth", 9, nethelpers.OperStateUp),
		with(k8s.NewNodeIPConfig(k8s.NamespaceName, k8s.KubeletID), k8s.NodeIPConfigSpec{ValidSubnets: []string{"0.0.0.0/0"}}),
	}
	if n.config.Platform != Container {
		resources = append(resources, with(talostime.NewAdjtimeStatus(), talostime.AdjtimeStatusSpec{SyncStatus: !n.timeUnsynced}))
	}
	if n.cluster.vipHolder == n {
		vip := netip.PrefixFrom(n.cluster.config.VIP, n.cluster.config.VIP.BitLen())
		id := "vip/" + linkName + "/" + network.AddressID(linkName, vip)
		resources = append(resources, with(network.NewAddressSpec(network.ConfigNamespaceName, id), network.AddressSpecSpec{
			Address: vip, LinkName: linkName, Family: nethelpers.FamilyInet4, Scope: nethelpers.ScopeGlobal, ConfigLayer: network.ConfigOperator,
		}))
	}
	return resources
}
