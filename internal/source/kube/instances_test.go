package kube

import (
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func tableOf[T any](rows map[objectKey]*T) *table[T] {
	return &table[T]{feed: &feed{established: true}, rows: rows}
}

// findInstances dials nothing, so these addresses are only data.
func TestFindInstances(t *testing.T) {
	now := time.Now()
	nodes := map[objectKey]*state.KubeNode{
		{name: "talos"}:   {Name: "talos", ControlPlane: true, TalosVersion: "v1.12.6", Addresses: []string{"127.0.1.1", "127.0.2.1"}},
		{name: "kubeadm"}: {Name: "kubeadm", ControlPlane: true, Addresses: []string{"127.0.1.2"}},
		{name: "k3s"}:     {Name: "k3s", ControlPlane: true, Addresses: []string{"127.0.1.3"}},
		{name: "worker"}:  {Name: "worker", TalosVersion: "v1.12.6", Addresses: []string{"127.0.1.4"}},
	}
	mirrors := map[objectKey]*state.MirrorPod{{name: "m"}: {Namespace: "kube-system", Node: "kubeadm", StaticPod: "kube-apiserver"}}
	was := func(address, node string, ago time.Duration) *target {
		return &target{server: server{address: address}, node: node, listedAt: now.Add(-ago)}
	}
	for name, test := range map[string]struct {
		listed   []string
		previous []*target
		want     []string
	}{
		"dead before start-up":            {want: []string{"kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"}},
		"once, by its advertised address": {listed: []string{"127.0.2.1"}, want: []string{"talos 127.0.2.1:443", "kubeadm 127.0.1.2:443"}},
		"no guess beside a stranger":      {listed: []string{"127.0.9.9", "a.example.com"}, want: []string{" 127.0.9.9:443"}},
		"remembered with its Node": {
			previous: []*target{was("127.0.1.3:443", "k3s", time.Hour), was("127.0.2.1:443", "talos", time.Hour), was("127.0.1.9:443", "deleted", 0)},
			want:     []string{"k3s 127.0.1.3:443", "talos 127.0.2.1:443", "kubeadm 127.0.1.2:443"},
		},
		"forgotten when its Node went first": {
			previous: []*target{{server: server{address: "127.0.1.9:443"}, hadNode: true, listedAt: now}},
			want:     []string{"kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"},
		},
		"forgotten without one": {
			previous: []*target{was("127.0.9.8:443", "", time.Minute), was("127.0.9.9:443", "", 6*time.Minute)},
			want:     []string{" 127.0.9.8:443", "kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"},
		},
	} {
		s := &Source{options: Options{}.withDefaults(), nodes: tableOf(nodes), mirrorPods: tableOf(mirrors)}
		s.probes.slice = tableOf(map[objectKey]*apiEndpoints{{}: {hosts: test.listed, port: 443}})
		var got []string
		for _, found := range s.findInstances(test.previous, now) {
			got = append(got, found.node+" "+found.address)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestEndpointAddress(t *testing.T) {
	for endpoint, want := range map[string]string{
		"api.example.com":                 "api.example.com:6443",
		"api.example.com:8443":            "api.example.com:8443",
		"https://user:pw@api.example.com": "api.example.com:443",
		"2001:db8::1":                     "[2001:db8::1]:6443",
		"[2001:db8::1]:7443":              "[2001:db8::1]:7443",
		"not a host":                      "",
		"":                                "",
	} {
		if got := endpointAddress(endpoint); got != want {
			t.Errorf("%q: got %q, want %q", endpoint, got, want)
		}
	}
}

// A provider replaces its servers as a matter of course.
func TestAHostedServerIsForgottenOnceUnlisted(t *testing.T) {
	now := time.Now()
	s := &Source{options: Options{}.withDefaults(), nodes: tableOf(map[objectKey]*state.KubeNode{{name: "w1"}: {Name: "w1"}}), mirrorPods: tableOf(map[objectKey]*state.MirrorPod{})}
	s.probes.slice = tableOf(map[objectKey]*apiEndpoints{{}: {hosts: []string{"127.0.9.1"}, port: 443}})
	s.probes.slice.openedAt = now
	replaced := &target{server: server{address: "127.0.9.2:443"}, listedAt: now.Add(-time.Second), everAnswered: true}
	if got := s.findInstances([]*target{replaced}, now); len(got) != 1 {
		t.Errorf("got %+v", got)
	}
}
