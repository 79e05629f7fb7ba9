package cause

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why a command of talosctl or kubectl fails.
const (
	MaintenanceMode          finding.Cause = "maintenance_mode"
	AlreadyConfigured        finding.Cause = "already_configured"
	AlreadyBootstrapped      finding.Cause = "already_bootstrapped"
	ClientCertificateExpired finding.Cause = "client_certificate_expired"
	ClientCertificateRefused finding.Cause = "client_certificate_rejected"
	RoleDenied               finding.Cause = "role_denied"
	NotControlPlane          finding.Cause = "not_control_plane"
	ClientNotConfigured      finding.Cause = "client_not_configured"
	ClientVersionMismatch    finding.Cause = "client_version_mismatch"
	ConfigPatchInvalid       finding.Cause = "config_patch_invalid"
	RebootNeeded             finding.Cause = "reboot_needed"
	OperationInProgress      finding.Cause = "operation_in_progress"
	RemovedInUpgrade         finding.Cause = "removed_flag_or_api"
	StaticPodNotUpdated      finding.Cause = "static_pod_not_updated"
	VolumeNotReady           finding.Cause = "volume_not_ready"
	PodSecurityRefused       finding.Cause = "pod_security"
	KubeletUnreachable       finding.Cause = "kubelet_unreachable"
	TalosAPIUnreachable      finding.Cause = "apid_unreachable"
	DiscoveryIncomplete      finding.Cause = "discovery_incomplete"
	PodAddressDialled        finding.Cause = "pod_network_address"
	WrongEndpoint            finding.Cause = "wrong_endpoint"
	OneNodeOnly              finding.Cause = "one_node_only"
	ServiceNotStarted        finding.Cause = "service_not_started"
	ManifestConflict         finding.Cause = "manifest_conflict"
	AlreadyJoined            finding.Cause = "already_joined"
	NoSchedulableNode        finding.Cause = "no_schedulable_node"
	KubeletMountMissing      finding.Cause = "kubelet_mount_missing"
	PreflightFailed          finding.Cause = "preflight_failed"
	ExtensionMissing         finding.Cause = "extension_missing"
	NotInstalled             finding.Cause = "not_installed"
	DiskInUse                finding.Cause = "disk_in_use"
	ProxyInTheWay            finding.Cause = "proxy_refused"
	ResourceUnknown          finding.Cause = "resource_unknown"
	InstallerFailed          finding.Cause = "installer_failed"
	KubeletNotUpdated        finding.Cause = "kubelet_not_updated"
	SysctlForbidden          finding.Cause = "sysctl_forbidden"
	OmniKeyRefused           finding.Cause = "omni_key_refused"
	EtcdMemberUnknown        finding.Cause = "etcd_member_unknown"
	ServiceNotControllable   finding.Cause = "service_not_controllable"
	StaleMount               finding.Cause = "stale_mount"
	CSIDriverMissing         finding.Cause = "csi_driver_missing"
)

const (
	handshakeText = `(authentication handshake failed|unable to connect to the server|server preface|rpc error)`
	// talosctlText is how talosctl starts an error.
	talosctlText = `^ ((bootstrap|healthcheck) error|error (executing|getting|applying|fetching|copying|listing|reading) [a-z ]+): `
)

// refusedTasks are the causes for which Talos turns a request down.
var refusedTasks = pick(taskCauses, InstallDiskMissing, VersionUnsupported, ConfigInvalid, DrainBlocked, EtcdLeaveFailed)

