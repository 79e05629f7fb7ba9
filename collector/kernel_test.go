package collector

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestDisks(t *testing.T) {
	dropOff := func(w *world, age time.Duration) {
		w.logKernel("w1", ago(age),
			"nvme nvme0: I/O tag 3 (1003) opcode 0x1 (I/O Cmd) QID 2 timeout, reset controller",
			"nvme nvme0: Disabling device after reset failure: -19",
			"I/O error, dev nvme0n1, sector 4096 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0",
			"XFS (nvme0n1p4): Filesystem has been shut down due to log error (0x2).")
	}
	failKubelet := func(w *world) {
		*w.service("w1", state.KubeletService) = state.Service{ID: state.KubeletService, State: state.ServiceRunning, Unhealthy: true}
	}
	tell(t, []story{{
		name:     "the system disk dropped off the bus hours ago, and the node is still down",
		change:   func(w *world) { dropOff(w, 3*time.Hour); failKubelet(w) },
		findings: []string{"warning disk_failing nvme_controller_down w1 nvme0", "warning filesystem_damaged filesystem_shut_down w1 EPHEMERAL", "warning service_unhealthy health_check_failing w1 kubelet"},
		links:    []string{"filesystem_damaged w1 < disk_failing w1", "service_unhealthy w1 < disk_failing w1"},
		says:     []string{"nvme0n1 is Example 22G, serial S1", "it holds EPHEMERAL"},
	}, {
		name: "the lines that said so have been flushed, and an extension's own volume is not EPHEMERAL",
		change: func(w *world) {
			w.service("w1", "dashboard").LastEvent = "stat /var/lib: input/output error"
			w.service("w2", "dashboard").LastEvent = "stat /var/mnt/media: input/output error"
		},
		findings: []string{"warning filesystem_damaged io_errors w1 EPHEMERAL"},
	}, {
		name:     "a dead node keeps its last signs",
		change:   func(w *world) { dropOff(w, 2*time.Minute); w.powerOff("w1") },
		findings: []string{"warning apid_down node_down w1 apid"}, says: []string{"a last sign, nvme_controller_down"},
	}, {
		name:     "old lines are no last signs",
		change:   func(w *world) { dropOff(w, 30*time.Hour); w.powerOff("w1") },
		findings: []string{"warning apid_down node_down w1 apid"}, omits: []string{"last sign"},
	}, {
		name: "a data disk wears out, which does not explain the kubelet",
		change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), "ata2.00: failed command: READ FPDMA QUEUED", "critical medium error, dev sda, sector 88 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 0")
			failKubelet(w)
		},
		findings: []string{"warning disk_failing disk_medium_error w1 sda", "warning service_unhealthy health_check_failing w1 kubelet"}, links: []string{},
	}, {
		name: "old errors, pods' volumes, and what is no disk",
		change: func(w *world) {
			w.logKernel("w1", ago(26*time.Hour), "I/O error, dev sda, sector 8 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 0")
			w.logKernel("w1", ago(time.Minute),
				"I/O error, dev sdb, sector 8 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0",
				"I/O error, dev sdq, sector 8 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0",
				"critical medium error, dev sdb, sector 8 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0",
				"sd 7:0:0:1: [sdq] tag#3 Sense Key : Medium Error [current]",
				"XFS (sdq): Filesystem has been shut down due to log error (0x2).",
				"I/O error, dev sr0, sector 0 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 0",
				"nvme nvme0: I/O tag 1 (0001) QID 1 timeout, completion polled", "XFS (nvme0n1p4): Ending recovery (logdev: internal)")
		},
	}, {
		name:     "a pod's volume has turned read-only",
		change:   func(w *world) { w.logKernel("w1", ago(time.Minute), "EXT4-fs (sdb): Remounting filesystem read-only") },
		findings: []string{"warning filesystem_damaged filesystem_read_only w1 sdb"},
	}, {
		name: "a corrupt EPHEMERAL stops the boot",
		change: func(w *world) {
			w.setStage("w1", "booting", 20*time.Minute)
			w.logKernel("w1", ago(19*time.Minute), "[talos] task mountEphemeralPartition (1/1): starting", "XFS (nvme0n1p4): log mount failed")
		},
		findings: []string{"warning filesystem_damaged filesystem_corrupt w1 EPHEMERAL", "warning machine_stuck task_waiting w1 mountEphemeralPartition", "warning node_in_maintenance booting w1"},
		links:    []string{"machine_stuck w1 < filesystem_damaged w1", "node_in_maintenance w1 < filesystem_damaged w1"}, logs: []string{"w1"},
	}, {
		name: "one that Talos repaired does not",
		change: func(w *world) {
			w.logKernel("w1", ago(10*time.Minute), "XFS (nvme0n1p4): log mount failed")
			w.service("w1", state.KubeletService).Since = ago(9 * time.Minute)
		},
	}})
}

