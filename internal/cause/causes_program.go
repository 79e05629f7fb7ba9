package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why any program can fail.
const (
	BadFlag                 finding.Cause = "bad_flag"
	ConfigInvalid           finding.Cause = "config_invalid"
	ExecFormatError         finding.Cause = "exec_format_error"
	CPUUnsupported          finding.Cause = "cpu_unsupported"
	TooManyMounts           finding.Cause = "too_many_mounts"
	UserNamespacesOff       finding.Cause = "user_namespaces_off"
	PortInUse               finding.Cause = "port_in_use"
	AddressMissing          finding.Cause = "address_missing"
	FileMissing             finding.Cause = "file_missing"
	PermissionDenied        finding.Cause = "permission_denied"
	ReadOnlyPath            finding.Cause = "read_only_path"
	TooManyOpenFiles        finding.Cause = "too_many_open_files"
	OOMKilled               finding.Cause = "oom_killed"
	CertificateExpired      finding.Cause = "certificate_expired"
	CertificateNameMismatch finding.Cause = "certificate_name_mismatch"
	CertificateMalformed    finding.Cause = "certificate_malformed"
	CAMismatch              finding.Cause = "ca_mismatch"
	DNSLookupFailed         finding.Cause = "dns_lookup_failed"
	Crashed                 finding.Cause = "crashed"
)

const (
	expiredText   = `(certificate has expired or is not yet valid|tls: expired certificate)`
	lookupText    = `(lookup \S+ on \S+ |lookup \S+ (no such host|i/o timeout)|server misbehaving|produced zero addresses|temporary failure in name resolution)`
	wrongNameText = `(certificate is valid for |doesn't contain any ip sans|certificate is not valid for any names)`
	flagName      = `(?P<subject>--?[a-z][\w.-]*)`
)

func say(text string) finding.Step { return finding.Step{Say: text} }

func run(text, command string) finding.Step { return finding.Step{Say: text, Run: command} }

func steps(list ...finding.Step) []finding.Step { return list }

// withPatterns is a shared cause as one table recognises it.
func withPatterns(entry finding.CauseEntry, patterns ...string) finding.CauseEntry {
	entry.Patterns, entry.Transient = patterns, nil
	return entry
}

func withTransient(entry finding.CauseEntry, patterns ...string) finding.CauseEntry {
	entry.Transient = slices.Concat(entry.Transient, patterns)
	return entry
}

var checkResolvers = steps(
	run("See which DNS servers {node} uses, and whether they answer.", "talosctl -n {address} get resolvers && talosctl -n {address} get dnsupstreams"),
	run("See which DNS servers {node} uses.", "ssh {address} cat /etc/resolv.conf"),
	say("Let the node reach them on port 53, or name others. On Talos, that is machine.network.nameservers."),
)

