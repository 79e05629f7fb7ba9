package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why a volume is not ready, or a task of a boot, an install or an upgrade fails.
const (
	DiskTooSmall         finding.Cause = "disk_too_small"
	NoDiskMatched        finding.Cause = "no_disk_matched"
	DiskNotEmpty         finding.Cause = "disk_not_empty"
	VolumeDeviceMissing  finding.Cause = "volume_device_missing"
	VolumeUnlockFailed   finding.Cause = "volume_unlock_failed"
	FilesystemMismatch   finding.Cause = "filesystem_mismatch"
	MountFailed          finding.Cause = "mount_failed"
	InstallDiskMissing   finding.Cause = "install_disk_missing"
	PartitioningFailed   finding.Cause = "partitioning_failed"
	FormatFailed         finding.Cause = "format_failed"
	KernelArgMissing     finding.Cause = "kernel_argument_missing"
	BootedFromMedia      finding.Cause = "booted_from_install_media"
	TPMFailed            finding.Cause = "tpm_failed"
	BootloaderFailed     finding.Cause = "bootloader_failed"
	VersionUnsupported   finding.Cause = "version_unsupported"
	ConfigDownloadFailed finding.Cause = "config_download_failed"
	UserFileRefused      finding.Cause = "user_file_refused"
	DrainBlocked         finding.Cause = "drain_blocked"
	EtcdLeaveFailed      finding.Cause = "etcd_leave_failed"
	UnmountBusy          finding.Cause = "unmount_busy"
	PodsNotStopping      finding.Cause = "pods_not_stopping"
	BootTimeout          finding.Cause = "boot_timeout"
	TalosBug             finding.Cause = "talos_bug"
)

var showDisks = run("See the disks of {node}, and what is on them.", "talosctl -n {address} get disks && talosctl -n {address} get discoveredvolumes")

// provisioningCauses are in words that only the errors of volumes have.
var provisioningCauses = []finding.CauseEntry{
	{
		Cause:   DiskTooSmall,
		Meaning: "No disk that the volume may use has enough free room. By default EPHEMERAL takes all of the system disk.",
		Steps: steps(showDisks,
			say("Lower minSize, or select another disk. To make room on the system disk, give EPHEMERAL a maxSize and reset that partition."),
		),
		Patterns: []string{` [1-9]\d* have not enough space`, `not enough space on disk`, `no allocatable range found`, `requested partition size \d+, available is`, `filesystem must be larger than`},
	},
	{
		Cause:    DiskNotEmpty,
		Meaning:  "The disk holds something that Talos will not overwrite.",
		Steps:    steps(showDisks, say("If nothing on it is needed, wipe it with talosctl wipe disk.")),
		Patterns: []string{` [1-9]\d* have wrong format`, `disk \S+ (is not empty|has an unexpected format)`},
	},
	{
		Cause:    NoDiskMatched,
		Meaning:  "The volume's disk selector matches no disk, or more than the one that it must.",
		Steps:    steps(showDisks, say("Correct the selector. Go by serial number or WWID, since names such as nvme0n1 can change at each boot.")),
		Patterns: []string{`no disks matched`, `multiple disks matched locator`, `error evaluating (disk|volume) locator`},
	},
	{
		Cause:   VolumeUnlockFailed,
		Meaning: "No key opens the encrypted volume: the TPM's measurements or the machine's UUID have changed, or the KMS does not answer.",
		Steps: steps(
			say("Undo what changed, be it Secure Boot, its keys, the firmware or the UUID, or bring back the KMS. Wiping the volume is the last resort, and loses its data."),
		),
		Patterns: []string{
			`no handlers available to get encryption keys`, `encryption key rejected`, `failed to (un)?seal`, `no encryption (keys found|config provided)`, `error opening encrypted volume`,
			`failed to open encrypted device`, `machine uuid (is not populated|\S+ entropy check failed)`, `failed to enroll the tpm2 key`,
		},
	},
	{
		Cause:    FilesystemMismatch,
		Meaning:  "The volume holds another filesystem, or another encryption, than its configuration says.",
		Steps:    steps(showDisks, say("Make the configuration match the volume. Talos changes neither in place, so the other way is to wipe it.")),
		Patterns: []string{`filesystem type mismatch`, `block dev type mismatch`},
	},
}