func TestKernelFaults(t *testing.T) {
	const cephDown = "libceph: mon1 (2)10.96.4.4:3300 connect error"
	crashAgent := func(w *world, code int) {
		w.pod("flannel-w1").Health = state.PodHealth{Phase: "Running", Waiting: "CrashLoopBackOff", Restarts: 6, LastExitCode: code, Since: ago(time.Hour)}
	}
	talosKill := func(w *world) {
		w.logKernel("w1", ago(time.Minute), `[talos] Sending SIGKILL to cgroup {"controller": "runtime.OOMController", "cgroup": "/sys/fs/cgroup/kubepods/burstable/pod1"}`)
	}
	tell(t, []story{{
		name: "the node runs out of memory",
		change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), "Out of memory: Killed process 811 (java) total-vm:900kB, anon-rss:800kB")
		},
		findings: []string{"warning out_of_memory node_oom w1 memory"}, says: []string{"the kernel killed java"},
	}, {
		name: "a container at its own limit, an old kill, and pressure with no victim",
		change: func(w *world) {
			w.logKernel("w1", ago(5*time.Hour), "Out of memory: Killed process 811 (java) total-vm:900kB, anon-rss:800kB")
			w.logKernel("w1", ago(time.Minute), "node invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
				"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=/kubepods/burstable/pod1,task_memcg=/kubepods/burstable/pod1/a,task=node,pid=9,uid=0",
				"Memory cgroup out of memory: Killed process 9 (node) total-vm:900kB, anon-rss:800kB")
			w.repeatKernel("w1", 20*time.Second, `[talos] OOM controller triggered {"controller": "runtime.OOMController"}`)
		},
	}, {
		name: "Talos's handler kills the CNI agent", change: func(w *world) { talosKill(w); crashAgent(w, 137) },
		findings: []string{"warning out_of_memory talos_oom_kill w1 memory", agentCrashes}, links: []string{"cni_agent_down w1 < out_of_memory w1"},
	}, {
		name: "and is not blamed for one that exits by itself", change: func(w *world) { talosKill(w); crashAgent(w, 1) },
		findings: []string{"warning out_of_memory talos_oom_kill w1 memory", agentCrashes}, links: []string{},
	}, {
		name: "an upgrade hangs on Ceph",
		change: func(w *world) {
			w.setStage("w1", "upgrading", 12*time.Minute)
			w.logKernel("w1", ago(11*time.Minute), "[talos] task unmountPodMounts (2/2): starting")
			w.repeatKernel("w1", 15*time.Second, cephDown)
		},
		findings: []string{"warning storage_stalled ceph_unreachable w1 storage", "warning machine_stuck task_waiting w1 unmountPodMounts", "warning node_in_maintenance upgrading w1"},
		links:    []string{"machine_stuck w1 < storage_stalled w1", "node_in_maintenance w1 < storage_stalled w1"}, logs: []string{"w1"},
	}, {
		name: "a monitor restarts", change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), cephDown, cephDown, cephDown, cephDown, cephDown, cephDown)
		},
	}, {
		name: "a card hangs, and conntrack is full",
		change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), "e1000e 0000:00:1f.6 enp1s0: Detected Hardware Unit Hang:", "nf_conntrack: nf_conntrack: table full, dropping packet")
			w.logKernel("w2", ago(time.Minute), "NMI watchdog: Enabled.", "cni0: port 3(veth1) entered disabled state")
		},
		findings: []string{"warning packets_dropped nic_hang w1 enp1s0", "warning packets_dropped conntrack_full w1 network"},
	}, {
		name: "a link flaps, and another went down once",
		change: func(w *world) {
			w.repeatKernel("w1", time.Minute, "igc 0000:02:00.0 enp1s0: NIC Link is Down")
			w.repeatKernel("w2", time.Minute, "ata3: SATA link down (SStatus 0 SControl 300)")
			w.logKernel("w2", ago(time.Minute), "r8169 0000:02:00.0 enp1s0: Link is Down")
		},
		findings: []string{"warning packets_dropped link_flapping w1 enp1s0"},
	}, {
		name: "a bug of the BPF verifier, now and long ago",
		change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), "verifier bug: REG INVARIANTS VIOLATION (true_reg2)")
			w.logKernel("w2", ago(9*time.Hour), "verifier bug: REG INVARIANTS VIOLATION (true_reg2)")
		},
		findings: []string{"warning kernel_fault bpf_verifier_bug w1 kernel"},
	}, {
		name: "one that Cilium has outlived",
		change: func(w *world) {
			w.logKernel("w1", ago(time.Minute), "verifier bug: REG INVARIANTS VIOLATION (true_reg2)")
			w.kube.Workloads.Data[0].Addon = state.Cilium
			for _, n := range w.talos.Nodes {
				w.pod("flannel-" + n.Name).Addon = state.Cilium
			}
		},
		findings: []string{"info kernel_fault bpf_verifier_bug w1 kernel"},
	}, {
		name: "an old one counts while Cilium is down",
		change: func(w *world) {
			w.logKernel("w1", ago(9*time.Hour), "verifier bug: REG INVARIANTS VIOLATION (true_reg2)")
			crashAgent(w, 1)
			w.kube.Workloads.Data[0].Addon = state.Cilium
			for _, n := range w.talos.Nodes {
				w.pod("flannel-" + n.Name).Addon = state.Cilium
			}
		},
		findings: []string{"warning kernel_fault bpf_verifier_bug w1 kernel", "warning cni_agent_down crash_loop w1 cilium"}, links: []string{"cni_agent_down w1 < kernel_fault w1"},
	}, {
		name:    "a container has no kernel log",
		change:  func(w *world) { w.machine("w1").Kernel.SetErr(state.Unavailable("no kernel")) },
		checked: "kernel w1",
	}, {
		name:      "one that cannot be read is not healthy",
		change:    func(w *world) { w.machine("w1").Kernel.SetErr(errLost) },
		unchecked: "kernel w1",
	}})
}