var clientCauses = []finding.CauseEntry{
	{
		Cause:    MaintenanceMode,
		Meaning:  "The machine is in maintenance mode: it has no configuration yet, or has booted from the install media again.",
		Steps:    steps(say("Give it a configuration with talosctl apply-config --insecure, and wait until it has installed Talos and rebooted.")),
		Patterns: []string{`not implemented in maintenance mode`, `unimplemented desc = method \w+ not implemented`},
	},
	{
		Cause:    NotInstalled,
		Meaning:  "The call needs Talos on a disk, and this node runs from the install media or in a container.",
		Steps:    steps(say("Install it by applying a configuration that names a disk. Replace a container with one of the new version.")),
		Patterns: []string{`desc = (talos|machine) is not installed`, `desc = system disk not found`, `desc = \w+ is not supported in container mode`},
	},
	{
		Cause:    AlreadyConfigured,
		Meaning:  "The machine already has a configuration, so it wants a client certificate, and --insecure sends none.",
		Steps:    steps(say("Leave out --insecure, and use the talosconfig of its cluster. If that is lost, reset the machine from its boot menu.")),
		Patterns: []string{`tls: certificate required`},
	},
	{
		Cause:    AlreadyBootstrapped,
		Meaning:  "The node already has etcd data: the cluster is bootstrapped, and needs that only once.",
		Steps:    steps(run("See that etcd runs.", "talosctl -n {address} etcd members")),
		Patterns: []string{`etcd data directory is not empty`},
	},
	{
		Cause:   ClientCertificateExpired,
		Meaning: "The server turns a client away because its certificate has expired, or because the server's clock is wrong.",
		Steps: steps(
			run("See when the talosconfig expires.", "talosctl config info"),
			say("Make a new talosconfig from the cluster secrets with talosctl gen config, or a new kubeconfig with talosctl kubeconfig. If the client is a component, compare the clocks and restart it."),
		),
		Patterns: []string{`remote error: tls: expired certificate`, `unable to authenticate the request.*certificate has expired`},
	},
	{
		Cause:   ClientCertificateRefused,
		Meaning: "The node rejects the client's credentials: the node's clock is wrong, or the certificate has expired or is from another cluster.",
		Steps: steps(
			run("See that the talosconfig, or the kubeconfig, is of this cluster and has not expired.", "talosctl config info"),
			say("If it is sound, read the time on the console of the node. Until NTP answers, a node may be in 1970."),
		),
		Patterns: []string{
			handshakeText + `.*remote error: tls: (bad certificate|unknown certificate)`, `unable to authenticate the request.*unknown authority`, `^ error: you must be logged in to the server`,
			`current server api group list: .*client to provide credentials`,
		},
	},
	withPatterns(clockOrCertificate, handshakeText+`.*`+expiredText),
	withPatterns(nameMismatch, handshakeText+`.*`+wrongNameText),
	{
		Cause:   CAMismatch,
		Meaning: "The server's certificate is not from the CA that the client has: the client configuration is of another cluster, or the machine is still in maintenance mode.",
		Steps: steps(
			say("If the machine has no configuration yet, add --insecure. After apply-config, wait until it has installed Talos and rebooted."),
			run("Otherwise see that the talosconfig was made from the same secrets as the machine configuration.", "talosctl config info"),
		),
		Patterns: []string{handshakeText + `.*certificate signed by unknown authority`, `none of the public keys .* are pinned`},
	},
	{
		Cause:    OmniKeyRefused,
		Meaning:  "Omni does not accept the signature on the call: the client's key has expired or is of another account, or the client's clock is wrong.",
		Steps:    steps(say("Delete the key of this context under ~/.talos/keys, and log in again. For a service account, renew its key.")),
		Patterns: []string{`code = unauthenticated desc = (invalid|missing valid) signature`},
	},
	{
		Cause:    RoleDenied,
		Meaning:  "The role in the talosconfig does not allow this call.",
		Steps:    steps(run("See which roles it has, and use one with os:admin or os:operator.", "talosctl config info")),
		Patterns: []string{`permissiondenied desc = not authorized`},
	},
	{
		Cause:    NotControlPlane,
		Meaning:  "The command went to a worker, which runs no etcd and forwards no calls.",
		Steps:    steps(say("Give only control-plane nodes as --endpoints, and for this command as --nodes too.")),
		Patterns: []string{`no request forwarding`, `only (available|be performed) on (a )?control ?plane`, `desc = k8s api server ca config is not set`, `etcd is not configured, bootstrap`},
	},
	{
		Cause:   ClientNotConfigured,
		Meaning: "The client does not know which cluster or node to ask.",
		Steps:   steps(say("Give talosctl --talosconfig, --endpoints and --nodes, or store them with talosctl config. Get a kubeconfig with talosctl kubeconfig.")),
		Patterns: []string{
			`failed to determine endpoints`, `failed to open config file "\S*talos`, `nodes are not set for the command`, `talos config file is empty`, `failed to resolve config(uration)? context`, `server localhost:8080 was refused`,
			`http://localhost:8080/api.*` + refusedText, `context "\S*" is not defined`, `failed to append ca certificate to rootcas`, `(error constructing client|failed to acquire credentials).*(pem|base64|key)`,
		},
	},
	{
		Cause:    OneNodeOnly,
		Meaning:  "This command takes one node, and --nodes or the talosconfig gives several.",
		Steps:    steps(say("Give one control-plane node with --nodes.")),
		Patterns: []string{`is not supported with multiple nodes`, `requires exactly one node`, `one-2-many proxying is not supported`},
	},
	{
		Cause:    WrongEndpoint,
		Meaning:  "What answers at the endpoint is not the Talos API: it is another port, or a proxy that does not pass TLS through.",
		Steps:    steps(run("See the endpoints. Each is a control plane or a TCP load balancer on port 50000, with no https:// and no port 6443.", "talosctl config info")),
		Patterns: []string{`code = \w+ desc = .*(first record does not look like a tls handshake|http2: frame too large|unexpected http status code received|missing selected alpn)`},
	},
	{
		Cause:    ProxyInTheWay,
		Meaning:  "talosctl goes through the HTTP proxy of its environment, and that does not connect it to the node.",
		Steps:    steps(say("Add the endpoints to NO_PROXY, or unset HTTPS_PROXY.")),
		Patterns: []string{`failed to do connect handshake`},
	},
	{
		Cause:    ResourceUnknown,
		Meaning:  "This version of Talos has no resource of that name.",
		Steps:    steps(run("See which it has.", "talosctl -n {address} get resourcedefinitions")),
		Patterns: []string{`desc = resource "\S+" is not registered`},
	},
	{
		Cause:    DiskInUse,
		Meaning:  "Talos does not wipe a disk that a volume, LVM or RAID still holds.",
		Steps:    steps(showDisks, say("Take its volume out of the machine configuration, or remove the device in the evidence that is built on it. Then try again.")),
		Patterns: []string{`block ?device "(?P<subject>[\w/-]+)" is (mounted or )?in use`},
	},
	{
		Cause:    SysctlForbidden,
		Meaning:  "The kubelet refuses a pod that sets a sysctl which it counts as unsafe.",
		Steps:    steps(say("Add the sysctl to allowedUnsafeSysctls of the kubelet, on Talos under machine.kubelet.extraConfig.")),
		Patterns: []string{`forbidden sysctl: "`},
	},
	{
		Cause:    ServiceNotStarted,
		Meaning:  "The service has not started on this node: it still waits for something, the node is a worker, or the name is misspelt.",
		Steps:    steps(run("See what it waits for.", "talosctl -n {address} services")),
		Patterns: []string{`log "(?P<subject>[\w-]+)" was not registered`},
	},
	{
		Cause:    ServiceNotControllable,
		Meaning:  "Talos does not let a client start, stop or restart this service.",
		Steps:    steps(say("Reboot the node instead.")),
		Patterns: []string{`service "(?P<subject>[\w-]+)" doesn't support \w+ operation via api`},
	},
	{
		Cause:    EtcdMemberUnknown,
		Meaning:  "etcd has no such member: it is removed already, or was given by name and not by ID.",
		Steps:    steps(listMembers, say("Use the ID from that list. A node that is no longer in it cannot leave, so reset that with --graceful=false.")),
		Patterns: []string{`desc = .*etcdserver: member not found`, `failed to find "\S+" in list of etcd members`, `error parsing etcd member id`},
	},
	{
		Cause:    StaleMount,
		Meaning:  "A mount on the node is dead: its FUSE process has gone, or its NFS export has changed.",
		Steps:    steps(say("Unmount the path in the evidence from a privileged pod, or drain the node and reboot it.")),
		Patterns: []string{`stat(fs)? /\S+ (transport endpoint is not connected|stale (nfs )?file handle)`},
	},
	{
		Cause:   CSIDriverMissing,
		Meaning: "The kubelet finds no CSI driver for the volume: its pod does not run on the node, or uses another folder than /var/lib/kubelet.",
		Steps: steps(
			run("See whether the pod of the driver runs on {node}.", "kubectl get pods -A -o wide --field-selector spec.nodeName={node}"),
			say("If there is none, let its DaemonSet tolerate the node, and label its namespace pod-security.kubernetes.io/enforce=privileged."),
		),
		Transient:      []string{`driver name (?P<subject>[\w.-]+) not found in the list of registered csi`},
		UsualAtStartup: true,
	},
	withPatterns(joinTokenRefused, `securityservice/certificate\] .*desc = (invalid|missing) token`),
	{
		Cause:    ManifestConflict,
		Meaning:  "A manifest changes a field that cannot be changed, or that another manager owns.",
		Steps:    steps(say("Delete the object in the evidence so that it is made again, or take it out of the manifests of the machine configuration.")),
		Patterns: []string{`is invalid: .*field is immutable`, `apply failed with \d+ conflicts?: `},
	},
	{
		Cause:    ManifestInvalid,
		Meaning:  "upgrade-k8s cannot apply an object in the manifests of the machine configuration.",
		Steps:    steps(run("Find the manifest that holds the object, and correct it. A namespace or a CRD has to come before what needs it.", "talosctl -n {address} get manifests")),
		Patterns: []string{`error (applying|diffing) manifests: .*(no matches for kind|is invalid|not found|not declared in schema)`},
	},
	{
		Cause:    AlreadyJoined,
		Meaning:  "kubeadm has run on this machine before, and its files or pods are still there.",
		Steps:    steps(say("If the machine is not meant to stay in that cluster, run kubeadm reset on it, and try again.")),
		Patterns: []string{`(file|dir)available--\S+ /\S+ (already exists|is not empty)`, `port-(6443|1025[079]|23[78][09])\]: port \d+ is in use`},
	},
	{
		Cause:    BootstrapTokenRefused,
		Meaning:  "The cluster does not have the token that kubeadm joins with. One lasts a day by default.",
		Steps:    steps(say("Make a new one on a control plane with kubeadm token create --print-join-command.")),
		Patterns: []string{`could not find a jws signature in the cluster-info`, `token id "\S+" is invalid for this cluster`},
	},
	{
		Cause:    KernelSettingWrong,
		Meaning:  "kubeadm needs forwarding and bridge filtering, and this machine has one of them off.",
		Steps:    steps(say("Load br_netfilter, and set the sysctl in the evidence to 1, in /etc/modules-load.d and /etc/sysctl.d so that it lasts.")),
		Patterns: []string{`filecontent--proc-sys-\S+ /proc/sys/`},
	},
	{
		Cause:    NoSchedulableNode,
		Meaning:  "The cluster has only control planes, and they take no workloads.",
		Steps:    steps(say("Add a worker, or set cluster.allowSchedulingOnControlPlanes. With kubeadm, remove the taint in the evidence.")),
		Patterns: []string{`nodes are available: \d+ node\(s\) had (untolerated )?taint \{node-role\.kubernetes\.io/(control-plane|master): ?\}(\.|, that the pod didn't tolerate\.| $)`},
	},
	{
		Cause:   ExtensionMissing,
		Meaning: "It runs a tool of the host that the node lacks. On Talos, such tools come in system extensions, which an upgrade to the plain installer drops.",
		Steps:   steps(run("See which {node} has. iSCSI needs iscsi-tools, Longhorn util-linux-tools too, and NFSv3 nfs-utils or the mount option nolock.", "talosctl -n {address} get extensions")),
		Patterns: []string{
			`nsenter: (failed to|can't) execute "?(?P<subject>[\w.-]+)"?: no such file`, `make sure you have iscsiadm/open-iscsi installed`,
			`(failed to run command|can't execute|exec:) "(?P<subject>iscsiadm|multipathd?|zfs|zpool|fstrim)": (no such file|executable file not found)`, `load library failed: libnvidia`,
			`rpc\.statd is not running`,
		},
	},
	{
		Cause:    KubeletMountMissing,
		Meaning:  "The kubelet does not see the path of a local volume. On Talos it runs in a container, and sees only what is mounted into that.",
		Steps:    steps(say("Put the volumes on a user volume under /var/mnt, or add their folder to machine.kubelet.extraMounts.")),
		Patterns: []string{`initialization failed for volume .* path "/\S+" does not exist`},
	},
	{
		Cause:    PreflightFailed,
		Meaning:  "The machine lacks what kubeadm needs: root, two CPUs, enough memory, or a tool.",
		Steps:    steps(say("Provide what the evidence names, and try again.")),
		Patterns: []string{`^ (\[error )?(isprivilegeduser|numcpu|mem|fileexisting-\S+)\]: `},
	},
	withPatterns(tokenRefused, `unable to authenticate the request.*(invalid bearer token|token (has expired|is not valid yet))`),
	withPatterns(etcdUnreachable,
		`desc = (error building|failed to (create|query|list|get)) etcd [a-z ]+: .*deadline`, `error from server.*etcdserver: (no leader|request timed out|leader changed)`, `\[-\]etcd(-readiness)? failed`,
		// An error under the name of a node has come from that node, so apid is up.
		`^ error getting members: .*occurred: (\* )?\S+ rpc error: code = deadlineexceeded`, `phase check-etcd: .*deadline exceeded`,
	),
	{
		Cause:    ClientVersionMismatch,
		Meaning:  "The node does not have the call that this talosctl makes.",
		Steps:    steps(run("Compare the versions, and use the talosctl of the node.", "talosctl -n {address} version")),
		Patterns: []string{`unimplemented desc = unknown (service|method \w+ for service) (machine|resource|cosi|storage)\.`},
	},
	{
		Cause:   ConfigPatchInvalid,
		Meaning: "The patch does not fit the machine configuration: a path is missing, or it is a JSON patch and the configuration has several documents.",
		Steps:   steps(say("Write it as a strategic merge patch, which is a part of the configuration in YAML.")),
		Patterns: []string{
			`json6902 patches are not supported`, `failure applying rfc6902 patches`, `operation does not apply: doc is missing`,
			`recovered: expected a mapping node`, `error processing patch delete statements`, `patch delete: path "`, `failed to delete path "`,
			`error (parsing|decoding) (config )?(json )?patch: `,
		},
	},
	{
		Cause:    RebootNeeded,
		Meaning:  "This change to the machine configuration takes effect only at a boot.",
		Steps:    steps(say("Apply it with --mode=staged, and reboot the node when it suits.")),
		Patterns: []string{`config change can't be applied in immediate mode`},
	},
	{
		Cause:   OperationInProgress,
		Meaning: "Another upgrade, reset or boot has not finished, on this node or on another control plane.",
		Steps:   steps(run("See what the node is doing.", "talosctl -n {address} get machinestatus && talosctl -n {address} dmesg | tail -n 20")),
		Patterns: []string{
			`failed to acquire upgrade mutex`, `(upgrade|reset|reboot) failed: locked`, `apply configuration is already in progress`, `bootstrap is not available yet`,
			`installation/upgrade is already in progress`, `not allowed during unattended install`, `etcd service is not ready for recovery`,
		},
	},
	{Cause: TimeSyncPending, Meaning: "The node refuses the call until its clock is synchronised.", Steps: CheckTimeServers, Patterns: []string{`time is not in sync yet`}},
	{
		Cause:    RemovedInUpgrade,
		Meaning:  "The cluster uses a flag, a feature gate or an API that the next Kubernetes has removed.",
		Steps:    steps(say("Take what the evidence lists out of the machine configuration or the manifests, and upgrade again.")),
		Patterns: []string{`removed (feature gate|admission plugin|flag|api version) $`, `component removed (feature gate|admission plugin|flag)`},
	},
	{
		Cause:   StaticPodNotUpdated,
		Meaning: "upgrade-k8s changed a control-plane pod, and its mirror pod did not follow: the kubelet is down, the mirror is refused, or the new pod does not start.",
		Steps: steps(
			run("See which it is.", "talos-health-exporter check"),
			run("Or ask the kubelet.", "talosctl -n {address} service kubelet && talosctl -n {address} logs kubelet | grep -i 'mirror pod' | tail -n 5"),
		),
		Patterns: []string{`failed updating service "(?P<subject>[\w-]+)".*(config version mismatch|pod not found|pod is not ready)`},
	},
	{
		Cause:    KubeletNotUpdated,
		Meaning:  "upgrade-k8s changed the image of a kubelet, and its Node did not come back ready with the new version in time.",
		Steps:    steps(run("See whether it still pulls the image, or exits. Then run upgrade-k8s again.", "talosctl -n {address} service kubelet && talosctl -n {address} logs kubelet --tail 30")),
		Patterns: []string{`failed upgrading kubelet: .*(node version mismatch|node is not ready|kubelet is not healthy)`},
	},
	installerFailed,
	{
		Cause:    VolumeNotReady,
		Meaning:  "Talos refuses the call because a volume that it needs is not ready.",
		Steps:    steps(findFailedVolume, say("To reset a machine whose volume cannot become ready, wipe the whole disk, or use the boot menu.")),
		Patterns: []string{`volume "(?P<subject>[\w-]+)" is not (ready|located)`},
	},
	{
		Cause:    PodSecurityRefused,
		Meaning:  "Pod Security admission refuses the pods. Talos enforces the baseline level in every namespace but kube-system.",
		Steps:    steps(say("If the workload needs those privileges, label its namespace pod-security.kubernetes.io/enforce=privileged.")),
		Patterns: []string{`is forbidden: violates podsecurity`},
	},
	withPatterns(runtimeDown, `rpc error.*dial unix \S*containerd\.sock`, `cri\]: container runtime is not running`),
	{
		Cause:    KubeletServingCert,
		Meaning:  "The kubelet has no serving certificate that its client accepts: nothing has approved its request, or it signs its own.",
		Steps:    steps(run("Look for a pending request.", "kubectl get csr"), say("Turn on rotate-server-certificates for the kubelet, and run an approver for its requests.")),
		Patterns: []string{`:10250\S* (remote error: )?(tls|x509): `, `error dialing backend: (remote error: tls|x509|tls): `, `no serving certificate available for the kubelet`},
	},
	{
		Cause:    KubeletUnreachable,
		Meaning:  "The API server cannot reach the kubelet: the Node has the wrong address, or TCP port 10250 is blocked.",
		Steps:    steps(run("See which address each Node has.", "kubectl get nodes -o wide"), say("On Talos, choose it with machine.kubelet.nodeIP.validSubnets.")),
		Patterns: []string{`error from server.*dial tcp \S+:10250: `, `(error from server|failed to scrape node).*:10250/\S+ .*` + transportText, `no preferred addresses found`, `error dialing backend: dial tcp`},
	},
	withPatterns(noNodeIP, `no ip address found for member`),
	{
		Cause:   DiscoveryIncomplete,
		Meaning: "talosctl health knows of too few nodes: discovery is off or does not list them all, or none was named. The cluster may be sound.",
		Steps: steps(
			run("See which members {node} has discovered.", "talosctl -n {address} get members"),
			say("Let every node reach the discovery service, or name them all with --control-plane-nodes and --worker-nodes, by the addresses that etcd and Kubernetes use."),
		),
		Patterns: []string{`expected a response with 0 node`, `unexpected nodes with ips`},
	},
	{
		Cause:   PodAddressDialled,
		Meaning: "talosctl was given an address from the default pod range for a node, as when discovery reports that of the CNI's link.",
		Steps: steps(
			run("See which addresses the members have.", "talosctl -n {address} get members"),
			say("Make cluster.network.podSubnets the range that the CNI really uses, so that Talos leaves it out. Meanwhile name the nodes with --control-plane-nodes and --worker-nodes."),
		),
		Patterns: []string{`dial tcp 10\.244\.\d+\.[01]:50000: `},
	},
	{
		Cause:   TalosAPIUnreachable,
		Meaning: "Nothing answers on the Talos API: the machine is down or still boots, the address is wrong, or TCP port 50000 is blocked.",
		Steps: steps(
			say("Read the address on the console of the machine. It can change once a configuration is applied. Do not use the VIP as an endpoint."),
			run("Try it directly.", "talosctl -e {address} -n {address} version"),
		),
		Patterns: []string{
			`dial tcp \[?(?P<subject>[\w.:-]*\w)\]?:50000: `, `rpc error.*authentication handshake failed: (context deadline|eof|read tcp)`, `error reading server preface: (eof|read tcp)`,
			`error reading from server: read tcp \S+:50000: `,
			talosctlText + `.*code = unavailable desc = .*error while dialing:? dial tcp [\d[]`,
			talosctlText + `rpc error: .*(desc = (connection closed|transport is closing|error reading from server: eof) $|waiting for connections to become ready)`,
		},
	},
	withPatterns(dnsLookupFailed, `(unable to connect to the server|name resolver error|^ (\* )?(\S+ )?rpc error: code = unavailable|`+talosctlText+`).*`+lookupText),
	withPatterns(apiServerUnreachable, `the connection to the server \S+ was refused`, `unable to connect to the server.*`+transportText, `current server api group list.*`+transportText),
}

var installerFailed = finding.CauseEntry{
	Cause:    InstallerFailed,
	Meaning:  "The installer has exited with an error, and the node keeps its version. Only the output of the installer says why.",
	Steps:    steps(run("Read that output.", "talosctl -n {address} logs machined | grep -B5 -A10 'Error:' | tail -n 40")),
	Patterns: []string{`upgrade failed with exit code`},
}
