package state

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// MirrorPod is the API's copy of a static pod.
type MirrorPod struct {
	Namespace, Node string
	// StaticPod is the name without its node suffix, such as "kube-apiserver".
	StaticPod string
	UID       string
	Deleting  bool
	// Pod is as admission.Slim leaves it, with the talos.dev annotations too.
	Pod    *corev1.Pod
	Health PodHealth
	// EtcdQuotaBytes is set for an etcd whose pod shows what its quota is.
	EtcdQuotaBytes int64
}

// NoElection is the one argument that is kept of a static pod, in a container's Args.
const NoElection = "--leader-elect=false"

// Wait is what a stuck pod's own events show it to be waiting for, when it has
// no sandbox failure.
type Wait int

// What a pod's events can show.
const (
	// NothingShown means no telling event since the pod got stuck.
	NothingShown Wait = iota
	// WaitsForSandbox means SandboxChanged, which can crowd out the failures.
	WaitsForSandbox
	WaitsForVolume
	WaitsForImage
	// WaitsForOther is any other explanation that is not the sandbox.
	WaitsForOther
)

// StuckPod is a scheduled pod with no sandbox. Pods that are being deleted, or
// whose status shows a sandbox (an image pull back-off, for one), are left out,
// and so are pods on the host's network unless they have a Failure.
type StuckPod struct {
	Namespace, Name, Node string
	// Since is from the pod's own conditions or start time, or from the pods that
	// it replaced if they failed as it does. It is zero if no kubelet has taken it up yet.
	Since time.Time
	// MayWaitForVolume is set when it mounts something that can keep it waiting:
	// a claim, a CSI or network volume, a typed host path, or a Secret or
	// ConfigMap other than those of the service account.
	MayWaitForVolume bool
	Wait             Wait
	// Owner is zero for a pod that has none, or that was gone before it was read.
	Owner        Owner
	RuntimeClass string
	// Gone is set for one in a series of short-lived pods that has lately ended
	// without a sandbox. It stands for the fault until the next one comes.
	Gone bool
	// Failure is the latest since the pod got stuck, kept after its event has
	// gone. Pods with the same cause on a node may share one.
	Failure *SandboxFailure
}

// Owner is the workload of a pod, in the pod's namespace.
type Owner struct {
	Kind, Name string
}

// SandboxFailure is a classified FailedCreatePodSandBox event.
type SandboxFailure struct {
	Cause   finding.Cause
	Plugin  string
	Message string
}

// SandboxFailureCount is how many failures were seen since start-up.
type SandboxFailureCount struct {
	Node, Plugin string
	Cause        finding.Cause
	Count        uint64
}

// Addon is a cluster add-on that the exporter knows.
type Addon string

// The add-ons. Canal counts as Calico.
const (
	Flannel   Addon = "flannel"
	Cilium    Addon = "cilium"
	Calico    Addon = "calico"
	KubeProxy Addon = "kube-proxy"
	CoreDNS   Addon = "coredns"
	// MetalLB is its speaker, whose pods are not watched.
	MetalLB Addon = "metallb"
)

// Workload is the DaemonSet or Deployment of an add-on.
type Workload struct {
	Addon                 Addon
	Kind, Namespace, Name string
	// Selector is its label selector, as kubectl takes it.
	Selector string
	// ServiceAccount and PodLabels are those of its pods.
	ServiceAccount string
	PodLabels      map[string]string
	// Packaged is set when Helm, Flux or Argo CD installed it.
	Packaged bool
	// HeedsExclusion is set on a MetalLB that does not announce from nodes labelled as excluded.
	HeedsExclusion bool
	// Desired is desiredNumberScheduled, or spec.replicas.
	Desired int
	// Placement holds only the template's node selector, node affinity,
	// tolerations and hostNetwork.
	Placement *corev1.PodSpec
}

// AddonPod is a pod of an add-on.
type AddonPod struct {
	Addon           Addon
	Namespace, Name string
	// Node is empty until the pod is scheduled.
	Node     string
	Deleting bool
	Health   PodHealth
}
