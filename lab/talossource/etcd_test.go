package talossource

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func withEtcd(o *talos.Options) { o.Inputs = state.TalosInputs }

func TestEtcd(t *testing.T) {
	const quota = 16 << 20
	plane, err := controlplane.Start(t.Context(), controlplane.Options{EtcdMembers: 3, EtcdQuota: quota})
	must(t, err)
	t.Cleanup(func() { must(t, plane.Close()) })
	plane.APIServer.Process().Kill()
	members := plane.Etcd.Members()

	l := emptyLab(t, nil)
	for i, m := range members {
		l.add(standin.NodeConfig{
			Name: m.Name, ControlPlane: true, Addresses: []netip.Addr{m.Address}, Version: []string{"v1.12.6", "v1.13.2", "v1.12.6"}[i],
			Etcd: standin.Etcd{ClientURL: m.ClientURL(), QuotaBytes: []int64{quota, quota, 0}[i]},
		})
	}
	l.writeTalosconfig(standin.Credential{Endpoints: []string{l.address("cp1")}})

	t.Log("With no Kubernetes and no discovery, one endpoint leads to all three.")
	s := l.start(talos.Requests{}, withEtcd)
	wantSummary(t, s, "cp1 cp2 cp3")
	for i, n := range s.Nodes {
		etcd := n.Etcd
		must(t, errors.Join(etcd.Status.Err(), etcd.Members.Err(), etcd.Alarms.Err()))
		if etcd.MemberID != members[i].ID() || etcd.Status.Data.Leader == 0 || len(etcd.Members.Data) != 3 ||
			etcd.QuotaBytes != []int64{quota, quota, 2 << 30}[i] {
			t.Errorf("%s has %+v", n.Name, etcd)
		}
	}
	l.awaitNode("cp1", "an earlier index", func(n *state.TalosNode) bool { return n.Etcd.Status.Data.PreviousRaftIndex > 0 })

	must(t, plane.Etcd.Fill(t.Context()))
	l.awaitNode("cp1", "the alarm", func(n *state.TalosNode) bool {
		return slices.ContainsFunc(n.Etcd.Alarms.Data, func(a state.EtcdAlarm) bool { return a.Name == "NOSPACE" })
	})
	must(t, plane.Etcd.Reclaim(t.Context()))

	t.Log("A source that starts while a member is down still knows whose it is.")
	members[2].Kill()
	l.awaitNode("cp3", "etcd to be unhealthy", func(n *state.TalosNode) bool {
		return slices.ContainsFunc(n.Services.Data, func(s state.Service) bool { return s.Unhealthy })
	})
	l.start(l.kubernetes(), withEtcd)
	l.awaitNode("cp3", "its member", func(n *state.TalosNode) bool {
		return n.Etcd.Status.Err() != nil && n.Etcd.MemberID == members[2].ID()
	})

	t.Log("A replacement that has not joined is not the member left behind.")
	_, err = l.ReplaceNode(standin.NodeConfig{Name: "cp3", ControlPlane: true, Addresses: []netip.Addr{members[2].Address}})
	must(t, err)
	l.awaitNode("cp3", "no member", func(n *state.TalosNode) bool {
		return errors.Is(n.Etcd.Status.Err(), state.ErrEtcdUnable) && n.Etcd.MemberID == 0
	})

	t.Log("Nor is a leftover member a node.")
	must(t, l.RemoveNode("cp3"))
	wantSummary(t, l.start(talos.Requests{}, withEtcd), "cp1 cp2")

	t.Log("Without a leader, etcd is asked for its status alone.")
	members[1].Kill()
	cp1 := l.awaitNode("cp1", "no leader", func(n *state.TalosNode) bool { return n.Etcd.Status.Err() == nil && n.Etcd.Status.Data.Leader == 0 })
	if !errors.Is(cp1.Etcd.Members.Err(), state.ErrEtcdUnable) || len(cp1.Etcd.Members.Data) != 3 {
		t.Errorf("got %+v", cp1.Etcd)
	}
	l.holds("cp1 cp2")
	l.ResetTraffic()
	l.holds("cp1 cp2")
	if calls := l.Traffic().Count(standin.Call{Method: "EtcdAlarmList"}) + l.Traffic().Count(standin.Call{Method: "EtcdMemberList"}); calls > 0 {
		t.Errorf("%d calls that need a leader", calls)
	}
}

func TestServicesStayFreshWhileEtcdHangs(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.Node("cp3").SetService("etcd", standin.Service{State: standin.StatePreparing})
	const long = 5 * time.Second
	s := l.start(l.kubernetes(), withEtcd, func(o *talos.Options) { o.Timeout = long })
	wantSummary(t, s, allUp)
	if hung, waiting := find(s, "cp1").Etcd.Status.Err(), find(s, "cp3").Etcd.Status.Err(); hung == nil || !errors.Is(waiting, state.ErrEtcdUnable) {
		t.Errorf("got %v and %v", hung, waiting)
	}
	traffic := l.Traffic()
	if polls := traffic.Count(standin.Call{Node: "cp1", Method: "ServiceList"}); polls < 4 {
		t.Errorf("only %d polls while etcd hung for %s", polls, long)
	}
	if calls := traffic.Count(standin.Call{Node: "cp3", Method: "EtcdStatus"}); calls > 0 {
		t.Errorf("%d calls to an etcd that is not running", calls)
	}
}

func TestAFrozenNodeIsNotASilentEtcd(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.writeTalosconfig(standin.Credential{Endpoints: []string{l.address("cp1")}})
	s := l.start(l.kubernetes(), withEtcd, func(o *talos.Options) { o.Timeout = 6 * time.Second })
	if err := find(s, "cp2").Etcd.Status.Err(); err == nil || errors.Is(err, state.ErrNotRead) {
		t.Errorf("etcd hangs on a node that answers, and its status is: %v", err)
	}

	l.ResetTraffic()
	l.await("a call to etcd", func(*state.Talos) bool {
		return l.Traffic().Count(standin.Call{Node: "cp2", Method: "EtcdStatus"}) > 0
	})
	l.setAPID(standin.APIDFrozen, "cp2")
	l.awaitNode("cp2", "the silence to be laid to the node", func(n *state.TalosNode) bool {
		return errors.Is(n.Etcd.Status.Err(), state.ErrNotRead) && strings.Contains(n.Etcd.Status.Err().Error(), "the node itself")
	})
}
