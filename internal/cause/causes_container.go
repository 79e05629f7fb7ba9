package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why a control-plane pod, a CNI agent, kube-proxy or CoreDNS fails.
const (
	AdmissionConfigInvalid  finding.Cause = "admission_config_invalid"
	AuditConfigInvalid      finding.Cause = "audit_config_invalid"
	AuthConfigInvalid       finding.Cause = "auth_config_invalid"
	EncryptionConfigInvalid finding.Cause = "encryption_config_invalid"
	EncryptionKeyMissing    finding.Cause = "encryption_key_missing"
	CIDRInvalid             finding.Cause = "cidr_invalid"
	EtcdUnreachable         finding.Cause = "etcd_unreachable"
	LeaderElectionLost      finding.Cause = "leader_election_lost"
	CapabilitiesDenied      finding.Cause = "capabilities_denied"
	SysctlReadOnly          finding.Cause = "sysctl_read_only"
	KernelModuleMissing     finding.Cause = "kernel_module_missing"
	IptablesUnavailable     finding.Cause = "iptables_unavailable"
	BPFLoadFailed           finding.Cause = "bpf_load_failed"
	PodCIDRMissing          finding.Cause = "pod_cidr_missing"
	PodCIDRMismatch         finding.Cause = "pod_cidr_mismatch"
	InterfaceNotFound       finding.Cause = "interface_not_found"
	BGPPeerDown             finding.Cause = "bgp_peer_down"
	CRDsMissing             finding.Cause = "crds_missing"
	TokenRefused            finding.Cause = "token_refused"
	DNSLoop                 finding.Cause = "dns_loop"
	DNSUpstreamUnreachable  finding.Cause = "dns_upstream_unreachable"
)

func correctAPIServer(talos, flag string) []finding.Step {
	return steps(
		say("Correct what the evidence names. On Talos that is "+talos+" in the machine configuration, and the pod restarts by itself."),
		run("With kubeadm, correct the file that this flag names.", "ssh {address} sudo grep -e "+flag+" /etc/kubernetes/manifests/kube-apiserver.yaml"),
	)
}

var controlPlaneCauses = []finding.CauseEntry{
	// Talos fills in this flag from the pod's address, which is the node's.
	withPatterns(noNodeIP, `invalid argument "" for "--advertise-address" flag`),
	{
		Cause:   AdmissionConfigInvalid,
		Meaning: "kube-apiserver refuses its admission configuration. On Talos, a patch adds to the default lists, so an exemption for kube-system is there twice.",
		Steps:   correctAPIServer("cluster.apiServer.admissionControl", "admission"),
		Patterns: []string{
			`failed to (apply|initialize) admission`, `couldn't init admission plugin`, `failed to read plugin config`, `admission-plugins plugin "\S+" is unknown`,
			`unknown admission plugin`, `unable to read admission control configuration`,
		},
	},
	{
		Cause:    AuditConfigInvalid,
		Meaning:  "kube-apiserver refuses its audit policy, or cannot open its audit log or webhook.",
		Steps:    correctAPIServer("cluster.apiServer.auditPolicy", "audit"),
		Patterns: []string{`loading audit policy file`, `initializing audit webhook`, `loaded illegal policy`, `ensurelogfile: `},
	},
	{
		Cause:   EncryptionKeyMissing,
		Meaning: "kube-apiserver cannot decrypt Secrets: they were written with a key that its configuration lacks, or has under another name.",
		Steps: steps(
			say("Put the old key back, the same on every control plane. On Talos that is cluster.secretboxEncryptionSecret, and cluster.aescbcEncryptionSecret on older clusters."),
			say("Delete no Secret meanwhile. With the key, all of them can be read again."),
		),
		Patterns: []string{`no matching (key was found for the provided|prefix found)`, `failed to decrypt data`, `unable to transform key`, `invalid padding on input`, `core\.secret: illegal base64 data`},
	},
	{
		Cause:    EncryptionConfigInvalid,
		Meaning:  "kube-apiserver refuses its encryption configuration, as for a key of the wrong length.",
		Steps:    correctAPIServer("cluster.secretboxEncryptionSecret", "encryption"),
		Patterns: []string{`encryption (provider )?config(uration)?( file)?.*(invalid|error|no such file)`, `error (while parsing|opening|decoding) encryption`, `resources\[\d+\]\.providers`},
	},
	{
		Cause:   AuthConfigInvalid,
		Meaning: "kube-apiserver refuses its settings for authentication or authorization, such as those for OIDC.",
		Steps:   correctAPIServer("cluster.apiServer.extraArgs or cluster.apiServer.authorizationConfig", "'oidc\\|auth'"),
		Patterns: []string{
			`(invalid|failed to (load|read)|unable to load) (authentication|authorization|authenticator) config`, `jwt\[\d+\]\.\w+`, `authorizers\[\d+\]`,
			`oidc-issuer-url and oidc-client-id`, `authentication-config file and oidc-`, `authorization-config can not be specified`, `authorization-mode "?\S+ (is not a valid|has mode)`,
			`service-account-issuer \S+ (is already|contained)`,
		},
		Transient: []string{`oidc authenticator: initializing plugin`},
	},
	{
		Cause:   CIDRInvalid,
		Meaning: "The pod or Service range is refused: it is too large, does not fit the size of a node's range, or no longer holds the ranges that nodes have.",
		Steps: steps(
			run("See the ranges that nodes have.", "kubectl get nodes -o custom-columns=NAME:.metadata.name,CIDRS:.spec.podCIDRs"),
			say("Correct the ranges, on Talos under cluster.network. For IPv6, Services need /108 or smaller, and a node mask at most 16 bits longer than the pod range."),
		),
		Patterns: []string{
			`service-cluster-ip-range\S* (is too large|must)`, `node cidr size is too big`, `mask size of cluster cidr must be`, `is out the range of cluster cidr`,
			`failed to mark cidr.* as occupied`, `service ip family "\S+" must match public address family`, `node-cidr-mask-size\S* is not allowed`,
		},
	},
	withPatterns(etcdNoSpace, `database space exceeded`),
	etcdUnreachable,
}