var unmountBusy = finding.CauseEntry{
	Cause:     UnmountBusy,
	Meaning:   "A volume cannot be unmounted: a process, or a mount of network storage, still holds it.",
	Steps:     append(readKernelLog("unmount|ceph|nfs|drbd"), say("Drain the node before you try again. If it hangs now, power-cycle it.")),
	Patterns:  []string{`error unmounting.*(busy|timeout|deadline)`, `failed to unmount.*resource busy`, `mapped device is still in use`, `system disk in use: `},
	Transient: []string{`unmounting \S+ is taking longer than expected`},
}

var volumeCauses = slices.Concat(provisioningCauses, []finding.CauseEntry{
	{
		Cause:   VolumeDeviceMissing,
		Meaning: "The device that Talos took for the volume is not there: disks have changed their names, or a label matched inside another disk.",
		Steps: steps(showDisks,
			say("Name disks by a path under /dev/disk/by-id, or by a selector. If the device is a dm or loop device, hide the guest disk that carries the same partition label."),
		),
		Patterns: []string{`(open|stat) /dev/\S+ no such (file|device)`, `error (processing user disk|resolving device path)`, `failed to watch for volume status /dev/`, `filesystem not found on`},
	},
	withPatterns(filesystemCauses[0], `structure needs cleaning`, `error repairing`, `xfs_repair`),
	withPatterns(ioError, `input/output error`),
	unmountBusy,
	partitioningFailed,
	{
		Cause:    FormatFailed,
		Meaning:  "Talos cannot make or grow the filesystem of the volume. The evidence has what the tool said.",
		Steps:    append(readKernelLog("nvme|ata[0-9]|i/o error"), say("If the disk is sound, correct the size or the filesystem of the volume, or wipe the disk.")),
		Patterns: []string{`error (formatting|growing|resizing) (xfs|ext4|btrfs|swap|filesystem): `},
	},
	mountFailed,
	{
		Cause:   finding.Other,
		Meaning: "It fails with an error that the exporter does not know.",
	},
})

