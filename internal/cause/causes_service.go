package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why the kubelet or another Talos service is down.
const (
	CPUManagerCheckpoint    finding.Cause = "cpu_manager_checkpoint"
	MemoryManagerCheckpoint finding.Cause = "memory_manager_checkpoint"
	BootstrapTokenRefused   finding.Cause = "bootstrap_token_refused"
	ClientCertificateBroken finding.Cause = "client_certificate_broken"
	NodeIPMissing           finding.Cause = "node_ip_missing"
	NodeNameRefused         finding.Cause = "node_name_refused"
	NodeLabelRefused        finding.Cause = "node_label_refused"
	ReservationTooLarge     finding.Cause = "reservation_too_large"
	SwapEnabled             finding.Cause = "swap_enabled"
	CgroupUnsupported       finding.Cause = "cgroup_unsupported"
	KernelSettingWrong      finding.Cause = "kernel_setting_wrong"
	RuntimeDown             finding.Cause = "runtime_down"
	RuntimeDataCorrupt      finding.Cause = "runtime_data_corrupt"
	MountSourceMissing      finding.Cause = "mount_source_missing"
	DeviceMissing           finding.Cause = "device_missing"
	ExtensionConfigMissing  finding.Cause = "extension_config_missing"
	JoinTokenRefused        finding.Cause = "join_token_refused"
	TrustdUnreachable       finding.Cause = "trustd_unreachable"
	ISCSIRecordInvalid      finding.Cause = "iscsi_record_invalid"
	TimeSyncPending         finding.Cause = "time_not_synced"
	NetworkPending          finding.Cause = "network_not_ready"
	VolumePending           finding.Cause = "volume_not_mounted"
	OverlayUnsupported      finding.Cause = "overlay_unsupported"
	LoginRefused            finding.Cause = "login_refused"
	StartAbandoned          finding.Cause = "start_abandoned"
	ImagePullPending        finding.Cause = "image_pull_pending"
)

