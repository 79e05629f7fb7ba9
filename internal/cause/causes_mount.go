package cause

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why a node cannot mount the volume of a pod.
const (
	StorageUnreachable finding.Cause = "storage_unreachable"
	VolumeNotAttached  finding.Cause = "volume_not_attached"
)

// MountCauses are those of MountError.
var MountCauses = slices.Concat(pick(serviceCauses, ISCSIRecordInvalid), pick(clientCauses, ExtensionMissing, KubeletMountMissing, StaleMount), []finding.CauseEntry{
	withPatterns(pick(addonCauses, KernelModuleMissing)[0],
		`modprobe: (fatal: )?module \S+ not found`, `failed to load \w+ kernel module`, `mount\.\w+: no such device`,
		// mount says the same of a device that holds LVM or LUKS.
		`unknown filesystem type "(btrfs|ceph|cifs|nfs4?|zfs)"`,
	),
	withPatterns(pick(fileCauses, ReadOnlyPath)[0], `mkdir /\S+ read-only file system`),
	withPatterns(pick(filesystemCauses, FilesystemCorrupt)[0], `structure needs cleaning`, `found errors on device .* but could not correct`),
	withPatterns(pick(clientCauses, CSIDriverMissing)[0], `not found in the list of registered csi drivers`, `dial unix \S*csi\S*\.sock: connect: `),
	{
		Cause:   StorageUnreachable,
		Meaning: "The node does not reach the server that has the volume.",
		Steps:   append(readKernelLog("ceph|nfs|iscsi|cifs|nvme"), say("Bring back the server in the evidence, or let {node} reach it.")),
		Patterns: []string{
			`no mds (server )?is up`, `mount(\.\w+| error\S*)[: ].*(connection (timed out|refused)|no route to host|failed to resolve server)`,
			`iscsiadm: (cannot make connection|connect to \S+ timed out)`,
		},
	},
	{
		Cause:   VolumeNotAttached,
		Meaning: "The volume has not been attached to the node: another node still holds it, or its driver fails to.",
		Steps: steps(
			run("See what the driver answered, in the events of the pod.", "kubectl -n {namespace} describe pod {name}"),
			run("See whether another node holds it.", "kubectl get volumeattachments"),
		),
		Patterns: []string{`^ volume not attached according to node status`},
	},
	{Cause: finding.Other, Meaning: "The mount fails with an error that the exporter does not know."},
})

var mountRules = sync.OnceValue(func() *ruleSet { return newRuleSet(rulesOf("", MountCauses)) })

// MountError finds, in the kubelet's log, why storage cannot be mounted for a pod. The
// Subject is the pod's name. A Secret or a ConfigMap that is missing is the workload's own fault.
func MountError(line []byte) (Line, bool) {
	if !bytes.Contains(line, []byte("No retries permitted until")) {
		return Line{}, false
	}
	r := ParseRecord(string(line))
	_, message, _ := strings.Cut(r.Message(), "Error: ")
	_, pod, _ := strings.Cut(message, ` pod "`)
	pod, _ = cutName(pod)
	why := mountRules().read(message).Cause
	mounts := strings.HasPrefix(message, "MountVolume.") || strings.HasPrefix(message, "MapVolume.")
	ofStorage := why != "" || strings.Contains(message, "rpc error") || strings.Contains(message, "mount failed")
	return Line{Cause: cmp.Or(why, finding.Other), Subject: pod, Message: message, Time: r.Time()}, mounts && ofStorage || why == VolumeNotAttached
}
