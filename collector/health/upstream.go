package health

import (
	"errors"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	nodesInput  = []state.Input{state.Nodes}
	addonInputs = []state.Input{state.Nodes, state.Workloads, state.AddonPods}
)

var upstreamChecks = []upstreamCheck{
	{"etcd_healthy", "etcd to be healthy", true, nil, checkEtcdHealthy},
	{"etcd_members_consistent", "etcd members to be consistent across nodes", true, nil, checkEtcdMembersConsistent},
	{"etcd_members_control_plane", "etcd members to be control plane nodes", true, nil, checkEtcdMembersAreControlPlanes},
	{"apid_ready", "apid to be ready", true, nil, checkAPID},
	{"memory_sizes", "all nodes memory sizes", true, nil, checkSize(node.MemorySize)},
	{"disk_sizes", "all nodes disk sizes", true, nil, checkSize(node.DiskSize)},
	{"no_diagnostics", "no diagnostics", true, nil, checkDiagnostics},
	{"kubelet_healthy", "kubelet to be healthy", true, nil, checkKubelets},
	{"boot_finished", "all nodes to finish boot sequence", true, nil, checkBootFinished},
	{"nodes_reported", "all k8s nodes to report", true, nodesInput, checkNodesReported},
	{"static_pods_running", "all control plane static pods to be running", true, nil, checkStaticPods},
	{"control_plane_ready", "all control plane components to be ready", false, []state.Input{state.Nodes, state.MirrorPods, state.Kubeadm}, checkControlPlane},
	{"nodes_ready", "all k8s nodes to report ready", false, nodesInput, checkNodesReady},
	{"kube_proxy_ready", "kube-proxy to report ready", false, addonInputs, checkAddon(state.KubeProxy)},
	{"coredns_ready", "coredns to report ready", false, addonInputs, checkAddon(state.CoreDNS)},
	{"nodes_schedulable", "all k8s nodes to report schedulable", false, nodesInput, checkSchedulable},
}

// eachMachine judges the Talos nodes that answer, and leaves the rest undecided.
func (t *tally) eachMachine(nodes []*state.Node, judge func(*state.Node) check.Verdict) {
	for _, n := range nodes {
		switch {
		case n.APIDUp:
			t.node(n, judge(n))
		case n.Talos != nil:
			t.node(n, check.Undecided)
		}
	}
}

// verdictOf judges something that was read from a node.
func verdictOf(err error, ok bool) check.Verdict {
	switch {
	case errors.Is(err, state.ErrUnavailable):
		return check.Skipped
	case err != nil:
		return check.Undecided
	}
	return passIf(ok)
}

// withService returns the nodes whose configuration does not leave the service out.
func (t *tally) withService(nodes []*state.Node, id string) []*state.Node {
	kept := slices.DeleteFunc(slices.Clone(nodes), func(n *state.Node) bool { return n.LeavesOut(id) })
	if len(kept) == 0 && len(nodes) > 0 {
		t.skipReason = "the machines are configured without " + id
	}
	return kept
}

func checkEtcdHealthy(c *state.Cluster, t *tally) {
	if len(c.ControlPlanes) > 0 && len(t.withService(c.ControlPlanes, state.EtcdService)) == 0 {
		return
	}
	for _, seat := range etcd.Join(c).Seats {
		if seat.Checked {
			t.node(seat.Node, passIf(seat.Health.OK))
		} else {
			t.node(seat.Node, check.Undecided)
		}
	}
}

func checkEtcdMembersConsistent(c *state.Cluster, t *tally) {
	lists := etcd.Join(c).Lists
	t.eachMachine(t.withService(c.ControlPlanes, state.EtcdService), func(n *state.Node) check.Verdict { return verdictOf(n.Talos.Etcd.Members.Err(), len(lists) == 1) })
}

func checkEtcdMembersAreControlPlanes(c *state.Cluster, t *tally) {
	if len(c.ControlPlanes) > 0 && len(t.withService(c.ControlPlanes, state.EtcdService)) == 0 {
		return
	}
	members := etcd.Join(c)
	if len(members.Lists) == 0 {
		t.cluster(check.Undecided)
		return
	}
	for _, seat := range members.Seats {
		if seat.Node == nil && etcd.ForeignHostOf(c, seat.Member) == nil {
			t.cluster(verdictOnStranger(c))
		} else if seat.Member != nil {
			t.node(seat.Node, check.Passing)
		}
	}
}

func verdictOnStranger(c *state.Cluster) check.Verdict {
	if c.MayLackNodes() {
		return check.Undecided
	}
	return check.Failing
}

func checkAPID(c *state.Cluster, t *tally) {
	for _, n := range c.Nodes {
		if n.APIDUp || n.APIDDown {
			t.node(n, passIf(n.APIDUp))
		} else if n.Talos != nil {
			t.node(n, check.Undecided)
		}
	}
}

