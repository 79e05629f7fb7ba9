package standin

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	talostime "github.com/siderolabs/talos/pkg/machinery/resources/time"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
)

// with gives a new resource its spec.
func with[T typed.DeepCopyable[T], E typed.Extension](r *typed.Resource[T, E], spec T) resource.Resource {
	*r.TypedSpec() = spec
	return r
}

// render returns every resource that the node has now, Members aside.
func (n *Node) render() ([]resource.Resource, error) {
	pods, err := n.staticPodResources()
	resources := slices.Concat(n.identityResources(), n.addressResources(), n.linkResources(), n.runtimeResources(), n.volumeResources(), n.kubernetesResources(), pods)
	if n.ControlPlane() && !n.config.NoKubernetes {
		resources = slices.Concat(resources, n.controlPlaneResources(), n.etcdResources())
	}
	for _, extra := range n.extraResources {
		resources = append(slices.DeleteFunc(resources, func(r resource.Resource) bool { return keyOf(r) == keyOf(extra) }), extra.DeepCopy())
	}
	return resources, err
}

func (n *Node) runtimeResources() []resource.Resource {
	services := n.currentServices()
	resources := []resource.Resource{
		with(runtime.NewMachineStatus(), n.machineStatus(services)),
		with(talostime.NewStatus(), talostime.StatusSpec{Synced: !n.timeUnsynced, SyncDisabled: n.config.Platform == Container}),
		with(runtime.NewVersion(), runtime.VersionSpec{Name: "Talos", Version: n.version.tag}),
	}
	for id, s := range services {
		if s.State == StateRunning {
			resources = append(resources, with(v1alpha1.NewService(id),
				v1alpha1.ServiceSpec{Running: true, Healthy: s.Health == Healthy, Unknown: s.Health == HealthUnknown}))
		}
	}
	for _, diagnostic := range n.diagnostics {
		resources = append(resources, with(runtime.NewDiagnostic(runtime.NamespaceName, diagnostic.ID),
			runtime.DiagnosticSpec{Message: diagnostic.Message, Details: diagnostic.Details}))
	}
	return resources
}

// awaitsBootstrap reports whether this is a control plane whose etcd never worked.
func (n *Node) awaitsBootstrap() bool {
	return n.ControlPlane() && !n.bootstrapped && !n.config.NoKubernetes
}

func (n *Node) machineStatus(services map[string]*service) runtime.MachineStatusSpec {
	spec := runtime.MachineStatusSpec{Stage: runtime.MachineStageRunning}
	if n.stage != nil {
		spec.Stage = *n.stage
	} else if n.awaitsBootstrap() {
		spec.Stage = runtime.MachineStageBooting
	}
	unmet := func(name string, reasons ...string) {
		if len(reasons) > 0 {
			spec.Status.UnmetConditions = append(spec.Status.UnmetConditions, runtime.UnmetCondition{Name: name, Reason: strings.Join(reasons, ", ")})
		}
	}
	if n.timeUnsynced {
		unmet("time", "time is not synced")
	}
	unmet("services", n.serviceProblems(services)...)
	unmet("staticPods", n.staticPodProblems()...)
	if n.awaitsBootstrap() {
		unmet("nodeReady", fmt.Sprintf("node %q status is not available yet", n.Name()))
	} else if n.notReady {
		unmet("nodeReady", fmt.Sprintf("node %q is not ready", n.Name()))
	}
	spec.Status.UnmetConditions = append(spec.Status.UnmetConditions, n.unmet...)
	spec.Status.Ready = len(spec.Status.UnmetConditions) == 0
	return spec
}

// serviceProblems misses a stopped service unless the machine type requires it, as Talos does.
func (n *Node) serviceProblems(services map[string]*service) []string {
	var problems []string
	for _, id := range slices.Sorted(maps.Keys(services)) {
		if s := services[id]; s.State == StateRunning && s.Health == Unhealthy {
			problems = append(problems, id+" not healthy")
		}
	}
	required := []string{"apid", "machined", "kubelet"}
	if n.ControlPlane() {
		required = append(required, "etcd", "trustd")
	}
	for _, id := range required {
		if n.config.NoKubernetes && (id == "kubelet" || id == "etcd") {
			continue
		}
		if s := services[id]; s == nil || s.State != StateRunning {
			problems = append(problems, id+" not running")
		}
	}
	return problems
}

func (n *Node) kubernetesResources() []resource.Resource {
	if n.config.NoKubernetes {
		return nil
	}
	c := n.cluster
	// KubePrism lists the cluster endpoint, a control plane's own API server, then the Members.
	prism := []k8s.KubePrismEndpoint{c.endpoint}
	if n.ControlPlane() {
		prism = append(prism, k8s.KubePrismEndpoint{Host: "localhost", Port: uint32(n.config.APIServerPort)})
	}
	var servers []netip.Addr
	for _, other := range slices.SortedFunc(slices.Values(c.controlPlanes), compareNames) {
		servers = append(servers, other.Address())
		for _, address := range other.addresses() {
			if c.config.Discovery {
				prism = append(prism, k8s.KubePrismEndpoint{Host: address.String(), Port: uint32(other.config.APIServerPort)})
			}
		}
	}
	resources := []resource.Resource{
		with(k8s.NewNodename(k8s.NamespaceName, k8s.NodenameID), k8s.NodenameSpec{Nodename: n.Name(), HostnameVersion: "1"}),
		with(k8s.NewNodeIP(k8s.NamespaceName, k8s.KubeletID), k8s.NodeIPSpec{Addresses: []netip.Addr{n.Address()}}),
		with(k8s.NewKubeletSpec(k8s.NamespaceName, k8s.KubeletID), k8s.KubeletSpecSpec{Image: constants.KubeletImage + ":" + c.config.KubernetesVersion}),
		with(k8s.NewKubePrismEndpoints(k8s.NamespaceName, k8s.KubePrismEndpointsID), k8s.KubePrismEndpointsSpec{Endpoints: prism}),
		with(k8s.NewKubePrismStatuses(k8s.NamespaceName, k8s.KubePrismStatusesID), k8s.KubePrismStatusesSpec{Host: "127.0.0.1:7445", Healthy: !n.awaitsBootstrap()}),
	}
	if n.awaitsBootstrap() {
		return resources
	}
	return append(resources,
		with(k8s.NewEndpoint(k8s.ControlPlaneNamespaceName, k8s.ControlPlaneAPIServerEndpointsID), k8s.EndpointSpec{Addresses: servers}),
		with(k8s.NewNodeStatus(k8s.NamespaceName, n.Name()), k8s.NodeStatusSpec{Nodename: n.Name(), NodeReady: !n.notReady, Unschedulable: n.unschedulable}))
}

func compareNames(a, b *Node) int { return strings.Compare(a.Name(), b.Name()) }
