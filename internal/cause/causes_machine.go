package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Why a controller cannot put the machine configuration into effect.
const (
	SysctlInvalid      finding.Cause = "sysctl_invalid"
	LinkSettingRefused finding.Cause = "link_setting_refused"
	NodeNotRegistered  finding.Cause = "node_not_registered"
	SideroLinkFailed   finding.Cause = "siderolink_failed"
	AddressRefused     finding.Cause = "address_refused"
	RouteInvalid       finding.Cause = "route_invalid"
	KernelUnsupported  finding.Cause = "kernel_unsupported"
	SecretInvalid      finding.Cause = "secret_invalid"
)

var machineCauses = []finding.CauseEntry{
	withPatterns(talosBug, `controller "\S+" panicked`, `error listing links: incorrect size`),
	{
		Cause:   KernelModuleMissing,
		Meaning: "The machine configuration lists a kernel module that this image lacks, or that is built in.",
		Steps: steps(
			run("See which extensions {node} has.", "talosctl -n {address} get extensions"),
			say("Take the module out of machine.kernel.modules, or upgrade to an image with its extension. An upgrade to the plain installer drops all extensions."),
		),
		Patterns: []string{`error loading module "\S+ .*(module not found|no such file)`},
	},
	withPatterns(moduleRejected, `error loading module .*(key was rejected|exec format error|required key not available)`),
	{
		Cause:   DeviceMissing,
		Meaning: "The machine configuration names a driver or a watchdog for which the machine has no device.",
		Steps: steps(
			run("See which devices {node} has, and what the driver says of them.", "talosctl -n {address} get pcidevices && talosctl -n {address} dmesg | tail -n 50"),
			say("Pass the device through to the virtual machine, use the driver that supports it, or take it out of the configuration of this node."),
		),
		Patterns: []string{`error loading module .*no such device`, `failed to open watchdog device`},
	},
	{
		Cause:    SysctlInvalid,
		Meaning:  "The machine configuration sets a kernel parameter that this kernel lacks, or gives it a value that it refuses.",
		Steps:    steps(say("Correct or remove the key in the evidence under machine.sysctls or machine.sysfs. One that belongs to a module needs that module loaded.")),
		Patterns: []string{`(open|read|write) / ?(proc/)?sys/\S+ (no such file|invalid argument|input/output error)`},
	},
	{
		Cause:   RouteConflict,
		Meaning: "Talos cannot add a route, because one to that destination with that metric is already there, as from DHCP or a router advertisement.",
		Steps: steps(
			run("See the routes that {node} has, and those that it wants.", "talosctl -n {address} get routes && talosctl -n {address} get routespecs"),
			say("Remove the duplicate from the machine configuration, or give it a metric of its own."),
		),
		Patterns: []string{`error adding route: netlink receive: file exists`},
	},
	{
		Cause:   GatewayUnreachable,
		Meaning: "Talos cannot add a route, because its gateway is on no network that the link has.",
		Steps: steps(
			run("Compare the gateway in the evidence with the addresses of {node}.", "talosctl -n {address} get addresses"),
			say("Correct the gateway or the prefix length, or add a route to the gateway itself."),
		),
		Patterns:       []string{`error adding route: netlink receive: (network is (unreachable|down)|no route to host)`},
		UsualAtStartup: true,
	},
	{
		Cause:    RouteInvalid,
		Meaning:  "The kernel refuses a route: its destination has host bits set, or its source or gateway does not fit the link.",
		Steps:    steps(run("Find the route of the evidence, and correct it in the machine configuration.", "talosctl -n {address} get routespecs -o yaml")),
		Patterns: []string{`error adding route: netlink receive: (invalid argument|permission denied|operation not supported)`},
	},
	{
		Cause:    AddressRefused,
		Meaning:  "The kernel refuses an address: IPv6 is turned off on that link, or the address is not valid.",
		Steps:    steps(say("Correct or remove the address in the evidence. For IPv6, look for disable_ipv6 under machine.sysctls, and for ipv6.disable among the kernel arguments.")),
		Patterns: []string{`error adding address \S+ to .*(permission denied|invalid argument|not supported|cannot assign requested)`},
	},
	{
		Cause:    KernelUnsupported,
		Meaning:  "The kernel lacks the nftables features that Talos needs, as when Talos runs in a container on another kernel.",
		Steps:    steps(say("Load nf_tables on the host, or use a newer kernel there. Otherwise turn off the ingress firewall and KubeSpan.")),
		Patterns: []string{`error (flushing|listing) nftables.*not supported`, `error pre-creating iptables-nft table`},
	},
	{
		Cause:    SecretInvalid,
		Meaning:  "A certificate or a key in the machine configuration is empty or damaged, as when a worker's configuration is used for a control plane.",
		Steps:    steps(say("Make the configuration again from the secrets of the cluster, with talosctl gen config --with-secrets, and apply it.")),
		Patterns: []string{`failed to (parse|decode) (\w+ )?pem block`, `failed to find any pem data`, `private key does not match public key`},
	},
	withPatterns(portInUse, `address already in use`),
	withPatterns(filesystemCauses[0], `failed to mount "\S+": .*(structure needs cleaning|error repairing)`),
	withPatterns(mountFailed, `failed to mount "\S+": .*(invalid argument|no such device|bad message)`, `failed to enable swap on`),
	{
		Cause:   LinkSettingRefused,
		Meaning: "The kernel or the driver refuses a setting of a link, such as its MTU, its bond or an offload.",
		Steps: steps(
			run("See what the link in the evidence has now.", "talosctl -n {address} get links -o yaml"),
			say("Correct or remove that setting in the machine configuration. A VLAN cannot have a larger MTU than its parent."),
		),
		Patterns: []string{
			`error (setting (mtu|hardware address)|updating (bond|bridge) settings) for `, `error (creating logical|enslaving/unslaving) link`, `error updating (rings|features|channels): `,
			`error configuring wireguard device`,
		},
	},
	withPatterns(nameMismatch, `(sign api server csr|https://[^/ ]+/apis?\b).*`+wrongNameText),
	withPatterns(joinTokenRefused, `sign api server csr.*(invalid token|unknown authority|code = unauthenticated)`),
	usualAtStartup(withPatterns(trustdUnreachable, `failed to sign api server csr`, `dial tcp \S+:50001`)),
	usualAtStartup(finding.CauseEntry{
		Cause:    SideroLinkFailed,
		Meaning:  "The machine cannot join Omni or Sidero: it does not reach the SideroLink API, or its join token is refused.",
		Steps:    steps(run("See which endpoint it uses, and let it reach that.", "talosctl -n {address} get siderolinkstatus")),
		Patterns: []string{`error accessing siderolink api`, `error provisioning: .*rpc error`},
	}),
	usualAtStartup(finding.CauseEntry{
		Cause:   NodeNotRegistered,
		Meaning: "Kubernetes has no Node of this machine's name: the kubelet has not registered, or the name has changed.",
		Steps: steps(
			run("Compare the name with those of the Nodes.", "talosctl -n {address} get nodename && kubectl get nodes"),
			run("See why the kubelet does not register. If the Node was deleted, restart the kubelet.", "talosctl -n {address} logs kubelet | grep -iE 'register|certificate' | tail -n 5"),
		),
		Patterns: []string{`error getting node: nodes "\S+" not found`},
	}),
}

var joinTokenRefused = finding.CauseEntry{
	Cause:   JoinTokenRefused,
	Meaning: "trustd and this worker do not accept each other: its machine token or CA is not that of the control planes.",
	Steps:   steps(say("Make the configuration of {node} from the same secrets as the control planes, and apply it again.")),
}

func usualAtStartup(entry finding.CauseEntry) finding.CauseEntry {
	entry.UsualAtStartup = true
	return entry
}

var talosBug = finding.CauseEntry{
	Cause:   TalosBug,
	Meaning: "Talos has hit a bug of its own, often on a value in the machine configuration that is seldom used.",
	Steps: steps(
		say("If it began with a change to the configuration, undo that. If it began with an upgrade, move to the latest patch release, or go back with talosctl rollback."),
		say("If it came by itself, reboot {node}."),
	),
}