const agentCrashes = "warning cni_agent_down crash_loop w1 flannel"

func TestAKilledEtcdIsLinkedToTheLackOfMemory(t *testing.T) {
	tell(t, []story{{
		name: "although its subject is its member ID",
		change: func(w *world) {
			w.logKernel("cp3", ago(time.Minute), "Out of memory: Killed process 90 (etcd) total-vm:900kB")
			w.stopEtcd("cp3")
		},
		findings: []string{"warning out_of_memory node_oom cp3 memory", "warning etcd_member_unhealthy not_running cp3 0000000000000003"},
		links:    []string{"etcd_member_unhealthy cp3 < out_of_memory cp3"},
	}})
}

func TestDisksOfATalosThatListsNone(t *testing.T) {
	failOn := func(version string, more func(*world)) func(*world) {
		return func(w *world) {
			w.setTalosVersion(version, everyNode...)
			w.machine("w1").Storage.Data = state.Storage{}
			w.setService("w1", state.Service{ID: "ext-iscsid", State: state.ServiceRunning})
			w.logKernel("w1", ago(time.Minute), "I/O error, dev sdc, sector 8 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0", "EXT4-fs (sdc): Remounting filesystem read-only")
			more(w)
		}
	}
	both := func(severity string) []string {
		return []string{severity + " disk_failing disk_io_error w1 sdc", severity + " filesystem_damaged filesystem_read_only w1 sdc"}
	}
	tell(t, []story{
		{name: "it may be the volume of a pod", change: failOn("v1.7.7", func(*world) {}), findings: both("info")},
		{name: "unless the node is unwell", change: failOn("v1.7.7", func(w *world) { w.node("w1").Ready = "Unknown" }), findings: append(both("warning"), "warning node_not_ready kubelet_silent w1 kubelet")},
		{name: "a newer one has only not been asked yet", change: failOn("v1.12.6", func(*world) {}), findings: both("warning")},
	})
}

func TestMoreSignsOfTheKernel(t *testing.T) {
	const leaked = "unregister_netdevice: waiting for veth1 to become free. Usage count = 2"
	hang := func(link string, age time.Duration) func(*world) {
		return func(w *world) {
			w.logKernel("w1", ago(age), "vmxnet3 0000:0b:00.0 "+link+": tx hang")
			w.node("w1").Ready = "Unknown"
		}
	}
	hung := func(link string) []string {
		return []string{"warning packets_dropped nic_hang w1 " + link, "warning node_not_ready kubelet_silent w1 kubelet"}
	}
	tell(t, []story{
		{name: "the card with the node IP hangs", change: hang("enp1s0", time.Minute), findings: hung("enp1s0"), links: []string{"node_not_ready w1 < packets_dropped w1"}},
		{name: "or did a while ago", change: hang("enp1s0", 12*time.Minute), findings: hung("enp1s0"), links: []string{}},
		{name: "or another does", change: hang("enp2s0", time.Minute), findings: hung("enp2s0"), links: []string{}},
		{
			name: "a virtual card stops answering", findings: []string{"warning packets_dropped nic_hang w1 enp1s0"},
			change: func(w *world) {
				w.logKernel("w1", ago(time.Minute), "ena 0000:00:05.0 enp1s0: Keep alive watchdog timeout.")
			},
		},
		{
			name: "an array drops a disk", findings: []string{"warning disk_failing disk_io_error w1 sda"},
			change: func(w *world) {
				w.logKernel("w1", ago(time.Minute), "md/raid1:md0: Disk failure on sda1, disabling device.")
			},
		},
		{name: "a link is never freed", change: func(w *world) { w.repeatKernel("w1", 10*time.Second, leaked) }, findings: []string{"warning kernel_fault kernel_bug w1 kernel"}},
		{name: "or is, in the end", change: func(w *world) { w.logKernel("w1", ago(time.Minute), leaked, leaked) }},
	})
}
