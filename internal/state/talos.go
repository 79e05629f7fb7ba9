package state

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// The inputs of Talos. Version and identity are always read, and so are
// services, since that call is what proves liveness.
const (
	Services Input = "services"
	// Machines is the machine's status, time, diagnostics, memory and disk.
	Machines    Input = "machines"
	EtcdMembers Input = "etcd"
	StaticPods  Input = "static_pods"
	// Manifests is TalosNode.Bootstrap.
	Manifests      Input = "manifests"
	ControllerLogs Input = "controller_logs"
	KernelLog      Input = "kernel_log"
	Volumes        Input = "volumes"
	Networks       Input = "networks"
)

// Talos is everything known about Talos at one moment. Times are on the
// clock of the node that reported them, unless they say otherwise.
type Talos struct {
	// Freshness says why no node can be looked at: there is no usable
	// talosconfig, the credential is refused, or no endpoint answers.
	Freshness
	// CredentialExpiry and CredentialIssued bound the client certificate's
	// life, and are zero if there is none.
	CredentialIssued, CredentialExpiry time.Time
	Endpoints                          []Endpoint
	// Nodes are sorted by name. They are kept while Talos cannot be read.
	Nodes []*TalosNode
	// ClusterName is what Talos calls the cluster, if known. Context is that of the talosconfig.
	ClusterName, Context string
	// ClusterEndpoint is the Kubernetes endpoint as host:port, if known.
	ClusterEndpoint string
	// ThroughOmni is set when the context is one of Omni's.
	ThroughOmni bool
}

// InSideroLink reports a host:port in the tunnel between Omni and its machines, to
// which only they have a route.
func InSideroLink(endpoint string) bool {
	address, err := netip.ParseAddrPort(endpoint)
	return err == nil && sideroLink.Contains(address.Addr())
}

var sideroLink = netip.MustParsePrefix("fdae:41e4:649b:9303::/64")

// ForWantOfAKernel reports a failure that lasts for ever, and does no harm, on a node
// that is a container. On a machine, the same controllers fail over real mistakes.
func (n *TalosNode) ForWantOfAKernel(f ControllerFailure) bool {
	only, listed := containerErrors[f.Controller]
	return listed && (n.Version.Data.Container || strings.Contains(f.Message, only))
}

// containerErrors tell a container even before its platform has been read.
var containerErrors = map[string]string{
	"runtime.KernelParamSpecController": "read-only file system",
	"runtime.KmsgLogDeliveryController": "/dev/kmsg",
}

// ErrStoppedAnswering is why a node is Down whose part of a support bundle stops
// short. What Kubernetes says of it is from before.
var ErrStoppedAnswering = errors.New("it stopped answering while the bundle was being taken")

// Endpoint is an apid that the exporter dials. A control plane that stands in
// for endpoints that have failed is listed only while it answers.
type Endpoint struct {
	Address string
	// Err is nil while it answers, and ErrNotRead until it has been tried.
	Err error
}

// Liveness is whether a node's apid answers.
type Liveness int

// The states of liveness.
const (
	// Unchecked means that the exporter could not ask, and TalosNode.Err says why.
	Unchecked Liveness = iota
	Up
	// Down means that an endpoint that works got no answer from the node, or none
	// but a BadCertificate.
	Down
)

// BadCertificate is why TLS failed with a machine, which is therefore running.
type BadCertificate string

func (b BadCertificate) Error() string { return string(b) }

// The ways in which a certificate can be bad.
const (
	ErrCertificateTime      BadCertificate = "a certificate is not valid at this time"
	ErrCertificateAddress   BadCertificate = "its certificate is for other addresses"
	ErrCertificateAuthority BadCertificate = "its certificate is not from this cluster's CA"
)

// TalosNode is one machine, whatever its addresses. Unless it is Up, the rest is
// only what was last known.
type TalosNode struct {
	// Name is the Kubernetes node name where known, else the address.
	Name string
	// Named is false while Name is only an address.
	Named bool
	// Address is the one that it is called at, and Addresses all that it has.
	// Neither is ever a shared VIP.
	Address   string
	Addresses []string
	// Held are the addresses that the machine itself says that it has, once it has been asked.
	Held         []string
	Hostname     string
	ControlPlane bool
	// SkipsRegistration is set on a node that is not meant to join Kubernetes.
	SkipsRegistration bool

	Liveness Liveness
	Err      error
	// DownSince and PolledAt are on the local clock.
	DownSince, PolledAt time.Time

	// Read every interval.
	Services View[[]Service] `input:"services"`
	Machine  View[Machine]   `input:"machines"`
	Etcd     Etcd            `input:"etcd"` // control planes only

	// Read every slow interval, and at once when the node's state changes.
	Version     View[Version]
	TimeSynced  View[bool]                `input:"machines"` // also true where sync is disabled
	Diagnostics View[[]Diagnostic]        `input:"machines"`
	MemoryBytes View[uint64]              `input:"machines"`
	Disk        View[Disk]                `input:"machines"`
	StaticPods  View[[]StaticPod]         `input:"static_pods"`
	Bootstrap   View[*Bootstrap]          `input:"manifests"` // control planes only
	Controllers View[[]ControllerFailure] `input:"controller_logs"`

	// Read every few intervals in a small cluster, and by turns in a large one.
	Storage       View[Storage]        `input:"volumes"`
	Filesystems   View[[]Filesystem]   `input:"volumes"`
	Network       View[Network]        `input:"networks"`
	KubeSpan      View[[]KubeSpanPeer] `input:"networks"`
	KubePrismDown View[bool]           `input:"networks"`
	// ClockOffset is what is left of the offset that its time server last gave.
	ClockOffset View[time.Duration] `input:"networks"`
	// Kernel is what the kernel has logged of faults since boot, however long ago.
	Kernel View[[]cause.Line] `input:"kernel_log"`
	// Logs has a key for each log that is requested now.
	Logs Logs
}

// OnlyAwaitsServices reports a boot that has got as far as a healthy kubelet. An
// extension that never starts can keep every node of a cluster there.
func (n *TalosNode) OnlyAwaitsServices() bool {
	return n.Machine.Data.Stage == "booting" && slices.ContainsFunc(n.Services.Current(), func(s Service) bool { return s.ID == KubeletService && s.Healthy })
}
