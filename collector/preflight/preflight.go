// Package preflight checks whether the step in state.Cluster.Upgrade is safe to take.
// A critical finding of its own stops the step, and an info one is a notice.
package preflight

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const collector = "preflight"

// Checks are run by the preflight command only, beside all the others.
var Checks = []*check.Check{versionCheck, removedAPICheck, rbacCheck, quorumCheck, drainCheck, backendCheck, roomCheck, scopeCheck}

// Problems lists their problems.
var Problems = check.CatalogueOf(Checks)

const noAlert = "Only preflight reports it."

func stop(why finding.Cause, node, subject string) finding.Labels {
	return finding.Labels{Severity: finding.Critical, Cause: why, Node: node, Subject: subject}
}

func notice(why finding.Cause, node, subject string) finding.Labels {
	return finding.Labels{Severity: finding.Info, Cause: why, Node: node, Subject: subject}
}

// inStep leaves out, unless it is named, a node that has nothing to upgrade.
func inStep(c *state.Cluster, n *state.Node) bool {
	switch step := c.Upgrade; {
	case step.Node != "":
		return step.Node == n.Name
	case step.Talos != "" && step.Kubernetes == "":
		return n.RunsTalos()
	}
	return n.Kube == nil || !n.Kube.Virtual
}

func nodesInStep(c *state.Cluster) []*state.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *state.Node) bool { return !inStep(c, n) })
}

// takenDown returns the nodes that the step drains and restarts. Talos upgrades
// Kubernetes with neither, and not by the node.
func takenDown(c *state.Cluster) []*state.Node {
	return slices.DeleteFunc(nodesInStep(c), func(n *state.Node) bool { return n.RunsTalos() && onlyKubernetes(c) })
}

func onlyKubernetes(c *state.Cluster) bool {
	return c.Upgrade.Kubernetes != "" && c.Upgrade.Talos == "" && c.Upgrade.Node == ""
}