func checkSize(sizeOf func(*state.Node) node.Size) func(*state.Cluster, *tally) {
	return func(c *state.Cluster, t *tally) {
		t.skipReason = "the nodes are containers, or do not tell a reader"
		t.eachMachine(c.Nodes, func(n *state.Node) check.Verdict {
			size := sizeOf(n)
			if size.Exempt {
				return check.Skipped
			}
			return verdictOf(size.Err, size.Has >= size.Needs)
		})
	}
}

func checkDiagnostics(c *state.Cluster, t *tally) {
	t.skipReason = "Talos has diagnostics from 1.8"
	t.eachMachine(c.Nodes, func(n *state.Node) check.Verdict {
		return verdictOf(n.Talos.Diagnostics.Err(), len(node.Diagnostics(c, n)) == 0)
	})
}

// checkKubelets covers workers too, which talosctl does not.
func checkKubelets(c *state.Cluster, t *tally) {
	t.eachMachine(t.withService(c.Nodes, state.KubeletService), func(n *state.Node) check.Verdict {
		return verdictOf(n.Talos.Services.Err(), n.ServiceWorks(state.KubeletService))
	})
}

func checkBootFinished(c *state.Cluster, t *tally) {
	t.eachMachine(c.Nodes, func(n *state.Node) check.Verdict {
		return verdictOf(n.Talos.Machine.Err(), n.Talos.Machine.Data.Stage == state.StageRunning)
	})
}

// checkNodesReported pairs by name, and leaves nodes that do not run Talos alone.
func checkNodesReported(c *state.Cluster, t *tally) {
	for _, n := range c.Nodes {
		switch {
		case n.Talos == nil || n.Talos.SkipsRegistration || n.LeavesOut(state.KubeletService):
		case n.Kube != nil || n.Talos.Named:
			t.node(n, passIf(n.Kube != nil))
		default:
			t.node(n, check.Undecided)
		}
	}
}

// checkStaticPods wants the pods ready, where talosctl wants only that they exist.
func checkStaticPods(c *state.Cluster, t *tally) {
	t.eachMachine(t.withService(c.ControlPlanes, state.KubeletService), func(n *state.Node) check.Verdict {
		verdict := verdictOf(n.Talos.StaticPods.Err(), slices.ContainsFunc(n.Talos.StaticPods.Data, func(pod state.StaticPod) bool {
			return pod.Name == state.KubeAPIServer
		}))
		if verdict != check.Passing {
			return verdict
		}
		for _, pod := range c.StaticPodsOf(n) {
			if run, known := running.StaticPod(pod); pod.Core() && pod.Wanted != nil && known {
				verdict = worse(verdict, passIf(run.OK))
			} else if pod.Core() && pod.Wanted != nil {
				verdict = worse(verdict, check.Undecided)
			}
		}
		return verdict
	})
}

func checkControlPlane(c *state.Cluster, t *tally) {
	t.skipReason = "the control plane does not run as static pods of Talos or kubeadm"
	for _, n := range c.ControlPlanes {
		if !c.ExpectsCorePods(n) {
			continue
		}
		pods := slices.DeleteFunc(c.StaticPodsOf(n), func(pod *state.NodePod) bool { return !pod.Core() || pod.Orphaned })
		t.node(n, passIf(len(pods) > 0 && !n.Silent() && !slices.ContainsFunc(pods, func(pod *state.NodePod) bool {
			// As for talosctl, a mirror with no Ready condition yet passes.
			return pod.Mirror == nil || (!pod.Mirror.Health.Ready && !pod.Mirror.Health.Since.IsZero())
		})))
	}
}

// awaitsCNI is talosctl's reason to skip: Talos installs no CNI. That holds only
// until one has been installed some other way.
func awaitsCNI(c *state.Cluster, t *tally) bool {
	t.skipReason = "Talos installs no CNI here, and no node has one yet"
	return slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool { return n.Bootstrap() != nil && n.Bootstrap().NoCNI }) &&
		!slices.ContainsFunc(c.Nodes, (*state.Node).Ready)
}

func checkNodesReady(c *state.Cluster, t *tally) {
	if awaitsCNI(c, t) {
		return
	}
	t.eachKubeNode(c, (*state.Node).Ready)
}

func checkSchedulable(c *state.Cluster, t *tally) {
	t.eachKubeNode(c, func(n *state.Node) bool { return !n.Kube.Cordoned })
}

func (t *tally) eachKubeNode(c *state.Cluster, passes func(*state.Node) bool) {
	t.skipReason = "there are no Nodes"
	for _, n := range c.Nodes {
		if n.Kube != nil {
			t.node(n, passIf(passes(n)))
		}
	}
}

func checkAddon(addon state.Addon) func(*state.Cluster, *tally) {
	return func(c *state.Cluster, t *tally) {
		if addon == state.CoreDNS && awaitsCNI(c, t) {
			return
		}
		pods, installed := network.Count(c, addon)
		if !installed {
			t.skipReason = "it is not installed"
			return
		}
		t.cluster(passIf(pods.Ready+len(pods.Unready) >= pods.Desired))
		for _, pod := range c.LivePodsOf(addon) {
			if pod.Node == "" {
				t.cluster(check.Failing)
			}
			t.node(c.Node(pod.Node), passIf(pod.Health.Ready))
		}
	}
}
