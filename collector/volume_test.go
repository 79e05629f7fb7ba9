package collector

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) addVolume(node string, volume state.Volume) {
	storage := &w.machine(node).Storage.Data
	storage.Volumes = append(storage.Volumes, volume)
}

func (w *world) press(node string, condition corev1.NodeConditionType) {
	w.node(node).Conditions = []state.NodeCondition{{Type: condition}}
}

func TestVolumes(t *testing.T) {
	tell(t, []story{{
		name: "a user volume has no room, and another waits for it",
		change: func(w *world) {
			w.addVolume("w1", state.Volume{ID: "u-db", Phase: state.VolumeFailed, Error: "no disks matched for volume (1 matched selector): 1 have not enough space, 0 have wrong format"})
			w.addVolume("w1", state.Volume{ID: "u-logs", Phase: "waiting", Since: longAgo})
			w.addVolume("w2", state.Volume{ID: "u-logs", Phase: "waiting", Since: ago(10 * time.Second)})
			w.addVolume("w2", state.Volume{ID: "META", Phase: "waiting", Since: longAgo})
			w.addVolume("w2", state.Volume{ID: "platform/metal/config", Phase: state.VolumeReady, Disk: "sdz", Since: longAgo})
		},
		findings: []string{"warning volume_not_ready disk_too_small w1 u-db", "warning volume_not_ready volume_waiting w1 u-logs"},
		links:    []string{"volume_not_ready w1 < volume_not_ready w1"},
	}, {
		name: "EPHEMERAL was matched on a device that is gone",
		change: func(w *world) {
			w.setStage("w1", "booting", 10*time.Minute)
			w.machine("w1").Storage.Data.Volumes[0] = state.Volume{ID: state.EphemeralVolume, Phase: state.VolumeFailed, Error: "error probing disk: open /dev/dm-3p4: no such file or directory"}
			w.logKernel("w1", ago(9*time.Minute), "[talos] task mountEphemeralPartition (1/1): starting")
		},
		findings: []string{"warning volume_not_ready volume_device_missing w1 EPHEMERAL", "warning machine_stuck task_waiting w1 mountEphemeralPartition", "warning node_in_maintenance booting w1"},
		links:    []string{"machine_stuck w1 < volume_not_ready w1", "node_in_maintenance w1 < volume_not_ready w1"}, logs: []string{"w1"},
	}, {
		name: "disks that are read-only or gone, and one that is read-only on purpose",
		change: func(w *world) {
			w.addVolume("w1", state.Volume{ID: "u-db", Phase: state.VolumeReady, Disk: "sda"})
			w.addVolume("w1", state.Volume{ID: "e-archive", Phase: state.VolumeReady, Disk: "sda"})
			w.addVolume("w2", state.Volume{ID: "u-db", Phase: state.VolumeReady, Disk: "sdf"})
			w.machine("w1").Storage.Data.Disks[1].ReadOnly = true
		},
		findings: []string{"warning volume_not_ready disk_read_only w1 u-db", "warning volume_not_ready volume_device_missing w2 u-db"},
	}, {
		name: "EPHEMERAL is full on one node, and where image collection keeps it on another",
		change: func(w *world) {
			w.machine("w1").Filesystems.Data[0].Available, w.machine("w2").Filesystems.Data[0].Available = 1<<30, 3<<30
			w.press("w1", corev1.NodeDiskPressure)
		},
		findings: []string{"warning volume_full no_space w1 EPHEMERAL", "warning node_under_pressure disk_pressure w1 DiskPressure"},
		links:    []string{"node_under_pressure w1 < volume_full w1"}, says: []string{"1.0 GiB free of 20.0 GiB", "--depth 2 /var"},
		series: series{"volume_used_ratio{w1,EPHEMERAL}": 0.95, "volume_used_ratio{w2,EPHEMERAL}": 0.85},
	}, {
		name: "it never grew, which matters only where it is short",
		change: func(w *world) {
			w.machine("w1").Storage.Data.Unallocated, w.machine("w2").Storage.Data.Unallocated = 200<<30, 200<<30
			w.press("w1", corev1.NodeDiskPressure)
		},
		findings: []string{"warning volume_full volume_not_grown w1 EPHEMERAL", "warning node_under_pressure disk_pressure w1 DiskPressure"},
		says:     []string{"200.0 GiB of nvme0n1 is in no partition"},
	}, {
		name: "memory pressure names what holds the memory",
		change: func(w *world) {
			w.press("w1", corev1.NodeMemoryPressure)
			w.log("w1", state.LargestProcesses, state.ByMemory+"java", state.ByThreads+"beam")
		},
		findings: []string{"warning node_under_pressure memory_pressure w1 MemoryPressure"}, says: []string{"java"}, omits: []string{"beam"}, logs: []string{"w1"},
	}})
}

