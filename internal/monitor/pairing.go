package monitor

import (
	"errors"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var errTwoClusters = errors.New("the talosconfig and the kubeconfig are for different clusters: no machine that answers through Talos has the address of a Kubernetes Node; " +
	"match them with --talos.context or --kube.context, or leave one out with --no-talos or --no-kubernetes")

// describeTwoClusters catches the contexts of kubectl and talosctl having drifted
// apart. Joined, each cluster's nodes would read as faults of the other.
func describeTwoClusters(kubeViews *state.Kubernetes, talosViews *state.Talos) bool {
	if kubeViews == nil || talosViews == nil || kubeViews.Nodes.Err() != nil || talosViews.Err() != nil {
		return false
	}
	// Names prove nothing: any two clusters may both have a cp1.
	known := make(map[string]bool, len(kubeViews.Nodes.Data))
	for _, node := range kubeViews.Nodes.Data {
		for _, address := range node.Addresses {
			known[address] = true
		}
	}
	strangeControlPlane := false
	for _, n := range talosViews.Nodes {
		if n.Liveness != state.Up {
			continue
		}
		if len(n.Held) == 0 || slices.ContainsFunc(n.Held, func(address string) bool { return known[address] }) {
			return false
		}
		strangeControlPlane = strangeControlPlane || n.ControlPlane && !n.SkipsRegistration
	}
	return strangeControlPlane && len(known) > 0
}

// setAside leaves Talos blind, with the reason.
func setAside(views *state.Talos) *state.Talos {
	aside := &state.Talos{Freshness: views.Freshness, CredentialIssued: views.CredentialIssued, CredentialExpiry: views.CredentialExpiry}
	aside.SetErr(errTwoClusters)
	return aside
}
