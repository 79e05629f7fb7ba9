package state

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The inputs of Kubernetes.
const (
	Nodes           Input = "nodes"
	MirrorPods      Input = "mirror_pods"
	StuckPods       Input = "stuck_pods"
	SandboxEvents   Input = "sandbox_events"
	Workloads       Input = "workloads"
	AddonPods       Input = "addon_pods"
	RBAC            Input = "rbac"
	Kubeadm         Input = "kubeadm_config"
	Policies        Input = "admission_policies"
	Webhooks        Input = "webhooks"
	APIServices     Input = "api_services"
	Leases          Input = "leases"
	ServingCSRs     Input = "serving_csrs"
	APIServers      Input = "api_servers"
	APIServerCounts Input = "api_server_metrics"
)

// Kubernetes is everything known about Kubernetes at one moment. Slices are
// sorted by namespace and name. Times are on the cluster's clock, unless they
// say otherwise.
type Kubernetes struct {
	// ClockOffset is the API server's clock minus the local one, or zero
	// while they are within a few seconds of each other.
	ClockOffset time.Duration
	// Minor is the API server's minor version, or 0 until it has answered.
	Minor int
	// CredentialIssued and CredentialExpiry bound the client certificate's life, if there is one.
	CredentialIssued, CredentialExpiry time.Time

	Nodes           View[[]*KubeNode]             `input:"nodes"`
	MirrorPods      View[[]*MirrorPod]            `input:"mirror_pods"`
	StuckPods       View[[]*StuckPod]             `input:"stuck_pods"`
	SandboxEvents   View[[]SandboxFailureCount]   `input:"sandbox_events"`
	Workloads       View[[]*Workload]             `input:"workloads"`
	AddonPods       View[[]*AddonPod]             `input:"addon_pods"`
	RBAC            View[map[RBACKey]*RBACObject] `input:"rbac"`
	Kubeadm         View[*KubeadmConfig]          `input:"kubeadm_config"` // Data is nil unless kubeadm made the cluster.
	Policies        View[AdmissionPolicies]       `input:"admission_policies"`
	Webhooks        View[[]*Webhook]              `input:"webhooks"`
	APIServices     View[[]*APIService]           `input:"api_services"`
	Leases          View[[]*Lease]                `input:"leases"`
	ServingCSRs     View[[]*ServingCSR]           `input:"serving_csrs"`
	APIServers      View[APIServerProbes]         `input:"api_servers"`
	APIServerCounts View[[]*APIServerMetrics]     `input:"api_server_metrics"`

	// Pods are those of the node that preflight is asked about, or of all.
	Pods    View[[]*Pod]    `input:"pods" only:"preflight"`
	Budgets View[[]*Budget] `input:"disruption_budgets" only:"preflight"`

	// PodLogs are those that were asked of Kubernetes, for want of Talos.
	PodLogs Logs
}

// KubeNode is a Kubernetes Node.
type KubeNode struct {
	Name    string
	Created time.Time
	Labels  map[string]string
	Taints  []corev1.Taint
	// Addresses are the internal IPs, then the external ones.
	Addresses    []string
	ControlPlane bool
	// TalosVersion is taken from osImage, such as "v1.12.6", and is empty on
	// any other operating system.
	TalosVersion string
	// TalosEdition is the name before it, such as "Talos Enterprise".
	TalosEdition   string
	KubeletVersion string
	BootID         string
	// SystemUUID is the machine's, in lower case.
	SystemUUID string
	// Virtual is set for a Node that stands for a service, and runs no sandboxes.
	Virtual bool
	// Conditions are those other than Ready that are true.
	Conditions []NodeCondition
	// Ready is the condition's status: Unknown once the kubelet has gone silent.
	Ready        corev1.ConditionStatus
	ReadySince   time.Time
	ReadyMessage string
	Cordoned     bool
	// CordonedSince comes from the object where it tells (the taint, or the
	// managed fields), so that it survives a restart; else from first sight.
	CordonedSince time.Time
}

// NodeCondition is a condition of a Node that is true.
type NodeCondition struct {
	Type            corev1.NodeConditionType
	Reason, Message string
	Since           time.Time
}

// KubeadmConfig is what kubeadm recorded when it last ran.
type KubeadmConfig struct {
	// KubernetesVersion is as written, such as "v1.34.3".
	KubernetesVersion string
	// ControlPlaneEndpoint is a host with an optional port, or empty.
	ControlPlaneEndpoint string
}

// ServingCSR is a kubelet's request for a serving certificate.
type ServingCSR struct {
	Name, Node string
	Created    time.Time
	// Pending means neither approved, denied nor failed.
	Pending bool
	// Refusal says that it was denied or has failed, and why. It is empty otherwise.
	Refusal string
}
