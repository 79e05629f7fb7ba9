package collector

import (
	"errors"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	nodesInput  = []state.Input{state.Nodes}
	addonInputs = []state.Input{state.Nodes, state.Workloads, state.AddonPods}
)

var healthChecks = []healthCheck{
	{"etcd_healthy", "etcd to be healthy", true, nil, checkEtcdHealthy},
	{"etcd_members_consistent", "etcd members to be consistent across nodes", true, nil, checkEtcdMembersConsistent},
	{"etcd_members_control_plane", "etcd members to be control plane nodes", true, nil, checkEtcdMembersAreControlPlanes},
	{"apid_ready", "apid to be ready", true, nil, checkAPID},
	{"memory_sizes", "all nodes memory sizes", true, nil, checkSize((*node).memorySize)},
	{"disk_sizes", "all nodes disk sizes", true, nil, checkSize((*node).diskSize)},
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
func (t *tally) eachMachine(nodes []*node, judge func(*node) Verdict) {
	for _, n := range nodes {
		switch {
		case n.apidUp:
			t.node(n, judge(n))
		case n.talos != nil:
			t.node(n, Undecided)
		}
	}
}

// verdictOf judges something that was read from a node.
func verdictOf(err error, ok bool) Verdict {
	switch {
	case errors.Is(err, state.ErrUnavailable):
		return Skipped
	case err != nil:
		return Undecided
	}
	return passIf(ok)
}

func checkEtcdHealthy(c *Cluster, t *tally) {
	for _, seat := range c.etcdState().seats {
		if seat.checked {
			t.node(seat.node, passIf(seat.health.running))
		} else {
			t.node(seat.node, Undecided)
		}
	}
}

func checkEtcdMembersConsistent(c *Cluster, t *tally) {
	lists := c.etcdState().lists
	t.eachMachine(c.controlPlanes, func(n *node) Verdict { return verdictOf(n.talos.Etcd.Members.Err(), len(lists) == 1) })
}

func checkEtcdMembersAreControlPlanes(c *Cluster, t *tally) {
	etcd := c.etcdState()
	if len(etcd.lists) == 0 {
		t.cluster(Undecided)
		return
	}
	for _, seat := range etcd.seats {
		if seat.node == nil && c.foreignHostOf(seat.member) == nil {
			t.cluster(verdictOnStranger(c))
		} else if seat.member != nil {
			t.node(seat.node, Passing)
		}
	}
}

func verdictOnStranger(c *Cluster) Verdict {
	if c.mayLackNodes() {
		return Undecided
	}
	return Failing
}

func checkAPID(c *Cluster, t *tally) {
	for _, n := range c.nodes {
		if n.apidUp || n.apidDown {
			t.node(n, passIf(n.apidUp))
		} else if n.talos != nil {
			t.node(n, Undecided)
		}
	}
}

func checkSize(sizeOf func(*node) nodeSize) func(*Cluster, *tally) {
	return func(c *Cluster, t *tally) {
		t.skipReason = "the nodes are containers, or do not tell a reader"
		t.eachMachine(c.nodes, func(n *node) Verdict {
			size := sizeOf(n)
			if size.exempt {
				return Skipped
			}
			return verdictOf(size.err, size.has >= size.needs)
		})
	}
}

func checkDiagnostics(c *Cluster, t *tally) {
	t.skipReason = "Talos has diagnostics from 1.8"
	t.eachMachine(c.nodes, func(n *node) Verdict { return verdictOf(n.talos.Diagnostics.Err(), len(c.diagnosticsOf(n)) == 0) })
}

// checkKubelets covers workers too, which talosctl does not.
func checkKubelets(c *Cluster, t *tally) {
	t.eachMachine(c.nodes, func(n *node) Verdict { return verdictOf(n.talos.Services.Err(), n.serviceWorks(kubeletService)) })
}

func checkBootFinished(c *Cluster, t *tally) {
	t.eachMachine(c.nodes, func(n *node) Verdict {
		return verdictOf(n.talos.Machine.Err(), n.talos.Machine.Data.Stage == stageRunning)
	})
}

// checkNodesReported pairs by name, and leaves nodes that do not run Talos alone.
func checkNodesReported(c *Cluster, t *tally) {
	for _, n := range c.nodes {
		switch {
		case n.talos == nil || n.talos.SkipsRegistration:
		case n.kube != nil || n.talos.Named:
			t.node(n, passIf(n.kube != nil))
		default:
			t.node(n, Undecided)
		}
	}
}

// checkStaticPods wants the pods ready, where talosctl wants only that they exist.
func checkStaticPods(c *Cluster, t *tally) {
	mirrors := c.mirrorsByNode()
	t.eachMachine(c.controlPlanes, func(n *node) Verdict {
		verdict := verdictOf(n.talos.StaticPods.Err(), slices.ContainsFunc(n.talos.StaticPods.Data, func(pod state.StaticPod) bool {
			return pod.Name == kubeAPIServer
		}))
		if verdict != Passing {
			return verdict
		}
		for _, pod := range c.staticPodsOf(n, mirrors[n.name]) {
			if etcd, known := pod.runState(); pod.core() && pod.wanted != nil && known {
				verdict = worse(verdict, passIf(etcd.running))
			} else if pod.core() && pod.wanted != nil {
				verdict = worse(verdict, Undecided)
			}
		}
		return verdict
	})
}

func checkControlPlane(c *Cluster, t *tally) {
	t.skipReason = "the control plane does not run as static pods of Talos or kubeadm"
	mirrors := c.mirrorsByNode()
	for _, n := range c.controlPlanes {
		if !c.expectsCorePods(n) {
			continue
		}
		pods := slices.DeleteFunc(c.staticPodsOf(n, mirrors[n.name]), func(pod *staticPod) bool { return !pod.core() || pod.orphaned })
		t.node(n, passIf(len(pods) > 0 && !n.silent() && !slices.ContainsFunc(pods, func(pod *staticPod) bool {
			// As for talosctl, a mirror with no Ready condition yet passes.
			return pod.mirror == nil || (!pod.mirror.Health.Ready && !pod.mirror.Health.Since.IsZero())
		})))
	}
}

// awaitsCNI is talosctl's reason to skip: Talos installs no CNI. That holds only
// until one has been installed some other way.
func (c *Cluster) awaitsCNI(t *tally) bool {
	t.skipReason = "Talos installs no CNI here, and no node has one yet"
	return slices.ContainsFunc(c.controlPlanes, func(n *node) bool { return n.bootstrap() != nil && n.bootstrap().NoCNI }) &&
		!slices.ContainsFunc(c.nodes, (*node).ready)
}

func checkNodesReady(c *Cluster, t *tally) {
	if c.awaitsCNI(t) {
		return
	}
	t.eachKubeNode(c, (*node).ready)
}

func checkSchedulable(c *Cluster, t *tally) {
	t.eachKubeNode(c, func(n *node) bool { return !n.kube.Cordoned })
}

func (t *tally) eachKubeNode(c *Cluster, passes func(*node) bool) {
	t.skipReason = "there are no Nodes"
	for _, n := range c.nodes {
		if n.kube != nil {
			t.node(n, passIf(passes(n)))
		}
	}
}

func checkAddon(addon state.Addon) func(*Cluster, *tally) {
	return func(c *Cluster, t *tally) {
		if addon == state.CoreDNS && c.awaitsCNI(t) {
			return
		}
		etcd, installed := c.addonState(addon)
		if !installed {
			t.skipReason = "it is not installed"
			return
		}
		t.cluster(passIf(etcd.ready+len(etcd.unready) >= etcd.desired))
		for _, pod := range c.livePodsOf(addon) {
			if pod.Node == "" {
				t.cluster(Failing)
			}
			t.node(c.node(pod.Node), passIf(pod.Health.Ready))
		}
	}
}
