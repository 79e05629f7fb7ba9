package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Why a pod's sandbox cannot be created.
const (
	NoSpace                 finding.Cause = "no_space"
	FlannelSubnetEnvMissing finding.Cause = "flannel_subnet_env_missing"
	CNIBinaryMissing        finding.Cause = "cni_binary_missing"
	IPExhausted             finding.Cause = "ip_exhausted"
	SandboxImagePull        finding.Cause = "sandbox_image_pull"
	RuntimeHandlerMissing   finding.Cause = "runtime_handler_missing"
	ResolvConfMissing       finding.Cause = "resolv_conf_missing"
	CNIConfigInvalid        finding.Cause = "cni_config_invalid"
	HostNetworkSetup        finding.Cause = "host_network_setup"
	CNIAPIAuth              finding.Cause = "cni_api_auth"
	CNIAPIUnreachable       finding.Cause = "cni_api_unreachable"
	RuntimeCreateFailed     finding.Cause = "runtime_create_failed"
	RuntimeUnresponsive     finding.Cause = "runtime_unresponsive"
	CNIAgentUnreachable     finding.Cause = "cni_agent_unreachable"
	CNIAgentError           finding.Cause = "cni_agent_error"
	CNINotInitialized       finding.Cause = "cni_not_initialized"
)

const (
	hostNetworkPods  = "kubectl get pods -A -o wide --field-selector spec.nodeName={node},spec.hostNetwork=true"
	describeStuckPod = "kubectl -n {namespace} describe pod {name}"
	talosRuntimeLog  = "talosctl -n {address} logs cri --tail 100"
	sshRuntimeLog    = "ssh {address} sudo journalctl -u containerd -u crio -n 100 --no-pager"
	talosCNIConfigs  = "talosctl -n {address} list -l /etc/cni/net.d"
	sshCNIConfigs    = "ssh {address} sudo ls -l /etc/cni/net.d"

	// pluginText is how runtimes introduce an error that came from a plugin.
	pluginText = `(failed \(add\)|set ?up network for|failed to set up pod|to cni network|container to network|cni request failed)`
	// runtimeReply starts an error that nothing but the runtime has wrapped.
	runtimeReply = `^ (rpc error:? code = \w+ desc = )?`

	// Plugins word a kernel's refusal as a failure, an action and its object.
	failureText = `(failed|faild|unable|error|could not|couldn't|cannot|can not) (to )?`
	linkAction  = `(set ?up|set|creat|add|mak|mov|renam|configur|connect|enabl|disabl|bring|ensur|attach|look ?up|find|list|replac|refetch|retriev|install)\w* `
	linkObject  = `(the |a |an |host |container |default |static |ipv[46] |old |new |"\S+" to )*` +
		`(bridge|veth|hostveth|macvlan|ipvlan|vlan|vxlan|tap|dummy|vrf|netkit|ifb|link|interface|master|nic|vf|ovs port|qdisc|` +
		`route|gateway|rule|ip rule|neighbor|arp|ip addr|ip address|chain|[sd]nat|ipmasq|masquerade|iptable|forwarding|hairpin|promisc|promiscuous|mtu|sysctl)s?[ :,]`
)