func TestStuckMachines(t *testing.T) {
	boot := func(w *world, since time.Duration) {
		w.setStage("w1", "booting", since)
		w.logKernel("w1", ago(since), "[talos] boot sequence: 9 phase(s)", "[talos] task setupLogger (1/1): starting", "[talos] task setupLogger (1/1): done, 2ms")
	}
	tell(t, []story{{
		name: "the boot waits for an extension",
		change: func(w *world) {
			boot(w, 20*time.Minute)
			w.repeatKernel("w1", time.Minute, `[talos] task startAllServices (1/1): service "ext-agent" to be "up"`)
			w.machine("w1").Services.Data = append(w.machine("w1").Services.Data, state.Service{ID: "ext-agent", State: "Waiting", LastEvent: "Waiting for something"})
		},
		findings: []string{"warning machine_stuck service_not_up w1 startAllServices", "warning node_in_maintenance booting w1", "warning service_unhealthy not_running w1 ext-agent"},
		links:    []string{"machine_stuck w1 < service_unhealthy w1", "node_in_maintenance w1 < service_unhealthy w1"}, omits: []string{"setupLogger"}, logs: []string{"w1"},
	}, {
		name: "a boot that takes its time",
		change: func(w *world) {
			boot(w, 3*time.Minute)
			w.logKernel("w1", ago(time.Minute), "[talos] task startAllServices (1/1): starting")
		},
		findings: []string{"warning node_in_maintenance booting w1"}, logs: []string{"w1"},
	}, {
		name: "a task has failed, and Talos waits to reboot",
		change: func(w *world) {
			boot(w, 2*time.Minute)
			w.logKernel("w1", ago(time.Minute), "[talos] task mountUserDisks (1/1): starting",
				"[talos] task mountUserDisks (1/1): failed: failed to watch for volume status /dev/sdc-1: context canceled")
		},
		findings: []string{"warning machine_stuck volume_device_missing w1 mountUserDisks", "warning node_in_maintenance booting w1"}, logs: []string{"w1"},
	}, {
		name: "disks have swapped names, and the task says only that it failed",
		change: func(w *world) {
			boot(w, 4*time.Minute)
			w.addVolume("w1", state.Volume{ID: "/dev/sdc-1", Phase: state.VolumeFailed, Error: "no disks matched for volume (1 matched selector): 1 have wrong format"})
			w.logKernel("w1", ago(time.Minute), "[talos] task mountUserDisks (1/1): starting", "[talos] task mountUserDisks (1/1): mountUserDisks failed, rebooting in 35 minutes.")
		},
		findings: []string{"warning volume_not_ready disk_name_unstable w1 /dev/sdc-1", "warning machine_stuck other w1 mountUserDisks", "warning node_in_maintenance booting w1"},
		links:    []string{"machine_stuck w1 < volume_not_ready w1", "node_in_maintenance w1 < volume_not_ready w1"},
	}, {
		name: "a drain is blocked, and the boot before it does not count",
		change: func(w *world) {
			w.setStage("w1", "upgrading", 6*time.Minute)
			w.logKernel("w1", ago(time.Hour), "[talos] task startAllServices (1/1): starting")
			w.logKernel("w1", ago(6*time.Minute), "[talos] upgrade sequence: 12 phase(s)", "[talos] task cordonAndDrainNode (1/1): starting")
			w.logKernel("w1", ago(time.Minute), "[talos] WARNING: failed to evict pod: failed to evict pod db/pg-1: 2 error(s) occurred")
		},
		findings: []string{"warning machine_stuck drain_blocked w1 cordonAndDrainNode", "warning node_in_maintenance upgrading w1"},
		says:     []string{"db/pg-1"}, omits: []string{"startAllServices"}, logs: []string{"w1"},
	}})
}

func TestAHealthyWorkerHasFewSeries(t *testing.T) {
	w := healthyWorld()
	for _, id := range []string{"apid", "auditd", "containerd", "cri", "machined", "syslogd", "udevd", "ext-one", "ext-two"} {
		w.machine("w2").Services.Data = append(w.machine("w2").Services.Data, state.Service{ID: id, State: state.ServiceRunning, Healthy: true})
	}
	var own []string
	for name := range w.judge(t).series {
		if strings.Contains(name, "w2") {
			own = append(own, name)
		}
	}
	if len(own) > 22 {
		t.Errorf("a worker with 11 services has %d series: %q", len(own), own)
	}
}
