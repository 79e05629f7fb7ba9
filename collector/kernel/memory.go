package kernel

import (
	"cmp"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var memoryCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog},
	Problems:  []*check.Problem{OutOfMemory},
	Alerts: []check.Alert{{
		Name: "TalosOutOfMemory", Labels: []check.Label{check.ByNode}, For: 5 * time.Minute, MutedBy: check.NodeMutes,
		Next: "talosctl -n {address} processes --sort rss | head -n 15",
	}},
	Judge: judgeMemory,
}

var OutOfMemory = &check.Problem{
	ID:     "out_of_memory",
	Title:  "Processes are being killed for lack of memory",
	Impact: "Pods or services restart although they are within their own limits.",
	Steps:  []finding.Step{{Say: "See what uses the memory of {node}.", Run: "talosctl -n {address} processes --sort rss | head -n 15"}},
	Family: cause.MemoryMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "static_pod_not_running", "cni_agent_down", "addon_not_ready", "system_pod_oom_loop"},
		Causes:  append([]finding.Cause{cause.OOMKilled}, check.Symptoms...),
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			// The kernel names its victim, by at most 15 characters. Talos leaves only the exit code.
			victim := cmp.Or(processes[effect.Subject], effect.Subject[:min(len(effect.Subject), 15)])
			if effect.Problem == "etcd_member_unhealthy" {
				victim = state.EtcdService
			}
			return root.Cause == cause.TalosOOMKill && effect.Says("exit code 137") || victim != "" && root.Says(killed(victim))
		},
	}},
}

// processes has the programs that are not named as their service or add-on is.
var processes = map[string]string{"cri": "containerd", string(state.Flannel): "flanneld", string(state.Cilium): "cilium-agent", string(state.Calico): "calico-node"}

func killed(process string) string { return "the kernel killed " + process + "," }

func judgeMemory(c *state.Cluster, r *check.Result) {
	for n := range signs.Nodes(c, r) {
		// Talos's handler is also triggered with nothing to kill.
		kills := signs.Where(n, cause.MemoryMessage, func(line cause.Line) bool {
			return line.Weight == cause.Recognised && signs.Age(c, n, line) <= signs.Event
		})
		if len(kills) == 0 {
			continue
		}
		f := signs.Report(r, OutOfMemory, n, "memory", kills)
		for i, kill := range kills {
			if kill.Subject != "" {
				f.Evidence[i] = killed(kill.Subject) + " " + f.Evidence[i]
			}
		}
	}
}
