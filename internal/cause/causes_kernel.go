package cause

import (
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// What the kernel's log shows.
const (
	NVMeControllerDown  finding.Cause = "nvme_controller_down"
	NVMeTimeout         finding.Cause = "nvme_timeout"
	DiskMediumError     finding.Cause = "disk_medium_error"
	DiskLinkError       finding.Cause = "disk_link_error"
	DiskIOError         finding.Cause = "disk_io_error"
	FilesystemCorrupt   finding.Cause = "filesystem_corrupt"
	FilesystemShutDown  finding.Cause = "filesystem_shut_down"
	FilesystemReadOnly  finding.Cause = "filesystem_read_only"
	NodeOOM             finding.Cause = "node_oom"
	SystemCgroupOOM     finding.Cause = "system_cgroup_oom"
	TalosOOMKill        finding.Cause = "talos_oom_kill"
	ContainerOOM        finding.Cause = "container_oom"
	CephUnreachable     finding.Cause = "ceph_unreachable"
	NFSUnreachable      finding.Cause = "nfs_unreachable"
	ISCSIConnectionLost finding.Cause = "iscsi_connection_lost"
	DRBDSplitBrain      finding.Cause = "drbd_split_brain"
	HungTask            finding.Cause = "hung_task"
	NICHang             finding.Cause = "nic_hang"
	BondNoPartner       finding.Cause = "bond_no_partner"
	FirmwareMissing     finding.Cause = "firmware_missing"
	LinkFlapping        finding.Cause = "link_flapping"
	ConntrackFull       finding.Cause = "conntrack_full"
	NeighbourTableFull  finding.Cause = "neighbour_table_full"
	KernelPanic         finding.Cause = "kernel_panic"
	BPFVerifierBug      finding.Cause = "bpf_verifier_bug"
	KernelBug           finding.Cause = "kernel_bug"
	CPULockup           finding.Cause = "cpu_lockup"
	HardwareError       finding.Cause = "hardware_error"
	ModuleRejected      finding.Cause = "kernel_module_rejected"
	Undervoltage        finding.Cause = "undervoltage"
	Overheating         finding.Cause = "overheating"
	GPUDriverMismatch   finding.Cause = "gpu_driver_mismatch"
)

var kernelRules = sync.OnceValue(func() *ruleSet {
	return newRuleSet(
		rulesOf(DiskMessage, diskCauses), rulesOf(FilesystemMessage, filesystemCauses), rulesOf(MemoryMessage, kernelOOMCauses),
		rulesOf(ContainerOOMMessage, containerOOMCauses), rulesOf(StorageMessage, storageCauses), rulesOf(NICMessage, nicCauses), rulesOf(KernelMessage, kernelCauses),
	)
})

func readKernelLog(words string) []finding.Step {
	return steps(
		run("Read what the kernel of {node} says.", "talosctl -n {address} dmesg | grep -iE '"+words+"' | tail -n 30"),
		run("Read what the kernel of {node} says.", "ssh {address} sudo dmesg | grep -iE '"+words+"' | tail -n 30"),
	)
}

var (
	replaceDisk = append(readKernelLog("nvme|ata[0-9]|i/o error|xfs|ext4"),
		run("See which disk that is.", "talosctl -n {address} get disks"),
		say("Drain the node, then check the cable and the SMART data of the disk, or the storage under the virtual machine. On a control plane, take an etcd snapshot first."),
	)
	nvmePowerSaving = say("Some NVMe drives fail only when they save power. Try the kernel arguments nvme_core.default_ps_max_latency_us=0 and pcie_aspm=off, and newer firmware.")
	findMemoryUse   = steps(
		run("See what uses the memory of {node}.", "talosctl -n {address} processes --sort rss | head -n 15"),
		run("See what uses the memory of {node}.", "ssh {address} ps -eo rss,comm --sort=-rss | head -n 15"),
	)
)

const device = `(?P<subject>[a-z][\w-]*)`

var diskCauses = []finding.CauseEntry{
	{
		Cause:   NVMeControllerDown,
		Meaning: "An NVMe controller has stopped answering, or has dropped off the bus. Once the kernel disables it, only a power cycle brings it back.",
		Steps:   append(steps(say("Turn {node} off and on again. A reboot may not be enough."), nvmePowerSaving), replaceDisk...),
		Patterns: []string{
			`nvme (?P<subject>nvme\d+): (controller is down|device not ready; aborting|disabling device after reset|removing after probe failure)`,
		},
	},
	{
		Cause:    NVMeTimeout,
		Meaning:  "An NVMe drive did not finish a command in time, and the kernel aborted it or reset the drive.",
		Steps:    append(steps(nvmePowerSaving), replaceDisk...),
		Patterns: []string{`nvme (?P<subject>nvme\d+): i/o .*timeout, (reset|aborting|disable)`},
	},
	{
		Cause:    DiskMediumError,
		Meaning:  "A disk has sectors that it cannot read or write. It is wearing out.",
		Steps:    replaceDisk,
		Patterns: []string{`critical medium error, dev ` + device, `\[(?P<subject>sd[a-z]+)\] .*(medium error|unrecovered read error)`},
	},
	{
		Cause:   DiskLinkError,
		Meaning: "The link to a disk fails: its cable, its port or its power.",
		Steps:   replaceDisk,
		Patterns: []string{
			`(?P<subject>ata\d+)(\.\d+)?: (failed command: (read|write|flush)|comreset failed|reset failed, giving up)`, `(?P<subject>mmc\d+): timeout waiting for hardware`,
			`\[(?P<subject>sd[a-z]+)\] tag#\d+ uas_eh_abort_handler`,
		},
	},
	{
		Cause:   DiskIOError,
		Meaning: "Reads or writes fail on a block device.",
		Steps:   replaceDisk,
		Patterns: []string{
			`(i/o|critical target|timeout|device offline|recoverable transport|critical space allocation) error, dev ` + device, `buffer i/o error on dev(ice)? ` + device,
			xfs + `metadata i/o error.* error 5\b`, `md/raid\d*:\w+: disk failure on ` + device,
		},
	},
	{
		Cause:   finding.Other,
		Meaning: "A disk fails in a way that the exporter does not know.",
		// These are not disks, or are requests that a sound disk may refuse.
		Patterns: []string{`error(,| on) dev(ice)? (sr|fd|loop|nbd|rbd|drbd|zram)\d`, `error, dev .*:\((discard|write_zeroes)\)`},
	},
}

const (
	xfs  = `xfs \(` + device + `\): `
	ext4 = `ext4-fs (error )?\((device )?` + device + `\)`
)

var filesystemCauses = []finding.CauseEntry{
	{
		Cause:   FilesystemCorrupt,
		Meaning: "A filesystem is damaged, most often by a power cut or a failing disk.",
		Steps: append(readKernelLog("xfs|ext4|btrfs|i/o error"),
			run("See whether the device is a volume of the node. If not, it is that of a pod.", "talosctl -n {address} get volumestatuses"),
			say("Repair it while it is not mounted, with xfs_repair or e2fsck from a rescue system. For EPHEMERAL, a reset of that partition is quicker, and loses all under /var."),
		),
		Patterns: []string{
			xfs + `(metadata (corruption|crc error)|corruption (warning|detected|of in-memory)|.*run xfs_repair|log mount(/recovery)? failed|internal error|log has mismatched uuid)`,
			`ext4-fs error \(device ` + device + `\).*(corrupt|checksum|bad (entry|block|header|extra)|deleted inode)`, `btrfs (error|critical) \(device ` + device + `.*(corrupt|transid verify failed)`,
		},
	},
	{
		Cause:    FilesystemShutDown,
		Meaning:  "XFS has shut a filesystem down after an error. Nothing on it can be read or written until it is mounted again.",
		Steps:    append(steps(say("If it is a volume of the node, reboot {node}. If it is that of a pod, restart the pod once its storage is back.")), replaceDisk...),
		Patterns: []string{xfs + `.*(shutting down filesystem|filesystem has been shut down|log i/o error|xfs_log_force: error|xfs_do_force_shutdown)`},
	},
	{
		Cause:    FilesystemReadOnly,
		Meaning:  "The kernel has made a filesystem read-only after an error.",
		Steps:    append(steps(say("If it is a volume of the node, reboot {node}. If it is that of a pod, restart the pod once its storage is back.")), replaceDisk...),
		Patterns: []string{ext4 + `.*(remounting filesystem read-only|detected aborted journal)`, `btrfs \w+ \(device ` + device + `.*forced readonly`},
	},
	{Cause: finding.Other, Meaning: "A filesystem fails in a way that the exporter does not know.", Patterns: []string{`user initiated shutdown`}},
}

const victim = `(?P<subject>[\w.:/-]+)`

var kernelOOMCauses = []finding.CauseEntry{
	{
		Cause:   NodeOOM,
		Meaning: "The node, or the share of it that pods may use, ran out of memory, and the kernel killed a process.",
		Steps:   append(findMemoryUse[:2:2], say("Give the largest pods memory limits and true requests, or give the node more memory.")),
		// The line before this one says the same, and is left out so that a kill counts once.
		Patterns: []string{`(^|[^p]) out of memory( \(\w+\))?: kill(ed)? process \d+ \(` + victim, `oom_memcg=/kubepods(\.slice)?,.*,task=` + victim, `system oom encountered`},
	},
	{
		Cause:    SystemCgroupOOM,
		Meaning:  "A service of the node reached the memory limit of its cgroup, and the kernel killed it.",
		Steps:    steps(run("See the limits and the use of each cgroup.", "talosctl -n {address} cgroups --preset memory"), say("The limits of Talos services are fixed. Ask less of that service, or upgrade Talos.")),
		Patterns: []string{`oom_memcg=/(system|podruntime|init)\b.*,task=` + victim},
		// The other lines of that kill, for a text that has only them. These services have tight limits.
		Transient: []string{`^ (?P<subject>apid|trustd) invoked oom-killer`, `memory cgroup out of memory: kill(ed)? process \d+ \((?P<subject>apid|trustd)\)`},
	},
}

var talosOOMCauses = []finding.CauseEntry{{
	Cause:   TalosOOMKill,
	Meaning: "Talos's own OOM handler killed a pod because of memory pressure. The pod shows exit code 137 without OOMKilled.",
	Steps: steps(
		run("See what it killed, and why.", "talosctl -n {address} get oomactions -o yaml"),
		say("It picks pods with no memory limit, so give them one. If the node had memory to spare, upgrade Talos, or relax the trigger with an OOMConfig."),
	),
	Patterns:  []string{`sending sigkill to cgroup`},
	Transient: []string{`oom controller triggered`},
}}

var containerOOMCauses = []finding.CauseEntry{{
	Cause:    ContainerOOM,
	Meaning:  "A container reached its own memory limit. The node is sound.",
	Steps:    steps(run("Find the pod, and raise its limit.", "kubectl get pods -A --field-selector spec.nodeName={node} -o wide")),
	Patterns: []string{`memory cgroup out of memory: kill(ed)? process \d+ \(` + victim},
}}

var storageCauses = []finding.CauseEntry{
	{
		Cause:   CephUnreachable,
		Meaning: "The kernel cannot reach Ceph, so all I/O on its volumes waits. A reboot or an upgrade hangs when it unmounts them.",
		Steps: append(readKernelLog("ceph|rbd"),
			say("Bring back the Ceph monitors, or the pod network that leads to them. If the node hangs while it stops, power-cycle it."),
			say("Before the next reboot, drain the pods that use Ceph while Ceph still runs."),
		),
		Transient: []string{
			`libceph: (connect \S+ error|(mon|osd|mds)\d+ \S+ (connect error|socket error|socket closed \(con state (v\d_banner|connecting))|ceph_tcp_connect failed)`,
			`ceph: (\S+ )?mds\d+ (hung|caps stale)`, `rbd: rbd\d+: .* result -\d+`,
		},
	},
	{
		Cause:     NFSUnreachable,
		Meaning:   "An NFS server does not answer, so all I/O on its mounts waits.",
		Steps:     append(readKernelLog("nfs"), say("Bring back the server in the evidence. If it is gone for good, the node has to be power-cycled.")),
		Transient: []string{`nfs: server \S+ not responding`},
	},
	{
		Cause:     ISCSIConnectionLost,
		Meaning:   "The kernel has lost its connection to an iSCSI target, such as a Longhorn engine.",
		Steps:     append(readKernelLog("iscsi|connection[0-9]|session"), say("Bring back the target, then restart the pods whose volumes have turned read-only.")),
		Patterns:  []string{`session recovery timed out after`},
		Transient: []string{`connection\d+:\d+: (ping timeout|detected conn error)`},
	},
	{
		Cause:    DRBDSplitBrain,
		Meaning:  "Two replicas of a DRBD volume were written apart, and no longer connect.",
		Steps:    append(readKernelLog("drbd"), say("Decide which replica has the data to keep, and have the other discard its changes.")),
		Patterns: []string{`split-brain detected but unresolved`},
	},
	{
		Cause:    HungTask,
		Meaning:  "A process has waited for minutes in the kernel, most often for a disk or for network storage.",
		Steps:    append(readKernelLog("blocked for more|nfs|ceph|i/o error"), say("The stack trace after that line names the driver that it waits for.")),
		Patterns: []string{`task \S+ blocked for more than \d+ seconds`},
	},
}

var nicCauses = []finding.CauseEntry{
	{
		Cause:   NICHang,
		Meaning: "A network card has stopped sending, and its driver has to reset it.",
		Steps: append(readKernelLog("netdev watchdog|unit hang|reset adapter|link is"),
			say("Turn off segmentation offload on that link, on Talos with an EthernetConfig. That is the known cure for e1000e. Otherwise try pcie_aspm=off, or newer firmware."),
		),
		Patterns: []string{
			`netdev watchdog: ` + device + ` \(\S+ transmit queue`, device + `: netdev watchdog: `, device + `: detected (hardware|tx) unit hang`, `detected (hardware|tx) unit hang`,
			device + `: tx timeout (on queue|detected)`, device + `: tx stall detected`, device + `: pcie link lost`, device + `: reset adapter unexpectedly`,
			device + `: tx hang $`, device + `: keep alive watchdog timeout`,
		},
	},
	{
		Cause:     BondNoPartner,
		Meaning:   "The switch does not answer the bond's LACP, so at most one of its links carries traffic.",
		Steps:     steps(run("See the state of each link.", "talosctl -n {address} read /proc/net/bonding/{name}"), say("Make those ports one LACP group on the switch, or use the mode active-backup.")),
		Transient: []string{device + `: warning: no 802\.3ad response from the link partner`},
	},
	{
		Cause:    FirmwareMissing,
		Meaning:  "A network card cannot start without a firmware file that the image lacks.",
		Steps:    steps(say("Install the firmware in the evidence. On Talos, boot and install an image with its system extension.")),
		Patterns: []string{`direct firmware load for (bnx2x?|qed|tigon|netronome|mellanox)/\S+ failed`, `bnx2x?\b.*can't load firmware file`},
	},
	{
		Cause:   LinkFlapping,
		Meaning: "A link keeps losing its carrier.",
		Steps: append(readKernelLog("link is|link down"),
			say("Change the cable or the switch port. With Realtek and Intel I225 cards, turn off Energy Efficient Ethernet, or try pcie_aspm=off."),
		),
		Transient: []string{device + `: (nic )?link (is )?down`, `(?P<subject>e(th|n[a-z])\w+) nic link is down`},
	},
	{
		Cause:   ConntrackFull,
		Meaning: "The table of tracked connections is full, so new connections are dropped.",
		Steps: steps(
			run("See how many it holds.", "talosctl -n {address} read /proc/sys/net/netfilter/nf_conntrack_count"),
			say("Raise net.netfilter.nf_conntrack_max, on Talos under machine.sysctls, or find the pod that opens so many. kube-proxy may set it too, by conntrack-max-per-core."),
		),
		Patterns: []string{`nf_conntrack: table full, dropping`},
	},
	{
		Cause:    NeighbourTableFull,
		Meaning:  "The table of neighbours is full, so some addresses on the local network cannot be reached.",
		Steps:    steps(say("Raise net.ipv4.neigh.default.gc_thresh2 and gc_thresh3, and those for IPv6. On Talos, they go under machine.sysctls.")),
		Patterns: []string{`neighbor table overflow`, `neighbour table overflow`},
	},
}

var kernelCauses = []finding.CauseEntry{
	{
		Cause:    BPFVerifierBug,
		Meaning:  "The kernel's BPF verifier has hit a bug of its own on a program, most often one of Cilium's.",
		Steps:    steps(say("Upgrade to a kernel with the fix, or go back to the last one that worked. On Talos, talosctl rollback boots the version before.")),
		Patterns: []string{`verifier bug: `, `warning: .*kernel/bpf/verifier\.c`},
	},
	{
		Cause:    HardwareError,
		Meaning:  "The processor, the memory or a PCIe device reports an error that it could not correct.",
		Steps:    append(readKernelLog("mce|edac|hardware error|aer"), say("Drain {node}, test its memory, and read the event log of its BMC.")),
		Patterns: []string{`machine check exception`, `edac \S+ \d+ ue `, `severity=uncorrect\w+ \(fatal\)`, `hardware error\]: event severity: fatal`, `gpu has fallen off the bus`},
	},
	{
		Cause:    Undervoltage,
		Meaning:  "The board gets too little power, so it slows down, and may lose its USB disks or reset.",
		Steps:    steps(say("Give {node} a stronger power supply and a shorter cable, and its USB disks a powered hub.")),
		Patterns: []string{`under-?voltage detected`},
	},
	{
		Cause:    Overheating,
		Meaning:  "The machine has reached its critical temperature, and the kernel turns it off.",
		Steps:    steps(say("Check the fans and the airflow of {node}.")),
		Patterns: []string{`critical temperature reached`},
	},
	{
		Cause:   GPUDriverMismatch,
		Meaning: "The NVIDIA driver does not support this card, or is of another version than its libraries.",
		Steps: steps(
			run("See which extensions {node} has.", "talosctl -n {address} get extensions"),
			say("Use the modules and the container toolkit of one driver version. The open modules need a Turing card or a newer one."),
		),
		Patterns: []string{`nvrm: api mismatch`, `nvrm: .*not supported by open`, `nvrm: .*legacy drivers`},
	},
	{
		Cause:    CPULockup,
		Meaning:  "A CPU ran no other task for many seconds: a driver is stuck, or the host starves this virtual machine.",
		Steps:    append(readKernelLog("lockup|rcu"), say("On a virtual machine, look at the load of its host. Otherwise the stack trace names the driver.")),
		Patterns: []string{`soft lockup - cpu`, `detected hard lockup`, `rcu_\w+ (self-)?detected stalls? on cpu`},
	},
	{
		Cause:    KernelBug,
		Meaning:  "The kernel has hit a bug, and may be unsound until the node is rebooted.",
		Steps:    append(readKernelLog("bug|oops|rip:|unregister_netdevice"), say("The stack trace names the driver. Drain and reboot {node}. If it began with an upgrade, go back.")),
		Patterns: []string{`kernel bug at \S+:\d`, `bug: (kernel null pointer|unable to handle)`, `unable to handle kernel (null|paging)`, `^ (oops: )?general protection fault`},
		// A reference to a link has leaked. Until the reboot, pods hang as they start or stop.
		Transient: []string{`unregister_netdevice: waiting for \S+ to become free`},
	},
	{
		Cause:    KernelPanic,
		Meaning:  "The kernel has stopped. The lines before this one say why.",
		Steps:    steps(say("Read the console of {node}. If it began with an upgrade, boot the version before from the boot menu.")),
		Patterns: []string{`kernel panic - not syncing`},
	},
	moduleRejected,
}

var moduleRejected = finding.CauseEntry{
	Cause:    ModuleRejected,
	Meaning:  "The kernel refuses a module that was built or signed for another kernel.",
	Steps:    steps(say("Use the system extension that was built for this very version of Talos, and upgrade to an image that has it.")),
	Patterns: []string{`loading of (unsigned module|module with unavailable key) is rejected`, `disagrees about version of symbol`, `version magic ".*" should be`, `failed to validate module \[\w+\] btf`},
}
