package preflight

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/apiserver"
	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// setOffByControlPlane are faults that do little harm until a control plane restarts.
var setOffByControlPlane = check.Catalogue{
	staticpod.MirrorPodAtRisk, staticpod.MirrorPodMissing, apiserver.CertificateExpiring,
	etcd.EtcdLearner, etcd.EtcdAlarm, etcd.EtcdSpaceLow, etcd.EtcdMemberUnhealthy, etcd.EtcdMemberWithoutNode,
	etcd.EtcdMemberLagging, etcd.EtcdMembersDiffer,
}

// Stops reports whether a finding of any check stands in the way of the step.
func Stops(c *state.Cluster, f *finding.Finding, failOn finding.Severity) bool {
	among := func(problems ...*check.Problem) bool {
		return slices.ContainsFunc(problems, func(p *check.Problem) bool { return p.ID == f.Problem })
	}
	one := c.Node(c.Upgrade.Node)
	switch {
	case f.Silenced != nil:
		return false
	case among(Problems...):
		return f.Severity == finding.Critical
	case among(node.NodeInMaintenance):
		// To cordon the node is the start of the step.
		return f.Node != c.Upgrade.Node || f.Cause != "cordoned"
	case f.Severity.AtLeast(failOn):
		return true
	case f.Severity == finding.Info:
		return false
	case among(setOffByControlPlane...):
		return one == nil || one.ControlPlane() || f.Node == one.Name
	}
	// What has lost its permissions often finds out only when it restarts.
	return among(check.CatalogueOf(rbac.Checks)...)
}

// Order returns the nodes of the step as they are best taken: control planes first,
// since workers may need what those create, and etcd's leader last of them, which
// costs one election. A node that is cordoned has been begun, and leads its kind.
func Order(c *state.Cluster) (nodes []*state.Node, leader *state.Node) {
	if c.Talos != nil {
		leader = etcd.Join(c).Leader()
	}
	rank := func(n *state.Node) int {
		cordoned := n.KubeFresh && n.Kube.Cordoned
		return slices.Index([]bool{n.ControlPlane() && n != leader && cordoned, n.ControlPlane() && n != leader, n == leader, cordoned, true}, true)
	}
	nodes = nodesInStep(c)
	slices.SortStableFunc(nodes, func(a, b *state.Node) int { return rank(a) - rank(b) })
	return nodes, leader
}
