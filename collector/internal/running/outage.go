package running

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Clients are the problems of all that calls the API server.
var Clients = []finding.Problem{
	"controller_failing", "manifest_not_applied", "machine_not_ready", "node_not_ready", "node_unregistered", "static_pod_not_running", "cni_agent_down", "addon_not_ready",
}

// Outage links, on every node, what follows from having no API server to a root that leaves none.
func Outage(leavesNone func(*state.Cluster, *finding.Finding) bool) check.Link {
	return check.Link{
		Effects: append([]finding.Problem{"apiserver_down"}, Clients...), Anywhere: true,
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			return lacksAPIServer(root, effect) && leavesNone(c, root)
		},
	}
}

func lacksAPIServer(root, effect *finding.Finding) bool {
	switch {
	case effect.Problem == "apiserver_down":
		// With no node, it is the configured server, which stands in for them all.
		return effect.Node == "" && effect.Cause == finding.Unknown && root.Problem != effect.Problem
	case effect.Subject == state.KubeAPIServer:
		return false
	case effect.Subject == "k8s.NodeApplyController" && effect.Cause == finding.Other:
		return effect.Says("timeout") // It drops the error that it retried on.
	}
	return slices.Contains([]finding.Cause{cause.APIServerUnreachable, cause.KubeletAuthzUnavailable, cause.LeaderElectionLost}, effect.Cause)
}

// OnEveryControlPlane reports that each one is dead, or is seen to have the fault.
func OnEveryControlPlane(c *state.Cluster, has func(*state.Node) bool) bool {
	return len(c.ControlPlanes) > 0 && !slices.ContainsFunc(c.ControlPlanes, func(n *state.Node) bool { return !n.Dead() && !has(n) })
}

// ServiceDownEverywhere is OnEveryControlPlane for a Talos service.
func ServiceDownEverywhere(c *state.Cluster, id string) bool {
	return OnEveryControlPlane(c, func(n *state.Node) bool {
		service, listed := n.Service(id)
		return listed && !Service(service).OK
	})
}

// HoldsUpEtcd links the loss of quorum to a root that keeps etcd from starting on a
// control plane, where enough machines are up to make a majority.
func HoldsUpEtcd(holdsUp func(*state.Node, *finding.Finding) bool) check.Link {
	return check.Link{
		Effects: []finding.Problem{"etcd_quorum_lost"}, Causes: []finding.Cause{"members_down"}, Anywhere: true,
		If: func(c *state.Cluster, root, _ *finding.Finding) bool {
			n := c.Node(root.Node)
			etcd, _ := n.Service(state.EtcdService)
			return n.ControlPlane() && etcd.State != state.ServiceRunning && MostControlPlanesAnswer(c) && holdsUp(n, root)
		},
	}
}

// MostControlPlanesAnswer reports that the machines that are up could make a quorum.
func MostControlPlanesAnswer(c *state.Cluster) bool {
	up := slices.DeleteFunc(slices.Clone(c.ControlPlanes), func(n *state.Node) bool { return !n.APIDUp })
	return 2*len(up) > len(c.ControlPlanes)
}