// taskCauses are in words that need no task around them.
var taskCauses = []finding.CauseEntry{
	{
		Cause:   InstallDiskMissing,
		Meaning: "The machine has no disk of the name or the selector that Talos is to be installed on.",
		Steps: steps(
			run("See the disks. Add --insecure while the machine is in maintenance mode.", "talosctl -n {address} get disks"),
			say("Correct machine.install.disk or diskSelector. A virtual machine often has /dev/vda, and not /dev/sda."),
		),
		Patterns: []string{`specified install disk does not exist`, `no disks matched the expression`, `(failed to open blockdevice|install.* lstat) /dev/\S+ .*no such file`, `no disk found matching provided`, `install sequence: .*no system disk found`},
	},
	partitioningFailed,
	{
		Cause:    KernelArgMissing,
		Meaning:  "The machine was booted without a kernel argument that Talos requires.",
		Steps:    steps(say("Add the argument in the evidence to the command line of the kernel, as in the PXE configuration.")),
		Patterns: []string{`kspp kernel parameter \S+ (is required|was found with)`},
	},
	{
		Cause:    TPMFailed,
		Meaning:  "Talos cannot record the boot in the machine's TPM, and reboots. The TPM may be of version 1.2, or have a fault in its firmware.",
		Steps:    steps(say("Update the firmware, or set the TPM to version 2.0 there. If no volume is sealed to the TPM, you can turn it off.")),
		Patterns: []string{`early boot failed: failed to extend pcr`},
	},
	{
		Cause:    BootedFromMedia,
		Meaning:  "Talos is installed on the disk, and the machine has booted from the ISO or the network again.",
		Steps:    steps(say("Remove the install media, or put the disk first in the boot order, and reboot.")),
		Patterns: []string{`already installed to disk but booted from another media`},
	},
	{
		Cause:   VersionUnsupported,
		Meaning: "These versions of Talos and Kubernetes do not go together, or the step between two versions is too large.",
		Steps:   steps(say("Upgrade one minor version at a time, and keep Kubernetes within what each version of Talos supports. This checks a step: talos-health-exporter preflight")),
		Patterns: []string{
			`is too (old|new) to (be used with|upgrade to|downgrade to) talos`, `upgrades to version \S+ are not supported`, `unsupported upgrade path`, `is not compatible with talos`, `host version \S+ is too (old|new)`,
			`kubeadm can upgrade only 1 minor`, `kubeadm only supports deploying clusters with`,
		},
	},
	{
		Cause:   BootloaderFailed,
		Meaning: "The installer cannot read or write the boot files: the boot partition or the firmware's variable store is full or damaged.",
		Steps:   steps(showDisks, say("If it is full, use an image with fewer extensions, or install afresh, which makes a larger boot partition. For an error with efivars, clear old boot entries in the firmware.")),
		Patterns: []string{
			`failed to (install|probe|detect) bootloader`, `write /boot/\S+ no space left`, `could not parse boot entry`, `(write|writing|open|remove) /sys/firmware/efi/efivars/\S+ `, `failed to install grub`,
			`error loading \S*talos\S*\.efi`, `^ grub rescue>`, `failed to run overlay installer`,
		},
	},
	{
		Cause:   ConfigInvalid,
		Meaning: "Talos refuses the machine configuration. A key that it does not know is misspelt, or is from a newer version.",
		Steps:   steps(say("Correct what the evidence names, check the file with talosctl validate of the version that the node runs, and apply it again.")),
		Patterns: []string{
			`unknown keys found during decoding`, `failed to validate (on-disk |embedded )?config`, `configuration validation failed`, `error decoding document`, `code = invalidargument desc = .*(failed to (parse|load|decode) config|yaml: |decode error)`,
			`failed to load config (via|from) .*(yaml|decod|not registered)`, `"v1alpha1": not registered`, `v1alpha1\.config: \d+ errors? occurred`,
			`(applying (new )?config\w*|^ rpc error).* invalidargument desc = \d+ errors? occurred`, `applying (new )?config\w*:? rpc error: code = invalidargument`, `\[networking\.os\.[\w.]+\] `,
			`is already set in v1alpha1 config`, `doesn't contain v1alpha1 config`, `(duplicate document|conflicting documents):? \S*config`, `decode error: yaml: `, `machine configuration is invalid`,
			`error (unmarshall?ing (extra kubelet|audit policy|authorizer webhook) configuration|merging (cri config|config parts)|generating cri registry|validating extension service spec)`,
			`field "\S+" can't be overridden`, `extra arg(ument)? "\S+" is not allowed`,
			`occurred: .*(diskselector should be defined| instructions are required|controlplane endpoint is required)`, `^ error (loading|validating) extension service spec`,
			`^ error parsing (bond|bridge|wireguard) config: `,
		},
	},
	{
		Cause:     ConfigDownloadFailed,
		Meaning:   "The machine cannot fetch its configuration from the platform, or from the URL in talos.config.",
		Steps:     steps(say("See that the machine has a network, and that the URL or the user data in the evidence exists. Or apply one with talosctl apply-config --insecure.")),
		Patterns:  []string{`error acquiring via platform`},
		Transient: []string{`failed to download config`, `^ restarting platform network config: `},
	},
	{
		Cause:    UserFileRefused,
		Meaning:  "Talos cannot write an entry of machine.files, and stops the boot. It creates files only under /var, and changes only those that exist.",
		Steps:    steps(say("Correct the path or the op of that entry under machine.files, and apply the configuration. The Talos API still answers.")),
		Patterns: []string{`create operation not allowed outside of /var`, `file must exist: `, `unknown operation for file "`, `writeuserfiles( \(\d+/\d+\):)? failed`},
	},
	{
		Cause:   DrainBlocked,
		Meaning: "A pod cannot be evicted from the node, most often because a PodDisruptionBudget allows no disruption.",
		Steps: steps(
			run("Look for a budget that allows none.", "kubectl get poddisruptionbudgets -A"),
			say("Give that workload another ready replica, or delete the pod in the evidence by hand."),
		),
		Patterns:  []string{`failed to evict pod`, `error (when|while) (evicting|waiting for) pod.*(global timeout|deadline exceeded)`},
		Transient: []string{`would violate the pod"?s disruption budget`},
	},
	{
		Cause:   EtcdLeaveFailed,
		Meaning: "The node cannot leave etcd, or may not stop. The evidence says why: most often the other members would be left without quorum.",
		Steps: steps(listMembers,
			say("Bring back or remove the members that are down first. The only control plane of a cluster cannot leave, so reset it with --graceful=false."),
		),
		Patterns: []string{`failed to leave cluster`, `(leaving|remov(e|ing) member|running task).*not enough started members`, `leaveetcd \(\d+/\d+\): failed`, `is insufficient to maintain quorum`, `all members must be (healthy|running) to perform an upgrade`, `error validating etcd for upgrade`},
	},
	unmountBusy,
	{
		Cause:    PodsNotStopping,
		Meaning:  "The pods or the kubelet do not stop, most often because a pod waits for storage that is gone.",
		Steps:    append(readKernelLog("blocked for more|ceph|nfs|drbd"), say("Drain the node before you try again. If it hangs now, power-cycle it.")),
		Patterns: []string{`failed stopping (pod|container) `, `waiting for kubelet lifecycle finalizers: context deadline`},
	},
	withPatterns(talosBug, `fatal controller runtime error`),
	{
		Cause:    BootTimeout,
		Meaning:  "A service never came up, so the boot ran out of time, and Talos reboots the machine.",
		Steps:    steps(run("Find the service that is not running, and what it waits for.", "talosctl -n {address} services")),
		Patterns: []string{`startallservices \(\d+/\d+\): failed.*(deadline exceeded|occurred: $)`, `in boot sequence: .*deadline exceeded`},
	},
}

