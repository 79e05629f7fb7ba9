package faults

import (
	"slices"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

func TestKubernetesOutages(t *testing.T) {
	t.Parallel()
	l := newLab(t, cluster.TalosShape)
	l.run("killed", killed)
	l.run("frozen", frozen)
	l.run("restarted after a compaction", compacted)
	l.run("etcd has lost quorum", quorumLost)
	l.run("both APIs down at start-up", downAtStart)
}

// apiServerAway is what is true while the API server is gone or starting. No
// leader can renew its lease meanwhile.
var apiServerAway = findings{
	{Problem: "apiserver_down"}, {Problem: "apiserver_not_ready"},
	{Problem: "cluster_endpoint_down"}, {Problem: "lease_not_renewed", Cause: "holder_silent"},
}

// blindToKubernetes insists that what needs Kubernetes is unknown, and that what Talos shows is still there.
func (s subject) blindToKubernetes(besides exporter.Want) {
	s.lab.t.Helper()
	s.awaitAmongTruths(success(0, "mirror_pod", "cni", "rbac", "lease", "webhook", "apiservice", "addon").
		And(stale(state.Nodes, state.MirrorPods, state.RBAC, state.AddonPods, state.Leases)).
		And(exporter.Want{Gauges: gauges{{Name: "apid_up", Sum: float64(len(s.lab.Nodes()))}}}).And(besides))
	s.lacks("mirror_pod_mismatch", "mirror_pod_at_risk", "rbac_object_missing", "cni_agent_ready", "lease_renewed", "node_ready")
}

var noAPIServer = success(1, "apid", "etcd").And(exporter.Want{
	Findings: findings{
		{Problem: "apiserver_down", Severity: finding.Critical, Node: "cp1"},
		{Problem: "apiserver_down", Severity: finding.Critical, Node: "cp2"},
		{Problem: "apiserver_down", Severity: finding.Critical, Node: "cp3"},
	},
	Gauges: gauges{{Name: "apiserver_up", Sum: 0}, {Name: "etcd_member_healthy", Sum: 3}},
})

func killed(l lab) {
	s := l.settled(l.Exporter, apiServerAway...)
	l.APIServer.Process().Kill()
	s.blindToKubernetes(noAPIServer)
	l.must(l.APIServer.Start(l.t.Context()))
	s.recovers()
}

func frozen(l lab) {
	s := l.settled(l.Exporter, apiServerAway...)
	l.must(l.APIServer.Process().Freeze())
	s.blindToKubernetes(noAPIServer)
	l.must(l.APIServer.Process().Thaw())
	s.recovers()
}

// compacted loses a deletion from etcd's history, so that only a new list shows it.
// The exporter sleeps through the restart, and so has no outage to warn it.
func compacted(l lab) {
	ctx := l.t.Context()
	deleted := finding.Labels{Problem: "rbac_object_missing", Subject: "ClusterRoleBinding/system:talos-nodes"}
	s := l.settled(l.Exporter, append(findings{deleted}, apiServerAway...)...)
	l.must(s.Freeze())
	l.APIServer.Process().Kill()
	_, err := l.Etcd.Client().Delete(ctx, "/registry/clusterrolebindings/system:talos-nodes")
	l.must(err)
	_, err = l.Etcd.Client().Put(ctx, "/lab/later", "")
	l.must(err, l.Etcd.Compact(ctx), l.APIServer.Start(ctx), s.Thaw())

	s.await(exporter.Want{Findings: findings{deleted}, Gauges: gauges{{Name: "rbac_object_missing", Sum: 1}}})
	if s.scrape().Select("kubernetes_relists_total", labels{"input": "rbac"}).Sum() == 0 {
		l.t.Error("the forced list was not counted")
	}
	l.must(l.ApplyTalosManifests(ctx))
	s.recovers()
}

func quorumLost(l lab) {
	ctx, lost := l.t.Context(), scenario.QuorumLost
	s := l.settled(l.Exporter, slices.Concat(lost.Want.Findings, lost.Want.Allowed, apiServerAway)...)
	// The API server first serves on from its cache, and then dies as well.
	l.must(lost.Inject(ctx, l.Cluster))
	s.blindToKubernetes(lost.Want.And(success(1, "etcd")))
	l.APIServer.Process().Kill()
	s.blindToKubernetes(lost.Want.And(success(1, "etcd")).And(exporter.Want{Gauges: gauges{{Name: "apiserver_up", Sum: 0}}}))

	for _, n := range l.ControlPlanes() {
		l.must(n.Etcd.Launch(ctx))
	}
	l.must(l.Etcd.WaitHealthy(ctx), l.APIServer.Start(ctx))
	s.recovers()
}

func downAtStart(l lab) {
	l.APIServer.Process().Kill()
	l.setAPID(standin.APIDDown, l.Nodes()...)
	// The nodes come back one by one, and each is truly down until then.
	s := l.serve(l.Exporter, slices.Concat(findings{{Problem: "apid_down"}}, witness.Findings, apiServerAway)...)
	s.explains("apid", "no Talos endpoint works")
	s.explains("cni", "API server")
	s.awaitAmongTruths(success(0, "mirror_pod", "cni", "rbac", "etcd", "apid"))
	s.lacks("apid_up", "etcd_member_healthy", "etcd_has_quorum", "mirror_pod_mismatch", "rbac_object_missing", "check_passing")
	_, err := s.Get(l.t.Context(), "/-/ready")
	l.must(err)

	l.setAPID(standin.APIDUp, l.Nodes()...)
	s.blindToKubernetes(exporter.Want{Gauges: gauges{{Name: "etcd_member_healthy", Sum: 3}}})
	l.must(l.APIServer.Start(l.t.Context()))
	s.recovers()
}
