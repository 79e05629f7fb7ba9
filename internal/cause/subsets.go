package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// The parts of a family that one kind of thing can have.
var (
	// OfStaticPods and OfAddons are parts of ContainerMessage.
	OfStaticPods = namesOf(controlPlaneCauses, etcdCauses, startCauses, hostCauses, apiClientCauses, fileCauses, imageCauses)
	OfAddons     = namesOf(addonCauses, startCauses, hostCauses, apiClientCauses, fileCauses, imageCauses)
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