var (
	badFlag = finding.CauseEntry{
		Cause:   BadFlag,
		Meaning: "The program refuses a flag or a feature gate: it is misspelt, has a bad value, or was removed in this version.",
		Steps: steps(
			run("Find the flag of the evidence among the extra arguments.", "talosctl -n {address} get machineconfig -o yaml | grep -A8 -E 'extraArgs|featureGates'"),
			run("Find the flag of the evidence.", "ssh {address} sudo grep -rn -e -- /etc/kubernetes/manifests /var/lib/kubelet/kubeadm-flags.env"),
			say("Remove or correct it, on every node that has it. Talos restarts the kubelet and the control-plane pods by itself, and etcd at the next reboot."),
		),
		Patterns: []string{
			`unknown (shorthand )?flag: ("\w" in )?` + flagName, `flag provided but not defined: ` + flagName, `flag needs an argument: ` + flagName, `bad flag syntax`,
			`invalid (argument|(boolean )?value) ".*" for (flag )?"?(-\w, )?` + flagName, `unrecognized feature gate`, `cannot set feature gate`, `feature is locked to`,
			`error verifying flags`, `failed to (parse|validate) kubelet flag`, `does not take any arguments`, `unknown cloud provider "`, `extra arg(ument)? "(?P<subject>[\w.-]+)" is not allowed`,
		},
		Transient: []string{`(^ error|command failed|failed to run kubelet): \[?(bad |invalid (value (for )?)?)?` + flagName + ` `},
	}
	diskFull = finding.CauseEntry{
		Cause:   NoSpace,
		Meaning: "The disk under /var is full, or out of inodes.",
		Steps: steps(
			run("See what fills /var on {node}.", "talosctl -n {address} usage -H -d 2 /var"),
			run("See what is full on {node}.", "ssh {address} df --output=target,pcent,ipcent /var/lib /var/log"),
			say("Free space, or grow the disk. Talos grows EPHEMERAL at the next boot."),
		),
		Transient: []string{`no space left on device`},
	}
	clockOrCertificate = finding.CauseEntry{
		Cause:   CertificateExpired,
		Meaning: "A certificate has expired, or the clock is wrong and it is not valid yet. The evidence has both times.",
		Steps: steps(
			run("See whether the clock of {node} is right. If not, fix its time servers first.", "talosctl -n {address} time"),
			run("See which certificates have expired, and renew them with kubeadm certs renew.", "ssh {address} sudo kubeadm certs check-expiration"),
			say("Talos renews its own certificates. A talosconfig or a kubeconfig lasts a year, and has to be made again."),
		),
		Transient: []string{expiredText},
	}
	configInvalid = finding.CauseEntry{
		Cause:   ConfigInvalid,
		Meaning: "The program refuses its configuration. The evidence names the field.",
		Steps: steps(
			say("Correct or remove that field where you set it. On Talos, the kubelet has machine.kubelet.extraConfig, the scheduler cluster.scheduler.config, and containerd machine.files."),
			say("An add-on has its ConfigMap or its Helm values. After an upgrade, look for a field that the new version has dropped."),
		),
		Patterns: []string{
			`failed to (load|validate) kubelet config`, `failed to load toml`, `invalid (plugin|cri image) config`, `corefile:\d+ - `, `error parsing subnet config`,
			`plugin/\w+: (not an ip address|this plugin can only be used once)`, `error inspecting server blocks`, `cannot serve dns://\S+ - it is already defined`,
		},
		Transient: []string{
			`invalid (daemon |agent )?configuration`, `strict decoding error`, `cannot unmarshal \S+ into go `, `error converting yaml`, `yaml: line \d+`,
			`no kind "\S+" is registered`, `failed to (load|parse|decode|unmarshal|validate) (the )?config`, `profiles\[\d+\]\S*: `,
			// What a program gives up on, in the words of any validation.
			`(command failed|failed to run kubelet|daemon creation failed|start hook failed): .*((invalid|unsupported|required|duplicate) value|mutually exclusive| requires | must (be|contain|have) )`,
		},
	}
	nameMismatch = finding.CauseEntry{
		Cause:   CertificateNameMismatch,
		Meaning: "The server's certificate does not hold the name or address by which it is reached.",
		Steps: steps(
			say("Use a name that the evidence lists, or add this one to the certificate. On Talos, that is cluster.apiServer.certSANs for Kubernetes, and machine.certSANs for the Talos API."),
		),
		Transient: []string{wrongNameText},
	}
	dnsLookupFailed = finding.CauseEntry{Cause: DNSLookupFailed, Meaning: "A name that it needs cannot be looked up.", Steps: checkResolvers, Transient: []string{lookupText}}
	ioError         = finding.CauseEntry{
		Cause:     DiskIOError,
		Meaning:   "Reads or writes fail on the node's disk, or its filesystem has shut down.",
		Steps:     replaceDisk,
		Transient: []string{`input/output error`, `structure needs cleaning`, `mkdir /var: file exists`},
	}
)

// startCauses keep a program from starting, in words that no other error has.
var startCauses = []finding.CauseEntry{
	badFlag,
	{
		Cause:   ExecFormatError,
		Meaning: "The program cannot be executed: its image is for another architecture, or was left with empty files by a power cut.",
		Steps: steps(
			finding.OwnPartition("CRI"),
			say("If like nodes run the same image, the copy on {node} is damaged. Switch to another tag, or drain the node and reset its EPHEMERAL partition."),
			run("If not, compare the image with the architecture of {node}.", "kubectl get node {node} -L kubernetes.io/arch"),
		),
		// The runtime has found the program by then, so the file that is missing is its loader.
		Patterns:  []string{`^ (\S+ )?exec \S+ exec format error`, `exec user process caused:? "?exec format error`, `^ exec /\S+ no such file or directory`},
		Transient: []string{`exec format error`},
	},
	{
		Cause:    CPUUnsupported,
		Meaning:  "The program needs instructions that this CPU, or the CPU model of this virtual machine, lacks.",
		Steps:    steps(say("Give the virtual machine the CPU type host, or at least x86-64-v2, and start it again.")),
		Patterns: []string{`cpu does not support x86-64-v`, `can only be run on amd64 processors with`, `sigill: illegal instruction`, `microarchitecture level \d or higher is required`},
	},
}

