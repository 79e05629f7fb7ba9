package state

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// Containers is what the runtime shows of a static pod.
type Containers int

// The states of a static pod's containers.
const (
	// ContainersUnread means that they could not be listed, or that Status
	// made it needless.
	ContainersUnread Containers = iota
	// NoSandbox means that the runtime has never heard of the pod.
	NoSandbox
	ContainersStopped
	ContainersRunning
)

// StaticPod is a static pod that Talos wants to run.
type StaticPod struct {
	// Name is without the node suffix.
	Namespace, Name string
	// Updated is when Talos last changed it.
	Updated time.Time
	// Pod is as admission.Slim leaves it, with the talos.dev annotations too.
	Pod *corev1.Pod
	// Status is nil on workers, and whenever Talos cannot ask the kubelet.
	Status     *PodHealth
	Containers Containers
}

// Bootstrap is what a control-plane node applies to Kubernetes.
type Bootstrap struct {
	Manifests []Manifest
	// PodSecurity is the API server's configuration, if it has one.
	PodSecurity *admission.PodSecurityDefaults
	// NoCNI is set when Talos 1.13 or later is told to install none.
	NoCNI bool
}

// Manifest keeps only a manifest's RBAC objects and ServiceAccounts: the rest
// may hold secrets.
type Manifest struct {
	// ID is safe to show. A URL in it is cut down to its host and file name.
	ID string
	// Extra is set on inline and extra manifests, which the user wrote.
	Extra   bool
	Applied bool
	Created time.Time
	Objects []*RBACObject
	// Contents has the kind and name of each object of an Extra one.
	Contents []ObjectName
}

// ObjectName is what an error says of an object.
type ObjectName struct{ Kind, Name string }

// SlimStaticPod keeps what admission looks at, images, NoElection, and the
// annotations by which Talos tells one version of a static pod from the next.
func SlimStaticPod(pod *corev1.Pod) *corev1.Pod {
	slim := admission.Slim(pod)
	for i := range pod.Spec.Containers {
		container, kept := &pod.Spec.Containers[i], &slim.Spec.Containers[i]
		kept.Image = redact.Name(container.Image)
		if slices.Contains(container.Command, NoElection) || slices.Contains(container.Args, NoElection) {
			kept.Args = []string{NoElection}
		}
	}
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, "talos.dev/") {
			metav1.SetMetaDataAnnotation(&slim.ObjectMeta, key, redact.Name(value))
		}
	}
	return slim
}