var kubeletCauses = []finding.CauseEntry{
	{
		Cause:   MemoryManagerCheckpoint,
		Meaning: "The memory manager's saved state no longer fits the machine or the kubelet's settings.",
		Steps: steps(
			say("Drain {node}, and delete /var/lib/kubelet/memory_manager_state. The kubelet then starts."),
			finding.OwnPartition("KUBELET"),
			say("Talos never deletes it. Use talosctl debug from Talos 1.13, or else reset the EPHEMERAL partition."),
		),
		Patterns: []string{`memory manager checkpoint file`, `\[memorymanager\] the expected machine state`, `start memory manager error`},
	},
	{
		Cause:   CPUManagerCheckpoint,
		Meaning: "The CPU manager's saved state no longer fits the machine's CPUs, the reserved CPUs or the policy.",
		Steps: steps(
			say("Drain {node}, and delete /var/lib/kubelet/cpu_manager_state. The kubelet then starts."),
			say("Talos deletes it when the policy changes. So set cpuManagerPolicy to none under machine.kubelet.extraConfig, apply that, and set it back."),
		),
		Patterns: []string{`cpu manager checkpoint file`, `doesn't match with cpus in state`, `start cpu manager error`, `not all reserved cpus`, `differs from state checkpoint policy "(none|static)"`},
	},
	{
		Cause:   NodeLabelRefused,
		Meaning: "The kubelet is told to give its Node a label that a node may not set on itself.",
		Steps: steps(
			say("Take the label in the evidence out of node-labels in the extra arguments of the kubelet, and set it with kubectl label node."),
		),
		Patterns: []string{`unknown "kubernetes.io" or "k8s.io" labels`, `is not allowed to set the following labels`},
	},
	{
		Cause:    ReservationTooLarge,
		Meaning:  "The kubelet is told to reserve more than the machine has.",
		Steps:    steps(say("Lower systemReserved, kubeReserved and evictionHard in the configuration of the kubelet, or give {node} more.")),
		Patterns: []string{`invalid node allocatable configuration`, `has a reservation of .* but capacity of`},
	},
	{
		Cause:    SwapEnabled,
		Meaning:  "Swap is on, and the kubelet is set to refuse that.",
		Steps:    steps(run("See the swap devices.", "ssh {address} swapon --show"), say("Turn swap off for good, or set failSwapOn to false in the configuration of the kubelet.")),
		Patterns: []string{`running with swap on is not supported`, `swap\]: swap is (enabled|supported)`},
	},
	{
		Cause:   CgroupUnsupported,
		Meaning: "The node's cgroups are not as the kubelet needs them: version 1, a missing controller, or another driver than the runtime's.",
		Steps: steps(
			say("Boot with cgroup v2 and all its controllers. On Talos, remove talos.unified_cgroup_hierarchy from the kernel arguments."),
			say("Elsewhere, give the kubelet and the runtime the same cgroup driver."),
		),
		Patterns: []string{
			`not run on a host using cgroup v1`, `is different from docker cgroup driver`, `following cgroup subsystem not mounted`, `has some missing (controllers|paths)`,
			`failed to initialize top level qos containers`, `cannot enter cgroupv2`,
		},
	},
	{
		Cause:    KernelSettingWrong,
		Meaning:  "With protectKernelDefaults, the kubelet refuses a sysctl that differs from what it expects.",
		Steps:    steps(say("Give the sysctl in the evidence its expected value. On Talos, take it out of machine.sysctls.")),
		Patterns: []string{`invalid kernel flag: `},
	},
	{
		Cause:   ClientCertificateBroken,
		Meaning: "The kubelet's client certificate has expired or is empty, and it cannot get another.",
		Steps: steps(
			finding.OwnPartition("KUBELET"),
			say("On Talos, see that the clock is right and reboot {node}. If that is not enough, reset its EPHEMERAL partition."),
			say("With kubeadm, delete /var/lib/kubelet/pki/kubelet-client-current.pem and join the node again."),
		),
		Patterns: []string{`unable to load bootstrap kubeconfig`, `bootstrap client certificate .*is expired`, `could not convert data from "\S+" into cert/key pair`},
	},
	{
		Cause:   BootstrapTokenRefused,
		Meaning: "The API server does not accept the token with which the kubelet asks for its certificate.",
		Steps: steps(
			run("See which bootstrap tokens the cluster has.", "kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token"),
			say("On Talos, cluster.token must be the same on {node} as on the control planes. With kubeadm, make a new token and join again."),
		),
		Transient: []string{`cannot create certificate signing request: (unauthorized|.*is forbidden)`},
	},
	{
		Cause:   NodeIPMissing,
		Meaning: "The kubelet runs with a node IP that the machine no longer has.",
		Steps: steps(
			run("Compare the node IP with the addresses of {node}.", "talosctl -n {address} get nodeips && talosctl -n {address} get addresses"),
			say("Correct node-ip, on Talos with machine.kubelet.nodeIP.validSubnets, and restart the kubelet."),
		),
		Patterns: []string{`node ip: "(?P<subject>[\da-f.:]+)" not found in the host`, `failed to validate (secondary)?nodeip`, `can't get ip address of node`},
	},
	{
		Cause:   NodeNameRefused,
		Meaning: "The machine has another name than the kubelet's certificate, so the API server refuses it: its host name has changed.",
		Steps: steps(
			run("See the name that {node} has now.", "talosctl -n {address} get nodename"),
			say("Give it its old host name back for good. To keep the new one, delete the old Node, and reset the machine so that it joins again."),
		),
		Patterns: []string{`forbidden: node \S+ (is not allowed to|cannot) modify node `, `can only access node lease with the same name`, `can only access csinode with the same name`},
	},
	runtimeDown,
	withPatterns(etcdNoSpace, `database space exceeded`),
	kubeletUnauthorized,
}

var runtimeDown = finding.CauseEntry{
	Cause:   RuntimeDown,
	Meaning: "The container runtime does not run, or does not answer.",
	Steps: steps(
		run("See why on {node}. It starts only once /var is mounted.", "talosctl -n {address} service cri && talosctl -n {address} logs cri --tail 30"),
		run("See why on {node}. Its CRI plugin must not be disabled.", "ssh {address} sudo journalctl -u containerd -n 30 --no-pager"),
	),
	Patterns:       []string{`unknown service runtime\.v1`, `validate cri v1 runtime api`, `pleg was last seen active (\d{1,4}h)?\d+m`},
	Transient:      []string{`dial unix \S*containerd\.sock`, `container runtime is down`, `pleg was last seen active`},
	UsualAtStartup: true,
}

var findFailedVolume = run("Find the volume that is not ready, and its error.", "talosctl -n {address} get volumestatuses -o yaml | grep -E ' (id|phase|errorMessage):'")

var noNodeIP = finding.CauseEntry{
	Cause:   NoNodeIP,
	Meaning: "The node has no address that the kubelet or etcd may use: none is in the configured subnets, or it lies in the pod or Service range.",
	Steps: steps(
		run("See which addresses are left once the pod and Service ranges are taken out.", "talosctl -n {address} get nodeaddresses"),
		say("Correct machine.kubelet.nodeIP.validSubnets and cluster.etcd.advertisedSubnets, or move the ranges under cluster.network off the host network."),
	),
}