// hostCauses are errors of the system. A program that carries on may log them of
// something else, so they count only as its last words, or if they last.
var hostCauses = []finding.CauseEntry{
	configInvalid,
	{
		Cause:   TooManyOpenFiles,
		Meaning: "The node has run out of inotify instances or watches, or the program out of file descriptors.",
		Steps: steps(
			say("Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches, on Talos under machine.sysctls. If that only delays it, find the pod that leaks them."),
		),
		Transient: []string{`too many open files`, `inotify.* no space left on device`},
	},
	{
		Cause:     UserNamespacesOff,
		Meaning:   "It needs a user namespace, and the node allows none. The kernel words that as a lack of space.",
		Steps:     steps(say("Raise user.max_user_namespaces, on Talos under machine.sysctls. Talos sets it to 0.")),
		Transient: []string{`(fork/exec /proc/self/exe|cannot clone|unshare\S*( failed)?): no space left on device`},
	},
	{
		Cause:     TooManyMounts,
		Meaning:   "The node has as many mounts as the kernel allows, which it words as a lack of space.",
		Steps:     steps(say("Look for a mount that is repeated thousands of times, as one with shared propagation under itself is at each restart. Correct it, and reboot the node.")),
		Transient: []string{`(ms_bind|mount through procfd|mount src=).* no space left on device`},
	},
	diskFull, ioError,
	{
		Cause:     OOMKilled,
		Meaning:   "It ran out of memory: it reached its own limit, or the node had none left.",
		Steps:     append(steps(say("If it has a memory limit, raise that. On Talos, a control-plane pod has its limits under resources in the machine configuration.")), findMemoryUse...),
		Patterns:  []string{`runtime: out of memory`, `container init was oom-killed`},
		Transient: []string{`cannot allocate memory`},
	},
	portInUse,
	{
		Cause:   AddressMissing,
		Meaning: "It is told to listen on an address that the node does not have.",
		Steps: steps(
			run("See the addresses of {node}.", "talosctl -n {address} get addresses"),
			run("See the addresses of {node}.", "ssh {address} ip -brief address"),
			say("Give the node its address back, or correct the address to listen on. For etcd on Talos, see cluster.etcd.advertisedSubnets and listenSubnets."),
		),
		Transient: []string{`bind: cannot assign requested address`},
	},
	clockOrCertificate,
	nameMismatch,
	{
		Cause:     CertificateMalformed,
		Meaning:   "It cannot parse the server's certificate, most often for a name in it that a newer version no longer accepts.",
		Steps:     steps(say("Look for a name with a port, a space or a dot at its end, and take it out. On Talos, the names are in cluster.apiServer.certSANs and machine.certSANs.")),
		Transient: []string{`tls: failed to parse certificate from server`},
	},
	caMismatch,
	{
		Cause:     ProxyInTheWay,
		Meaning:   "It goes through the node's HTTP proxy, and that does not connect it.",
		Steps:     steps(say("Add the nodes, the cluster endpoint and the pod and Service ranges to no_proxy, on Talos under machine.env. If they are there, upgrade Talos.")),
		Transient: []string{`failed to do connect handshake`, `proxyconnect tcp`},
	},
	dnsLookupFailed,
}

// fileCauses are the vaguest, and come last.
var fileCauses = []finding.CauseEntry{
	{
		Cause:   ReadOnlyPath,
		Meaning: "It writes to a path that is read-only. On Talos most are, but for /var. If the path is under /var, the filesystem has failed or is not mounted.",
		Steps: steps(
			run("Look for a fault of the filesystem.", "talosctl -n {address} dmesg | grep -iE 'xfs|ext4|i/o error' | tail"),
			say("If there is none, move the path under /var, or use a version that is made for this Talos."),
		),
		Transient: []string{`read-only file system`},
	},
	{
		Cause:   FileMissing,
		Meaning: "A file that it needs is not there, or is not mounted into its container.",
		Steps: steps(
			say("Correct the path in the evidence, or provide the file. On Talos, write it under /var with machine.files, and mount it with extraVolumes or extraMounts."),
		),
		// A shell or a loader exits with 127, and systemd with 203, for a program that is not there.
		Patterns:       []string{`restart forever: task "\S+" failed: exit code 127`, `code=exited, status=203/exec`, `fork/exec /\S+ no such file`},
		Transient:      []string{`(open|stat|exec:?) "?/\S+ no such file or directory`, `executable file not found`, `error while loading shared libraries`},
		UsualAtStartup: true,
	},
	{
		Cause:          PermissionDenied,
		Meaning:        "It may not open a file that it needs. On Talos, the control-plane pods do not run as root.",
		Steps:          steps(say("Correct the mode or the owner of the file in the evidence. For one from machine.files, that is its permissions.")),
		Transient:      []string{`(open|stat|mkdir|cannot create (regular file|directory)) "?/\S+ permission denied`},
		UsualAtStartup: true,
	},
	crashed,
}

