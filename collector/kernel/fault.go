package kernel

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var faultCheck = &check.Check{
	Collector: "kernel",
	Needs:     []state.Input{state.KernelLog},
	Uses:      []state.Input{state.AddonPods},
	Problems:  []*check.Problem{KernelFault},
	Alerts:    []check.Alert{{Name: "TalosKernelFault", Labels: []check.Label{check.ByNode}, For: 5 * time.Minute, MutedBy: check.NodeMutes}},
	Judge:     judgeFaults,
}

var KernelFault = &check.Problem{
	ID:     "kernel_fault",
	Title:  "A node's kernel reports a bug or a hardware error",
	Impact: "The node may stall, crash or lose its network.",
	Steps:  readLog,
	Family: cause.KernelMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"cni_agent_down"}, Causes: append([]finding.Cause{cause.BPFLoadFailed}, check.Symptoms...),
		If: check.RootHas(cause.BPFVerifierBug),
	}, {
		Effects: []finding.Problem{"controller_failing"}, Causes: []finding.Cause{cause.ModuleRejected},
		If: check.RootHas(cause.ModuleRejected),
	}},
}

func judgeFaults(c *state.Cluster, r *check.Result) {
	ciliumDown, ciliumUp := map[string]bool{}, map[string]bool{}
	if c.Kube != nil {
		for _, pod := range c.Kube.AddonPods.Current() {
			if pod.Addon == state.Cilium {
				ciliumDown[pod.Node], ciliumUp[pod.Node] = ciliumDown[pod.Node] || !pod.Health.Ready, ciliumUp[pod.Node] || pod.Health.Ready
			}
		}
	}
	for n := range signs.Nodes(c, r) {
		for _, line := range signs.Where(n, cause.KernelMessage, cause.Line.Lasting) {
			// The verifier warns only once in a boot, and may load the program all the same.
			ofVerifier := line.Cause == cause.BPFVerifierBug
			if signs.Age(c, n, line) <= signs.Damage || ofVerifier && ciliumDown[n.Name] {
				if f := signs.Report(r, KernelFault, n, "kernel", []cause.Line{line}); ofVerifier && ciliumUp[n.Name] {
					f.Severity = finding.Info
				}
			}
		}
	}
}