var taskTable = slices.Concat(taskCauses, volumeCauses, []finding.CauseEntry{
	withPatterns(diskFull, `no space left on device`),
	withPatterns(portInUse, `address already in use`),
	withPatterns(pick(fileCauses, ReadOnlyPath)[0], `read-only file system`),
	withPatterns(pick(fileCauses, FileMissing)[0], `(open|stat) /\S+ no such file or directory`),
	withPatterns(apiServerUnreachable, apiServerUnreachable.Transient...),
	withPatterns(etcdUnreachable, `(create|building) etcd client: .*deadline exceeded`),
	withPatterns(installerFailed, `task "(upgrade|install)" failed: exit code`),
	withPatterns(pick(taskCauses, PodsNotStopping)[0], `task (stop|remove)allpods \(\d+/\d+\): failed(:| $)`),
	// One sequence cancels another, as when a machine that still boots is told to reboot.
	{Cause: finding.Other, Patterns: []string{`(\): failed:|\d: failed,) (\d errors? occurred: \* )?context canceled`}},
})

var mountFailed = finding.CauseEntry{
	Cause:    MountFailed,
	Meaning:  "The kernel refuses to mount the volume. Its log says why.",
	Steps:    readKernelLog("xfs|ext4|i/o error"),
	Patterns: []string{`error mounting`, `failed to mount`},
}

var partitioningFailed = finding.CauseEntry{
	Cause:    PartitioningFailed,
	Meaning:  "The kernel refuses the new partitions of the disk, most often because it still holds old ones, or LVM or RAID on them.",
	Steps:    steps(showDisks, say("If nothing on it is needed, wipe the whole disk, reboot, and install again. Do not boot the installer from that same disk.")),
	Patterns: []string{`failed to (write gpt|add partition \d|sync kernel partitions|inform kernel)`, `error (writing|initializing) gpt: `, `mkfs\S* cannot open /dev/\S+ device or resource busy`},
}