var crashed = finding.CauseEntry{
	Cause:   Crashed,
	Meaning: "It has crashed, on a bug of its own or on faulty memory. When containerd does, the services that run in it exit too.",
	Steps: steps(
		say("If it began with an upgrade, move to the latest patch release or go back. The stack trace in its log names the code that failed."),
		say("If several programs crash on this one machine, test its memory."),
	),
	Patterns: []string{`going to restart forever: signal: (segmentation fault|aborted|bus error)`},
}

// apiServerUnreachable is for any client of the API server.
var apiServerUnreachable = finding.CauseEntry{
	Cause:   APIServerUnreachable,
	Meaning: "It cannot reach the API server at the address in the evidence.",
	Steps: steps(
		run("Port 7445 is KubePrism. See which API servers it reaches from {node}.", "talosctl -n {address} get kubeprismstatuses"),
		say("Port 6443 is the cluster endpoint or an API server. See that one runs, and that the node can reach it."),
		say("Port 443 is the Service address, which works only through kube-proxy. A CNI that replaces kube-proxy must be given the API server, on Talos as localhost and port 7445."),
	),
	Transient: []string{
		`dial tcp \S+:(6443|7445): `, `dial tcp 10\.(96|43)\.0\.1:443: `, `:7445/\S* eof`, `starting server with unsynced kubernetes api`,
		`https://[^/ ]+/(apis?|version|healthz|readyz)\b\S*( \S+){0,4} ?\S*` + transportText,
	},
	UsualAtStartup: true,
}

// noise is the last entry of a program's table. Its patterns are the errors that
// a healthy one logs, or that are about something else.
func noise(patterns ...string) []finding.CauseEntry {
	return []finding.CauseEntry{{
		Cause:    finding.Other,
		Meaning:  "It fails with an error that the exporter does not know. The evidence has the most telling line of its log.",
		Patterns: patterns,
	}}
}

// union lists each cause of the tables once, with Other last.
func union(tables ...[]finding.CauseEntry) []finding.CauseEntry {
	var all []finding.CauseEntry
	for _, entry := range slices.Concat(tables...) {
		if !slices.ContainsFunc(all, func(seen finding.CauseEntry) bool { return seen.Cause == entry.Cause }) {
			all = append(all, entry)
		}
	}
	i := slices.IndexFunc(all, func(entry finding.CauseEntry) bool { return entry.Cause == finding.Other })
	return slices.Concat(all[:i], all[i+1:], all[i:i+1])
}

// pick returns the entries of a table for these causes.
func pick(table []finding.CauseEntry, causes ...finding.Cause) []finding.CauseEntry {
	return slices.DeleteFunc(slices.Clone(table), func(entry finding.CauseEntry) bool { return !slices.Contains(causes, entry.Cause) })
}

// described gives a family the causes of another table without its patterns.
func described(table []finding.CauseEntry) []finding.CauseEntry {
	table = slices.Clone(table)
	for i := range table {
		table[i] = withPatterns(table[i])
	}
	return table
}

var portInUse = finding.CauseEntry{
	Cause:   PortInUse,
	Meaning: "Another process on the node holds the port that it listens on.",
	Steps: steps(
		run("See which process has the port in the evidence, then stop or move it.", "talosctl -n {address} netstat --listening --programs"),
		run("See which process has the port in the evidence, then stop or move it.", "ssh {address} sudo ss -lntup"),
	),
	Transient: []string{`address already in use`},
}

var caMismatch = finding.CauseEntry{
	Cause:   CAMismatch,
	Meaning: "The two ends have certificates from different CAs: one belongs to another cluster, or to the time before the secrets changed.",
	Steps: steps(
		say("See that the endpoint leads to this cluster, and that every machine configuration and client configuration was made from the same secrets."),
		say("A node that was in another cluster keeps its old certificates until it is reset."),
	),
	Transient: []string{`certificate signed by unknown authority`, `tls: unknown certificate authority`, `private key does not match public key`},
}
