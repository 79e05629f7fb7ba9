package talos

import (
	"slices"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestWhichAddressesAreShared(t *testing.T) {
	const own, other = "127.0.0.1", "127.0.0.9"
	both := []string{other, own}
	for name, c := range map[string]struct {
		self            *identity
		hinted          []string
		peers           []string
		clusterEndpoint string
		want            []string
	}{
		"Talos's VIP behind a DNS name": {
			self: &identity{addresses: both, vips: []string{other}}, hinted: both, clusterEndpoint: "api.example.invalid:6443", want: []string{own},
		},
		"kube-vip's, which Kubernetes lists too": {
			self: &identity{addresses: both, kubeletIPs: []string{own}}, hinted: both, clusterEndpoint: other + ":6443", want: []string{own},
		},
		"in the entry of a node never reached": {clusterEndpoint: other + ":6443", want: []string{own}},
		"the endpoint is a kubelet's":          {hinted: []string{other}, clusterEndpoint: other + ":6443", want: both},
		"the endpoint is an etcd member's":     {peers: []string{other}, clusterEndpoint: other + ":6443", want: both},
	} {
		r := newRoster()
		r.members, r.clusterEndpoint = []member{{name: "cp1", Addresses: both}}, c.clusterEndpoint
		r.etcdMembers = []state.EtcdMember{{PeerHosts: c.peers}}
		if c.self != nil {
			r.learn(r.node("cp1"), c.self)
		}
		r.reconcile(Demand{NodesFresh: true, Nodes: []NodeHint{{Name: "cp1", Addresses: c.hinted}}}, &credential{nodes: []string{other}}, false)
		if nodes := r.views(); len(nodes) != 1 || len(r.leads) > 0 || !slices.Equal(nodes[0].Addresses, c.want) {
			t.Errorf("%s: got %+v and %d leads", name, nodes[0], len(r.leads))
		}
	}
}

func TestANewMachineUnderAnOldNameStartsBlank(t *testing.T) {
	r := newRoster()
	at := func(addresses ...string) *state.TalosNode {
		r.reconcile(Demand{NodesFresh: true, Nodes: []NodeHint{{Name: "cp1", ControlPlane: true, Addresses: addresses}}}, &credential{}, false)
		return r.views()[0]
	}
	at("127.0.0.1")
	r.nodes["cp1"].etcd.memberID = 7
	if n := at("127.0.0.1", "127.0.0.2"); n.Etcd.MemberID != 7 {
		t.Errorf("a further address lost the member: %+v", n)
	}
	if n := at("127.0.0.3"); n.Etcd.MemberID != 0 || !slices.Equal(n.Addresses, []string{"127.0.0.3"}) {
		t.Errorf("got %+v", n)
	}
}