var etcdUnreachable = finding.CauseEntry{
	Cause:   EtcdUnreachable,
	Meaning: "etcd does not answer: the member on that node is down, or the cluster has no quorum.",
	Steps: steps(
		run("See why etcd on {node} does not serve.", "talosctl -n {address} service etcd && talosctl -n {address} logs etcd --tail 30"),
		run("See why etcd on {node} does not serve.", "ssh {address} sudo crictl ps -a --name etcd"),
	),
	Patterns:       []string{`error creating storage factory`, `unable to create storage backend`},
	Transient:      []string{`dial tcp \S+:2379: (connect|i/o)`, `etcdserver: (no leader|request timed out)`, `retrying of unary invoker failed: .*code = deadlineexceeded`},
	UsualAtStartup: true,
}

var addonCauses = []finding.CauseEntry{
	{
		Cause:   CapabilitiesDenied,
		Meaning: "The container lacks a capability, or asks for one that the node does not grant. Talos gives no pod SYS_MODULE or SYS_BOOT.",
		Steps: steps(
			say("Take SYS_MODULE out of the capabilities of the container. For Cilium, those are the Helm values securityContext.capabilities.ciliumAgent and cleanCiliumState."),
			say("On Talos, Cilium also needs cgroup.autoMount.enabled=false and cgroup.hostRoot=/sys/fs/cgroup."),
			say("If it may not start or bind its port, add NET_BIND_SERVICE, as CoreDNS needs from 1.11."),
		),
		Patterns: []string{`unable to apply (caps|bounding set)`, `apply caps: operation not permitted`, `listen \w+ \S*:\d{1,3}: bind: permission denied`, `^ exec /\S+ operation not permitted`},
	},
	{
		Cause:   SysctlReadOnly,
		Meaning: "It may not set a kernel parameter: it is not privileged, or the node is itself a container.",
		Steps: steps(
			say("Set the parameter in the evidence on the host, on Talos under machine.sysctls. For kube-proxy, conntrack-max-per-core=0 leaves those of conntrack alone."),
		),
		Transient: []string{`(open|write) /(proc/sys|sys/module)/\S+ (permission denied|operation not (supported|permitted)|read-only file system)`},
	},
	{
		Cause:   IptablesUnavailable,
		Meaning: "It uses a kind of iptables that the kernel lacks. Recent versions of Talos have nftables only.",
		Steps:   steps(say("Switch it to nftables or iptables-nft, or upgrade it to a version that does so by itself. Off Talos, load the module in the evidence.")),
		Patterns: []string{
			`can't initialize ip6?tables table`, `module ip6?_?tables? not found`, `module iptable_\w+ not found`, `iptables is not available on this host`, `no iptables support for any`,
			`tables-(legacy|nft)-save command failed after retries`,
		},
		Transient: []string{`extension \S+ revision \d+ not supported`, `couldn't load (match|target) `, `is incompatible, use "nft" tool`},
	},
	{
		Cause:   KernelModuleMissing,
		Meaning: "It needs a kernel module that is not loaded, and on Talos no pod can load one.",
		Steps: steps(
			run("See which modules {node} has loaded.", "talosctl -n {address} read /proc/modules"),
			say("Load the module at boot, on Talos under machine.kernel.modules. One that Talos does not ship needs its system extension."),
		),
		Patterns: []string{
			`failed to check br_netfilter`, `can't use the ipvs proxier`, `ipvs proxier will not be used`, `(vxlan|wireguard|geneve)\S* .*operation not supported`,
			`nvml error: driver not loaded`, `communicate with the nvidia driver`, `while running modprobe args: \[(?P<subject>\w+)`,
		},
		Transient: []string{`module (?P<subject>\w+) not found`, `could not load module (?P<subject>\w+)`, `bridge-nf-call-ip6?tables: no such file`},
	},
	{
		Cause:   BPFLoadFailed,
		Meaning: "The kernel refuses the agent's BPF programs: this version of the agent does not fit this kernel.",
		Steps: steps(
			run("See the kernel of {node}.", "kubectl get node {node} -o wide"),
			say("Move to a version of the CNI that supports it, or back to the last kernel that worked."),
		),
		Patterns: []string{`verifier (error|bug)`, `load program: (permission denied|invalid argument|argument list too long|bad address)`, `bpf program is too large`, `requirements failed: require `},
	},
	{
		Cause:   PodCIDRMissing,
		Meaning: "The Node has no pod range: the controller manager does not give them out, or has none left.",
		Steps: steps(
			run("See which nodes have one.", "kubectl get nodes -o custom-columns=NAME:.metadata.name,CIDRS:.spec.podCIDRs"),
			say("See that kube-controller-manager runs with allocate-node-cidrs and a cluster-cidr that has room for every node."),
			say("Cilium by default takes its ranges from cilium-operator instead, so see that it runs."),
		),
		Patterns:       []string{`pod cidr not assigned`, `there are no remaining cidrs left`},
		Transient:      []string{`required ipv[46] podcidr not available`},
		UsualAtStartup: true,
	},
	{
		Cause:    PodCIDRMismatch,
		Meaning:  "The CNI is set up for another pod range than the one that the Node has.",
		Steps:    steps(run("See the range of {node}.", "kubectl get node {node} -o jsonpath='{.spec.podCIDRs}'"), say("Give the CNI the pod range of the cluster. For flannel, that is Network in its ConfigMap.")),
		Patterns: []string{`subnet "\S+" specified in the flannel net config doesn't contain`},
	},
	{
		Cause:   InterfaceNotFound,
		Meaning: "The agent cannot tell which link to use: the node has no default route, or no link of the configured name.",
		Steps: steps(
			run("See the links and routes of {node}.", "talosctl -n {address} get links && talosctl -n {address} get routes"),
			say("Give the node a default route, or name the link. That is iface for flannel, devices for Cilium, and IP_AUTODETECTION_METHOD for Calico."),
		),
		Patterns: []string{
			`failed to find (any valid )?interface`, `unable to find default (v6 )?route`, `unable to determine direct routing device`, `couldn't autodetect an ipv[46] address`,
			`unable to auto-detect an ipv4 address`, `failed to get default (v6 )?interface`,
		},
	},
	{
		Cause:     BGPPeerDown,
		Meaning:   "Calico has no BGP session with its peers: it has picked the wrong link, or TCP port 179 is blocked.",
		Steps:     steps(say("Let the nodes reach each other on TCP port 179. If the evidence has addresses of another network, set IP_AUTODETECTION_METHOD.")),
		Transient: []string{`bgp not established with`},
	},
	{
		Cause:    CRDsMissing,
		Meaning:  "The agent waits for custom resource definitions that its operator has not made.",
		Steps:    steps(run("See that the operator of the CNI runs, and read its log.", "kubectl get pods -A -o wide | grep operator")),
		Patterns: []string{`unable to find all cilium crds`},
	},
	{
		Cause:   DNSLoop,
		Meaning: "CoreDNS forwards queries to an address that sends them back to it.",
		Steps: steps(
			run("See where it forwards to.", "kubectl -n kube-system get configmap coredns -o yaml"),
			say("Give the nodes DNS servers that are neither a loopback address nor the cluster DNS. With systemd-resolved, set resolvConf of the kubelet to /run/systemd/resolve/resolv.conf."),
		),
		Patterns: []string{`plugin/loop: .*(loop \(|loop detected)`},
	},
	{
		Cause:   DNSUpstreamUnreachable,
		Meaning: "CoreDNS gets no answer from the DNS server that it forwards to, so pods cannot look up outside names.",
		Steps: append(steps(
			say("If the server in the evidence is 169.254.116.108, that is the DNS cache of Talos, which Cilium cuts off when it masquerades with BPF."),
			say("Then set bpf.hostLegacyRouting=true in Cilium, or machine.features.hostDNS.forwardKubeDNSToHost to false and restart CoreDNS."),
		), checkResolvers...),
		Transient: []string{`plugin/errors: \d+ .*(i/o timeout|connection refused|no route to host|network is unreachable|no healthy proxies)`, `plugin/forward: no nameservers found`},
	},
}