var sandboxCauses = []finding.CauseEntry{
	{
		Cause:   NoSpace,
		Meaning: "The node has run out of disk space or inodes, or has hit a kernel limit that is reported the same way.",
		Steps: []finding.Step{
			{Say: "See how full /var is on {node}.", Run: "talosctl -n {address} mounts"},
			{Say: "See the free bytes and inodes on {node}.", Run: "ssh {address} df --output=target,pcent,ipcent /var/lib /run"},
			{Say: "Free space or grow the disk. If there is room, raise user.max_net_namespaces, fs.mount-max or the inotify limits."},
		},
		Patterns: []string{
			`no space left`, `disk quota exceeded`, `[ (]enospc[ ):,]`, `thin pool has \d+ free`,
			`(not enough|insufficient|out of) (free )?(disk|storage) space`, `not enough space on`,
		},
	},
	{
		Cause:   FlannelSubnetEnvMissing,
		Meaning: "Flannel has not written /run/flannel/subnet.env since the node booted, so its pod there has not started properly.",
		Steps: []finding.Step{
			{Say: "Find the flannel and kube-proxy pods on {node}. Flannel reaches the API through kube-proxy.", Run: hostNetworkPods},
			{Say: "Read why flannel stops.", Run: "kubectl -n kube-system logs -l k8s-app=flannel --all-containers --prefix --tail 20"},
			{Say: "The upstream manifest and chart run it in its own namespace.", Run: "kubectl -n kube-flannel logs -l app=flannel --all-containers --prefix --tail 20"},
			{Say: "Stuck pods start by themselves once flannel runs. A file written by hand is lost at the next boot."},
		},
		Patterns: []string{
			`open \S*/subnet\.env`, `/subnet\.env\W* (no such file|not found|does not exist)`,
			`(loadflannelsubnetenv failed|failed to load flannel "subnet\.env"( file)?)\W*(open \S* )?$`,
		},
	},
	{
		Cause:   CNIBinaryMissing,
		Meaning: "The network configuration calls for a plugin that is not installed on the node.",
		Steps: []finding.Step{
			{Say: "List the plugins that {node} has.", Run: "talosctl -n {address} list /opt/cni/bin"},
			{Say: "List the plugins that {node} has.", Run: "ssh {address} ls /opt/cni/bin"},
			{Run: talosCNIConfigs}, {Run: sshCNIConfigs},
			{Say: "Restart the pod that installs the plugin, or remove the configuration file if its CNI is no longer in use."},
		},
		Patterns: []string{
			`(failed to|could not|cannot|unable to) find (cni )?plugin `, `could not find "\S+" plugin`,
			`(fork/exec|stat|exec:) "?\S*(cni/bin|libexec/cni|lib/cni)/\S+ (stat \S+ )?no such file`,
			`plugin "\S+" not found in`, `(cni|plugin) binary (\S+ )?(is )?(not found|missing)`,
		},
	},
	{
		Cause:   IPExhausted,
		Meaning: "The address pool that serves this node has nothing left to give the pod.",
		Steps: []finding.Step{
			{Say: "Compare the pod range of {node} with the pods that it runs.", Run: "kubectl describe node {node}"},
			{Say: "With host-local IPAM, far more leases than pods means that leases have leaked.", Run: "talosctl -n {address} list -d 2 /var/lib/cni/networks"},
			{Say: "With host-local IPAM, far more leases than pods means that leases have leaked.", Run: "ssh {address} sudo ls -R /var/lib/cni/networks"},
			{Say: "Release the leaked leases, enlarge the pool or subnet, or move pods to other nodes."},
		},
		Patterns: []string{
			`no (more )?(free |available )?(ip |ipv[46] )?(address(es)?|ips?) (are |is )?(available|left|remaining)`,
			`no (more )?(free|available|unallocated) (ip|ipv[46]|address|cidr|(affine )?block|subnet)`,
			`(range|pool|subnet|cidr)s? (\S+ )?(is |are |has been )?(full|exhausted|depleted)`,
			`(ips?|address(es)?|address space) (is |are |have been )?(exhausted|used up)`, `(ip|address|pool) exhaustion`,
			`(not enough|insufficient|out of) (free |available )?(ips|ip address|addresses)`, `not have enough free addresses`,
			`cannot allocate new block`, `(no|not enough) (free )?(blocks|leases) (available|left)`,
			`(all|every) (ips?|address(es)?) (\S+ ){0,4}(used|allocated|taken|in use)`,
			`(failed|unable) to (find|get|allocate) (an? |any )?(free|available|unused) (ip|address)`, `ip ?pool (\S+ )?(is |are )?(empty|used out)`,
			`all ips? used out`, `failed to assign an ip address`, `could not allocate ip in range`, `no more ips`, `no ips currently available`,
			`assigned 0 out of \d+ requested`, `failed to request \d+ ipv[46] addresses`, `ipam allocated only 0`,
			`[ :](insufficientfreeaddressesinsubnet|noavailableaddress|invalidvswitchid\.ipnotenough)[ :."]`,
		},
	},
	{
		Cause:   SandboxImagePull,
		Meaning: "The runtime cannot get the pause image that every pod starts from.",
		Steps: []finding.Step{
			{Say: "The event names the image and what the registry answered.", Run: describeStuckPod},
			{Say: "See which images {node} already has.", Run: "talosctl -n {address} image list"},
			{Say: "See which images {node} already has.", Run: "ssh {address} sudo crictl images"},
			{Say: "Correct the sandbox image name, or the DNS, proxy, mirror or credentials that the node uses for that registry."},
		},
		Patterns: []string{
			`(sandbox|pause|infra) image`, `(failed|error|unable) (to )?(pull|pulling|inspect|unpack)( and unpack)? image`, `failed to get image(: | "| from )`,
			`failed to resolve (reference|image)`, `pinging (container|docker) registry`, `initializing source docker:`,
			`https?://[^/ ]+/(v2/(\S+/(manifests|blobs)/|[": ])|v1/_ping)`,
			`(unpack|unpacking|extract|extracting) (image|layer)`, `content digest \S+ not found`, `manifest unknown`,
			`(imagepullbackoff|errimagepull): `, `pull access denied`, `no such image`, `image not known`,
			`reading manifest \S+ in`, `image "?\S*/pause\S* not found`,
		},
	},
	{
		Cause:   RuntimeHandlerMissing,
		Meaning: "The pod asks for a RuntimeClass whose handler is not set up on this node.",
		Steps: []finding.Step{
			{Say: "See which handler each class names.", Run: "kubectl get runtimeclasses"},
			{Say: "On Talos a handler comes from a system extension.", Run: "talosctl -n {address} get extensions"},
			{Say: "Install the handler on {node}, or give the RuntimeClass a nodeSelector for the nodes that have it."},
		},
		Patterns: []string{
			`no runtime for \S* ?is configured`, `failed to find runtime handler`, `failed to get sandbox runtime`,
			`runtime ?(handler|class)(\.\S+)? \S+ (is )?not (supported|found|configured)`, `(unknown|invalid|unsupported) runtime (handler|specified)`,
			`runtime \S+ binary not installed`, `failed to resolve runtime path`, `invalid runtime name `, `runtimeclass\S* "\S+" not found`,
		},
	},
	{
		Cause:   ResolvConfMissing,
		Meaning: "The resolv.conf that the sandbox should copy is not there.",
		Steps: []finding.Step{
			{Say: "See which file the kubelet uses, under resolvConf.", Run: "kubectl get --raw /api/v1/nodes/{node}/proxy/configz"},
			{Say: "Set resolvConf to a file that {node} has, or start the resolver that writes the file."},
		},
		Patterns: []string{`/\S*resolv\S*\.conf\W* (no such file|does not exist|not found)`},
	},
	{
		Cause:   CNIConfigInvalid,
		Meaning: "The plugin cannot use its network configuration, or a network that the pod names is not defined.",
		Steps: []finding.Step{
			{Say: "The runtime uses the file that sorts first.", Run: talosCNIConfigs},
			{Say: "The runtime uses the file that sorts first.", Run: sshCNIConfigs},
			{Say: "See what the plugin objects to, and any extra networks in the annotations.", Run: describeStuckPod},
			{Say: "Correct it in the ConfigMap, chart or NetworkAttachmentDefinition that it comes from."},
		},
		Patterns: []string{
			// Versions and chaining.
			`(incompatible|unsupported|invalid|unknown) cni ?(result |spec |api )?version`, `not support (config|cni|result) version`,
			`cni ?version \S+ (is not supported|does not support)`, `no converter for cni result`, `configuration does not support`,
			`(missing|required|no|parse|convert) prevresult`, `prevresult (is )?(missing|required|supplied|lacks)`,
			`called as (a |the )?(chained|first) plugin`,
			`chaining[ -]mode`,
			// A file that cannot be found or read.
			`/cni/net\.d/\S+ no such file`, `getcniconfig\w*: no networks found in`, `no net configuration with name`,
			`no plugin configs found`, `subnet\.env is missing`,
			`(pars|load|decod|unmarshall?)(e|ing)? (the |flannel )?(netconf|net conf|(network|cni|ipam|delegate) conf\w*|config(uration)?[ :])`,
			`invalid (network|cni|ipam|plugin) config`, `: invalid configuration`, `configuration load failed`,
			`loadipamconfig `, `opening flat configuration`,
			`loaddelegatenetconf\w*: `, `decoding version from network config`,
			`host must be a url`, `no configuration has been provided`, `no etcd endpoints specified`, `(load|loading|context for) (the )?kubeconfig`,
			// A field that is absent or wrong.
			`missing (network name|"\w+"( key| field)?)`, `"\w+" field is required`, `(must|must not) have (\S+ ){1,3}field`, `no plugin name provided`,
			`at least one delegate`, `must have either kubernetes config`, `requires an ipam config`, `cannot use ipam when`, `unknown args`,
			`unknown (ipam|network|\w+vlan) (type|mode)`, `(unknown|unrecognized) (ingress policy|(ipmasq )?backend) "`, `incorrect trunk `,
			`invalid (mtu|vlan id|network|range|subnet|mac address|gateway address|(host|container) ?port)[ :]`,
			`invalid characters (\w+ )?in (the given )?network name`,
			`hairpin mode and promiscuous mode`, `must also be set`, `burst cannot be more`, `interface name (is too long|contains)`,
			`not compatible with configured ipam`, `requested feature is not (enabled|supported)`,
			// Address ranges.
			`no ip ranges specified`, `missing ip config`, `ipam config missing`, `invalid (cidr|ip address)[ :]`, `in cidr notation`,
			`network (\S+ )?(too small|has host bits set)`, `range\S* (set )?\S+ (overlaps|not in network)`, `empty range set`, `mixed address families`,
			`subnets \S+ and \S+ overlap`, `no (configured|enabled) (calico |ip ?)?pools`, `(ip ?)?pool \(?\S+ does not exist`, `error parsing pool `,
			`not in a configured pool`, `no podcidr for node`, `pod cidr not assigned`, `not bound to any subnet`,
			// Networks that the pod names.
			`(cannot|failed to|could not) find (a )?network-attachment-definition( \S+){0,4} ($|network|the server could not find)`, `network-?attachment-?definition\S* "\S+" not found`,
			`parsepodnetwork\w+: `, `failed to parse pod network attachment`, `namespace isolation enabled`, `failed to get clusternetwork \S+ in namespace`,
			`more than one default network`, `failed to find requested network name`, `failed getting the delegate.*"\S+" not found`,
		},
	},
	{
		Cause:   HostNetworkSetup,
		Meaning: "The plugin could not set up an interface, address, route or firewall rule on the node.",
		Steps: []finding.Step{
			{Say: "See which interface, rule or kernel feature failed.", Run: describeStuckPod},
			{Say: "Look for a bridge that kept an address from an earlier pod range.", Run: "talosctl -n {address} get addresses"},
			{Say: "Look for a bridge that kept an address from an earlier pod range.", Run: "ssh {address} ip -brief address"},
			{Say: "Draining and rebooting {node} clears stale bridges and rules. A missing module or program has to be installed."},
		},
		Patterns: []string{
			failureText + linkAction + linkObject,
			// Addresses and ports that are taken.
			`already has an ip address`, `(has )?already (been )?(used|in use) by (host|another)`, `(address|ip) (\S+ )?(is )?already (in use|assigned)`,
			`(ip|address) conflict`, `dadfailed state`, `still has tentative addresses`, `port is already allocated`, `cannot open hostport`,
			`failed to add hostport mapping`, `programming external connectivity`,
			// Interfaces and routes.
			`(could not|failed to|unable to) (add|look ?up|set|move|rename|up) ((host )?device )?"\S+"(: | up| to | in )`,
			`veth name \S+ (\S+ ){0,3}already exists`, `interface (name )?\S+ already exists`,
			`already exists for an interface`, `exists but is not a bridge`,
			`: link not found`, `no such network interface`, `failed to find (host device|physical interface)`,
			`no default route interface`, `bridge port in error state`,
			`failed to set up pod interface "`, `interface \S+ mac (\S+ )?doesn't match`,
			` veth pair`, `host side (routes|veth)`, `adding link: `, `(create|add) (\w+ )?(qdisc|filter): `, ` netlink (receive|error|operation)`,
			`setup ns network: `, `setup\w*podnetwork: `, `add command: failed to setup network`, `set (bridge"s mac|mac address on)`,
			`(network|gateway) \S+ (\S+ ){0,3}not ready (with gateway|after \d+ ping)`, `(hnscall| hns|hcncreate\w+) failed`,
			`[ (](ip6?tables|nftables|configure nic( \S+ for pod \S+)?|(add|set) (route|link|address)|(veth|bridge|route) (setup|creation)) failed`,
			// Packet filters.
			`(list|check|create|set up) (\S+ )?(chains|iptables chain|[sd]nat chain|nftables rules|ipv[46] dnat)`, `neither iptables nor`,
			`(running \[\S*|open |locate |initialize |exec: "|: )(ip6?tables|nft|nftables|ebtables)(-\w+|"|:)? `, ` ip6?tables v\d`, `xtables lock`,
			`no chain/target/match`, `to add the address \S+ to \S+ zone`,
			// Kernel settings and features.
			`(could not|failed to|unable to) (enable|disable) (ip|route_localnet|dad )`, `failed to set net\.ipv[46]\.`,
			`(open|write|stat) /proc/sys/net/\S+ [^"]* $`,
			`(module|modprobe:) \S+ (\S+ )?not found`,
			pluginText + `.*: (operation not supported|protocol not supported|no such device|file exists|numerical result out of range|exchange full)`,
		},
	},
	{
		Cause:   CNIAPIAuth,
		Meaning: "The plugin and the Kubernetes API do not accept each other: a token, a permission or a certificate is wrong.",
		Steps: []finding.Step{
			{Say: "Find the CNI pod on {node}. Restarting it renews the kubeconfig that the plugin uses.", Run: hostNetworkPods},
			{Say: "Tokens and certificates also fail on a wrong clock.", Run: "talosctl -n {address} time"},
			{Say: "If the error says forbidden, restore the role and binding of the CNI. If it says x509, check the CA and the names in the API certificate."},
		},
		Patterns: []string{credentialText, certificateText, rbacText, `connection is unauthorized`, `token (has|is) expired`, `invalid bearer token`},
	},
	{
		Cause:   CNIAPIUnreachable,
		Meaning: "The plugin cannot get through to the Kubernetes API from the node.",
		Steps: []finding.Step{
			{Say: "Plugins mostly use the kubernetes Service. See that it has endpoints.", Run: "kubectl -n default get endpointslice kubernetes"},
			{Say: "See that kube-proxy, or its replacement, runs on {node}.", Run: hostNetworkPods},
			{Say: "Then check the firewall, and that NO_PROXY for the runtime covers the Service range."},
		},
		Patterns: []string{
			`(get|post|put|patch|delete) "?https://[^/ ]+/(apis?|version)([/?]\S*)?"?: `, `dial tcp \S+:(443|6443|7445): `,
			`http://\S+:8080/apis?/`, `client rate limiter wait`, `unable to connect to k8s server`, `k8s (get|create) (\S+ )?error: context deadline`,
			`unexpected error when reading response body`,
			`(getting|waiting for|to get|retrieving) (pod|clusterinformation|node|namespace): (client rate limiter|context deadline|etcdserver|the server (was|is currently) unable)`,
		},
	},
	{
		Cause:   RuntimeCreateFailed,
		Meaning: "The low-level runtime or its shim could not start the sandbox process.",
		Steps: []finding.Step{
			{Say: "Rule out a tiny memory limit, such as 128m written for 128Mi.", Run: describeStuckPod},
			{Say: "Read the runtime log on {node}.", Run: talosRuntimeLog},
			{Say: "Read the runtime log on {node}, and check that it and the kubelet use the same cgroup driver.", Run: sshRuntimeLog},
		},
		Patterns: []string{
			`oci runtime (create|start|error|state)`, `(runc|crun|runsc|container) (create|run|start) failed`, `runc did not terminate`,
			`failed to (create|start|launch) (containerd task|shim|sandbox container task|task for container|qemu|hypervisor)`, `: start failed: `,
			`(starting|unable to start) container process`, `(container|process)_linux\.go`, `container init (caused|was oom)`, ` shim error`,
			`cgroup-parent for systemd`, `expected cgroupspath`, `(create|apply|set|join|to) (the )?(systemd )?(sandbox )?cgroups?[ :]`, `cgroup manager conmon`,
			`slice as parent`, `expand(ing)? systemd slice`, `invalid systemd cgroup path`, `set memory limit \d+ too low`,
			` ttrpc: `, `connecting to (hybrid )?vsock`, `/containerd-shim`, ` shim (disconnected|exited|killed)`, `: cgroups?: `, ` /sys/fs/cgroup/`,
			`(run|start|from|add) conmon`, `(start|starting|create) (the )?(vm|virtual machine|microvm)[ :]`,
			`(reading|read) (pid )?from (the )?init pipe`, `write child: broken pipe`,
			`hcs(shim)?::create\w+ `, `error reading container \(probably exited\)`,
		},
	},
	{
		Cause:   RuntimeUnresponsive,
		Meaning: "The container runtime is stopped, or takes so long that the kubelet gives up on it.",
		Steps: []finding.Step{
			{Say: "See whether the runtime is up on {node}.", Run: "talosctl -n {address} service cri"},
			{Run: talosRuntimeLog},
			{Say: "See whether the runtime is up on {node}.", Run: sshRuntimeLog},
			{Say: "Look for disk, memory or process pressure. A slow disk is the usual reason.", Run: "kubectl describe node {node}"},
		},
		Patterns: []string{
			`(failed to reserve|error reserving) (sandbox|pod|ctr|container) name`, `name (\S+ )?is reserved`, `name \S+ is already in use by container`,
			`(dial|dialing|connect to|read|write) unix:? ?\S*/(containerd|crio|cri-dockerd|dockershim|docker)\.sock`, `cannot connect to the docker daemon`,
			runtimeReply + `(context (deadline exceeded|canceled)|transport is closing|error reading from server|stream terminated|connection closed|grpc: the (client )?connection is)`,
			`^ rpc error:? code = deadlineexceeded\W*(desc\W*)?$`, `operation timeout: context deadline`, `due to system load`,
			`will be provided to the kubelet on next retry`, `waited too long for request to timeout`, `pod sandbox with name \S+ already exists`,
		},
	},
	{
		Cause:   CNIAgentUnreachable,
		Meaning: "The plugin needs an agent on the node, and that agent is not running.",
		Steps: []finding.Step{
			{Say: "Find the CNI agent on {node}, and read its log if it is not ready.", Run: hostNetworkPods},
			{Say: "If that CNI was removed, its file here is stale and has to go.", Run: talosCNIConfigs},
			{Say: "If that CNI was removed, its file here is stale and has to go.", Run: sshCNIConfigs},
		},
		Patterns: []string{
			`dial unix \S+ (connect: )?(no such file|connection refused|resource temporarily)`,
			`/\S+\.sock(et)?\W* (connect: )?(no such file|does not exist|not found)`,
			`dial tcp (127\.\S+|localhost:\d+:|\[::1\]:\d+:|:\d+:) .{0,60}` + refusedText, `calico/nodename`, `calico/node container is running`,
			`(unable to|failed to|cannot|could not) (connect to|reach|dial) (the )?(\S+ ){0,2}\S*(agent|daemon|ipamd)[ :]`,
			`errno 111\]`, `dialing dhcp daemon`,
			`is the (\S+ )?(agent|daemon) running`, `waiting for readinessindicatorfile`,
			`failed to connect to backend server`, `(agent|daemon) (is |might )?not (be )?(running|ready|available|reachable)`, `checkapireadynow`, `all subconns are in transientfailure`,
			pluginText + `.*grpc: the connection is unavailable`,
		},
	},
	{
		Cause:   CNIAgentError,
		Meaning: "The CNI agent on the node is running, but it failed the request, shed it or did not finish in time.",
		Steps: []finding.Step{
			{Say: "Find the CNI agent on {node}, and read its log.", Run: hostNetworkPods},
			{Say: "Then read the log of its operator or controller. If the agent throttles, start fewer pods at once or give it more CPU."},
		},
		Patterns: []string{
			`\]\[429\]`, `\]\[5\d\d\]`, `(status|return|returned|response|code|error was|http):? (429|5\d\d)[ :),]`,
			`too many requests`, `internal server error`,
			`server is busy, please retry`, `see kube-ovn-controller logs`, `configuration from cilium[ -]agent`, `failed to get ip address from cns`,
			`waiting for (ovs port binding|annotations)`, `unable to push cni event`,
			`(request ip|ipam) (\S+ )?(throttled|rate limit)`, `ipam invoker add failed`, `ztunnel connection`,
			`unable to create endpoint`, `client timeout exceeded`, `via local cilium agent`, `no address allocated`, `failed to send cni request`,
			`timed out waiting for (ovs|annotation|pod flows|flows)`, `failed to get pod annotation`,
			`error received from addnetwork`, `add cmd: .*from grpc call`, `failed to setup network policy`,
			`"?http://(localhost|127\.0\.0\.1|dummy|unix)\S* (eof|context|net/http|read )`,
			pluginText + `.*(deadline exceeded|i/o timeout|timeout exceeded|timed out waiting|code = (unavailable|deadlineexceeded|internal|resourceexhausted))`,
		},
	},
	{
		Cause:   CNINotInitialized,
		Meaning: "No CNI has put its configuration on the node yet, so only host-network pods can start.",
		Steps: []finding.Step{
			{Say: "See that a CNI is installed.", Run: "kubectl get daemonsets -A"},
			{Say: "See that its pod runs on {node}.", Run: hostNetworkPods},
			{Run: talosCNIConfigs}, {Run: sshCNIConfigs},
		},
		Patterns: []string{
			`cni (plugin|config) (is )?(not |un)ini?tialized`, `networkready=false`, `reason: ?networkpluginnotready`, `network (plugin )?is not ready`,
			`no cni configuration file`, `no network config found`, `no valid networks found in`, `update cni config\W+(err=")?no networks found`,
			`missing cni default network`, `has your network provider started`,
		},
		UsualAtStartup: true,
	},
	{
		Cause:   finding.Other,
		Meaning: "The sandbox fails with an error that the exporter does not know.",
		Steps: []finding.Step{
			{Say: "Read the whole error.", Run: describeStuckPod},
			{Say: "Read the runtime log on {node}.", Run: talosRuntimeLog},
			{Say: "Read the runtime log on {node}.", Run: sshRuntimeLog},
			{Say: "Find the CNI pod there, and read its log too.", Run: hostNetworkPods},
		},
		Patterns: []string{
			// The network namespace went away, so whatever came next failed.
			`failed to statfs "`, `(/ns/net|/netns/\S+)\W* no such (file|process)`, `unknown fs magic on`,
			// A plugin crashed, and its stack trace may name anything.
			`netplugin failed.* goroutine \d+ \[`, `cni panicked during`,
		},
	},
}
