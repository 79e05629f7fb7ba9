package collector

import (
	"fmt"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// failMount keeps a pod waiting for a volume of the driver, and logs why.
func (w *world) failMount(node, driver, operation, err string) *state.StuckPod {
	pod := w.stick(node, nil)
	pod.Wait, pod.Since = state.WaitsForVolume, ago(time.Hour)
	volume := "kubernetes.io/csi/" + driver + "^pvc-1"
	message := fmt.Sprintf(`Operation for "{volumeName:%s podName: nodeName:}" failed. No retries permitted until 2026-03-01 12:01:02 +0000 UTC (durationBeforeRetry 2m2s). `+
		`Error: %s for volume "pvc-1" (UniqueName: %[1]q) pod %[3]q (UID: "77aa") %s`, volume, operation, pod.Name, err)
	w.log(node, state.KubeletLog, fmt.Sprintf(`{"ts":%d.5,"caller":"nestedpendingoperations/nestedpendingoperations.go:1","msg":%q}`, ago(time.Minute).UnixMilli(), message))
	return pod
}

func TestMounts(t *testing.T) {
	const (
		driver, longhorn         = "csi.example.test", "driver.longhorn.io"
		mountDevice, notAttached = "MountVolume.MountDevice failed", "Volume not attached according to node status"
		refused                  = ": rpc error: code = Internal desc = "
		noNFS                    = refused + "mount failed: exit status 32\nOutput: mount.nfs: Connection timed out"
	)
	w1 := []string{"w1"}
	fails := func(err string) func(*world) { return func(w *world) { w.failMount("w1", driver, mountDevice, err) } }
	found := func(severity, why string) []string {
		return []string{severity + " volume_mount_failing " + why + " w1 kubelet"}
	}
	tell(t, []story{{
		name: "no driver", change: fails(": driver name csi.example.test not found in the list of registered CSI drivers"),
		findings: found("warning", "csi_driver_missing"), says: []string{"spec.nodeName=w1"}, logs: w1,
	}, {
		name: "no iscsiadm", change: fails(refused + "nsenter: failed to execute iscsiadm: No such file or directory"), findings: found("warning", "extension_missing"),
	}, {
		name: "old iSCSI records", change: fails(refused + "iscsiadm: config file /var/lib/iscsi/nodes/a/b/default invalid."), findings: found("warning", "iscsi_record_invalid"),
	}, {
		name: "a filesystem that the kernel lacks", change: fails(refused + "mount: /mnt: unknown filesystem type 'btrfs'."), findings: found("warning", "kernel_module_missing"),
	}, {
		name: "and a device that holds none", change: fails(refused + "mount: /mnt: unknown filesystem type 'crypto_LUKS'."), findings: found("info", "other"),
	}, {
		name: "a damaged volume", change: fails(refused + "mount(2) system call failed: Structure needs cleaning."), findings: found("warning", "filesystem_corrupt"),
	}, {
		name: "a host path outside /var", change: fails(": mkdir /srv/data: read-only file system"), findings: found("warning", "read_only_path"),
	}, {
		name: "a local volume that the kubelet does not see",
		change: func(w *world) {
			w.failMount("w1", driver, "MountVolume.NewMounter initialization failed", `: path "/var/data" does not exist`)
		},
		findings: found("warning", "kubelet_mount_missing"),
	}, {
		name: "a server that the kernel has lost too",
		change: func(w *world) {
			fails(noNFS)(w)
			w.repeatKernel("w1", time.Minute, "nfs: server 192.0.2.9 not responding, timed out")
		},
		findings: append(found("warning", "storage_unreachable"), "warning storage_stalled nfs_unreachable w1 storage"), links: []string{"volume_mount_failing w1 < storage_stalled w1"},
	}, {
		name:     "an error that is not known is quoted, without its secret",
		change:   fails(refused + "the widget is stuck, password=hunter2hunter2"),
		findings: found("info", "other"), says: []string{"the widget is stuck"}, omits: []string{"hunter2"},
	}, {
		name: "Longhorn, on a node that has lost its extension", change: func(w *world) { w.failMount("w1", longhorn, notAttached, "") },
		findings: found("warning", "extension_missing"), says: []string{"no service ext-iscsid"},
	}, {
		name: "and on one that has it",
		change: func(w *world) {
			w.failMount("w1", longhorn, notAttached, "")
			w.setService("w1", state.Service{ID: "ext-iscsid", State: state.ServiceRunning})
		},
		findings: found("info", "volume_not_attached"), says: []string{"volumeattachments"},
	}, {
		name: "a Secret that is missing", change: func(w *world) { w.failMount("w1", driver, "MountVolume.SetUp failed", `: secret "keys" not found`) }, logs: w1,
	}, {
		name: "the error of another pod", change: func(w *world) { w.failMount("w1", driver, mountDevice, noNFS).Name = "db-0" }, logs: w1,
	}, {
		name: "a volume on its way from another node", change: func(w *world) { w.failMount("w1", driver, notAttached, "").Since = ago(6 * time.Minute) },
	}})
}

func TestFewNodesAreAskedWhyMountsFail(t *testing.T) {
	w := healthyWorld()
	for i := range uint64(20) {
		name := fmt.Sprint("x", i)
		w.addNode(name, 10+i)
		w.failMount(name, "csi.example.test", "MountVolume.SetUp failed", ": rpc error: no")
	}
	if got := w.judge(t); len(got.logs) != 5 {
		t.Errorf("asked for the logs of %q", got.logs)
	}
}
