package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// The parts of a family that one kind of thing can have.
var (
	// OfStaticPods, OfAgents and OfAddons are parts of ContainerMessage.
	OfStaticPods = namesOf(controlPlaneCauses, etcdCauses, startCauses, hostCauses, apiClientCauses, fileCauses, imageCauses)
	OfAgents     = without(ofAnyAddon, DNSLoop, DNSUpstreamUnreachable)
	OfAddons     = without(ofAnyAddon, BPFLoadFailed, PodCIDRMismatch, InterfaceNotFound, BGPPeerDown, CRDsMissing)
	ofAnyAddon   = without(namesOf(addonCauses, startCauses, hostCauses, apiClientCauses, fileCauses, imageCauses), LeaderElectionLost)
	// OfEtcd is EtcdMessage without what only other services wait for.
	OfEtcd = without(namesOf(Causes[EtcdMessage]), ISCSIRecordInvalid, DeviceMissing, ExtensionConfigMissing, TrustdUnreachable, ImagePullPending, LoginRefused)
	// OfRunningKubelet is the part of ServiceMessage that does not end the kubelet.
	OfRunningKubelet = []finding.Cause{
		NodeLabelRefused, BootstrapTokenRefused, NodeIPMissing, NodeNameRefused, RuntimeDown, EtcdNoSpace, KubeletUnauthorized, TooManyOpenFiles,
		NoSpace, DiskIOError, CertificateExpired, CertificateNameMismatch, CAMismatch, DNSLookupFailed, APIServerUnreachable, finding.Other,
	}
	// OfRunningAPIServer is the part of ContainerMessage that does not end kube-apiserver.
	OfRunningAPIServer = []finding.Cause{EncryptionKeyMissing, EtcdNoSpace, EtcdUnreachable, CertificateExpired, CAMismatch, finding.Other}
	// OfCandidates is the part of ContainerMessage that keeps a pod that runs from its lease.
	OfCandidates = []finding.Cause{CertificateExpired, CertificateNameMismatch, CAMismatch, DNSLookupFailed, APIServerUnreachable, Forbidden}
	// OfLeaderlessEtcd is the part of EtcdMessage that keeps running members apart.
	OfLeaderlessEtcd = []finding.Cause{EtcdClusterIDMismatch, EtcdPeerTLS, EtcdPeerURLStale, EtcdPeerUnreachable, EtcdDiskSlow}
	// OfManifests is the part of ControllerMessage that applying a manifest can meet.
	OfManifests = []finding.Cause{EtcdNoSpace, Forbidden, APIServerUnreachable, ManifestInvalid, finding.Other}
)

func namesOf(tables ...[]finding.CauseEntry) (names []finding.Cause) {
	for _, entry := range slices.Concat(tables...) {
		names = append(names, entry.Cause)
	}
	return names
}

func without(names []finding.Cause, dropped ...finding.Cause) []finding.Cause {
	return slices.DeleteFunc(slices.Clone(names), func(name finding.Cause) bool { return slices.Contains(dropped, name) })
}
