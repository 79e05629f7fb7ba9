package node

import (
	"fmt"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var versionCheck = &check.Check{
	Collector: "node",
	Wants:     []state.Input{state.Nodes, state.Services},
	Gauges:    []*metric.Desc{nodeInfo, nodeBoot, versionSkew},
	Problems:  []*check.Problem{VersionSkew},
	Judge:     judgeVersions,
}

var (
	nodeBoot    = metric.Gauge("node_boot_info", "1 for the current boot of each control-plane node, as its kubelet reports it.", "node", "boot_id")
	nodeInfo    = metric.Gauge("node_info", "1 for each node that either source knows. The role is controlplane or worker.", "node", "address", "role", "talos_version", "kubelet_version")
	versionSkew = metric.Gauge("version_skew", "1 when nodes run different minor versions of the component, talos or kubelet.", "component")
)

var VersionSkew = &check.Problem{
	ID:      "version_skew",
	Title:   "Nodes run different versions",
	Impact:  "Usual during an upgrade. Left so, a newer node can need what the control plane does not yet provide.",
	NoAlert: "Every upgrade passes through it, some for days. The harm that it can do, RBAC that a newer worker lacks, has an alert.",
	Steps:   []finding.Step{{Say: "See which nodes are behind, and upgrade control planes first.", Run: "kubectl get nodes -o wide"}},
	Causes: []finding.CauseEntry{{
		Cause: kubeletAhead, Title: "A kubelet is newer than the control plane",
		Meaning: "Kubernetes does not support that: the kubelet may ask for what the API server lacks, and start no pods. A configuration made by a newer talosctl names a newer kubelet.",
		Steps: []finding.Step{
			{Say: "Compare the versions.", Run: "kubectl get nodes -o wide"},
			{Say: "Give {node} the kubelet of the control planes, on Talos under machine.kubelet.image, or upgrade those first."},
		},
	}},
	Explains: []check.Link{{
		// The API server has refused the kubelet's watch of Services.
		Effects: []finding.Problem{"cni_agent_down", "addon_not_ready", "static_pod_not_running"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Cause == kubeletAhead && effect.Says("services have not yet been read at least once")
		},
	}},
}

const kubeletAhead finding.Cause = "kubelet_ahead"

func judgeVersions(c *state.Cluster, r *check.Result) {
	talosFresh := c.Fresh(state.Services)
	talosVersions, kubeletVersions := map[int][]string{}, map[int][]string{}
	for _, n := range c.Nodes {
		if !n.KubeFresh && (!talosFresh || n.Talos == nil) {
			continue
		}
		role, kubelet := "worker", ""
		if n.ControlPlane() {
			role = "controlplane"
		}
		if n.Kube != nil {
			kubelet = n.Kube.KubeletVersion
		}
		r.Set(nodeInfo, 1, n.Name, n.Address(), role, n.TalosVersion(), kubelet)
		if n.KubeFresh && n.ControlPlane() && n.Kube.BootID != "" {
			r.Set(nodeBoot, 1, n.Name, n.Kube.BootID)
		}
		talosMinor, kubeletMinor := state.MinorOf(n.TalosVersion()), state.MinorOf(kubelet)
		talosVersions[talosMinor] = append(talosVersions[talosMinor], n.Name)
		kubeletVersions[kubeletMinor] = append(kubeletVersions[kubeletMinor], n.Name)
	}
	judgeSkew(r, "talos", talosVersions)
	if c.Fresh(state.Nodes) {
		judgeSkew(r, "kubelet", kubeletVersions)
		judgeKubeletsAhead(c, r, kubeletVersions)
	}
}

// judgeKubeletsAhead goes by the kubelets of the control planes too, since the API
// server's own version is minutes old during an upgrade.
func judgeKubeletsAhead(c *state.Cluster, r *check.Result, nodesByMinor map[int][]string) {
	newest := 0
	for _, n := range c.ControlPlanes {
		if n.Kube != nil {
			newest = max(newest, state.MinorOf(n.Kube.KubeletVersion))
		}
	}
	if newest == 0 || c.Kube.Minor == 0 {
		return
	}
	// It must not stop the upgrade that mends it.
	newest = max(newest, c.Kube.Minor, state.MinorOf(c.Upgrade.Kubernetes))
	for _, minor := range slices.Sorted(maps.Keys(nodesByMinor)) {
		for _, name := range nodesByMinor[minor] {
			if minor > newest && !c.Node(name).Kube.Virtual {
				r.Report(VersionSkew, finding.Labels{Cause: kubeletAhead, Node: name, Subject: state.KubeletService}, c.Node(name).Target(), check.NoStart,
					fmt.Sprintf("its kubelet is 1.%d, and the control plane 1.%d", minor, newest))
			}
		}
	}
}

func judgeSkew(r *check.Result, component string, nodesByMinor map[int][]string) {
	const namedNodes = 3
	delete(nodesByMinor, 0)
	if len(nodesByMinor) == 0 {
		return
	}
	r.SetBool(versionSkew, len(nodesByMinor) > 1, component)
	if len(nodesByMinor) == 1 {
		return
	}
	var evidence []string
	for _, minor := range slices.Sorted(maps.Keys(nodesByMinor)) {
		nodes := nodesByMinor[minor]
		evidence = append(evidence, fmt.Sprintf("1.%d: %s", minor, check.ListSome(nodes, len(nodes), namedNodes)))
	}
	r.Report(VersionSkew, finding.Labels{Severity: finding.Info, Subject: component}, finding.Target{}, check.NoStart, evidence...)
}