var tokenRefused = finding.CauseEntry{
	Cause:          TokenRefused,
	Meaning:        "The API server does not accept its token: the service account or the signing key has changed, or a clock is wrong.",
	Steps:          steps(say("Delete the pod, so that it gets a new token. If that is not enough, compare the clocks and the service account keys of the control planes.")),
	Transient:      []string{credentialText},
	UsualAtStartup: true,
}

// apiClientCauses are those of any client of the API server.
var apiClientCauses = []finding.CauseEntry{
	apiServerUnreachable,
	{
		Cause:          Forbidden,
		Meaning:        "The API server does not allow it what it asks for: its role or binding is missing or out of date.",
		Steps:          steps(say("Give the user in the evidence that permission, by applying the manifests of this version again. On Talos, talosctl upgrade-k8s does that.")),
		Transient:      []string{rbacText},
		UsualAtStartup: true,
	},
	tokenRefused,
	{
		Cause:   LeaderElectionLost,
		Meaning: "It could not renew its lease in time, and exited as it must. The API server or etcd was slow or down.",
		Steps: steps(
			run("Look for slow syncs and elections in etcd.", "talosctl -n {address} logs etcd | grep -E 'slow fdatasync|elected|lost leader' | tail"),
			say("If it recurs, give etcd a faster disk, or the control planes more CPU."),
		),
		Patterns: []string{`leaderelection lost`, `leader election lost`},
	},
}

var containerTable = slices.Concat(controlPlaneCauses, startCauses, addonCauses, hostCauses, apiClientCauses, fileCauses, noise(
	`device filters? program`,
	// The API server tells of its clients' faults, and of its own idle connections.
	`unable to authenticate the request`, `tls handshake error from`, `operation was canceled`, `handshake failed: context canceled`, `http: handler timeout`,
	`post-timeout activity`, `apiserver was unable to write`, `not an metav1\.status`, `failed calling webhook`, `loading openapi spec`, `failing or missing response from`,
	// Every start has these.
	`dynamic plugin prober`, `namespaces "kube-system" not found`, `failed to patch node cidr`, `the object has been modified`, `unable to get configmap/extension-apiserver`,
	`error looking up in-cluster authentication`, `nodeportaddresses is unset`, `found stale data, removed previous endpoints`, `unable to remove old endpoints`,
	`stale groupversion discovery`, `(unable to write|server rejected) event`, `will retry updating lease`,
	// Talos reads the kubelet's credentials before the kubelet has them.
	`unable to read client-(cert|key) /var/lib/kubelet/`,
))
