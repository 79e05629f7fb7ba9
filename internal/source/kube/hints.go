package kube

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Hints are what Talos knows of the way to Kubernetes.
type Hints struct {
	// ClusterEndpoint is the VIP or load balancer, as host:port. It yields to
	// Options.ClusterEndpoint, and overrides kubeadm's record.
	ClusterEndpoint string
	// ControlPlanes stand in for the Nodes while none is known, so that a
	// configured server that is dead from the start is not the only way in.
	ControlPlanes []ControlPlane
}

// ControlPlane is a machine that should be running a kube-apiserver.
type ControlPlane struct {
	Name, Address string
}

// Hint replaces the hints.
func (s *Source) Hint(hints Hints) {
	s.locked(func() {
		p := &s.probes
		if p.hints.ClusterEndpoint != hints.ClusterEndpoint || !slices.Equal(p.hints.ControlPlanes, hints.ControlPlanes) {
			p.hints, p.learnedAt = hints, time.Time{}
			s.announce()
		}
	})
}

func (h Hints) nodes() []*state.KubeNode {
	nodes := make([]*state.KubeNode, len(h.ControlPlanes))
	for i, machine := range h.ControlPlanes {
		nodes[i] = &state.KubeNode{Name: machine.Name, Addresses: []string{machine.Address}}
	}
	return nodes
}
