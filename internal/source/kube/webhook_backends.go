package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxBackends bounds the watches. Further Services stay BackendUnread.
const maxBackends = 200

var services = client.NewResource[corev1.Service]("", "services")

// backends watches each Service that a webhook names, and no other.
type backends struct {
	mu sync.Mutex
	// all are in order of age, which keeps the view's error from changing between snapshots.
	all []*backend
}

// A backend is the watches on one Service.
type backend struct {
	namespace, name string
	service         store.Table[backendService]
	slices          store.Table[readyPorts]
	feeds           []*store.Feed
	stop            context.CancelFunc
}

type backendService struct {
	external bool
	// ports holds the name of each TCP port.
	ports map[int32]string
}

// readyPorts are the port names of an EndpointSlice that has a ready endpoint.
type readyPorts []string

func (b *backend) serves(hook *state.Webhook) bool {
	return b.namespace == hook.ServiceNamespace && b.name == hook.ServiceName
}

func (bs *backends) follow(in *input, configurations *store.Table[[]state.Webhook]) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	hooks := slices.DeleteFunc(webhooksIn(configurations), func(hook *state.Webhook) bool { return hook.Backend != state.BackendUnread })
	bs.all = slices.DeleteFunc(bs.all, func(b *backend) bool {
		unused := !slices.ContainsFunc(hooks, b.serves)
		if unused {
			b.stop()
		}
		return unused
	})
	for _, hook := range hooks {
		if len(bs.all) < maxBackends && !slices.ContainsFunc(bs.all, func(b *backend) bool { return b.serves(hook) }) {
			bs.all = append(bs.all, watchBackend(in, hook.ServiceNamespace, hook.ServiceName))
		}
	}
}

func watchBackend(in *input, namespace, name string) *backend {
	ctx, stop := context.WithCancel(in.running)
	b := &backend{namespace: namespace, name: name, stop: stop}
	b.feeds = []*store.Feed{
		store.NewFeed(in.router, in.name, client.Query{Resource: services, Namespace: namespace, Name: name}, store.Into(&b.service, slimService)),
		store.NewFeed(in.router, in.name, client.Query{Resource: endpointSlices, Namespace: namespace, Labels: discoveryv1.LabelServiceName + "=" + name},
			store.Into(&b.slices, slimSlice)),
	}
	for _, feed := range b.feeds {
		in.workers.Go(func() { feed.Run(ctx) })
	}
	return b
}

func (bs *backends) feeds() (all []*store.Feed) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	for _, b := range bs.all {
		all = append(all, b.feeds...)
	}
	return all
}

func (bs *backends) judge(hook *state.Webhook) state.Backend {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	i := slices.IndexFunc(bs.all, func(b *backend) bool { return b.serves(hook) })
	if i < 0 || bs.all[i].service.Revision() == 0 || bs.all[i].slices.Revision() == 0 {
		return state.BackendUnread
	}
	b := bs.all[i]
	found := b.service.Rows()
	if len(found) == 0 {
		return state.ServiceMissing
	}
	name, exists := found[0].ports[hook.ServicePort]
	switch {
	case found[0].external:
		return state.BackendOpaque
	case !exists:
		return state.PortMissing
	case slices.ContainsFunc(b.slices.Rows(), func(ports *readyPorts) bool { return slices.Contains(*ports, name) }):
		return state.BackendReady
	}
	return state.NoReadyEndpoint
}

func slimService(service *corev1.Service) *backendService {
	slim := &backendService{external: service.Spec.Type == corev1.ServiceTypeExternalName, ports: map[int32]string{}}
	for _, port := range service.Spec.Ports {
		if cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			slim.ports[port.Port] = port.Name
		}
	}
	return slim
}

func slimSlice(slice *discoveryv1.EndpointSlice) *readyPorts {
	if !slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }) {
		return nil
	}
	var names readyPorts
	for _, port := range slice.Ports {
		names = append(names, ptr.Deref(port.Name, ""))
	}
	return &names
}