// serviceCauses are in Talos's events, or the logs of its lesser services.
var serviceCauses = []finding.CauseEntry{
	{
		Cause:   RuntimeDataCorrupt,
		Meaning: "containerd's own database or state is damaged, as after a power cut or a full disk.",
		Steps:   steps(finding.OwnPartition("CRI"), say("Drain {node} and reset its EPHEMERAL partition. On a control plane, see first that etcd has quorum without it.")),
		Patterns: []string{
			`failed to recover state: `, `(meta|metadata)\.db.*(invalid database|checksum error)`, `metadata\.v1\.bolt.*invalid database`,
			`initial containers from runtime: no podsandbox found`, `failed to create container: .*snapshot "\S+": already exists`,
			`(failed to create (containerd )?container|error unpacking image).*(content digest \S+ not found|snapshot \S* ?does not exist|failed to stat parent|missing parent)`,
		},
	},
	{
		Cause:    MountSourceMissing,
		Meaning:  "A path that is to be mounted into its container does not exist on the node, or cannot be made.",
		Steps:    steps(say("Correct the source of the mount in the evidence. On Talos, the kubelet has machine.kubelet.extraMounts, and only paths under /var can be made.")),
		Patterns: []string{`error mounting "\S+" to rootfs.*(no such file|not a directory)`, `failed to create runner: mkdir \S+ not a directory`, `hostpath type check failed`, `but it is not a shared (or slave )?mount`},
	},
	{
		Cause:    OverlayUnsupported,
		Meaning:  "containerd cannot mount an overlay on the filesystem under /var, as when the node is itself a container on an overlay.",
		Steps:    steps(say("Give /var a volume with XFS or ext4.")),
		Patterns: []string{`failed to mount rootfs component.*: invalid argument`, `failed to mount \S*containerd-mount\d+: invalid argument`},
	},
	{
		Cause:    LoginRefused,
		Meaning:  "The extension cannot log in to its service: its key is wrong, used up or expired, or the node does not reach the service.",
		Steps:    steps(say("Put a new key in its ExtensionServiceConfig, and apply the machine configuration.")),
		Patterns: []string{`failed to auth tailscale`, `provided tunnel token is not valid`, `login on ups \S+ failed`},
	},
	{
		Cause:   ISCSIRecordInvalid,
		Meaning: "iscsiadm refuses the node records that an older version left on the disk, so no iSCSI volume attaches.",
		Steps: steps(
			run("List the records.", "talosctl -n {address} list -r /var/lib/iscsi/nodes"),
			say("Drain {node}, and delete the records in the evidence from a privileged pod. They are made again at the next attach."),
		),
		Patterns: []string{`iscsi.* unknown parameter name`, `config file \S*/iscsi/nodes/\S+ invalid`},
	},
	// A service lists all that it still waits for. The first here holds up the rest.
	{
		Cause:          NetworkPending,
		Meaning:        "It waits for the network: the node lacks an address, a route or a host name.",
		Steps:          steps(run("See what is missing.", "talosctl -n {address} get networkstatus -o yaml"), run("See which links are up.", "talosctl -n {address} get links")),
		Patterns:       []string{`condition failed: .*resource hostnamestatuses`},
		Transient:      []string{`^ waiting for (service "\S+" to be "up", |time sync, )*network(,| $)`},
		UsualAtStartup: true,
	},
	{
		Cause:          VolumePending,
		Meaning:        "It waits for a volume that is not mounted.",
		Steps:          steps(findFailedVolume),
		Transient:      []string{`^ waiting for volumes? .*to be mounted`},
		UsualAtStartup: true,
	},
	{
		Cause:          TimeSyncPending,
		Meaning:        "It waits for the clock to be synchronised.",
		Steps:          CheckTimeServers,
		Transient:      []string{`^ waiting for (.*, )?time sync`},
		UsualAtStartup: true,
	},
	withTransient(noNodeIP, `^ waiting for etcd spec`),
	{
		Cause:   ImagePullPending,
		Meaning: "Talos has been pulling its image for minutes: the node does not reach the registry or its DNS servers, or the link is slow.",
		Steps: steps(
			run("Look for the error, which Talos logs only once.", "talosctl -n {address} logs machined | grep -F 'retrying error' | tail -n 5"),
			say("With none, check the DNS servers, the proxy and the mirrors of {node}. A pull that stalls points to the MTU."),
		),
	},
	{
		Cause:   StartAbandoned,
		Meaning: "The wait before its start ended in an error, as when it is restarted twice in a moment, and Talos does not try again.",
		Steps:   steps(say("Start it with talosctl service, or reboot {node} if Talos refuses that.")),
	},
	{
		Cause:   DeviceMissing,
		Meaning: "It waits for a device that the machine lacks. Until it starts, the boot does not finish, and Talos may reboot the node.",
		Steps: steps(
			say("For the QEMU guest agent, turn on the agent in the settings of the virtual machine, then stop and start it. For a GPU, load its kernel modules."),
			say("If the machine has no such device, upgrade to an image without the extension."),
		),
		Transient: []string{`^ waiting for (.*, )?file "(?P<subject>/(dev|sys|proc)/\S+)" to exist`},
	},
	{
		Cause:     ExtensionConfigMissing,
		Meaning:   "The extension waits for its configuration, and the boot does not finish until it has one.",
		Steps:     steps(say("Add an ExtensionServiceConfig for it to the machine configuration, or upgrade to an image without the extension.")),
		Transient: []string{`^ waiting for (.*, )?extension service config`},
	},
	withTransient(trustdUnreachable, `^ waiting for api certificates`),
	withPatterns(runtimeDown, `going to restart forever: .*dial unix \S*containerd\.sock`),
}

