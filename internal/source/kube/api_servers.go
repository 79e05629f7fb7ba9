package kube

import (
	"cmp"
	"context"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var endpointSlices = client.NewResource[discoveryv1.EndpointSlice](discoveryv1.GroupName, "endpointslices")

// Locations are what Talos knows of the way to Kubernetes.
type Locations struct {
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

// SetLocations replaces what was last set.
func (s *Source) SetLocations(locations Locations) { s.locations.Store(&locations) }

// readAPIServers adds what tells each server's node, and the cluster's endpoint.
func readAPIServers(in *input) {
	in.need(state.Nodes)
	in.need(state.MirrorPods)
	in.need(state.Kubeadm)
}

// readRoute is part of every Source, which needs the servers to fail over to.
func readRoute(in *input) {
	in.watch(client.Query{Resource: endpointSlices, Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, store.Into(&in.advertised, slimAPIEndpoints))
	in.advertisedFeed = in.feeds[0]
	in.rules = append(in.rules, urlRule("/readyz"), urlRule("/version"))
	in.run = func(ctx context.Context) {
		for route.Sleep(ctx, in.router.Tick()) {
			in.locateServers()
		}
	}
	in.fill = func(k *state.Kubernetes) {
		k.APIServers = in.router.Probes()
		k.APIServers.Data.EndpointGiven = k.APIServers.Data.Endpoint != nil && in.options.ClusterEndpoint != ""
	}
}

// apiEndpoints are the advertised addresses of the running API servers.
type apiEndpoints struct {
	hosts []string
	port  int
}

func slimAPIEndpoints(slice *discoveryv1.EndpointSlice) *apiEndpoints {
	endpoints := &apiEndpoints{}
	if len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
		endpoints.port = int(*slice.Ports[0].Port)
	}
	for _, endpoint := range slice.Endpoints {
		if len(endpoint.Addresses) > 0 {
			endpoints.hosts = append(endpoints.hosts, endpoint.Addresses[0])
		}
	}
	return endpoints
}

// locateServers tells the router what is known of them, and reports whether it has probed them all.
func (s *Source) locateServers() bool {
	// Until each has been read, an instance could not be told from its node.
	settled := !slices.ContainsFunc(s.inputs, func(in *input) bool {
		return slices.Contains([]state.Input{state.APIServers, state.Nodes, state.MirrorPods, state.Kubeadm}, in.name) && !store.Settled(in.feeds...)
	})
	locations, endpoint := s.locations.Load(), ""
	if slices.Contains(s.options.Inputs, state.APIServers) {
		endpoint = cmp.Or(s.options.ClusterEndpoint, locations.ClusterEndpoint)
		for _, kubeadm := range s.kubeadm.Rows() {
			endpoint = cmp.Or(endpoint, kubeadm.ControlPlaneEndpoint)
		}
	}
	if endpoint = route.EndpointAddress(endpoint); !settled {
		return s.router.Learn(endpoint, nil)
	}
	cluster := &route.Cluster{AdvertisedFresh: store.Freshness(s.advertisedFeed).Fresh(), Nodes: s.nodes.Rows(), Mirrors: s.mirrorPods.Rows()}
	for _, endpoints := range s.advertised.Rows() {
		cluster.Advertised, cluster.Port = endpoints.hosts, endpoints.port
	}
	for _, machine := range locations.ControlPlanes {
		cluster.Machines = append(cluster.Machines, &state.KubeNode{Name: machine.Name, Addresses: []string{machine.Address}})
	}
	return s.router.Learn(endpoint, cluster)
}
