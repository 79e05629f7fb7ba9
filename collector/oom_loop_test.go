package collector

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// afterKill is a pod that is ready again, after a run of that length that was killed at that time.
func afterKill(at time.Time, ran time.Duration) state.PodHealth {
	health := isReady
	health.Started, health.Since, health.Restarts, health.Container = longAgo, at, 4, "main"
	health.LastExit = state.Exit{Code: 137, Reason: "OOMKilled", Began: at.Add(-ran), At: at}
	return health
}

func TestOOMLoop(t *testing.T) {
	looping := afterKill(ago(4*minute), 12*minute)
	agent := func(change func(*world, *state.PodHealth)) func(*world) {
		return func(w *world) {
			w.pod("flannel-w1").Health = looping
			change(w, &w.pod("flannel-w1").Health)
		}
	}
	tell(t, []story{{
		name:     "an API server",
		change:   func(w *world) { w.machine("cp2").StaticPods.Data[0].Status = &looping },
		findings: []string{"warning system_pod_oom_loop oom_killed cp2 kube-apiserver"},
		says:     []string{"4 restarts; container main last ran for 12m0s", "talosctl -n 192.0.2.2 processes"},
	}, {
		name:     "on kubeadm",
		change:   func(w *world) { w.becomeKubeadm(); w.kube.MirrorPods.Data[0].Health = looping },
		findings: []string{"warning system_pod_oom_loop oom_killed cp1 kube-apiserver"}, omits: []string{"talosctl"},
	}, {
		name: "a leader, which loses its lease each time",
		change: func(w *world) {
			w.machine("cp1").StaticPods.Data[1].Status = new(afterKill(ago(minute), 2*minute))
			w.kube.Leases.Data[0].RecentTransitions = 5
		},
		findings: []string{"warning system_pod_oom_loop oom_killed cp1 kube-controller-manager", "warning lease_flapping oom_killed kube-system/kube-controller-manager"},
		links:    []string{"lease_flapping < system_pod_oom_loop cp1"},
	}, {
		name: "two pods of CoreDNS on one node",
		change: func(w *world) {
			w.pod("coredns-w1").Health = looping
			w.addPod(state.CoreDNS, "w1")
			w.kube.AddonPods.Data[len(w.kube.AddonPods.Data)-1].Health = looping
		},
		findings: []string{"warning system_pod_oom_loop oom_killed w1 coredns"},
	}, {
		name: "an agent that the kernel kills, since its node has no memory left",
		change: agent(func(w *world, _ *state.PodHealth) {
			w.logKernel("w1", ago(4*minute), "Out of memory: Killed process 4121 (flanneld) total-vm:1263004kB, anon-rss:51200kB")
		}),
		findings: []string{"warning out_of_memory node_oom w1 memory", "warning system_pod_oom_loop oom_killed w1 flannel"},
		links:    []string{"system_pod_oom_loop w1 < out_of_memory w1"},
	}, {
		name: "while it is down",
		change: agent(func(_ *world, h *state.PodHealth) {
			h.Ready, h.Waiting, h.LastExitCode = false, "CrashLoopBackOff", 137
		}),
		findings: []string{"warning cni_agent_down oom_killed w1 flannel"},
	},
		{name: "one kill after a day", change: agent(func(_ *world, h *state.PodHealth) { *h = afterKill(ago(minute), 24*hour) })},
		{name: "the first run after a reboot", change: agent(func(w *world, h *state.PodHealth) { w.node("w1").ReadySince = h.LastExit.Began.Add(-minute) })},
		{name: "the first runs of a new pod", change: agent(func(_ *world, h *state.PodHealth) { h.Started = h.LastExit.Began.Add(-minute) })},
		{name: "a first run that waited for its image", change: agent(func(_ *world, h *state.PodHealth) { h.Restarts = 1 })},
		{name: "kills that have stopped", change: agent(func(_ *world, h *state.PodHealth) { *h = afterKill(ago(2*hour), 12*minute) })},
		{name: "another kind of exit", change: agent(func(_ *world, h *state.PodHealth) { h.LastExit.Reason = "Error" })},
	})
}

func TestAlertsOfAnOOMLoop(t *testing.T) {
	const down = 20 * second
	killedEvery := func(period time.Duration) []change {
		return []change{
			during(0, period, func(s *scene) { s.pod("flannel-w2").Health = afterKill(s.began, period-down) }).every(period),
			during(0, down, func(s *scene) { s.pod("flannel-w2").Health.Ready, s.pod("flannel-w2").Health.LastExitCode = false, 137 }).every(period),
		}
	}
	const loop = "SystemPodOOMLoop node=w2 system_pod=flannel"
	tellAlerts(t, []alertStory{
		{name: "every 12 minutes", lasts: 40 * minute, changes: killedEvery(12 * minute), fires: []firing{after(270*second, loop)}},
		{name: "just too rarely to flap", lasts: 40 * minute, changes: killedEvery(330 * second), fires: []firing{after(270*second, loop)}},
		{name: "every 2 minutes", lasts: 40 * minute, changes: killedEvery(2 * minute), fires: []firing{after(9*minute, "CNIAgentDown node=w2 agent=flannel")}},
	})
}