var trustdUnreachable = finding.CauseEntry{
	Cause:   TrustdUnreachable,
	Meaning: "A worker gets the certificate of its Talos API from trustd on a control plane, and has not had one.",
	Steps: steps(
		say("Let {node} reach the control planes on TCP port 50001, directly or through the cluster endpoint."),
		say("See that its machine.token and machine.ca are those of the control planes."),
	),
	UsualAtStartup: true,
}

var serviceTable = slices.Concat(startCauses, serviceCauses, hostCauses, fileCauses, noise(
	// apid logs the outcome of each call, and containerd that of each container.
	`\[/[\w.]+/\w+\] `, `error sending error back`, `error from \*cgroupsv2`, `cleanup warnings`, `failed to load cni during init`, `loading plugin`,
	`^ (runpodsandbox|stoppodsandbox|removepodsandbox|podsandboxstatus|(create|start|stop|remove)container|containerstatus|execsync|pullimage) `,
	`ttrpc: `, `failed to (handle|get|delete|reload cni|shutdown) `, `^ collecting metrics for `, `^ health check failed`,
	// No exit code but 127 says why.
	`going to restart forever: task .* exit code (\d\d?|1[^2].|12[^7]|2..)\b`,
))

var kubeletTable = slices.Concat(kubeletCauses, startCauses, serviceCauses, hostCauses, []finding.CauseEntry{apiServerUnreachable}, fileCauses, noise(
	// Trouble with a pod is not the kubelet's own.
	`^ error syncing pod`, `^ failed to pull image: `, ` mirror pod`, `start failed in pod`, `(from|with) (runtime|image) service failed`, `sandbox for pod`, `podsandbox for pod`,
	`(mount|unmount)volume\.`, `orphaned pod`, `couldn't get (secret|configmap)`, `probe (failed|errored)`, `operation for "\{volumename`, `unable to attach or mount volumes`,
	// Every start has these.
	`failed to set rlimit`, `nodes? "\S+" not found`, `failed to read data from checkpoint`, `no imagefs label`, `has yet to be successful`, `status check may not have completed`,
	`image garbage collection failed once`, `invalid capacity 0 on image`, `unable to find data in memory cache`, `reached backoff limit`, `container runtime network not ready`,
	`(unable to write|server rejected) event`, `^ authorization error`, `webhook authorizer request`, `failed to watch`, `failed to initialize csinode`, `reconstruct device paths`,
	`will retry updating lease`, `exceeds retry count`, `the object has been modified`, `failed to get (system )?container stats`,
	`^ health check failed`, `going to restart forever: task `,
))

var kubeletUnauthorized = finding.CauseEntry{
	Cause:          KubeletUnauthorized,
	Meaning:        "The API server does not accept the kubelet's credentials.",
	Steps:          steps(run("Look for a request from {node} that nothing has approved or signed.", "kubectl get csr"), say("If there is none, compare the clock and the cluster secrets of {node} with those of the control planes.")),
	Transient:      []string{`(register node|ensure lease exists|error updating node status).*(: unauthorized|user "system:anonymous")`, `failed to list .*user "system:anonymous"`},
	UsualAtStartup: true,
}
