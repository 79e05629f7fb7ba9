package talossource

import (
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

var noKubernetes = talos.Requests{NoKubernetes: true}

func TestEachNodeOnceFromEverySource(t *testing.T) {
	t.Parallel()
	l := newLab(t, withDiscovery)
	l.add(standin.NodeConfig{Name: "w3", Addresses: l.addresses(spareHost, spareHost+1)})
	absent := l.network.Addr(spareHost + 2).String()
	named := func(o *talos.Options) {
		o.Nodes = []string{l.address("w1") + ",w2", l.network.Addr(spareHost + 1).String(), absent}
	}
	for _, requests := range []talos.Requests{l.kubernetes(), noKubernetes, {}} {
		s := l.start(requests, named)
		wantSummary(t, s, absent+":down "+allUp+" w3")
		if w3 := find(s, "w3"); len(w3.Addresses) != 2 || !w3.Named || w3.Hostname != "w3" || w3.ControlPlane || s.Nodes[0].Named {
			t.Errorf("got %+v", w3)
		}
	}
}

func TestOtherAddressesAreTried(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	requests := l.kubernetes()
	requests.Nodes[3].Addresses = []string{l.network.Addr(spareHost).String(), l.address("w1")}
	wantSummary(t, l.start(requests), allUp)
	l.awaitNode("w1", "the address that works", func(n *state.TalosNode) bool { return n.Address == l.address("w1") })
}

func TestAVIPIsNoNodeAndNoAddress(t *testing.T) {
	t.Parallel()
	for name, requests := range map[string]func(*lab) talos.Requests{
		"with Kubernetes": func(l *lab) talos.Requests { return l.kubernetes() },
		"without":         func(*lab) talos.Requests { return noKubernetes },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, func(l *lab, config *standin.Config) {
				config.Discovery, config.VIP = true, l.network.Addr(vipHost)
				config.Endpoint = "https://" + config.VIP.String() + ":6443"
			})
			vip := l.network.Addr(vipHost).String()
			check := func(s *state.Talos) {
				t.Helper()
				for _, n := range s.Nodes {
					if n.Address != l.address(n.Name) || slices.Contains(n.Addresses, vip) {
						t.Errorf("%s is at %s of %v", n.Name, n.Address, n.Addresses)
					}
				}
			}
			s := l.start(requests(l), func(o *talos.Options) { o.Endpoints, o.Nodes = []string{vip}, []string{vip} })
			wantSummary(t, s, allUp)
			check(s)
			if s.ClusterEndpoint != vip+":6443" {
				t.Errorf("got the cluster endpoint %q", s.ClusterEndpoint)
			}

			l.setAPID(standin.APIDDown, "cp1")
			must(t, l.MoveVIP("cp2"))
			check(l.awaitSummary("cp1:down cp2 cp3 w1 w2"))

			must(t, l.MoveVIP(""))
			l.await("a fallback", func(s *state.Talos) bool {
				return len(s.Endpoints) == 3 && summary(s) == "cp1:down cp2 cp3 w1 w2"
			})
			check(l.Snapshot())
		})
	}
}

func TestAReplacementInheritsNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.Node("w1").SetDiagnostics(standin.Diagnostic{ID: "address-overlap"})
	l.Node("w1").LogKubelet(rejection)
	l.Node("w1").SetStaticPod(standin.StaticPod{Pod: newPod("cache")})
	if w1 := find(l.start(l.kubernetes("w1")), "w1"); len(w1.Logs[rejections].Data) == 0 || len(w1.Diagnostics.Data) != 1 {
		t.Fatalf("got %+v", w1)
	}

	_, err := l.ReplaceNode(standin.NodeConfig{Name: "w1", Addresses: l.addresses(workerHosts), Version: "v1.13.2", MemoryBytes: 1 << 30})
	must(t, err)
	l.awaitNode("w1", "the new machine", func(n *state.TalosNode) bool {
		isNew := n.Version.Data.Tag == "v1.13.2"
		if isNew && (len(n.Logs[rejections].Data) > 0 || len(n.Diagnostics.Data) > 0 || n.MemoryBytes.Data > 1<<30) {
			t.Fatalf("the new machine has the old one's data: %+v", n)
		}
		return isNew && n.MemoryBytes.Err() == nil && n.Logs[refusals].Err() == nil
	})
}

func TestAReusedAddressDoesNotKeepTheOldNodeUp(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.start(l.kubernetes())
	must(t, l.RemoveNode("w1"))
	l.add(standin.NodeConfig{Name: "w3", Addresses: l.addresses(workerHosts), Version: "v1.13.2"})

	l.awaitSummary("cp1 cp2 cp3 w1:down w2 w3")
	w1 := l.awaitNode("w1", "to lose its address", func(n *state.TalosNode) bool { return len(n.Addresses) == 0 })
	if w1.Version.Data.Tag == "v1.13.2" || !strings.Contains(w1.Err.Error(), "w3") {
		t.Errorf("got %+v", w1)
	}
	l.Request(l.kubernetes())
	l.awaitSummary("cp1 cp2 cp3 w2 w3")
}

func TestANodeIsForgottenOnlyOnFreshWord(t *testing.T) {
	t.Parallel()
	l := newLab(t, withDiscovery)
	requests := l.kubernetes()
	l.start(requests)

	// Discovery goes on listing it throughout.
	l.setAPID(standin.APIDDown, "w2")
	l.awaitSummary("cp1 cp2 cp3 w1 w2:down")
	l.Request(talos.Requests{})
	l.holds("cp1 cp2 cp3 w1 w2:down")

	// w1 is deleted from Kubernetes too, but still answers.
	requests.Nodes = requests.Nodes[:3]
	l.Request(requests)
	l.awaitSummary("cp1 cp2 cp3 w1")
	l.holds("cp1 cp2 cp3 w1")

	l.setAPID(standin.APIDUp, "w2")
	l.awaitSummary(allUp)
}

func TestWithoutKubernetesDiscoveryDecides(t *testing.T) {
	t.Parallel()
	l := newLab(t, withDiscovery)
	l.start(noKubernetes)
	l.SetDiscovery(false)
	must(t, l.RemoveNode("w2"))
	l.awaitSummary("cp1 cp2 cp3 w1 w2:down")
	l.holds("cp1 cp2 cp3 w1 w2:down")

	l.SetDiscovery(true)
	l.awaitSummary("cp1 cp2 cp3 w1")
}
