package state

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// The inputs that only preflight reads.
const (
	Budgets Input = "disruption_budgets"
	Pods    Input = "pods"
)

// Upgrade is the step that preflight is asked about. Any of it may be empty.
type Upgrade struct {
	Node       string `json:"node"`
	Talos      string `json:"to_talos"`
	Kubernetes string `json:"to_kubernetes"`
}

// Budget is a PodDisruptionBudget, with only the metadata that names it and its owner.
type Budget = policyv1.PodDisruptionBudget

// Pod is a pod that runs on a node, or is about to, and is no mirror.
type Pod struct {
	Namespace, Name, Node, Address string
	Labels                         map[string]string
	// Controller is the kind of what would replace it, or empty.
	Controller     string
	Pending, Ready bool
	// Placement holds only its node selector, node affinity and tolerations.
	Placement *corev1.PodSpec
}

// ServiceEndpoint is a ready endpoint of a Service. Its node and pod are optional.
type ServiceEndpoint struct {
	Node, Pod, Address string
}

// DeprecatedAPI is one that a client has called since the API server started.
type DeprecatedAPI struct {
	Group, Version, Resource string
	// RemovedIn is the minor version of Kubernetes that no longer serves it.
	RemovedIn int
}
