package talos

// Demand is what the rest of the exporter knows and needs, which steers polling.
type Demand struct {
	// Nodes are the Talos nodes that Kubernetes has. A node may be forgotten
	// only while NodesFresh is set, or if NoKubernetes is.
	Nodes        []NodeHint
	NodesFresh   bool
	NoKubernetes bool
	// KubeletLogs names the nodes where something needs a cause. Their kubelet
	// logs and static pods are read at once, and then every interval.
	KubeletLogs map[string]bool
}

// NodeHint is a node as Kubernetes has it.
type NodeHint struct {
	Name         string
	Addresses    []string
	ControlPlane bool
	// State changes whenever the node or its mirror pods do, which calls for a
	// full read at once.
	State uint64
}
