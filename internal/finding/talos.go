package finding

import (
	"slices"
	"strings"
)

// DocumentsMinor is the Talos that made documents of most fields of the machine
// configuration, and that can give etcd and others a partition each.
const DocumentsMinor = 14

// OwnPartition goes before a step that resets EPHEMERAL to clear what is on this volume.
func OwnPartition(volume string) Step {
	return Step{
		Say: "From Talos 1.14, " + volume + " can be a partition of its own, which wiping EPHEMERAL does not clear. If this shows a location, wipe " +
			volume + " in the next step, and leave EPHEMERAL alone.",
		Run:       "talosctl -n {address} get volumestatus " + volume,
		FromTalos: DocumentsMinor,
	}
}

// documents has the successor of each field, and of all below it that are not listed.
var documents = map[string]string{
	"cluster.aescbcEncryptionSecret":         "KubeEtcdEncryptionConfig",
	"cluster.allowSchedulingOnControlPlanes": "KubeNodeConfig",
	"cluster.apiServer":                      "KubeAPIServerConfig",
	"cluster.apiServer.admissionControl":     "KubeAdmissionControlConfig",
	"cluster.apiServer.auditPolicy":          "KubeAuditPolicyConfig",
	"cluster.apiServer.authorizationConfig":  "KubeAuthorizerConfig",
	"cluster.apiServer.certSANs":             "certExtraSANs in KubeAPIServerConfig",
	"cluster.controlPlane":                   "KubeClusterConfig",
	"cluster.controllerManager":              "KubeControllerManagerConfig",
	"cluster.coreDNS":                        "KubeCoreDNSConfig",
	"cluster.discovery":                      "DiscoveryServiceConfig",
	"cluster.extraManifests":                 "KubeExternalManifestConfig",
	"cluster.inlineManifests":                "KubeInlineManifestConfig",
	"cluster.network":                        "KubeNetworkConfig",
	"cluster.network.cni":                    "KubeFlannelCNIConfig",
	"cluster.network.cni.urls":               "KubeExternalManifestConfig",
	"cluster.proxy":                          "KubeProxyConfig",
	"cluster.scheduler":                      "KubeSchedulerConfig",
	"cluster.secretboxEncryptionSecret":      "KubeEtcdEncryptionConfig",
	"machine.disks":                          "UserVolumeConfig",
	"machine.env":                            "EnvironmentConfig",
	"machine.features.hostDNS":               "ResolverConfig",
	"machine.features.kubePrism":             "KubePrismConfig",
	"machine.files":                          "EtcFileConfig or CRICustomizationConfig",
	"machine.install":                        "UnattendedInstallConfig",
	"machine.kernel":                         "KernelModuleConfig",
	"machine.kubelet":                        "KubeletConfig",
	"machine.kubelet.extraMounts":            "nothing",
	"machine.kubelet.nodeIP":                 "KubeNodeConfig",
	"machine.network.nameservers":            "ResolverConfig",
	"machine.nodeLabels":                     "KubeNodeConfig",
	"machine.pods":                           "KubeStaticPodConfig",
	"machine.registries":                     "RegistryMirrorConfig, RegistryAuthConfig or RegistryTLSConfig",
	"machine.sysctls":                        "SysctlConfig",
	"machine.sysfs":                          "SysfsConfig",
	"machine.time":                           "TimeSyncConfig",
}

// ConfigFields returns the fields of a machine configuration that a sentence names.
func ConfigFields(text string) (fields []string) {
	for word := range strings.SplitSeq(text, " ") {
		if word = strings.TrimRight(word, ".,:"); strings.HasPrefix(word, "machine.") || strings.HasPrefix(word, "cluster.") {
			fields = append(fields, word)
		}
	}
	return fields
}

// DocumentFor returns what has taken the place of a field, if anything has.
func DocumentFor(field string) string {
	for documents[field] == "" && strings.Contains(field, ".") {
		field = field[:strings.LastIndex(field, ".")]
	}
	return documents[field]
}

// remarks are the comments that follow a step, wherever it is said. An upgraded
// cluster keeps its fields, so the version does not tell which form is in use.
func (t Target) remarks(say string) (remarks string) {
	if t.Platform == NotTalos {
		return ""
	}
	var moved []string
	for _, field := range ConfigFields(say) {
		if document := DocumentFor(field); document != "" && t.mayRun(DocumentsMinor) {
			moved = append(moved, document+" for "+field)
		}
	}
	if len(moved) > 0 {
		remarks = "# A configuration made by Talos 1.14 or later has " + strings.Join(slices.Compact(moved), ", and ") + ". Change the form that yours has.\n"
	}
	if strings.Contains(say, "talosctl") && strings.Contains(say, " upgrade-k8s ") {
		remarks += "# Run it with --dry-run first. It puts stock images in place of any others, unless they are named with " +
			"--apiserver-image, --controller-manager-image, --scheduler-image, --proxy-image and --kubelet-image.\n"
	}
	return remarks
}

func (t Target) mayRun(minor int) bool { return t.TalosMinor == 0 || t.TalosMinor >= minor }
