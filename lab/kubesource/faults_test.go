package kubesource

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
)

func (s *source) awaitBlindNodes(reason string) *state.Kubernetes {
	s.t.Helper()
	return s.await("Nodes are blind because of "+reason, func(snapshot *state.Kubernetes) bool {
		return snapshot.Nodes.Err() != nil && strings.Contains(snapshot.Nodes.Err().Error(), reason)
	})
}

func (s *source) awaitNewNode(name string) {
	s.t.Helper()
	addNode(s.t, name)
	s.await("a new Node shows", func(snapshot *state.Kubernetes) bool {
		return snapshot.Nodes.Err() == nil && nodeNamed(snapshot, name) != nil
	})
}

func TestFrozenServer(t *testing.T) {
	addNode(t, "before")
	options := quick(state.Nodes, state.APIServers)
	options.Timeout = time.Second
	s := start(t, cp.APIServer.URL(), options)
	s.awaitFresh()

	check(t, cp.APIServer.Process().Freeze())
	defer func() { check(t, cp.APIServer.Process().Thaw()) }()
	snapshot := s.awaitBlindNodes("no answer within 1s")
	if nodeNamed(snapshot, "before") == nil {
		t.Error("the last known Nodes were dropped")
	}
	if probes := snapshot.APIServers; probes.Err() != nil || probes.Data.Configured.Err == nil || !probes.Data.Configured.EverAnswered {
		t.Errorf("a dead server is a result, not blindness: got %+v", probes)
	}
	check(t, cp.APIServer.Process().Thaw())
	s.awaitNewNode("after")
}

func TestServerWithoutEtcd(t *testing.T) {
	s := start(t, cp.APIServer.URL(), quick(state.Nodes, state.APIServers))
	etcd := cp.Etcd.Members()[0].Process()
	check(t, etcd.Freeze())
	defer func() { check(t, etcd.Thaw()) }()
	s.awaitBlindNodes("cannot read from etcd")
	s.await("the failing check is named", func(snapshot *state.Kubernetes) bool {
		return slices.Contains(snapshot.APIServers.Data.Configured.FailingChecks, "etcd")
	})
	check(t, etcd.Thaw())
	check(t, cp.APIServer.WaitReady(t.Context()))
	s.awaitNewNode("after")
}

func TestRestartAfterCompaction(t *testing.T) {
	addNode(t, "kept")
	s := start(t, cp.APIServer.URL(), quick(state.KubeInputs...))
	cp.APIServer.Process().Kill()
	s.awaitBlindNodes("connection refused")
	check(t, cp.Etcd.Compact(t.Context()))
	check(t, cp.APIServer.Start(t.Context()))
	s.await("every view is fresh", func(snapshot *state.Kubernetes) bool {
		if nodeNamed(snapshot, "kept") == nil {
			t.Fatal("a Node vanished during the relist")
		}
		return s.blind(snapshot) == nil
	})
	s.awaitNewNode("after")
	if s.counted("relists_total", "nodes") == 0 {
		t.Error("the relist was not counted")
	}
}

func TestFailover(t *testing.T) {
	forward := func(host byte) *loopback.Forwarder {
		forwarder := &loopback.Forwarder{From: cp.Network.AddrPort(host, controlplane.APIServerPort), To: cp.APIServer.Address}
		check(t, forwarder.Start())
		t.Cleanup(forwarder.Stop)
		return forwarder
	}
	vip, alive, dead := forward(100), forward(101), cp.Network.Addr(102)
	addNode(t, "alive", alive.From.Addr())
	addNode(t, "dead", dead)
	advertise(t, controlplane.APIServerPort, alive.From.Addr())
	s := start(t, "https://"+vip.From.String(), quick(state.Nodes, state.APIServers))

	instances := s.Snapshot().APIServers.Data.Instances
	if len(instances) != 2 || instances[0].Node != "alive" || !instances[0].Ready || instances[0].CertificateExpiry.IsZero() ||
		instances[1].Node != "dead" || instances[1].Err == nil || instances[1].EverAnswered {
		t.Fatalf("want one ready instance and one that was dead before start-up, got %+v", instances)
	}
	s.SetLocations(kube.Locations{ClusterEndpoint: vip.From.String()})
	check(t, s.Settled(t.Context()))
	if endpoint := s.Snapshot().APIServers.Data.Endpoint; endpoint == nil || !endpoint.Ready {
		t.Fatalf("want a ready endpoint, got %+v", endpoint)
	}

	vip.Stop()
	s.awaitNewNode("seen-through-an-instance")
	s.await("the endpoint is down", func(snapshot *state.Kubernetes) bool { return snapshot.APIServers.Data.Endpoint.Err != nil })
	check(t, vip.Start())
	alive.Stop()
	s.awaitNewNode("seen-through-the-vip")

	check(t, cp.Client.CoreV1().Nodes().Delete(t.Context(), "dead", remove))
	s.await("the instance goes with its Node", func(snapshot *state.Kubernetes) bool { return len(snapshot.APIServers.Data.Instances) == 1 })
}

func TestPermissionRevoked(t *testing.T) {
	t.Parallel()
	options := quick(state.Nodes, state.Leases)
	options.ProbeInterval = 50 * time.Millisecond
	s := start(t, cp.APIServer.URL(), options)
	grant(t, kube.Rules([]state.Input{state.Leases}))
	if snapshot := s.awaitBlindNodes("403 Forbidden"); snapshot.Leases.Err() != nil {
		t.Errorf("Leases went blind too: %v", snapshot.Leases.Err())
	}
	grant(t, kube.Rules(options.Inputs))
	s.awaitNewNode("after-restoring")
}
