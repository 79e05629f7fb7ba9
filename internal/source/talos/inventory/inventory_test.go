package inventory

import (
	"slices"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestWhichAddressesAreShared(t *testing.T) {
	const own, other = "127.0.0.1", "127.0.0.9"
	both := []string{other, own}
	for name, c := range map[string]struct {
		self            *read.Identity
		hinted          []string
		peers           []string
		clusterEndpoint string
		want            []string
	}{
		"Talos's VIP behind a DNS name": {
			self: &read.Identity{Addresses: both, VIPs: []string{other}}, hinted: both, clusterEndpoint: "api.example.invalid:6443", want: []string{own},
		},
		"kube-vip's, which Kubernetes lists too": {
			self: &read.Identity{Addresses: both, KubeletIPs: []string{own}}, hinted: both, clusterEndpoint: other + ":6443", want: []string{own},
		},
		"in the entry of a node never reached": {clusterEndpoint: other + ":6443", want: []string{own}},
		"the endpoint is a kubelet's":          {hinted: []string{other}, clusterEndpoint: other + ":6443", want: both},
		"the endpoint is an etcd member's":     {peers: []string{other}, clusterEndpoint: other + ":6443", want: both},
	} {
		inv := New()
		inv.members, inv.ClusterEndpoint = []read.Member{{Name: "cp1", Addresses: both}}, c.clusterEndpoint
		inv.EtcdMembers = []state.EtcdMember{{PeerHosts: c.peers}}
		if c.self != nil {
			inv.Learn(inv.Node("cp1"), c.self)
		}
		inv.Reconcile(Sources{NodesFresh: true, Nodes: []KubeNode{{Name: "cp1", Addresses: c.hinted}}, Named: []string{other}})
		if nodes := inv.Views(); len(nodes) != 1 || len(inv.unnamed) > 0 || !slices.Equal(nodes[0].Addresses, c.want) {
			t.Errorf("%s: got %+v and %d unnamed", name, nodes[0], len(inv.unnamed))
		}
	}
}

func TestANewMachineUnderAnOldNameStartsBlank(t *testing.T) {
	inv := New()
	at := func(addresses ...string) *state.TalosNode {
		inv.Reconcile(Sources{NodesFresh: true, Nodes: []KubeNode{{Name: "cp1", ControlPlane: true, Addresses: addresses}}})
		return inv.Views()[0]
	}
	at("127.0.0.1")
	inv.nodes["cp1"].MemberID = 7
	if n := at("127.0.0.1", "127.0.0.2"); n.Etcd.MemberID != 7 {
		t.Errorf("a further address lost the member: %+v", n)
	}
	if n := at("127.0.0.3"); n.Etcd.MemberID != 0 || !slices.Equal(n.Addresses, []string{"127.0.0.3"}) {
		t.Errorf("got %+v", n)
	}
}

func TestSilenceElsewhereDoesNotOutlastAnAnswer(t *testing.T) {
	inv, sources := New(), Sources{NodesFresh: true, Nodes: []KubeNode{{Name: "cp1", Addresses: []string{"127.0.0.1"}}}}
	inv.Reconcile(sources)
	n := inv.Node("cp1")
	n.Changes = Changes{}
	n.Edit(func(v *state.TalosNode) { v.Liveness = state.Down })
	inv.Meet(&read.Identity{Nodename: read.Nodename{Name: "cp1"}, Addresses: []string{"127.0.0.2"}})
	inv.Reconcile(sources)
	if n.View.Liveness != state.Unchecked || !n.Changes.Addressed || !slices.Contains(n.Candidates, "127.0.0.2") {
		t.Errorf("got %+v, with %+v", n.View, n)
	}
}
