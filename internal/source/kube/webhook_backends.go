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
	slices          store.Table[readySlice]
	feeds           []*store.Feed
	stop            context.CancelFunc
}

type backendService struct {
	external bool
	// ports holds the name of each TCP port.
	ports map[int32]string
}

// A readySlice is an EndpointSlice that has a ready endpoint.
type readySlice struct {
	ports     []string
	endpoints []state.ServiceEndpoint
}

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

func (bs *backends) judge(hook *state.Webhook) (state.Backend, []state.ServiceEndpoint) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	i := slices.IndexFunc(bs.all, func(b *backend) bool { return b.serves(hook) })
	if i < 0 || bs.all[i].service.Revision() == 0 || bs.all[i].slices.Revision() == 0 {
		return state.BackendUnread, nil
	}
	b := bs.all[i]
	found := b.service.Rows()
	if len(found) == 0 {
		return state.ServiceMissing, nil
	}
	name, exists := found[0].ports[hook.ServicePort]
	switch {
	case found[0].external:
		return state.BackendOpaque, nil
	case !exists:
		return state.PortMissing, nil
	}
	var ready []state.ServiceEndpoint
	for _, slice := range b.slices.Rows() {
		if slices.Contains(slice.ports, name) {
			ready = append(ready, slice.endpoints...)
		}
	}
	if len(ready) == 0 {
		return state.NoReadyEndpoint, nil
	}
	return state.BackendReady, ready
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

func slimSlice(slice *discoveryv1.EndpointSlice) *readySlice {
	slim := &readySlice{}
	for _, endpoint := range slice.Endpoints {
		if !ptr.Deref(endpoint.Conditions.Ready, true) {
			continue
		}
		ready := state.ServiceEndpoint{Node: ptr.Deref(endpoint.NodeName, "")}
		if target := endpoint.TargetRef; target != nil && target.Kind == "Pod" {
			ready.Pod = cmp.Or(target.Namespace, slice.Namespace) + "/" + target.Name
		}
		if len(endpoint.Addresses) > 0 {
			ready.Address = endpoint.Addresses[0]
		}
		slim.endpoints = append(slim.endpoints, ready)
	}
	if len(slim.endpoints) == 0 {
		return nil
	}
	for _, port := range slice.Ports {
		slim.ports = append(slim.ports, ptr.Deref(port.Name, ""))
	}
	return slim
}
