package route

import (
	"slices"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Nothing is dialled, so these addresses are only data.
func TestFindInstances(t *testing.T) {
	now := time.Now()
	nodes := []*state.KubeNode{
		{Name: "kubeadm", ControlPlane: true, Addresses: []string{"127.0.1.2"}},
		{Name: "k3s", ControlPlane: true, Addresses: []string{"127.0.1.3"}},
		{Name: "talos", ControlPlane: true, TalosVersion: "v1.12.6", Addresses: []string{"127.0.1.1", "127.0.2.1"}},
		{Name: "worker", TalosVersion: "v1.12.6", Addresses: []string{"127.0.1.4"}},
	}
	mirrors := []*state.MirrorPod{{Namespace: "kube-system", Node: "kubeadm", StaticPod: "kube-apiserver"}}
	was := func(address, node string, ago time.Duration) *target {
		return &target{Server: client.Server{Address: address}, node: node, listedAt: now.Add(-ago)}
	}
	for name, test := range map[string]struct {
		listed   []string
		previous []*target
		want     []string
	}{
		"dead before start-up":               {want: []string{"kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"}},
		"once, by its advertised address":    {listed: []string{"127.0.2.1"}, want: []string{"talos 127.0.2.1:443", "kubeadm 127.0.1.2:443"}},
		"no guess beside an unknown address": {listed: []string{"127.0.9.9", "a.example.com"}, want: []string{" 127.0.9.9:443"}},
		"remembered with its Node": {
			previous: []*target{was("127.0.1.3:443", "k3s", time.Hour), was("127.0.2.1:443", "talos", time.Hour), was("127.0.1.9:443", "deleted", 0)},
			want:     []string{"k3s 127.0.1.3:443", "talos 127.0.2.1:443", "kubeadm 127.0.1.2:443"},
		},
		"forgotten when its Node went first": {
			previous: []*target{{Server: client.Server{Address: "127.0.1.9:443"}, hadNode: true, listedAt: now}},
			want:     []string{"kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"},
		},
		"forgotten without one": {
			previous: []*target{was("127.0.9.8:443", "", time.Minute), was("127.0.9.9:443", "", 6*time.Minute)},
			want:     []string{" 127.0.9.8:443", "kubeadm 127.0.1.2:443", "talos 127.0.1.1:443"},
		},
	} {
		cluster := Cluster{Nodes: nodes, Mirrors: mirrors, Advertised: test.listed, Port: 443, AdvertisedFresh: true}
		var got []string
		for _, found := range cluster.instances(test.previous, now.Add(-5*time.Minute)) {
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
		if got := EndpointAddress(endpoint); got != want {
			t.Errorf("%q: got %q, want %q", endpoint, got, want)
		}
	}
}

// A provider replaces its servers as a matter of course.
func TestAHostedServerIsForgottenOnceUnlisted(t *testing.T) {
	now := time.Now()
	cluster := Cluster{Nodes: []*state.KubeNode{{Name: "w1"}}, Advertised: []string{"127.0.9.1"}, Port: 443, AdvertisedFresh: true}
	replaced := &target{Server: client.Server{Address: "127.0.9.2:443"}, listedAt: now.Add(-time.Second), everAnswered: true}
	if got := cluster.instances([]*target{replaced}, now.Add(-5*time.Minute)); len(got) != 1 {
		t.Errorf("got %+v", got)
	}
}
